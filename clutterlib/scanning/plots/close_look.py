"""A close look at a strong echo's cells: where its line peaks, and whether another object's lies within it."""

import numpy as np
from scipy.special import logsumexp

from clutterlib.scanning.plots.lines import DB, Lines
from clutterlib.scanning.plots.sidelobes import FAR_DB, NEAR_CELLS, SIDELOBE_CELLS
from clutterlib.tracking.pairs import best_of_each, pairs_within

SPILL_CELLS = 3
LEAST_CLARITY = 0.2
MIRROR_DB = 20.0  # under a line, or more, lies the image that a receiver's imbalance leaves


def line_peaks(
    close: Lines, place: np.ndarray, bins: np.ndarray, line_place: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each line at `bins`: how far from its place it is strongest, and its level there in dB. Or NaN.

    A bold object scores alike wherever it spills, and the sea may have more power there. Its line says where it is.
    """
    offset, level_db = np.full((2, len(bins)), np.nan)
    line, cell = pairs_within(line_place - SPILL_CELLS, line_place + SPILL_CELLS, place)
    own_db = DB * logsumexp(close.along(close.spectra.level, cell, bins[line]), axis=1, b=1 / bins.shape[1])
    best, from_best = _centroids(line, own_db, place[cell])
    level_db[line[best]] = own_db[best]
    offset[line[best]] = place[cell[best]] - line_place[line[best]] + from_best
    return offset, level_db


def second_lines(
    loud: Lines, place: np.ndarray, known: Lines, known_peaks: np.ndarray, known_place: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The `loud` cells in which a second line peaks, and how far from each one's middle it does.

    Each of `loud` takes its best line but for those of the `known_peaks`, which are in plots already.
    Places rise: they are cells, far apart for different looks.
    """
    is_clear = known.clarity[known_peaks] > 0
    cell, near = pairs_within(place - SIDELOBE_CELLS, place + SIDELOBE_CELLS, known_place[is_clear])
    peak = known_peaks[is_clear][near]
    is_near = np.abs(place[cell] - known_place[is_clear][near]) <= NEAR_CELLS
    may_show = is_near | (known.level_db(peak, known.bins[peak]) - loud.level_db(cell, known.bins[peak]) > FAR_DB)
    cell, bins = cell[may_show], known.bins[peak[may_show]]
    has_mirror = loud.level_db(cell, bins) - loud.level_db(cell, -bins) > MIRROR_DB
    loud.avoid(np.concatenate([cell, cell[has_mirror]]), np.concatenate([bins, -bins[has_mirror]]))
    found = np.unique(cell[loud.clarity[cell] > LEAST_CLARITY])
    if not len(found):
        return found, np.empty(0)
    is_same = (np.diff(place[found]) == 1) & loud.are_same(found[:-1], found[1:])
    echo = np.append(0, (~is_same).cumsum())
    best, from_best = _centroids(echo, loud.level_db(found, loud.bins[found]), place[found])
    return found[best], from_best


def _centroids(group: np.ndarray, level_db: np.ndarray, place: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The index of each group's strongest cell, and how far from that cell the group's centre of power lies."""
    best = best_of_each(group, level_db)
    own = group[best].searchsorted(group)
    weights = 10 ** ((level_db - level_db[best][own]) / 10)
    return best, np.bincount(own, weights * (place - place[best][own])) / np.bincount(own, weights)
