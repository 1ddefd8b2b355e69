"""Scoring the tiles of some cells one after another, so that a long head needs no window twice."""

import math

import numpy as np
import torch
from torch import nn

from clutterlib.detectors.interface import Detector, Heads
from clutterlib.detectors.network import as_input, inference
from clutterlib.detectors.networks.sliding import Carried, Sliding
from clutterlib.detectors.sliding import SlidingDetector, long_score
from clutterlib.sensors.tile import Tile


class Continuing(Detector):
    """Each tile must follow on from the last. A window's long score is that of the 13 windows that end with it."""

    def __init__(self, detector: SlidingDetector) -> None:
        super().__init__(detector)
        self.device = detector.device
        self._detector = detector
        self._carried: Carried | None = None

    def score(self, tile: Tile) -> np.ndarray:
        return self._detector.score(tile)

    def judge(self, examples: np.ndarray) -> np.ndarray:
        return self._detector.judge(examples)

    def score_heads(self, tile: Tile) -> np.ndarray:
        network = self._detector.network
        assert isinstance(network, Sliding)
        results = list[tuple[Heads, Carried | None]]()
        first = 0
        with inference():
            for pictures in self._detector.transform.along_cells(tile):
                cells = slice(first, first := first + len(pictures))
                before = self._carried and Carried(*(values[cells] for values in self._carried))
                results.append(network.continued(as_input(pictures, self.device, self._detector.dtype), before))
        parts, carried = zip(*results, strict=True)
        self._carried = carried[0] and Carried(*map(torch.cat, zip(*carried, strict=True)))
        heads = Heads(*map(torch.cat, zip(*parts, strict=True)))
        windows = tile.score_shape(self.window)[1]
        long = long_score(heads) if heads.long.numel() else heads.long
        long = nn.functional.pad(long, (windows - long.shape[1], 0), value=math.nan)
        return torch.stack([heads.window[:, -windows:], long]).cpu().numpy()


def continuing(detector: Detector) -> Detector:
    """One that keeps its own state, if the detector has a long head."""
    return Continuing(detector) if isinstance(detector, SlidingDetector) else detector
