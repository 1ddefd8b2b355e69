"""A RepVGG that slides along a cell's spectrogram. One head scores each window, and one each run of 13 windows.

Nothing is padded in time, so a score depends on the pulses of its own windows alone.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import nn

from clutterlib.detectors.interface import LONG_WINDOWS, Heads
from clutterlib.detectors.networks.repvgg import RepVggBlock, with_folded_blocks
from clutterlib.features.options import option

TRACKED_WINDOWS = 7  # that the two blocks of `Sliding.track` span together


@dataclass(frozen=True)
class SlidingSize:
    """Each block has two or three times `width` channels."""

    kind = "radar"
    features = "spectrogram"

    width: int = option(16, ge=2, le=512)

    def build(self, shape: tuple[int, ...]) -> nn.Module:
        return Sliding(self.width, channels=shape[-3], rows=shape[-1])


def _block(inputs: int, outputs: int, row_stride: int = 1, taps: int = 1, spacing: int = 1) -> RepVggBlock:
    """A block over three rows of `taps` windows, which lie `spacing` apart."""
    return RepVggBlock(inputs, outputs, (1, row_stride), kernel=(taps, 3), padding=(0, 1), dilation=(spacing, 1))


class AcrossRows(nn.Module):
    """Maps (batch, channels, steps, rows) to (batch, steps, outputs).

    A target may lie in any row, so it takes each channel's largest value. The rows as they lie say where the sea is.
    """

    def __init__(self, channels: int, rows: int, outputs: int) -> None:
        super().__init__()
        self.strongest = nn.Linear(channels, outputs)
        self.spectrum = nn.Linear(rows * channels, outputs, bias=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = x.permute(0, 2, 3, 1)
        return (self.strongest(x.amax(2)) + self.spectrum(x.flatten(2))).relu_()


class Carried(NamedTuple):
    """What the long head still needs of the windows so far. The first axis of each is the batch."""

    shared: torch.Tensor  # (batch, channels, windows, rows)
    windows: torch.Tensor  # (batch, windows, channels), as is the next
    tracks: torch.Tensor


class Sliding(nn.Module):
    """Maps spectrograms, (batch, channels, windows, rows), to `Heads`."""

    def __init__(self, width: int, channels: int, rows: int) -> None:
        super().__init__()
        wide = 3 * width
        self.trunk = nn.Sequential(
            _block(channels, 2 * width), _block(2 * width, 2 * width, 2), _block(2 * width, wide, 2)
        )
        self.window = nn.Sequential(_block(wide, wide, 2), AcrossRows(wide, rows // 8, wide))
        self.window_logit = nn.Linear(wide, 1)
        # These follow a line as it wanders from window to window.
        self.track = nn.Sequential(
            _block(wide, 2 * width, 2, taps=3),
            _block(2 * width, 2 * width, taps=3, spacing=2),
            AcrossRows(2 * width, rows // 8, wide),
        )
        self.long = nn.Sequential(nn.Linear(3 * wide, wide), nn.ReLU(inplace=True))
        self.long_logit = nn.Linear(wide, 1)

    def forward(self, pictures: torch.Tensor) -> Heads:
        return self.continued(pictures)[0]

    def continued(self, pictures: torch.Tensor, before: Carried | None = None) -> tuple[Heads, Carried | None]:
        """With `before`, the heads also cover the 12 windows before these. Fewer than 13 windows carry nothing."""
        shared = self.trunk(pictures)
        windows = self.window(shared)
        if before:
            shared, windows = torch.cat([before.shared, shared], dim=2), torch.cat([before.windows, windows], dim=1)
        scores = _logits(self.window_logit, windows)
        if scores.shape[1] < LONG_WINDOWS:
            return Heads(scores, scores[:, :0]), None
        tracks = self.track(shared)
        if before:
            tracks = torch.cat([before.tracks, tracks], dim=1)
        pooled = [
            _runs(windows, LONG_WINDOWS).mean(dim=2),
            _runs(windows, LONG_WINDOWS).amax(dim=2),  # for a boat that is through the cell in a moment
            _runs(tracks, LONG_WINDOWS - TRACKED_WINDOWS + 1).mean(dim=2),
        ]
        heads = Heads(scores, _logits(self.long_logit, self.long(torch.cat(pooled, dim=-1))))
        last = shared[:, :, 1 - TRACKED_WINDOWS :], windows[:, 1 - LONG_WINDOWS :]
        return heads, Carried(*last, tracks[:, TRACKED_WINDOWS - LONG_WINDOWS :])

    def folded(self) -> "Sliding":
        return with_folded_blocks(self)


def _runs(values: torch.Tensor, steps: int) -> torch.Tensor:
    """A view of (batch, steps, channels) as (batch, runs, each run's steps, channels)."""
    return values.unfold(1, steps, 1).transpose(2, 3)


def _logits(layer: nn.Linear, values: torch.Tensor) -> torch.Tensor:
    # In 16 bits scores would tie, and a threshold couldn't fall between them.
    return nn.functional.linear(values.float(), layer.weight.float(), layer.bias.float())[..., 0]
