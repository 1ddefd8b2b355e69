"""A finished recording read back from its tables, so that it can be given other thresholds."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from clutterlib.errors import ClutterError
from clutterlib.readers.opening import Source, is_unchanged
from clutterlib.readers.watched_reading import open_watched, reading
from clutterlib.scanning.events.grouping import Event
from clutterlib.scanning.evidence import Evidence, SampleEvidence
from clutterlib.scanning.plan import Extent
from clutterlib.scanning.score import PEAK_COLUMNS, AreaScores
from clutterlib.scanning.thresholds.reference import Reference
from clutterlib.sensors.area import Area, channel_name
from clutterlib.sensors.interface import Measurement
from clutterlib.sensors.radar.corrections.survey import Survey
from clutterlib.sensors.radar.corrections.survey_json import block_from_json, block_to_json
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.site import Hints
from clutterlib.sensors.tile import Windows
from clutterlib.storage import scan_folder
from clutterlib.storage.scan_folder import ScanFolder, read_table
from clutterlib.storage.schemas import SURVEYS, Row, Summary
from clutterlib.tracking.chains import SAME_BEAM_DEG

# The fields of `AreaScores`; some models lack the last three.
_READ = ("score", "power_db", "score_long", *PEAK_COLUMNS)


class StoredScores:
    """Parquet's statistics let it skip all row groups but those around an area."""

    def __init__(self, row: Summary, file: BinaryIO) -> None:
        self.name = row["recording"]
        self.extent = Extent.of_columns(row)
        self._table = ds.ParquetFileFormat().make_fragment(pa.PythonFile(file, "r"))
        self._table.ensure_complete_metadata()
        self.range_m = np.full(row["cells"], np.nan)  # filled in as areas are read

    def read(self, area: Area) -> AreaScores:
        hop_s = self.extent.windows.hop_s
        cell = pc.field("cell")
        time_s = pc.field("time_s")
        wanted = (cell >= area.cells.start) & (cell < area.cells.stop)
        wanted &= (time_s > (area.windows.start - 0.5) * hop_s) & (time_s < (area.windows.stop - 0.5) * hop_s)
        if name := channel_name(area.channel):
            wanted &= pc.field("pol") == name
        stored = [name for name in _READ if name in self._table.physical_schema.names]
        arrays = np.full((len(_READ), *area.shape), np.nan, np.float32)
        for group in self._table.split_by_row_group(wanted):
            rows = group.to_table(columns=["cell", "time_s", "range_m", *stored], filter=wanted, use_threads=False)
            cells, times, ranges, *values = (column.to_numpy() for column in rows.columns)
            row = cells - area.cells.start
            column = np.rint(times / hop_s).astype(int) - area.windows.start
            for name, own in zip(stored, values, strict=True):
                arrays[_READ.index(name), row, column] = own
            self.range_m[cells] = ranges
        return AreaScores(*arrays[: 3 + self.extent.sensor.measures_peaks + self.extent.sensor.turns])


def surveys_table(name: str, prf: float, survey: Survey) -> pa.Table:
    rows = (
        {"recording": name, "pol": b.pol, "start_s": b.start / prf, "end_s": b.stop / prf, "block": block_to_json(b)}
        for b in survey.blocks
    )
    return pa.Table.from_pylist(list(rows), SURVEYS)


def survey_in(table: pa.Table) -> Survey:
    return Survey(blocks=[block_from_json(block) for block in table["block"].to_pylist()])


class StoredEvidence:
    """For a recording that is gone: an event takes the measurement of an earlier one in its cell and time, if any."""

    recording = None

    def __init__(self, events: pa.Table, excerpts: pa.Table, windows: Windows) -> None:
        self.windows = windows
        self.excerpts_by_rank = {row["rank"]: row for row in excerpts.to_pylist()}
        self.events_by_cell = defaultdict[int, list[Row]](list)
        for row in events.to_pylist():
            self.events_by_cell[row["cell"]].append(row)

    def measure(self, events: Sequence[Event], excerpts: int) -> list[Measurement]:
        return [self._recall(event, wants_excerpt=index < excerpts) for index, event in enumerate(events)]

    def spectra(self, cells: np.ndarray, pulses: np.ndarray) -> None:
        return None

    def azimuth_deg(self, pulses: np.ndarray) -> np.ndarray:
        """That of the earlier events, if they all have about the same."""
        known = [row["azimuth_deg"] for rows in self.events_by_cell.values() for row in rows]
        known = [azimuth for azimuth in known if azimuth is not None]
        return np.full(len(pulses), np.median(known) if known and np.ptp(known) < SAME_BEAM_DEG else np.nan)

    def edges(self) -> None:
        return None

    def _recall(self, event: Event, *, wants_excerpt: bool) -> Measurement:
        pulses = self.windows.pulses_of(event.windows.start, event.windows.stop)
        for row in self.events_by_cell[event.cell]:
            if row["start_s"] * self.windows.prf < pulses.stop and pulses.start < row["end_s"] * self.windows.prf:
                return Measurement(row, self.excerpts_by_rank.get(row["rank"]) if wants_excerpt else None)
        return Measurement({}, None)


def reopened(source: Source, hints: Hints, summary: Summary, reference: Reference | None) -> Recording | None:
    """The recording as it was scored, or None if it is gone or has changed."""
    source = source.as_in(summary["files"])
    with suppress(ClutterError):
        with reading(source.name):
            if not is_unchanged(source, summary["files"]):
                return None
        recording, _ = open_watched(source, replace(hints, variable=summary["variable"]))
        # An earlier release joined captures across their gaps, and so numbered the pulses otherwise.
        if recording.pulses == summary["pulses"]:
            return reference.beside(recording) if reference else recording
    return None


def evidence_in(folder: ScanFolder, scores: StoredScores, recording: Recording | None) -> Evidence:
    """From the recording's samples if it is there, and else from the folder's tables."""

    def table(part: str) -> pa.Table:
        return read_table(folder.file(part, scores.name))

    if recording:
        return SampleEvidence(recording, survey_in(table(scan_folder.SURVEYS)), scores.extent)
    return StoredEvidence(table(scan_folder.EVENTS), table(scan_folder.EXCERPTS), scores.extent.windows)
