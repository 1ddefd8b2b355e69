"""Choosing the clutter that sets a cell's threshold. It goes by scores and power, never by truth."""

import numpy as np
from scipy import ndimage

from clutterlib.detection.integration import integrate
from clutterlib.detection.pool import Pool
from clutterlib.features.windows import Windows

GUARD_CELLS = 1
MIN_POOL_CELLS, MAX_POOL_CELLS = 2, 128
ENOUGH_POOL_WINDOWS = 12_000  # nearer cells are more alike, so no more are taken than this needs

ALIKE_DB = 2.5  # rain, or a long way in range, changes the power by more
POWER_MEDIAN_CELLS = 7  # so that a target three cells wide leaves it unchanged
EXTENDED_CELLS = 5  # more than a small target or a sea spike covers

STEADY_S, STEADY_PFA = 4.0, 1e-2
BRIEF_S, BRIEF_PFA = 1.0, 1e-4
PIECE_S = 16.0

SEABED_SPREADS = 8.0
SEABED_REACH = (5, 5)  # the cells and pings about an object, in which it may lie under the level


class Neighbourhood:
    """One polarisation over one block of time. `scores` and `power_db` are (cells, windows)."""

    def __init__(self, scores: np.ndarray, power_db: np.ndarray, windows: Windows, model: Pool) -> None:
        self.windows, self.model = windows, model
        # Dead cells are set aside, and indices below are into the live ones.
        self.cells = np.flatnonzero(np.isfinite(scores).any(axis=1))
        power = np.nanmedian(np.where(np.isfinite(scores), power_db, np.nan)[self.cells], axis=1)
        self.power_db = ndimage.median_filter(power, POWER_MEDIAN_CELLS, mode="mirror")
        self.clutter = self._clutter_only(scores[self.cells])
        self.held = np.isfinite(self.clutter).sum(axis=1)

    def pool_for(self, cell: int) -> Pool:
        """The nearest clutter beyond the guard cells, from cells of like power if there are enough."""
        index = int(np.searchsorted(self.cells, cell))
        near = self._near(index)
        near = near[(self.held[near] > 0) & (np.abs(self.cells[near] - cell) > GUARD_CELLS)]
        alike = self._alike(index, near)
        chosen = (alike if len(alike) > MIN_POOL_CELLS else near)[:MAX_POOL_CELLS]
        needed = np.searchsorted(np.cumsum(self.held[chosen]), ENOUGH_POOL_WINDOWS) + 1
        return Pool(self.clutter[chosen[: needed if len(chosen) >= MIN_POOL_CELLS else 0]], self.model.overlap)

    def _near(self, index: int) -> np.ndarray:
        """The cells within reach, nearest first."""
        near = np.arange(max(index - MAX_POOL_CELLS, 0), min(index + MAX_POOL_CELLS + 1, len(self.cells)))
        return near[np.argsort(np.abs(self.cells[near] - self.cells[index]), kind="stable")]

    def _alike(self, index: int, others: np.ndarray) -> np.ndarray:
        return others[np.abs(self.power_db[others] - self.power_db[index]) <= ALIKE_DB]

    def _clutter_only(self, scores: np.ndarray) -> np.ndarray:
        """`scores` with NaN wherever a target or land shows, or may spill.

        It shows where a mean score exceeds what single windows of clutter rarely reach, both in the
        model's seas and in this one. A mean is used so that sea spikes stay in: they are clutter.
        """
        level = self._clutter_level(scores)[:, None]
        steady_length, brief_length = self.windows.within(STEADY_S), self.windows.within(BRIEF_S)
        steady, lengths = integrate(scores, steady_length)
        brief_level = np.maximum(self.model.threshold(BRIEF_PFA).value, level)
        shows = steady > np.where(lengths > 2 * brief_length, level, brief_level)
        # A fast boat leaves a cell before it lifts that mean. Unlike a spike, it goes on to many others.
        brief = integrate(scores, brief_length)[0] > brief_level
        trails, _ = ndimage.label(ndimage.maximum_filter1d(brief, brief_length), np.ones((3, 3)))
        extents = [cells.stop - cells.start for cells, _ in ndimage.find_objects(trails)]
        shows |= np.array([0, *extents])[trails] >= EXTENDED_CELLS
        nearby = ndimage.maximum_filter(shows, (3, 2 * steady_length + 1))

        # A target that shows once is probably there all along, below the level.
        height = np.where(shows, steady, -np.inf).max(axis=1)
        peaks = shows.any(axis=1) & (height == ndimage.maximum_filter1d(height, 3))
        suspect = shows.any(axis=1) | ndimage.maximum_filter1d(peaks, 3)
        if np.count_nonzero(~suspect) < EXTENDED_CELLS:
            # Unless it is a boat that crossed nearly every cell: then the rest of their time is needed.
            suspect = nearby.mean(axis=1) > 0.5
        return np.where(nearby | suspect[:, None], np.nan, scores)

    def _clutter_level(self, scores: np.ndarray) -> np.ndarray:
        """For each cell, the highest score in a quiet piece of clutter like its own; at least the model's."""
        floor, piece = self.model.threshold(STEADY_PFA).value, self.windows.within(PIECE_S)
        highest = np.fmax.reduceat(scores, np.arange(0, max(scores.shape[1] - piece, 0) + 1, piece), axis=1)
        is_sea = np.nanmedian(scores, axis=1) < floor
        # Where every cell looks like a target, the cause is taken to be a fault that they share.
        levels = np.full(len(scores), np.nanquantile(highest[is_sea] if is_sea.any() else highest, 0.25))
        for index in range(len(scores)):
            alike = self._alike(index, self._near(index))
            if is_sea[alike].sum() >= EXTENDED_CELLS:
                levels[index] = np.nanquantile(highest[alike[is_sea[alike]]], 0.25)
        return np.maximum(levels, floor)


class SeabedNeighbourhood(Neighbourhood):
    """A sonar's cells. An object shows in a single ping, and in the overlapping records on each side."""

    def _clutter_only(self, scores: np.ndarray) -> np.ndarray:
        # On a seabed unlike the model's, its own spread sets the level.
        middle, upper = np.nanquantile(scores, [0.5, 0.75])
        shows = scores > max(self.model.threshold(BRIEF_PFA).value, middle + SEABED_SPREADS * (upper - middle))
        return np.where(ndimage.maximum_filter(shows, SEABED_REACH), np.nan, scores)
