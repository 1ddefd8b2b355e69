"""One step of an exported detector: a fixed number of windows, from their samples to their scores."""

import math
from functools import partial

import torch
from torch import Tensor, nn

from clutterlib.detectors.interface import LONG_WINDOWS
from clutterlib.detectors.network import NetworkDetector, as_trained, margin
from clutterlib.detectors.onnx.lstm import with_whole_lstms
from clutterlib.detectors.onnx.tracing import RealTrace
from clutterlib.detectors.sliding import SlidingDetector, long_score
from clutterlib.sensors.radar.corrections.raw_cells import LARGEST_SAMPLE
from clutterlib.sensors.tile import Tile, Windows

# A step's arrays should stay in cache, and a call for one window has to pay for a whole step.
STEP_PULSES = 2**13
SLIDING_STEP_WINDOWS = 116
SLIDING_STEP_PULSES = 2**19


class Step(nn.Module):
    """Maps float32 (polarisations, slots, slot_pulses, 2) to scores, (scored, heads).

    A slot is the pulses from the start of one window. For most networks it is that whole window. For a sliding one it
    is one hop, so the slots are a series whose windows overlap and share their work. The step then also takes the slots
    that its last long score reaches into.

    A score is NaN if any of its samples is not finite, or is a fill value.
    `tile` gives the waveform and the number of polarisations.
    """

    def __init__(self, detector: NetworkDetector, tile: Tile) -> None:
        super().__init__()
        self.network = with_whole_lstms(detector.network)
        self.has_long_head = detector.has_long_head
        self.windows = windows = tile.windows(detector.window)
        feature_map = detector.transform.map_for(tile)  # built now, so that building it is not traced
        if isinstance(detector, SlidingDetector):
            self.series = windows
            self.scored = min(SLIDING_STEP_WINDOWS, math.ceil(SLIDING_STEP_PULSES / windows.hop))
            self.seen = self.scored + LONG_WINDOWS - 1
            features = partial(detector.transform.pictures, tile)
        else:
            self.series = Windows(windows.length, windows.length, windows.prf)
            self.scored = self.seen = math.ceil(STEP_PULSES / windows.length)
            features = partial(_of_each_window, feature_map, windows.length)
        self.spare_slots = math.ceil(self.series.length / self.series.hop) - 1  # that a window reaches into
        self.input_shape = (len(tile.iq), self.seen + self.spare_slots, self.series.hop, 2)
        self.features = self._traced(features)
        if not self.has_long_head:
            as_trained(self.features(self._series_of(torch.ones(self.input_shape))), detector.shape, tile)
        self.eval()

    def _traced(self, features: partial[Tensor]) -> RealTrace:
        noise = torch.randn(2, *self.input_shape, generator=torch.Generator().manual_seed(0))
        example, other = (self._series_of(samples).contiguous() for samples in noise)
        trace = RealTrace(features, example)
        # What a plug-in computes outside torch, as in NumPy, would be frozen into the trace.
        if trace(other).isclose(features(torch.view_as_complex(other)), 1e-2, 1e-2).float().mean() < 0.9:
            raise NotImplementedError("its features are not computed by torch's operators alone")
        return trace

    def _series_of(self, slots: Tensor) -> Tensor:
        """(1, polarisations, pulses, 2)."""
        return slots.flatten(1, 2)[None, :, self.series.pulses_of(0, self.seen)]

    def forward(self, slots: Tensor) -> Tensor:
        series = self._series_of(slots)
        # Runtimes differ in what a ReLU or a maximum makes of NaN, so none goes through the network.
        is_bad = series.isnan() | (series.abs() >= LARGEST_SAMPLE)
        logits = self.network(self.features(torch.where(is_bad, 0, series)))
        bad_parts = is_bad.float().flatten(2)  # I and Q in turn
        spoilt = nn.functional.max_pool1d(bad_parts, 2 * self.series.length, 2 * self.series.hop).amax(1)
        heads = [(margin(logits), spoilt)]
        if self.has_long_head:
            heads.append((long_score(logits), nn.functional.max_pool1d(spoilt, LONG_WINDOWS, 1)))
        return torch.stack([score.where(bad == 0, math.nan)[0, : self.scored] for score, bad in heads], dim=1)


def _of_each_window(feature_map: nn.Module, length: int, series: Tensor) -> Tensor:
    """The features of windows that lie end to end in complex64 (1, polarisations, pulses)."""
    return feature_map(series[0].unflatten(1, (-1, length)).transpose(0, 1).contiguous())
