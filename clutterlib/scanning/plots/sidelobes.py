"""Which peaks are only the range sidelobes of a stronger one."""

import numpy as np

from clutterlib.scanning.plots.lines import Lines
from clutterlib.tracking.beam import wrapped
from clutterlib.tracking.pairs import best_of_each, pairs_within

SIDELOBE_CELLS = 256
NEAR_CELLS, FAR_DB = 48, 27.0  # a sidelobe beyond so many cells is this much weaker than its main lobe
# A sidelobe is this much weaker than its main lobe: where their cells touch, across a gap, and where neither moves.
TOUCHING_DB, APART_DB, STILL_DB = 13.0, 20.0, 30.0
ECHO_PROMINENCE = 0.7  # along another peak's line, where clutter has 0 ± 0.6
COPY_BINS = 1.5  # between a sidelobe's line and its main lobe's
BOLD_CLARITY = 1.5
OVER_SIDELOBES_DB = 12.0


def main_lobes(lines: Lines, place: np.ndarray, low_cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each peak, the peak that it is a sidelobe of, or -1; and the most excess that is its own.

    A sidelobe is a weak copy of its main lobe's line. A peak that has another line too may be an object among the
    sidelobes. It takes that line in `lines`, and is judged by it, as its score is the sidelobe's.
    `place` rises: it is the cell, far apart for different looks. `low_cells` counts those before each peak that are
    too low for a plot.
    """
    main = np.full(len(place), -1)
    most_excess = np.full(len(place), np.inf)
    own_db = lines.level_db(np.arange(len(place)), lines.bins)
    strong, weak = _copies(lines, place, low_cells, own_db)
    if not len(weak):
        return main, most_excess
    copies, copy = np.unique(weak, return_inverse=True)
    main_bins = lines.bins[strong]
    lines.avoid_sea(copies)
    apart = np.median(np.abs(wrapped(lines.bins[weak] - main_bins, lines.size)), axis=1)
    is_outshone = (lines.clarity[copies] <= 0) | (np.bincount(copy, apart <= COPY_BINS) > 0)
    lines.avoid(weak[is_outshone[copy]], main_bins[is_outshone[copy]])
    most_excess[copies] = lines.excess(copies)
    is_sidelobe = most_excess[copies] <= 0
    sidelobes = copies[is_sidelobe]
    main[sidelobes] = strong[best_of_each(weak, own_db[strong])][is_sidelobe]
    lines.bins[sidelobes] = lines.bins[main[sidelobes]]
    return main, most_excess


def _copies(
    lines: Lines, place: np.ndarray, low_cells: np.ndarray, own_db: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of a strong peak, and one in which its line shows as a sidelobe would."""
    clear = np.flatnonzero(lines.clarity > 0)
    strong, weak = pairs_within(place[clear] - SIDELOBE_CELLS, place[clear] + SIDELOBE_CELLS, place)
    strong = clear[strong]
    is_still = np.abs(wrapped(lines.bins, lines.size)).mean(axis=1) < 0.5
    apart_db = np.where(is_still[strong], STILL_DB, APART_DB)
    needed_db = np.where(low_cells[strong] == low_cells[weak], TOUCHING_DB, apart_db)
    needed_db = np.maximum(needed_db, FAR_DB * (np.abs(place[strong] - place[weak]) > NEAR_CELLS))
    copy_db = lines.level_db(weak, lines.bins[strong])
    is_lit = lines.is_lit[strong]
    prominence = (lines.contrast(weak, lines.bins[strong]) * is_lit).sum(axis=1) / is_lit.sum(axis=1)
    is_copy = (own_db[strong] - copy_db > needed_db) & (prominence > ECHO_PROMINENCE)
    strong, weak, copy_db = strong[is_copy], weak[is_copy], copy_db[is_copy]
    # Sidelobes come in crowds. A bold line alone, or far above the rest, is an object with the same Doppler.
    others = np.bincount(strong)[strong] - 1
    others_db = (np.bincount(strong, copy_db)[strong] - copy_db) / np.maximum(others, 1)
    is_object = (lines.clarity[weak] > BOLD_CLARITY) & ((others == 0) | (copy_db - others_db > OVER_SIDELOBES_DB))
    is_object &= lines.bins_apart(weak, strong) <= COPY_BINS
    return strong[~is_object], weak[~is_object]
