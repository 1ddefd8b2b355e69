"""The describe stage: a recording's summary, each event's Doppler and excerpt, and the results as Arrow tables."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from datetime import timedelta
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from clutterlib.scanning.decide import DecisionNote, Findings
from clutterlib.scanning.events.carrier_doubt import rests_on_carrier, with_carrier_doubt
from clutterlib.scanning.events.grouping import Event
from clutterlib.scanning.evidence import Evidence
from clutterlib.scanning.score import PEAK_COLUMNS, ScoreGrid, Scores
from clutterlib.scanning.settings import KEPT_EXCERPTS, Settings
from clutterlib.scanning.thresholds.cfar import SOURCES, Decisions, block_areas
from clutterlib.scanning.thresholds.pool import ModelPool
from clutterlib.sensors.area import Area, channel_name
from clutterlib.sensors.blocks import runs
from clutterlib.sensors.interface import Unscored
from clutterlib.sensors.radar.corrections.survey import Block, Survey
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.tile import Windows
from clutterlib.storage.schemas import CONVINCING, EVENTS, EXCERPTS, Row, Summary

MOST_HUM_LINES = 6
MOST_STRETCHES = 10_000  # that are listed; the counts cover all


class Description(NamedTuple):
    events: pa.Table
    excerpts: pa.Table
    summary: Summary


def describe(findings: Findings, scores: Scores, summary: Summary, evidence: Evidence, excerpts: int) -> Description:
    """`summary` is the recording's row so far. The first `excerpts` events keep their samples."""
    events = findings.events
    notes = [note for note in summary["notes"] if note not in list(DecisionNote)] + findings.summary["notes"]
    if "carrier_hz" in summary["assumed"] and scores.extent.sensor.measures_doppler:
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


def scores_table(scores: Scores, decisions: Decisions, schema: pa.Schema) -> pa.Table:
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
        "score_long": pa.array(decisions.long_score[scored], from_pandas=True),
    }
    for name in PEAK_COLUMNS:
        if (measured := getattr(decisions, name)) is not None:
            columns[name] = pa.array(measured[scored], from_pandas=True)
    return pa.table(columns).select(schema.names).cast(schema)


def _event_columns(event: Event, scores: Scores, summary: Summary) -> Row:
    windows = scores.extent.windows
    pulses = windows.pulses_of(event.windows.start, event.windows.stop)
    range_m = scores.range_m[event.cell] if np.isnan(event.peak_range_m) else event.peak_range_m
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


def summarise_scoring(
    recording: Recording, grid: ScoreGrid, survey: Survey, model: ModelPool, settings: Settings
) -> Summary:
    counts = grid.counts
    extent = grid.extent
    truth = recording.truth
    left_out = [
        f"{code.reason}: {counts[code]:,} of {counts.sum():,} windows" for code in Unscored if code and counts[code]
    ]
    summary: Summary = {
        "recording": recording.name,
        "status": "ok",
        "windows": int(counts[Unscored.NO]),
        "unscored_windows": int(counts[1:].sum()),
        "unscored": "; ".join(left_out) or None,
        "unscored_stretches": list(_unscored_stretches(grid)) if left_out else [],
        "format": recording.format,
        "variable": recording.details.get("variable"),
        "cells": recording.cells,
        "pulses": recording.pulses,
        "carrier_hz": recording.carrier,
        "start_utc": recording.start_utc,
        "assumed": list(recording.assumed),
        "corrections": list(_corrections(grid, survey)),
        "notes": [*recording.remarks, *_notes(recording, model, settings)],
        "truth_source": truth.source if truth else None,
        "truth": [asdict(label) for label in truth.labels] if truth else None,
    }
    return summary | extent.columns() | extent.sensor.summary(recording, [*map(extent.whole, extent.channels)])


def _notes(recording: Recording, model: ModelPool, settings: Settings) -> Iterator[str]:
    rates = sorted(prf for prf, _ in model.manifest.radars)
    if mismatch := model.mismatch(recording.prf, recording.carrier):
        yield f"This {mismatch}."
    elif rates and not rates[0] <= recording.prf <= rates[-1]:
        yield f"The model was trained at pulse rates of {rates[0]:g} to {rates[-1]:g} Hz, not {recording.prf:g}."
    if settings.pols and recording.polarisations == (None,):
        yield "The file doesn't name its polarisation, so --pol was not used."
    elif settings.pols and model.manifest.polarisations:
        yield f"The model scores {channel_name(model.manifest.polarisations)} together, so --pol was not used."


