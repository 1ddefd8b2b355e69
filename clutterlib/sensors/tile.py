"""Tiles: the corrected samples that a sensor hands to a detector. Each sensor has its own kind of tile."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from clutterlib.sensors.sonar.records import Records
from clutterlib.sensors.windows import Windows, WindowSpec


@dataclass(frozen=True)
class Tile(ABC):
    """A piece of a corrected recording that starts and ends on a window's edge."""

    iq: np.ndarray  # complex64 (polarisations, cells, samples); finite, and zero where a cell is dead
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
