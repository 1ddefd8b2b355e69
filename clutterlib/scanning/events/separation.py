"""Telling apart the objects in one region of touching runs."""

from collections.abc import Iterable, Sequence
from itertools import chain, groupby, pairwise

import numpy as np
import scipy

from clutterlib.scanning.events.runs import ScoreRun, hits_of, mean_strength

VALLEY_DB = 1.5  # between two targets whose spill touches
SAME_TIME = 0.75  # of the briefer one's detections
STANDING = 0.75  # of the time that the region's longest-seen cell is seen for
STAYING = 0.5  # of the time that a group of cells is seen for
TRAIL_CELLS = 3
APART_WINDOWS = 8

CellRuns = list[ScoreRun]  # those of one cell


def separate_objects(region: list[ScoreRun]) -> list[list[ScoreRun]]:
    """Cuts the trails of boats from the land or floats that they reach, and those from each other."""
    by_cell = groupby(sorted(region, key=lambda run: run.cell), lambda run: run.cell)
    rows = [list(row) for _, row in by_cell]
    if len(rows) < TRAIL_CELLS:
        return [region]
    seen = [windows_seen(row) for row in rows]
    is_standing = np.array(seen) >= STANDING * max(seen)
    trails = list[list[CellRuns]]()
    standing = [list[CellRuns]()]
    for stands, group in groupby(range(len(rows)), lambda index: is_standing[index]):
        own = list(group)
        start, stop = own[0], own[-1] + 1
        leaves_nearer = start > 0 and not stands and _is_apart(rows[start - 1], rows[start:stop])
        leaves_farther = stop < len(rows) and not stands and _is_apart(rows[stop], rows[start:stop][::-1])
        if not (leaves_nearer or leaves_farther):
            standing[-1] += rows[start:stop]
            continue
        standing.append([])
        if trails and _goes_on(trails[-1], rows[start:stop]):
            trails[-1] += rows[start:stop]
        else:
            trails.append(rows[start:stop])
    objects = [*trails, *(part for group in standing if group for part in _cut_at_valleys(group))]
    return [list(chain.from_iterable(own)) for own in objects]


def _is_apart(standing: CellRuns, outwards: Sequence[CellRuns]) -> bool:
    """Whether the cells beside a standing one are a trail, and not its spill: both show with a gap between them."""
    if len(outwards) < TRAIL_CELLS:
        return False
    for between in range(TRAIL_CELLS - 1):
        beyond = list(chain.from_iterable(outwards[between + 1 :]))
        gap = outwards[between]
        # The time in which `beyond` and `standing` show and `gap` doesn't, by inclusion and exclusion.
        either = windows_seen(beyond + gap) + windows_seen(standing + gap)
        if either - windows_seen(beyond + standing + gap) - windows_seen(gap) >= APART_WINDOWS:
            return True
    return False


def _goes_on(nearer: Sequence[CellRuns], farther: Sequence[CellRuns]) -> bool:
    """Whether two trails are one boat's, on each side of what it passed: it reaches their cells in order."""
    in_range_order = (nearer[0], nearer[len(nearer) // 2], farther[len(farther) // 2], farther[-1])
    steps = np.diff([_middle(row) for row in in_range_order])
    return bool((steps > 0).all() or (steps < 0).all())


def _cut_at_valleys(rows: list[CellRuns]) -> list[list[CellRuns]]:
    """Cuts between peaks that stand side by side at one time. One boat's trail stays whole."""
    profile = np.array([mean_strength(row) for row in rows])
    peaks = scipy.signal.find_peaks(np.pad(profile, 1, constant_values=-np.inf), prominence=VALLEY_DB)[0] - 1
    cuts = {0, len(rows)}
    all_seen = windows_seen(chain.from_iterable(rows))
    for near, far in pairwise(peaks.tolist()):
        near_seen = windows_seen(rows[near])
        far_seen = windows_seen(rows[far])
        together = near_seen + far_seen - windows_seen(rows[near] + rows[far])
        # Averaging smears a fast boat over several cells at once, but it stays in none of them.
        one_stays = max(near_seen, far_seen) >= STAYING * all_seen
        if one_stays and together > SAME_TIME * min(near_seen, far_seen):
            valley = near + int(profile[near:far].argmin())
            cuts.add(valley + (valley - near <= far - valley))
    return [rows[start:stop] for start, stop in pairwise(sorted(cuts))]


def _middle(row: CellRuns) -> float:
    """The window in the middle of the cell's longest detection."""
    longest = max(hits_of(row), key=lambda hit: hit.stop - hit.start)
    return (longest.start + longest.stop) / 2


def windows_seen(found: Iterable[ScoreRun]) -> int:
    """How many windows hold a detection in any of these runs."""
    count = reached = 0
    for hit in sorted(hits_of(found)):
        count += max(hit.stop - max(hit.start, reached), 0)
        reached = max(reached, hit.stop)
    return count