def _unscored_stretches(grid: ScoreGrid) -> Iterator[Row]:
    blocks = ((area, grid.read_with_codes(area)[1]) for area, _ in block_areas(grid.extent))
    return unscored_rows(blocks, grid.extent.windows)


def unscored_rows(blocks: Iterable[tuple[Area, np.ndarray]], windows: Windows) -> Iterator[Row]:
    """From areas and their `Unscored` codes. Adjacent cells that lose the same windows for one reason make one row."""
    pieces = (piece for area, codes in blocks for piece in _unscored_in(area, codes))
    joined = _joined(_joined(list(islice(pieces, MOST_STRETCHES)), "windows", "cells"), "cells", "windows")
    for code, area in sorted(joined, key=lambda one: (one[0], one[1].windows.start, one[1].cells.start)):
        pulses = windows.pulses_of(area.windows.start, area.windows.stop)
        yield {
            "pol": channel_name(area.channel),
            "reason": Unscored(code).reason,
            "first_cell": area.cells.start,
            "last_cell": area.cells.stop - 1,
            "start_s": pulses.start / windows.prf,
            "end_s": pulses.stop / windows.prf,
        }


def _unscored_in(area: Area, codes: np.ndarray) -> Iterator[tuple[int, Area]]:
    for code in np.unique(codes[codes != Unscored.NO]).tolist():
        rows = zip(*(array.tolist() for array in runs(codes == code)), strict=True)
        own = [(code, Area(area.channel, area.cells[row : row + 1], area.windows[a:b])) for row, a, b in rows]
        yield from _joined(own, "cells", "windows")


def _joined(pieces: list[tuple[int, Area]], along: str, across: str) -> list[tuple[int, Area]]:
    """Areas that meet end to end `along` one axis, and are alike `across` the other, as one."""
    by_end: dict[tuple[object, ...], tuple[int, Area]] = {}
    for code, area in sorted(pieces, key=lambda piece: getattr(piece[1], along).start):
        alike = (code, area.channel, getattr(area, across))
        span = getattr(area, along)
        before = by_end.pop((*alike, span.start), (code, area))[1]
        by_end[*alike, span.stop] = code, replace(area, **{along: range(getattr(before, along).start, span.stop)})  # type: ignore[arg-type]
    return list(by_end.values())


def _corrections(grid: ScoreGrid, survey: Survey) -> Iterator[Row]:
    for channel in grid.extent.channels:
        blocks = [block for block in survey.blocks if block.pol in channel and block.echo_rms]
        if not blocks:
            continue
        knots = np.concatenate([line.knots for block in blocks for line in block.lines if line.hz == 0])
        rms = float(np.median([block.echo_rms for block in blocks]))
        lines = _hum_lines(blocks)
        yield {
            "pol": channel_name(channel),
            "dc_i": knots.mean().real,
            "dc_q": knots.mean().imag,
            "dc_drift": knots.std() / rms,
            "dc_from": "all cells" if all(block.shares_dc for block in blocks) else "each cell",
            "gain_error_db": 20 * np.log10(np.median([block.gain for block in blocks])),
            "phase_error_deg": np.degrees(np.arcsin(np.median([block.sine for block in blocks]))),
            "hum_hz": list(lines),
            "hum_db": [20 * np.log10(amplitude / rms) for amplitude in lines.values()],
            "dropped_samples": grid.dropped[channel],
            "interference_samples": grid.interference[channel],
        }


def _hum_lines(blocks: Sequence[Block]) -> dict[float, float]:
    """The strongest lines: frequency in Hz, without its sign, to amplitude."""
    found = [(float(np.abs(line.knots).mean()), abs(line.hz)) for block in blocks for line in block.lines]
    lines: dict[float, float] = {}
    for amplitude, hz in sorted(found, reverse=True):
        if hz > 1 and len(lines) < MOST_HUM_LINES and all(abs(hz - known) > 5 for known in lines):
            lines[hz] = amplitude
    return lines
