"""Tiles, the corrected samples that a sensor hands to a detector, and the overlapping windows that they are cut into.

Each sensor has its own kind of tile.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from clutterlib.sensors.sonar.gates import GATE_SAMPLES
from clutterlib.sensors.sonar.records import Records


@dataclass(frozen=True)
class Windows:
    """Windows at one sample rate. Window `i` covers `length` pulses, from pulse `i * hop`."""

    length: int
    hop: int
    prf: float
    turn: int = 0  # of them make a turn, where the antenna goes round

    @classmethod
    def of_columns(cls, row: Mapping[str, Any]) -> "Windows":
        """From a recording's row."""
        prf = row["prf_hz"]
        return cls(round(row["window_s"] * prf), round(row["hop_s"] * prf), prf, row.get("turn_windows") or 0)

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
        # It rounds up a little early, so that 2 s is 13 windows even where whole pulses lengthen the hop.
        return max(math.floor((seconds - self.length_s) / self.hop_s + 0.625) + 1, 1)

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


@dataclass(frozen=True)
class Tile(ABC):
    """A piece of a corrected recording that starts and ends on a window's edge."""

    # Complex64 (polarisations, cells, samples); finite, and zero where a cell is dead. It is a NumPy array, except that
    # a tile for a network on a GPU may hold a tensor there.
    iq: Any
    cells_to_score: slice  # of the cell axis; the other cells are there as neighbours

    @property
    @abstractmethod
    def sample_rate(self) -> float:
        """Samples a second along the last axis of `iq`."""

    @property
    @abstractmethod
    def waveform(self) -> Hashable:
        """The sensor's settings. Tiles with equal waveforms share a feature map, and can be scored together."""

    @abstractmethod
    def feature_map(self, features: Any, window: WindowSpec) -> Any:
        """The torch module that a features plug-in builds for this waveform."""

    def windows(self, window: WindowSpec) -> Windows:
        return window.at(self.sample_rate)

    def score_shape(self, window: WindowSpec) -> tuple[int, int]:
        """(cells to score, windows)."""
        return self.iq[:, self.cells_to_score].shape[1], self.windows(window).count(self.iq.shape[2])


@dataclass(frozen=True)
class RadarTile(Tile):
    """Pulses of a staring radar."""

    prf: float  # Hz
    carrier: float  # Hz

    @property
    def sample_rate(self) -> float:
        return self.prf

    @property
    def waveform(self) -> Hashable:
        return self.prf, self.carrier

    def feature_map(self, features: Any, window: WindowSpec) -> Any:
        return features.build(pulses=self.windows(window).length, prf=self.prf, carrier=self.carrier)


@dataclass(frozen=True)
class SonarTile(Tile):
    """Each cell's records at baseband, end to end. A window is one record."""

    records: Records

    @classmethod
    def of_records(cls, records: Records, baseband: np.ndarray, cells_to_score: slice = slice(None)) -> "SonarTile":
        """From (cells, pings, bins), or from (n, bins) as cells of one ping."""
        return cls(baseband.reshape(1, len(baseband), -1), cells_to_score, records)

    @property
    def sample_rate(self) -> float:
        return self.records.baseband_rate

    @property
    def waveform(self) -> Hashable:
        return self.records

    def feature_map(self, features: Any, window: WindowSpec) -> Any:
        if hasattr(features, "build_for_records"):
            return features.build_for_records(self.records)
        # The plug-in call of a radar, with the band's width for `prf` and its lowest frequency for `carrier`.
        return features.build(pulses=len(self.records.bins), prf=self.sample_rate, carrier=self.records.lowest_hz)


@dataclass(frozen=True)
class GateTile(Tile):
    """Each range gate's equalised samples, ping after ping. Its two layers stand where polarisations do.

    Time is counted in pings, as every band looks alike here.
    """

    @property
    def sample_rate(self) -> float:
        return GATE_SAMPLES

    @property
    def waveform(self) -> Hashable:
        return GATE_SAMPLES

    def feature_map(self, features: Any, window: WindowSpec) -> Any:
        raise TypeError("a model of any band measures its gates itself")


ONE_PING = WindowSpec(1, 1)  # the window of a `GateTile`
