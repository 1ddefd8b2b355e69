"""A recording's results as Arrow tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
import pyarrow as pa

from clutterlib.detection.events import Event
from clutterlib.detection.grid import ScoreGrid
from clutterlib.detection.thresholds import SOURCES, Decisions
from clutterlib.detection.tiles import channel_name
from clutterlib.detection.unscored import azimuth_deg
from clutterlib.features.doppler import doppler_track
from clutterlib.recordings.corrected import read_corrected
from clutterlib.recordings.recording import Recording
from clutterlib.schemas import EVENTS, EXCERPTS, SCORES

KEPT_EXCERPTS = 8
EXCERPT_S = 8.0
MAX_EXCERPT_PULSES = 2**16


@dataclass(frozen=True)
class ScanResult:
    """One recording's results. docs/output.md lists the columns."""

    scores: pa.Table  # a row for each scored window
    events: pa.Table  # a row for each event, the least likely to be false first
    excerpts: pa.Table  # the corrected I/Q and the Doppler track of the first events
    summary: dict[str, Any]  # the recording's row: what was corrected, left unscored and assumed


def scores_table(recording: Recording, grid: ScoreGrid, decisions: Decisions) -> pa.Table:
    scored = np.isfinite(grid.score)
    channel, cell, window = np.nonzero(scored)
    columns = {
        "recording": pa.repeat(recording.name, len(cell)),
        "pol": pa.array([channel_name(pols) for pols in grid.channels], pa.string()).take(channel),
        "cell": cell,
        "range_m": pa.nulls(len(cell)) if recording.range_m is None else recording.range_m[cell],
        "time_s": window * grid.windows.hop / recording.prf,
        "power_db": grid.power_db[scored],
        "score": grid.score[scored],
        "score_integrated": decisions.integrated[scored],
        "threshold": decisions.threshold[scored],
        "threshold_source": pa.array(SOURCES).take(decisions.source[scored]),
        "extrapolated": decisions.extrapolated[scored],
        "detected": decisions.detected[scored],
    }
    return pa.table(columns).cast(SCORES)


def events_and_excerpts(recording: Recording, grid: ScoreGrid, events: Sequence[Event]) -> tuple[pa.Table, pa.Table]:
    windows, prf = grid.windows, recording.prf
    rows, excerpts = [], []
    for rank, event in enumerate(events, start=1):
        span = windows.pulses_of(event.windows.start, event.windows.stop)
        clearest = windows.pulses_of(event.clear_window, event.clear_window + 1)
        around, azimuth = _around(clearest, recording), azimuth_deg(recording, clearest)
        tracked = slice(max(span.start, around.start), min(span.stop, around.stop))
        read = around if rank <= KEPT_EXCERPTS else tracked
        pol = grid.channels[event.channel][0]
        iq = read_corrected(recording, grid.survey, pol, slice(event.cell, event.cell + 1), read).iq[0]
        track_s, track_hz = doppler_track(iq[tracked.start - read.start : tracked.stop - read.start], prf)
        key = {"recording": recording.name, "rank": rank}
        rows.append(
            key
            | {
                "pol": channel_name(grid.channels[event.channel]),
                "cell": event.cell,
                "range_m": None if recording.range_m is None else recording.range_m[event.cell],
                "first_cell": event.cells.start,
                "last_cell": event.cells.stop - 1,
                "start_s": span.start / prf,
                "end_s": span.stop / prf,
                "start_utc": recording.start_utc and recording.start_utc + timedelta(seconds=span.start / prf),
                "azimuth_deg": None if azimuth is None or np.isnan(azimuth[0]) else azimuth[len(azimuth) // 2],
                "peak_score": event.peak_score,
                "doppler_hz": np.median(track_hz),
                "expected_false": event.expected_false,
            }
        )
        if rank <= KEPT_EXCERPTS:
            track = {"track_s": track_s + tracked.start / prf, "track_hz": track_hz}
            excerpts.append(key | {"start_s": read.start / prf, "i": iq.real.copy(), "q": iq.imag.copy()} | track)
    return pa.Table.from_pylist(rows, EVENTS), pa.Table.from_pylist(excerpts, EXCERPTS)


def _around(window: slice, recording: Recording) -> slice:
    length = max(
        min(round(EXCERPT_S * recording.prf), MAX_EXCERPT_PULSES, recording.pulses), window.stop - window.start
    )
    start = min(max((window.start + window.stop - length) // 2, 0), recording.pulses - length)
    return slice(start, start + length)
