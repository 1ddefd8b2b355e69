"""What the sensor of sweeps hands to a detector."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from clutterlib.sensors.sweeps.grid import Grid
from clutterlib.sensors.sweeps.peaks import Peaks
from clutterlib.sensors.sweeps.turns import Turn
from clutterlib.sensors.tile import Tile, WindowSpec


@dataclass(frozen=True)
class SweepTile(Tile):
    """One turn, or its first sectors, with the turns before it. `iq` is not used, as video has no phase."""

    grid: Grid
    turns: tuple[Turn, ...]  # the latest first
    peaks: Peaks  # of the windows to score
    # (earlier turns, 2, rows): how far the radar has moved since each, in metres along each row and to its right.
    moved_m: np.ndarray

    @property
    def sample_rate(self) -> float:
        return 1.0

    @property
    def waveform(self) -> Hashable:
        return self.grid

    def feature_map(self, features: Any, window: WindowSpec) -> Any:
        raise TypeError("a model of sweeps measures its windows itself")

    def score_shape(self, window: WindowSpec) -> tuple[int, int]:
        return self.peaks.row.shape
