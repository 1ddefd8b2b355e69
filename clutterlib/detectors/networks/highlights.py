"""A network that judges a sonar record by the shapes of its highlights, and by the delays between them."""

import math
from dataclasses import dataclass

import torch
from torch import nn

from clutterlib.features.options import option
from clutterlib.features.sonar import SHARED_VALUES

DELAY_OCTAVES = 7  # of the sines that describe a delay; the finest has a period of a 64th of the record


@dataclass(frozen=True)
class HighlightNetSize:
    features = "highlights"

    filters: int = option(48, ge=1, le=1024)
    width: int = option(64, ge=1, le=1024)
    rounds: int = option(2, ge=0, le=8)

    def build(self, shape: tuple[int, ...]) -> nn.Module:
        return HighlightNet(self, taps=(shape[1] - SHARED_VALUES) // 2)


def _layers(inputs: int, width: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, outputs))


class Round(nn.Module):
    """One round of message passing between all pairs of highlights, given the delay between the two."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.ends = nn.Linear(width, 2 * width)
        self.delay = nn.Linear(2 * DELAY_OCTAVES + 2, width)
        self.message = nn.Linear(width, width)
        self.update = _layers(2 * width, width, width)

    def forward(self, highlights: torch.Tensor, delays: torch.Tensor) -> torch.Tensor:
        normed = self.norm(highlights)
        hearer, speaker = self.ends(normed).chunk(2, -1)
        heard = self.message((hearer[:, :, None] + speaker[:, None] + self.delay(delays)).relu_()).amax(2)
        return highlights + self.update(torch.cat([normed, heard], -1))


class HighlightNet(nn.Module):
    """Maps (batch, highlights, values) to logits (batch, 2).

    Its first layer is a bank of matched filters, of which only the power is used. So no score depends on an echo's
    absolute phase, which a model predicts and a real sonar doesn't keep.
    """

    def __init__(self, size: HighlightNetSize, taps: int) -> None:
        super().__init__()
        self.filters = nn.Parameter(torch.randn(2, taps, size.filters) / math.sqrt(2 * taps))
        self.describe = _layers(size.filters + taps + SHARED_VALUES - 1, 2 * size.width, size.width)
        self.rounds = nn.ModuleList(Round(size.width) for _ in range(size.rounds))
        self.head = _layers(2 * size.width, size.width, 2)

    def forward(self, examples: torch.Tensor) -> torch.Tensor:
        real, imaginary = self.filters
        waves, delay, spikiness = examples.split([2 * len(real), 1, SHARED_VALUES - 1], -1)
        outputs = waves @ torch.cat([torch.cat([real, imaginary], 1), torch.cat([-imaginary, real], 1)])
        powers = [part.float().square().unflatten(-1, (2, -1)).sum(-2) for part in (outputs, waves)]
        highlights = self.describe(torch.cat([*(power.log1p() for power in powers), 4 * spikiness], -1))
        apart = delay[:, None] - delay[:, :, None]
        angles = 2 * math.pi * apart * 2 ** torch.arange(DELAY_OCTAVES, device=apart.device)
        delays = torch.cat([angles.sin(), angles.cos(), 4 * apart, torch.asinh(100 * apart) / 2], -1)
        for exchange in self.rounds:
            highlights = exchange(highlights, delays)
        return self.head(torch.cat([highlights.max(1).values, highlights[:, 0]], -1))
