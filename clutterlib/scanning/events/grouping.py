"""Joining detections into events, and judging each against what clutter alone would give."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from clutterlib.scanning.events.runs import CLEAR_QUANTILE, RunFinder, ScoreRun, hits_of, mean_strength
from clutterlib.scanning.events.separation import STAYING, TRAIL_CELLS, separate_objects, windows_seen
from clutterlib.sensors.area import Channel

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Event:
    """`channel`, `cell` and `clear_window` are where it shows well."""

    channel: Channel
    cell: int
    clear_window: int
    cells: range
    windows: range
    passage: range | None  # the windows in which it goes through `cell`, if it doesn't stay there
    peak_score: float
    peak_range_m: float  # NaN unless the sensor measures it
    expected_false: float
    source: int  # of its threshold: an index into SOURCES


def find_events(finder: RunFinder, *, separates: bool = True) -> list[Event]:
    """Events from the least to the most likely to be false.

    An event is judged by its largest run of high one-window scores, not by its peak: a sea spike
    is as high as a target, but brief. `expected_false` is the number of runs that clutter alone
    would form in this recording, times the share of them that are as large.
    Unless it `separates` them, runs that touch are one event, as the gates of one echo are.
    """
    regions = _regions(finder.finish())
    targets = (target for region in regions for target in separate_objects(region)) if separates else regions
    return by_rank(_event(target, finder.expected_runs) for target in targets)


def by_rank(events: Iterable[Event]) -> list[Event]:
    return sorted(events, key=lambda event: (event.expected_false, event.cell, event.windows.start))


def _grouped(found: Iterable[ScoreRun], key: Callable[[ScoreRun], Key]) -> dict[Key, list[ScoreRun]]:
    groups = defaultdict(list)
    for run in found:
        groups[key(run)].append(run)
    return groups


def _regions(found: list[ScoreRun]) -> list[list[ScoreRun]]:
    """Runs that touch in time, in the same or the next cell, in any channel."""
    found = sorted(found, key=lambda run: run.start)
    joined = DisjointSet(range(len(found)))
    latest = dict[int, int]()  # by cell, the run that ends last so far
    for index, run in enumerate(found):
        for cell in (run.cell - 1, run.cell, run.cell + 1):
            if cell in latest and found[latest[cell]].stop >= run.start:
                joined.merge(index, latest[cell])
        if run.cell not in latest or found[latest[run.cell]].stop < run.stop:
            latest[run.cell] = index
    return [[found[index] for index in sorted(region)] for region in joined.subsets()]


def _event(found: Sequence[ScoreRun], expected_runs: float) -> Event:
    largest = max(found, key=lambda run: run.area)
    hits = hits_of(found)
    by_cell = _grouped((run for run in found if run.channel == largest.channel), lambda run: run.cell)
    # A strong target scores alike in its spill, so strength decides between cells that come close.
    best = max((own for own in by_cell.values() if max(run.area for run in own) >= largest.area / 2), key=mean_strength)
    rising = sorted(hits_of(best), key=lambda hit: hit.clear_score)
    windows = np.cumsum([hit.stop - hit.start for hit in rising])
    clear = rising[windows.searchsorted(CLEAR_QUANTILE * windows[-1])]
    passes = len(by_cell) >= TRAIL_CELLS and windows[-1] < STAYING * windows_seen(found)
    return Event(
        channel=largest.channel,
        cell=best[0].cell,
        clear_window=clear.best_window if passes else clear.clear_window,
        cells=range(min(run.cell for run in found), max(run.cell for run in found) + 1),
        windows=range(min(hit.start for hit in hits), max(hit.stop for hit in hits)),
        passage=range(clear.start, clear.stop) if passes else None,
        peak_score=max(hit.peak_score for hit in hits),
        peak_range_m=clear.peak_range_m,
        expected_false=float(expected_runs * _share_of_clutter(found)),
        source=largest.source,
    )


def _share_of_clutter(found: Sequence[ScoreRun]) -> float:
    """The share of clutter's runs that are as large as the rarest of these, or as a trail of rare ones."""
    shares = [run.share for run in found]
    for own in _grouped((run for run in found if run.clutter), lambda run: run.channel).values():
        shares += map(_share_of_trail, _regions(own))
    return min(shares)


def _share_of_trail(trail: list[ScoreRun]) -> float:
    """A boat is soon through each cell, so its runs count as one. Each moment counts once, in its best cell."""
    first = min(run.start for run in trail)
    excess = np.zeros(max(run.stop for run in trail) - first)
    for run in trail:
        own = excess[run.start - first : run.stop - first]
        np.maximum(own, run.area / len(own), out=own)
    clutter = max(trail, key=lambda run: run.area).clutter
    assert clutter is not None
    return clutter.share_above(float(excess.sum()), len(excess))
