"""Joining detections into events, and judging each against what clutter alone would give."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import ndimage, signal

from clutterlib.detection.grid import ScoreGrid
from clutterlib.detection.pool import bridged
from clutterlib.detection.thresholds import Decisions
from clutterlib.recordings.repair import runs

VALLEY_DB = 1.5  # between two targets whose spill touches
SAME_TIME = 0.75  # of the briefer one's detections
PASSING, TRAIL_CELLS = 0.3, 3  # a trail: this many cells in a row, each seen for under this share of the longest
_ALONG_TIME = np.pad(np.ones((1, 1, 3), bool), ((1, 1), (1, 1), (0, 0)))


@dataclass(frozen=True)
class Event:
    """Indices are into the score grid. `channel`, `cell` and `clear_window` are where it shows well."""

    channel: int
    cell: int
    clear_window: int
    cells: slice
    windows: slice
    peak_score: float
    expected_false: float


def find_events(grid: ScoreGrid, decisions: Decisions) -> list[Event]:
    """Events from the least to the most likely to be false.

    An event is judged by its largest run of raised one-window scores, not by its peak: a sea spike
    is as high as a target, but brief. `expected_false` is the number of runs that clutter alone
    would form in this recording, times the share of them that are as large.
    """
    detected = decisions.detected
    raised = bridged((decisions.excess > 0) | detected) & np.isfinite(grid.score)
    run_of, count = ndimage.label(raised, _ALONG_TIME)
    areas = np.bincount(run_of.ravel(), np.fmax(decisions.excess, 0).ravel(), count + 1)
    expected_false = np.full(count + 1, np.inf)
    hit_runs, first_hits = np.unique(run_of[detected], return_index=True)
    for run, index in zip(hit_runs, decisions.runs_index[detected][first_hits], strict=True):
        expected_false[run] = decisions.expected_runs * decisions.clutter_runs[index].share_above(areas[run])

    # Detections in one run belong together, even where the score dips under the threshold between them.
    region_of, _ = ndimage.label(np.isfinite(expected_false)[run_of].any(axis=0), np.ones((3, 3)))
    # Scores stop growing for a strong target and power barely shows a weak one; their sum serves for both.
    strength = grid.power_db + decisions.integrated / 2
    events = []
    for number, (cells, windows) in enumerate(ndimage.find_objects(region_of), start=1):
        box = (slice(None), cells, windows)
        hits = detected[box] & (region_of[cells, windows] == number)
        for part in _separate_targets(hits, strength[box]):
            own = (slice(None), slice(cells.start + part.start, cells.start + part.stop), windows)
            events.append(
                _event(
                    own, hits[:, part], expected_false[run_of[own]], areas[run_of[own]], strength, decisions.integrated
                )
            )
    return sorted(events, key=lambda event: event.expected_false)


def _separate_targets(hits: np.ndarray, strength: np.ndarray) -> list[slice]:
    """Cuts a region's cells between peaks that stand side by side at one time. A boat's trail stays whole."""
    seen = hits.max(axis=0)
    if len(seen) < 3:
        return [slice(0, len(seen))]
    lasts = seen.sum(axis=1)
    profile = np.sum(strength, axis=(0, 2), where=hits) / hits.sum(axis=(0, 2))
    peaks = signal.find_peaks(np.pad(profile, 1, constant_values=-np.inf), prominence=VALLEY_DB)[0] - 1
    cuts = {0, len(seen)}
    for near, far in pairwise(peaks.tolist()):
        if np.sum(seen[near] & seen[far]) > SAME_TIME * min(lasts[near], lasts[far]):
            valley = near + int(profile[near:far].argmin())
            cuts.add(valley + (valley - near <= far - valley))
    # A boat that passes land or a floating target would be lost in that one's event.
    _, starts, stops = runs(lasts[None] < PASSING * lasts.max())
    for start, stop in zip(starts.tolist(), stops.tolist(), strict=True):
        if stop - start >= TRAIL_CELLS:
            cuts = cuts - set(range(start, stop)) | {start, stop}
    return [slice(start, stop) for start, stop in pairwise(sorted(cuts))]


def _event(
    box: tuple[slice, slice, slice],
    hits: np.ndarray,
    expected_false: np.ndarray,
    areas: np.ndarray,
    strength: np.ndarray,
    integrated: np.ndarray,
) -> Event:
    """`hits`, and the figures of each window's run, cover `box`; the last two arrays, the whole grid."""
    area = np.where(hits, areas, -1).max(axis=-1)  # (channels, cells)
    channel = int(area.max(axis=1).argmax())
    # A strong target scores alike in its spill, so strength decides between cells that come close.
    rivals = np.flatnonzero(area[channel] >= 0.5 * area.max()).tolist()
    cell = max(rivals, key=lambda rival: strength[box][channel, rival][hits[channel, rival]].mean())
    scores = np.where(hits, integrated[box], -np.inf)
    # Good, but not the best: that may be the moment when a boat went through a floating target's cell.
    clear = np.quantile(scores[channel, cell][hits[channel, cell]], 0.75, method="higher")
    _, cells, windows = np.nonzero(hits)
    first_cell, first_window = box[1].start, box[2].start
    return Event(
        channel=channel,
        cell=first_cell + cell,
        clear_window=first_window + int(np.argmax(scores[channel, cell] == clear)),
        cells=slice(first_cell + int(cells.min()), first_cell + int(cells.max()) + 1),
        windows=slice(first_window + int(windows.min()), first_window + int(windows.max()) + 1),
        peak_score=float(scores.max()),
        expected_false=float(expected_false[hits].min()),
    )
