"""Runs of high scores that hold detections, followed from one block of time into the next."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from clutterlib.scanning.thresholds.cfar import Decisions
from clutterlib.scanning.thresholds.clutter_runs import ClutterRuns
from clutterlib.scanning.thresholds.integration import running_sum
from clutterlib.scanning.thresholds.pool import BRIDGED_WINDOWS, bridged
from clutterlib.sensors.area import Channel
from clutterlib.sensors.blocks import runs

# Good, but not the best: that may be the moment when a boat went through a floating target's cell.
CLEAR_QUANTILE = 0.75
RARE_SHARE = 0.03  # clutter seldom forms two runs this rare side by side


class Hit(NamedTuple):
    """Consecutive detected windows of one cell."""

    start: int
    stop: int
    strength: float  # summed over its windows
    peak_score: float
    clear_score: float
    clear_window: int
    best_window: int  # that has the highest score of its own
    peak_range_m: float  # in that window; NaN unless the sensor measures it


@dataclass(slots=True)
class ScoreRun:
    channel: Channel
    cell: int
    start: int
    stop: int
    area: float = 0.0  # its sum of excesses
    hits: list[Hit] = field(default_factory=list)
    clutter: ClutterRuns | None = None  # what it is judged against; once it has ended, only a rare run keeps it
    share: float = 1.0  # of clutter's runs that are as large
    source: int = 0  # of its threshold: an index into SOURCES


def hits_of(found: Iterable[ScoreRun]) -> list[Hit]:
    return [hit for run in found for hit in run.hits]


def mean_strength(found: Iterable[ScoreRun]) -> float:
    hits = hits_of(found)
    return sum(hit.strength for hit in hits) / sum(hit.stop - hit.start for hit in hits)


class RunFinder:
    """Takes each cell's blocks in the order of time. It holds the runs that it has found, and no scores."""

    def __init__(self) -> None:
        self.expected_runs = 0.0
        self._ended: list[ScoreRun] = []
        self._open: dict[tuple[Channel, int], ScoreRun] = {}

    def add(self, decisions: Decisions) -> None:
        area = decisions.area
        detected = decisions.detected
        self.expected_runs += decisions.expected_runs
        rows, starts, stops = runs(bridged((decisions.excess > 0) | detected) & np.isfinite(decisions.score))
        sums = running_sum(np.fmax(decisions.excess, 0))
        counts = running_sum(detected)
        has_hits = counts[rows, stops] > counts[rows, starts]
        may_follow = starts <= BRIDGED_WINDOWS
        may_go_on = stops >= len(area.windows) - BRIDGED_WINDOWS
        earlier = {cell: self._open.pop((area.channel, cell), None) for cell in area.cells}
        for index in np.flatnonzero(has_hits | may_follow | may_go_on):
            row = int(rows[index])
            start = int(starts[index])
            stop = int(stops[index])
            cell = area.cells[row]
            first = area.windows[start]
            run = earlier[cell]
            if run and first - run.stop <= BRIDGED_WINDOWS:
                earlier[cell] = None
            else:
                run = ScoreRun(area.channel, cell, first, first)
            run.stop = area.windows.start + stop
            run.area = run.area + sums[row, stop] - sums[row, start]
            if has_hits[index]:
                run.hits += (hits := _hits(decisions, row, slice(start, stop)))
                if not run.clutter:
                    first_hit = row, hits[0].start - area.windows.start
                    run.clutter = decisions.judges[decisions.judge[first_hit]].clutter_runs
                    run.source = int(decisions.source[first_hit])
            if may_go_on[index]:
                self._end(self._open.get((area.channel, cell)))
                self._open[area.channel, cell] = run
            else:
                self._end(run)
        for run in earlier.values():
            self._end(run)

    def finish(self) -> list[ScoreRun]:
        while self._open:
            self._end(self._open.popitem()[1])
        return self._ended

    def _end(self, run: ScoreRun | None) -> None:
        if run and run.clutter:
            run.share = run.clutter.share_above(run.area, run.stop - run.start)
            if run.share > RARE_SHARE:
                run.clutter = None
            self._ended.append(run)


def _hits(decisions: Decisions, row: int, within: slice) -> list[Hit]:
    scores = decisions.integrated[row, within]
    first = decisions.area.windows[within.start]
    # Scores stop growing for a strong target and power barely shows a weak one; their sum serves for both.
    strength = decisions.power_db[row, within] + scores / 2
    _, starts, stops = runs((scores > decisions.threshold[row, within])[None])
    hits = []
    for start, stop in zip(starts.tolist(), stops.tolist(), strict=True):
        order = start + np.argsort(scores[start:stop], kind="stable")
        clear = int(order[int(np.ceil(CLEAR_QUANTILE * (len(order) - 1)))])
        total = float(strength[start:stop].sum(dtype=float))
        peak = float(scores[order[-1]])
        best = start + int(decisions.score[row, within][start:stop].argmax())
        range_m = np.nan if decisions.peak_range_m is None else float(decisions.peak_range_m[row, within.start + best])
        span = first + start, first + stop
        hits.append(Hit(*span, total, peak, float(scores[clear]), first + clear, first + best, range_m))
    return hits
