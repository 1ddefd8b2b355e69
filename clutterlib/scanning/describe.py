"""A recording's results as Arrow tables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
import pyarrow as pa

from clutterlib.features.doppler import doppler_track
from clutterlib.scanning.events.events import Event
from clutterlib.scanning.extent import Extent, channel_name
from clutterlib.scanning.thresholds.cfar import SOURCES, Decisions
from clutterlib.sensors.gathering import Wanted, gather
from clutterlib.sensors.radar.corrections.corrected import read_corrected, with_margin
from clutterlib.sensors.radar.corrections.survey import Survey
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.sonar.echogram import record_of
from clutterlib.sensors.unscored import azimuth_deg
from clutterlib.sensors.windows import Windows
from clutterlib.storage.schemas import EVENTS, EXCERPTS, SCORES, Row

EXCERPT_S = 8.0
MAX_EXCERPT_PULSES = 2**16

# The columns of an event that come from samples, and those of its excerpt if it is among the first.
Observed = tuple[Row, Row | None]
Observer = Callable[[Sequence[Event], int], list[Observed]]  # from the events, and how many get an excerpt


@dataclass(frozen=True)
class ScanResult:
    """One recording's results. docs/reference/output.md lists the columns."""

    scores: pa.Table  # a row for each scored window
    events: pa.Table  # a row for each event, the least likely to be false first
    excerpts: pa.Table  # the corrected I/Q and the Doppler track of the first events
    summary: Row  # the recording's row: what was corrected, left unscored and assumed


def scores_table(name: str, range_m: np.ndarray | None, windows: Windows, decisions: Decisions) -> pa.Table:
    scored, area = np.isfinite(decisions.score), decisions.area
    row, column = np.nonzero(scored)
    cell = area.cells.start + row
    columns = {
        "recording": pa.repeat(name, len(cell)),
        "pol": pa.repeat(pa.scalar(channel_name(area.channel), pa.string()), len(cell)),
        "cell": cell,
        "range_m": pa.nulls(len(cell)) if range_m is None else pa.array(range_m[cell], from_pandas=True),
        "time_s": (area.windows.start + column) * windows.hop / windows.prf,
        "power_db": decisions.power_db[scored],
        "score": decisions.score[scored],
        "score_integrated": decisions.integrated[scored],
        "threshold": decisions.threshold[scored],
        "threshold_source": pa.array(SOURCES).take(decisions.source[scored]),
        "extrapolated": decisions.extrapolated[scored],
        "detected": decisions.detected[scored],
    }
    return pa.table(columns).cast(SCORES)


def events_and_excerpts(
    summary: Row, range_m: np.ndarray | None, windows: Windows, events: Sequence[Event], observations: list[Observed]
) -> tuple[pa.Table, pa.Table]:
    rows, excerpts, began = list[Row](), list[Row](), summary["start_utc"]
    for rank, (event, (observed, excerpt)) in enumerate(zip(events, observations, strict=True), start=1):
        span = windows.pulses_of(event.windows.start, event.windows.stop)
        key: dict[str, Any] = {"recording": summary["recording"], "rank": rank}
        placed = {
            "pol": channel_name(event.channel),
            "cell": event.cell,
            "range_m": None if range_m is None or np.isnan(range_m[event.cell]) else range_m[event.cell],
            "first_cell": event.cells.start,
            "last_cell": event.cells.stop - 1,
            "start_s": span.start / windows.prf,
            "end_s": span.stop / windows.prf,
            "start_utc": began and began + timedelta(seconds=span.start / windows.prf),
            "peak_score": event.peak_score,
            "expected_false": event.expected_false,
        }
        rows.append(observed | placed | key)
        excerpts += [excerpt | key] if excerpt else []
    return pa.Table.from_pylist(rows, EVENTS), pa.Table.from_pylist(excerpts, EXCERPTS)


def observer(recording: Recording, survey: Survey, extent: Extent) -> Observer:
    windows, prf = extent.windows, recording.prf
    if recording.sonar:
        return lambda events, excerpts: [
            ({}, record_of(recording, event) if index < excerpts else None) for index, event in enumerate(events)
        ]

    def observe(events: Sequence[Event], excerpts: int) -> list[Observed]:
        clearest = [windows.pulses_of(event.clear_window, event.clear_window + 1) for event in events]
        tracked, read = list[slice](), list[slice]()
        for index, event in enumerate(events):
            in_cell = event.passage or event.windows
            span, around = windows.pulses_of(in_cell.start, in_cell.stop), _around(clearest[index], extent)
            tracked.append(slice(max(span.start, around.start), min(span.stop, around.stop)))
            read.append(around if index < excerpts else tracked[-1])
        wanted = [
            Wanted(e.channel[0], e.cell, with_margin(recording, own)) for e, own in zip(events, read, strict=True)
        ]
        observed = dict[int, Observed]()
        for index, held in gather(recording, wanted):
            (pol, cell, _), first, track = wanted[index], read[index].start, tracked[index]
            iq = read_corrected(held, survey, pol, slice(cell, cell + 1), read[index]).iq[0]
            track_s, track_hz = doppler_track(iq[track.start - first : track.stop - first], prf)
            doppler_hz = np.median(track_hz)
            if events[index].passage:  # most of a brief passage's track is the sea's
                middle_s = ((clearest[index].start + clearest[index].stop) / 2 - track.start) / prf
                doppler_hz = track_hz[np.abs(track_s - middle_s).argmin()]
            azimuth = azimuth_deg(recording, clearest[index])
            aimed = None if azimuth is None or np.isnan(azimuth[0]) else azimuth[len(azimuth) // 2]
            excerpt = {"start_s": first / prf, "i": iq.real.copy(), "q": iq.imag.copy()}
            excerpt |= {"track_s": track_s + track.start / prf, "track_hz": track_hz}
            kept = excerpt if index < excerpts else None
            observed[index] = {"azimuth_deg": aimed, "doppler_hz": doppler_hz}, kept
        return [observed[index] for index in range(len(events))]

    return observe


def _around(window: slice, extent: Extent) -> slice:
    first, stop = extent.pulses.start, extent.pulses.stop
    length = max(min(round(EXCERPT_S * extent.windows.prf), MAX_EXCERPT_PULSES, stop - first), extent.windows.length)
    start = min(max((window.start + window.stop - length) // 2, first), stop - length)
    return slice(start, start + length)
