"""The peaks along the range of each look, and which of them are one object's."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from clutterlib.scanning.plots.lines import Lines
from clutterlib.scanning.plots.sidelobes import main_lobes
from clutterlib.tracking.pairs import best_of_each, pairs_within

# Scores stop growing for a strong object, and power barely shows a weak one. A peak's height adds the two.
SEA_DB = 3.0  # over the clutter's mean power, that the sea itself often reaches
DB_AN_EXCESS = 0.7
SHALLOW_DB = 2.0  # no valley so shallow parts two objects, unless their Dopplers differ
# Without Doppler, touching peaks are one object if both are strong and the valley is slight, or one is a sidelobe.
STRONG_DB, SLIGHT_DB, SIDELOBE_DB = 10.0, 10.0, 20.0
BODY_DB = 12.0  # under its peak, down to which an object's cells count towards its width
LEAST_BODY_DB = 6.0
WIDEST_POINT_CELLS = 3
WIDEST_CROSSING_CELLS = 12


def place_of(cell: np.ndarray, look: np.ndarray) -> np.ndarray:
    """The cell, as a number that is far apart for different looks."""
    return look * 2**20 + cell


class Bodies(NamedTuple):
    """The echoes of single objects. Each array but `parts` has a value for each, and cells are fractional."""

    peak: np.ndarray  # the index of its highest peak
    cell: np.ndarray
    width: np.ndarray
    near_skirt: np.ndarray
    far_skirt: np.ndarray
    excess: np.ndarray
    parts: np.ndarray  # the measured peaks of all the bodies, as indices among those


@dataclass
class Peaks:
    """From the `excess` of `Looks`, and the power over the clutter's in dB, both (cells, looks)."""

    excess: np.ndarray
    over_db: np.ndarray

    def __post_init__(self) -> None:
        # These have a value for each high cell, look by look.
        self._look, self._cell = np.nonzero(self.excess.T > 0)
        self._excess = self.excess[self._cell, self._look]
        self._over_db = np.nan_to_num(self.over_db[self._cell, self._look])
        height = self._height = np.maximum(self._over_db - SEA_DB, 0) + DB_AN_EXCESS * self._excess
        touches = (np.diff(self._cell, prepend=-2) == 1) & (np.diff(self._look, prepend=-1) == 0)
        rises = np.diff(height, prepend=0) > 0
        begins = ~touches | (rises & np.roll(touches & ~rises, 1))
        self._owner = begins.cumsum() - 1
        # These have one for each peak.
        self._top = best_of_each(self._owner, height)
        self.look = self._look[self._top]
        self.cell = self._cell[self._top]
        self.region = (~touches).cumsum()[self._top] - 1  # high cells side by side
        self._valley = height[np.flatnonzero(begins) - 1]  # before it

    def bodies(self, measured: np.ndarray, lines: Lines | None) -> Bodies:
        """`lines` are those of the `measured` peaks, if the sensor gave any."""
        main = np.full(len(self.cell), -1)
        most_excess = np.full(len(self.cell), np.inf)
        if lines:
            place = place_of(self.cell[measured], self.look[measured])
            own_main, most_excess[measured] = main_lobes(lines, place, place - self._top[measured])
            main[measured] = np.where(own_main < 0, -1, measured[own_main])
        of_peak = np.append(0, (~self._joins_next(measured, lines, main)).cumsum())
        if lines:
            of_peak = self._joined_across_others(of_peak, measured, lines, main)
        peak = best_of_each(of_peak, self._height[self._top])
        order = np.argsort(of_peak[self._owner], kind="stable")
        body = of_peak[self._owner][order]
        cell, over_db, excess = self._cell[order], self._over_db[order], self._excess[order]
        firsts = np.flatnonzero(np.diff(body, prepend=-1))
        weights = 10 ** ((self._height[order] - self._height[self._top[peak]][body]) / 10)
        centroid = np.add.reduceat(weights * cell, firsts) / np.add.reduceat(weights, firsts)
        is_core = over_db >= np.maximum(np.maximum.reduceat(over_db, firsts) - BODY_DB, LEAST_BODY_DB)[body]
        is_core |= order == self._top[peak][body]
        near = np.minimum.reduceat(np.where(is_core, cell, cell.max()), firsts)
        far = np.maximum.reduceat(np.where(is_core, cell, 0), firsts)
        width = far - near + 1
        middle = np.where(width > WIDEST_POINT_CELLS, (near + far) / 2, np.clip(centroid, near - 0.75, far + 0.75))
        near_skirt, far_skirt = np.minimum.reduceat(cell, firsts), np.maximum.reduceat(cell, firsts)
        sidelobes = np.flatnonzero(main[peak] >= 0)
        np.minimum.at(near_skirt, of_peak[main[peak[sidelobes]]], near_skirt[sidelobes])
        np.maximum.at(far_skirt, of_peak[main[peak[sidelobes]]], far_skirt[sidelobes])
        excess = np.minimum(np.maximum.reduceat(excess, firsts), most_excess[peak])
        peak, *measures = (values[main[peak] < 0] for values in (peak, middle, width, near_skirt, far_skirt, excess))
        return Bodies(peak, *measures, parts=np.flatnonzero(main[measured] < 0))  # type: ignore[misc]

    def _joined_across_others(
        self, of_peak: np.ndarray, measured: np.ndarray, lines: Lines, main: np.ndarray
    ) -> np.ndarray:
        """Each peak's body, with the two ends of a ship as one where another echo lies across its middle."""
        is_loud = self._over_db > LEAST_BODY_DB
        ends = np.flatnonzero(is_loud[self._top[measured]] & (lines.clarity > 0) & (main[measured] < 0))
        peak = measured[ends]
        place = place_of(self.cell[peak], self.look[peak])
        one, other = pairs_within(place + 1, place + WIDEST_CROSSING_CELLS, place)
        quiet_cells = place - is_loud.cumsum()[self._top[peak]]  # before each
        are_one = (quiet_cells[one] == quiet_cells[other]) & (of_peak[peak[other]] - of_peak[peak[one]] > 1)
        if not are_one.any():
            return of_peak
        are_one[are_one] = lines.are_same(ends[one[are_one]], ends[other[are_one]])
        bodies = of_peak[peak[one[are_one]]], of_peak[peak[other[are_one]]]
        links = sparse.coo_array((np.ones(are_one.sum()), bodies), shape=(of_peak[-1] + 1,) * 2)
        return sparse.csgraph.connected_components(links, directed=False)[1][of_peak]

    def _joins_next(self, measured: np.ndarray, lines: Lines | None, main: np.ndarray) -> np.ndarray:
        """For each peak but the last, whether it and the next are one object's."""
        height = self._height[self._top]
        over_db = self._over_db[self._top]
        depth = np.minimum(height[:-1], height[1:]) - self._valley[1:]
        weaker_db = np.minimum(over_db[:-1], over_db[1:])
        strongest_db = over_db[best_of_each(self.region, over_db)][self.region[1:]]
        is_shallow = depth < SHALLOW_DB
        is_hull = (weaker_db > STRONG_DB) & (depth < SLIGHT_DB)
        joins = is_shallow | is_hull | (strongest_db - weaker_db > SIDELOBE_DB)
        touches = np.diff(self.region) == 0
        if lines:
            one = np.flatnonzero((np.diff(measured) == 1) & touches[measured[:-1]])
            are_clear = (lines.clarity[one] > 0) & (lines.clarity[one + 1] > 0)
            turns = are_clear & is_hull[measured[one]] & lines.may_be_one_hull(one, one + 1)
            joins[measured[one]] = lines.are_same(one, one + 1) | turns | (is_shallow[measured[one]] & ~are_clear)
        # An object's sidelobes would otherwise be a bridge to the next object.
        joins &= (main[:-1] < 0) == (main[1:] < 0)
        return joins & touches
