"""The latest scores of a stream."""

from dataclasses import replace

import numpy as np

from clutterlib.detectors.interface import LONG_WINDOWS
from clutterlib.scanning.plan import Extent
from clutterlib.scanning.score import AreaScores, TileScores
from clutterlib.scanning.thresholds.cfar import ScoreBlock
from clutterlib.sensors.area import Area
from clutterlib.sensors.interface import Unscored


class RecentScores:
    """A `Scores` whose `extent` is the windows that it still holds: at most `most_windows`, of every cell."""

    def __init__(self, name: str, extent: Extent, range_m: np.ndarray, most_windows: int) -> None:
        self.name = name
        self.extent = extent
        self.range_m = range_m
        self._most_windows = most_windows
        self._arrays = np.empty((3, len(extent.cells), 0), np.float32)

    @property
    def area(self) -> Area:
        return self.extent.whole(self.extent.channels[0])

    def add(self, scores: TileScores) -> None:
        """Of the next windows. Their long scores are those of the runs that end with them."""
        count = scores.score.shape[1]
        score = np.where(scores.unscored == Unscored.NO, scores.score, np.float32(np.nan))
        added = np.stack([score, scores.power_db, np.full_like(score, np.nan)])
        arrays = np.concatenate([self._arrays, added], axis=2)
        begun = arrays[2, :, : 1 - LONG_WINDOWS][:, -count:]
        begun[:] = scores.long_score[:, count - begun.shape[1] :]
        self._arrays = arrays[..., -self._most_windows :]
        stop = self.extent.span.stop + count
        self.extent = replace(self.extent, span=range(stop - self._arrays.shape[2], stop))

    def read(self, area: Area) -> AreaScores:
        return AreaScores(*self._arrays[:, *area.within(self.area)])

    def block(self, windows: range, margin: int) -> ScoreBlock:
        """These windows of every cell, as their own training windows, with those within `margin` of them."""
        area = replace(self.area, windows=windows) & self.area
        held = area.widened(0, margin) & self.area
        return ScoreBlock(area, area.windows, held, *self.read(held))
