"""The describe stage: each event's Doppler and excerpt, and a recording's results as Arrow tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from clutterlib.scanning.decide import DecisionNote, Findings
from clutterlib.scanning.events.carrier_doubt import rests_on_carrier, with_carrier_doubt
from clutterlib.scanning.events.grouping import Event
from clutterlib.scanning.plan import Extent
from clutterlib.scanning.score_grid import Scores
from clutterlib.scanning.settings import KEPT_EXCERPTS
from clutterlib.scanning.thresholds.cfar import SOURCES, Decisions
from clutterlib.sensors.area import channel_name
from clutterlib.sensors.interface import Echo, Measurement
from clutterlib.sensors.radar.corrections.survey import Survey
from clutterlib.sensors.recording import Recording
from clutterlib.storage.schemas import CONVINCING, EVENTS, EXCERPTS, SCORES, Row, Summary


class Evidence(Protocol):
    """Where the measurements of events come from: the samples, or the tables of an earlier scan."""

    def measure(self, events: Sequence[Event], excerpts: int) -> list[Measurement]:
        """One for each event. The first `excerpts` events get an excerpt."""


@dataclass(frozen=True)
class SampleEvidence:
    recording: Recording
    survey: Survey
    extent: Extent

    def measure(self, events: Sequence[Event], excerpts: int) -> list[Measurement]:
        extent = self.extent
        echoes = [
            Echo(event.channel[0], event.cell, event.passage or event.windows, event.clear_window, bool(event.passage))
            for event in events
        ]
        return extent.sensor.measure(self.recording, self.survey, extent.windows, extent.span, echoes, excerpts)


class Description(NamedTuple):
    events: pa.Table
    excerpts: pa.Table
    summary: Summary


def describe(findings: Findings, scores: Scores, summary: Summary, evidence: Evidence, excerpts: int) -> Description:
    """`summary` is the recording's row so far. The first `excerpts` events keep their samples."""
    events = findings.events
    notes = [note for note in summary["notes"] if note not in list(DecisionNote)] + findings.summary["notes"]
    if "carrier_hz" in summary["assumed"]:
        exposed = [event for event in events if rests_on_carrier(event)]
        events = with_carrier_doubt(events, evidence.measure(exposed[:KEPT_EXCERPTS], KEPT_EXCERPTS), summary["prf_hz"])
        if _count_convincing(events) < _count_convincing(findings.events):
            notes.append(DecisionNote.NEEDS_CARRIER.value)
    event_rows = list[Row]()
    excerpt_rows = list[Row]()
    for rank, (event, measured) in enumerate(zip(events, evidence.measure(events, excerpts), strict=True), start=1):
        key: Row = {"recording": scores.name, "rank": rank}
        event_rows.append(measured.columns | _event_columns(event, scores, summary) | key)
        if measured.excerpt:
            excerpt_rows.append(measured.excerpt | key)
    found: Summary = {
        "events": len(events),
        "least_expected_false": events[0].expected_false if events else None,
        "notes": list(dict.fromkeys(notes)),
    }
    tables = pa.Table.from_pylist(event_rows, EVENTS), pa.Table.from_pylist(excerpt_rows, EXCERPTS)
    return Description(*tables, summary | findings.summary | found)


def scores_table(scores: Scores, decisions: Decisions) -> pa.Table:
    """A row for each scored window of one block."""
    area = decisions.area
    windows = scores.extent.windows
    scored = np.isfinite(decisions.score)
    row, column = np.nonzero(scored)
    cell = area.cells.start + row
    columns = {
        "recording": pa.repeat(scores.name, len(cell)),
        "pol": pa.repeat(pa.scalar(channel_name(area.channel), pa.string()), len(cell)),
        "cell": cell,
        "range_m": pa.array(scores.range_m[cell], from_pandas=True),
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


def _event_columns(event: Event, scores: Scores, summary: Summary) -> Row:
    windows = scores.extent.windows
    pulses = windows.pulses_of(event.windows.start, event.windows.stop)
    range_m = scores.range_m[event.cell]
    began = summary["start_utc"]
    return {
        "pol": channel_name(event.channel),
        "cell": event.cell,
        "range_m": None if np.isnan(range_m) else range_m,
        "first_cell": event.cells.start,
        "last_cell": event.cells.stop - 1,
        "start_s": pulses.start / windows.prf,
        "end_s": pulses.stop / windows.prf,
        "start_utc": began and began + timedelta(seconds=pulses.start / windows.prf),
        "peak_score": event.peak_score,
        "expected_false": event.expected_false,
    }


def _count_convincing(events: Sequence[Event]) -> int:
    return sum(event.expected_false < CONVINCING for event in events)
