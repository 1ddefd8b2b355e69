"""A recording's video on its grid, a turn at a time, with where the radar was."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from clutterlib.sensors.geodesy import from_origin
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.sweeps.grid import MARGIN, SWEEPS_SEEN, Grid
from clutterlib.sensors.sweeps.levelling import blank_rows, levelled
from clutterlib.sensors.sweeps.rotation import Rotation
from clutterlib.sensors.sweeps.spokes import Spokes
from clutterlib.sensors.sweeps.video import on_grid, read_video, without_interference

CORE = slice(MARGIN, -MARGIN)  # the rows of a turn's arrays that are its own


class Whereabouts(NamedTuple):
    """When the antenna passed each row, and where the radar was, from its first position. Each is (rows,)."""

    time_s: np.ndarray
    east_m: np.ndarray
    north_m: np.ndarray


class Turn(NamedTuple):
    """Arrays are (rows, pixels), with MARGIN more rows on each side. They are NaN where there is no video."""

    video: np.ndarray  # in the file's units; for thresholded video, the share of the pixel that has an echo
    is_blank: np.ndarray  # (rows,)
    excess: np.ndarray  # see `Levelled`, also for `patches`
    smooth: np.ndarray  # the excess over about a resolution; 0 where there is no video
    patches: np.ndarray


class Turns:
    """`spokes` is the recording as it was opened. The last few turns are kept, as each is seen with those after it."""

    def __init__(self, spokes: Recording, rotation: Rotation, grid: Grid) -> None:
        assert spokes.sweeps is not None
        self.spokes = spokes
        self.rotation = rotation
        self.grid = grid
        self._read_spokes = spokes.sweeps.read_spokes
        self.turn: Callable[[int], Turn] = lru_cache(SWEEPS_SEEN)(self._turn)
        self.whereabouts: Callable[[int], Whereabouts] = lru_cache(SWEEPS_SEEN)(self._whereabouts)

    def __reduce__(self) -> tuple[type["Turns"], tuple[Recording, Rotation, Grid]]:
        """Without the turns that it keeps."""
        return Turns, (self.spokes, self.rotation, self.grid)

    def video(self, turn: int) -> np.ndarray:
        """As `Turn.video`, but with noise in a blank sector."""
        grid = self.grid
        own, _, rows = self._spokes_of(turn)
        if not len(rows):
            return np.full((grid.rows + 2 * MARGIN, grid.pixels), np.nan, np.float32)
        video = read_video(self.spokes, own, grid.dwell_spokes)
        if grid.thresholded_at is not None:
            video = video > grid.thresholded_at
        return on_grid(
            without_interference(video, grid.dwell_spokes, grid.pixel_cells), rows, grid.rows + 2 * MARGIN, grid
        )

    def _spokes_of(self, turn: int) -> tuple[slice, Spokes, np.ndarray]:
        """With the fractional row of each, among the turn's and its margins."""
        rows = self.grid.rows
        margin = (MARGIN + 2) / rows
        own, spokes, turned = self.rotation.between(turn - margin, turn + 1 + margin, self._read_spokes)
        return own, spokes, (turned - turn) * rows - 0.5 + MARGIN

    def _turn(self, turn: int) -> Turn:
        video = self.video(turn)
        if self.grid.thresholded_at is not None:
            return Turn(video, np.isnan(video).all(axis=1), video, np.nan_to_num(video), np.zeros((1, 1, 3)))
        is_blank = np.pad(blank_rows(video[CORE], self.grid.step), MARGIN, "wrap") & ~np.isnan(video).all(axis=1)
        video[is_blank] = np.nan
        excess, patches = levelled(video, slice(MARGIN, len(video) - MARGIN), self.grid.step)
        return Turn(video, np.isnan(video).all(axis=1), excess, _smoothed(np.nan_to_num(excess)), patches)

    def _whereabouts(self, turn: int) -> Whereabouts:
        """Fixes come in steps, so the radar is taken to move steadily through a turn."""
        _, spokes, spoke_rows = self._spokes_of(turn)
        rows = np.arange(self.grid.rows + 2 * MARGIN)
        still = np.zeros(len(rows))
        if not len(spoke_rows):
            return Whereabouts((turn + (rows - MARGIN + 0.5) / self.grid.rows) * self.grid.turn_s, still, still)
        time_s = np.interp(rows, spoke_rows, spokes.time_s)
        origin = self.spokes.position
        known = np.flatnonzero(np.isfinite(spokes.latitude + spokes.longitude))[::8]
        if not origin or len(known) < 2 or not np.ptp(spokes.time_s[known]):
            return Whereabouts(time_s, still, still)
        places = from_origin(origin, spokes.latitude[known], spokes.longitude[known])
        lines = (np.polynomial.Polynomial.fit(spokes.time_s[known], metres, 1) for metres in places)
        return Whereabouts(time_s, *(line(time_s) for line in lines))


def _smoothed(image: np.ndarray) -> np.ndarray:
    """By the weights 1, 4, 1 each way."""
    padded = np.pad(image, 1, "edge")
    across = 4 * padded[1:-1] + padded[:-2] + padded[2:]
    return (4 * across[:, 1:-1] + across[:, :-2] + across[:, 2:]) / 36
