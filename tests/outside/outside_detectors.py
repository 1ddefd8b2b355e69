"""A user's own package. It imports nothing from clutterlib."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn


class LogPeriodogram(nn.Module):
    def __init__(self, bins):
        super().__init__()
        self.bins = bins

    def forward(self, iq):
        power = torch.fft.fftshift(torch.fft.fft(iq), dim=-1).abs().square()
        return nn.functional.adaptive_max_pool1d(power / power.mean(-1, keepdim=True), self.bins).log1p()


@dataclass
class Periodogram:
    bins: int = 64

    def build(self, *, pulses, prf, carrier):
        return LogPeriodogram(self.bins)


@dataclass
class Perceptron:
    features = "periodogram"
    hidden: int = 16

    def build(self, shape):
        inputs = int(np.prod(shape))
        return nn.Sequential(
            nn.Flatten(), nn.Linear(inputs, self.hidden), nn.Dropout(0.1), nn.ReLU(), nn.Linear(self.hidden, 2)
        )


@dataclass
class Steadiness:
    def measure(self, tile, windows):
        amplitude = np.abs(windows.cut(tile.iq[0, tile.cells_to_score]))
        return amplitude.mean(-1) / amplitude.std(-1)


@dataclass
class NearestMean(Steadiness):
    def fit(self, vectors, is_target):
        return {"direction": vectors[is_target].mean(0) - vectors[~is_target].mean(0)}

    def scorer(self, state):
        return lambda vectors: vectors @ state["direction"]
