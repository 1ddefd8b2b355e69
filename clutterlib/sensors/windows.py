"""Cutting a stream of pulses into overlapping windows."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Windows:
    """Windows at one sample rate. Window `i` covers `length` pulses, from pulse `i * hop`."""

    length: int
    hop: int
    prf: float

    @property
    def length_s(self) -> float:
        return self.length / self.prf

    @property
    def hop_s(self) -> float:
        return self.hop / self.prf

    @property
    def overlap(self) -> float:
        """How many consecutive windows count as one independent one."""
        return max(self.length / self.hop, 1.0)

    def starts_s(self, pulses: int) -> np.ndarray:
        """The start of each window, in seconds."""
        return np.arange(self.count(pulses)) * self.hop / self.prf

    def count(self, pulses: int) -> int:
        """How many whole windows fit in `pulses`."""
        return max((pulses - self.length) // self.hop + 1, 0)

    def pulses_of(self, first: int, stop: int) -> slice:
        """The pulses that windows `first` to `stop - 1` cover."""
        return slice(first * self.hop, (stop - 1) * self.hop + self.length)

    def inside(self, pulses: range) -> range:
        """The windows that lie wholly within `pulses`."""
        return range(-(-pulses.start // self.hop), self.count(pulses.stop))

    def within(self, seconds: float) -> int:
        """How many consecutive windows together span `seconds`; at least one."""
        return max(round((seconds - self.length_s) / self.hop_s) + 1, 1)

    def span_s(self, count: int) -> float:
        """The time that `count` consecutive windows cover."""
        return self.length_s + (count - 1) * self.hop_s

    def cut(self, samples: np.ndarray) -> np.ndarray:
        """A read-only view of (..., pulses) as (..., windows, length)."""
        return np.lib.stride_tricks.sliding_window_view(samples, self.length, axis=-1)[..., :: self.hop, :]


@dataclass(frozen=True)
class WindowSpec:
    """Windows in seconds, for any pulse rate. The defaults are 512 and 128 pulses at 1 kHz."""

    length_s: float = 0.512
    hop_s: float = 0.128

    def __post_init__(self) -> None:
        if not (0 < self.hop_s <= 60 and 0 < self.length_s <= 60):
            raise ValueError(f"length_s and hop_s must lie above 0 and up to 60, not {self.length_s} and {self.hop_s}")

    @property
    def overlap(self) -> float:
        return max(self.length_s / self.hop_s, 1.0)

    def at(self, prf: float) -> Windows:
        return Windows(max(round(self.length_s * prf), 1), max(round(self.hop_s * prf), 1), prf)
