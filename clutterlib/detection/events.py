"""Joining detections into events, and judging each against what clutter alone would give."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from clutterlib.detection.grid import ScoreGrid
from clutterlib.detection.pool import bridged
from clutterlib.detection.thresholds import Decisions

AREA_TAIL = 4.0  # the power law that the areas of clutter's runs fall off by
_ALONG_TIME = np.pad(np.ones((1, 1, 3), bool), ((1, 1), (1, 1), (0, 0)))


@dataclass(frozen=True)
class Event:
    """Indices are into the score grid. `channel`, `cell` and `peak_window` are where it shows best."""

    channel: int
    cell: int
    peak_window: int
    cells: slice
    windows: slice
    peak_score: float
    expected_false: float


def find_events(grid: ScoreGrid, decisions: Decisions) -> list[Event]:
    """Events from the least to the most likely to be false.

    An event is judged by its largest run of raised one-window scores, not by its peak: a sea spike
    is as high as a target, but brief. With A that run's area, Ā the mean area of clutter's runs
    and N their number in a recording of this size,

        expected_false = N (1 + A / 4Ā)⁻⁴
    """
    detected = decisions.detected
    raised = bridged((decisions.excess > 0) | detected) & np.isfinite(grid.score)
    run_of, count = ndimage.label(raised, _ALONG_TIME)
    areas = np.bincount(run_of.ravel(), np.fmax(decisions.excess, 0).ravel(), count + 1)
    # Detections in one run belong together, even where the score dips under the threshold between them.
    joined = np.isin(run_of, run_of[detected]).any(axis=0)
    event_of, _ = ndimage.label(joined, np.ones((3, 3)))
    events = []
    for number, (cells, windows) in enumerate(ndimage.find_objects(event_of), start=1):
        box = (slice(None), cells, windows)
        hits = detected[box] & (event_of[cells, windows] == number)
        area = np.where(hits, areas[run_of[box]], -1).max(axis=-1)  # (channels, cells)
        channel, cell = _seat(area, hits, grid.power_db[box])
        scores = np.where(hits, decisions.integrated[box], -np.inf)
        _, in_cells, in_windows = np.nonzero(hits)
        events.append(
            Event(
                channel=channel,
                cell=cells.start + cell,
                peak_window=windows.start + int(scores[channel, cell].argmax()),
                cells=slice(cells.start + int(in_cells.min()), cells.start + int(in_cells.max()) + 1),
                windows=slice(windows.start + int(in_windows.min()), windows.start + int(in_windows.max()) + 1),
                peak_score=float(scores.max()),
                expected_false=float(decisions.expected_runs * (1 + area.max() / AREA_TAIL) ** -AREA_TAIL),
            )
        )
    return sorted(events, key=lambda event: event.expected_false)


def _seat(area: np.ndarray, hits: np.ndarray, power_db: np.ndarray) -> tuple[int, int]:
    """The channel and cell of an event. A strong target scores alike in its spill, so power decides there."""
    channel = int(area.max(axis=1).argmax())
    rivals = np.flatnonzero(area[channel] >= 0.5 * area.max())
    brightness = [np.mean(power_db[channel, cell][hits[channel, cell]]) for cell in rivals]
    return channel, int(rivals[np.argmax(brightness)])
