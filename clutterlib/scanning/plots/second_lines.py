"""Objects within a stronger echo, such as a boat abreast of a ship. Each shows as a second Doppler line."""

import numpy as np

from clutterlib.scanning.plots.lines import Lines
from clutterlib.scanning.plots.sidelobes import FAR_DB, NEAR_CELLS, SIDELOBE_CELLS
from clutterlib.tracking.pairs import best_of_each, pairs_within

LEAST_CLARITY = 0.2
MIRROR_DB = 20.0  # under a line, or more, lies the image that a receiver's imbalance leaves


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
    level_db = loud.level_db(found, loud.bins[found])
    best = best_of_each(echo, level_db)
    weights = 10 ** ((level_db - level_db[best][echo]) / 10)
    offset = place[found] - place[found[best]][echo]
    return found[best], np.bincount(echo, weights * offset) / np.bincount(echo, weights)
