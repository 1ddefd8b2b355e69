"""Joining detections into events, and judging each against what clutter alone would give."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeVar

import numpy as np
from scipy import signal
from scipy.cluster.hierarchy import DisjointSet

from clutterlib.detection.extent import Channel
from clutterlib.detection.raised import CLEAR_QUANTILE, Hit, Run, RunFinder
from clutterlib.recordings.blocks import runs

VALLEY_DB = 1.5  # between two targets whose spill touches
SAME_TIME = 0.75  # of the briefer one's detections
PASSING, TRAIL_CELLS = 0.3, 3  # a trail: this many cells in a row, each seen for under this share of the longest

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Event:
    """`channel`, `cell` and `clear_window` are where it shows well."""

    channel: Channel
    cell: int
    clear_window: int
    cells: range
    windows: range
    peak_score: float
    expected_false: float


def find_events(finder: RunFinder) -> list[Event]:
    """Events from the least to the most likely to be false.

    An event is judged by its largest run of raised one-window scores, not by its peak: a sea spike
    is as high as a target, but brief. `expected_false` is the number of runs that clutter alone
    would form in this recording, times the share of them that are as large.
    """
    targets = (target for region in _regions(finder.finish()) for target in _separate_targets(region))
    events = (_event(target, finder.expected_runs) for target in targets)
    return sorted(events, key=lambda event: (event.expected_false, event.cell, event.windows.start))


def _grouped(found: Iterable[Run], key: Callable[[Run], Key]) -> dict[Key, list[Run]]:
    groups = defaultdict(list)
    for run in found:
        groups[key(run)].append(run)
    return groups


def _regions(found: list[Run]) -> list[list[Run]]:
    """Runs that touch in time, in the same or the next cell, in any channel."""
    found = sorted(found, key=lambda run: run.start)
    joined, latest = DisjointSet(range(len(found))), dict[int, int]()  # by cell, the run that ends last so far
    for index, run in enumerate(found):
        for cell in (run.cell - 1, run.cell, run.cell + 1):
            if cell in latest and found[latest[cell]].stop >= run.start:
                joined.merge(index, latest[cell])
        if run.cell not in latest or found[latest[run.cell]].stop < run.stop:
            latest[run.cell] = index
    return [[found[index] for index in sorted(region)] for region in joined.subsets()]


def _hits_of(found: Iterable[Run]) -> list[Hit]:
    return [hit for run in found for hit in run.hits]


def _covered(found: Iterable[Run]) -> int:
    """How many windows hold a detection in any of these runs."""
    count = reached = 0
    for hit in sorted(_hits_of(found)):
        count, reached = count + max(hit.stop - max(hit.start, reached), 0), max(reached, hit.stop)
    return count


def _strength(found: Iterable[Run]) -> float:
    hits = _hits_of(found)
    return sum(hit.strength for hit in hits) / sum(hit.stop - hit.start for hit in hits)


def _separate_targets(region: list[Run]) -> list[list[Run]]:
    """Cuts a region's cells between peaks that stand side by side at one time. A boat's trail stays whole."""
    rows = [own for _, own in sorted(_grouped(region, lambda run: run.cell).items())]
    if len(rows) < 3:
        return [region]
    lasts, profile = np.array([_covered(row) for row in rows]), np.array([_strength(row) for row in rows])
    peaks = signal.find_peaks(np.pad(profile, 1, constant_values=-np.inf), prominence=VALLEY_DB)[0] - 1
    cuts = {0, len(rows)}
    for near, far in pairwise(peaks.tolist()):
        together = lasts[near] + lasts[far] - _covered(rows[near] + rows[far])
        if together > SAME_TIME * min(lasts[near], lasts[far]):
            valley = near + int(profile[near:far].argmin())
            cuts.add(valley + (valley - near <= far - valley))
    # A boat that passes land or a floating target would be lost in that one's event.
    _, starts, stops = runs(lasts[None] < PASSING * lasts.max())
    for start, stop in zip(starts.tolist(), stops.tolist(), strict=True):
        if stop - start >= TRAIL_CELLS:
            cuts = cuts - set(range(start, stop)) | {start, stop}
    return [[run for row in rows[start:stop] for run in row] for start, stop in pairwise(sorted(cuts))]


def _event(found: Sequence[Run], expected_runs: float) -> Event:
    largest, hits = max(found, key=lambda run: run.area), _hits_of(found)
    by_cell = _grouped((run for run in found if run.channel == largest.channel), lambda run: run.cell)
    # A strong target scores alike in its spill, so strength decides between cells that come close.
    best = max((own for own in by_cell.values() if max(run.area for run in own) >= largest.area / 2), key=_strength)
    rising = sorted(_hits_of(best), key=lambda hit: hit.clear_score)
    windows = np.cumsum([hit.stop - hit.start for hit in rising])
    return Event(
        channel=largest.channel,
        cell=best[0].cell,
        clear_window=rising[windows.searchsorted(CLEAR_QUANTILE * windows[-1])].clear_window,
        cells=range(min(run.cell for run in found), max(run.cell for run in found) + 1),
        windows=range(min(hit.start for hit in hits), max(hit.stop for hit in hits)),
        peak_score=max(hit.peak_score for hit in hits),
        expected_false=float(expected_runs * min(run.share for run in found)),
    )
