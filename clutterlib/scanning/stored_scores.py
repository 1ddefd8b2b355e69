"""A finished recording read back from its tables, so that it can be given other thresholds."""

from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from clutterlib.scanning.describe import Observed, Observer
from clutterlib.scanning.events.events import Event
from clutterlib.scanning.extent import Area, Extent, channel_name, channel_named
from clutterlib.scanning.grid import Patch
from clutterlib.sensors.radar.corrections.survey import Block, Survey
from clutterlib.sensors.windows import Windows
from clutterlib.storage.schemas import SURVEYS, Row


def extent_of(row: Row) -> Extent:
    prf = row["prf_hz"]
    return Extent(
        tuple(map(channel_named, row["pols"])),
        Windows(round(row["window_s"] * prf), round(row["hop_s"] * prf), prf),
        range(row["first_cell"], row["last_cell"] + 1),
        range(row["first_window"], row["last_window"] + 1),
        row["kind"] == "sonar",
        tuple(range(run["first_pulse"], run["first_pulse"] + run["pulses"]) for run in row.get("stretches") or ()),
    )


class StoredScores:
    """Parquet's statistics let it skip all row groups but those around an area."""

    def __init__(self, row: Row, file: BinaryIO) -> None:
        self.extent, self._table = extent_of(row), ds.ParquetFileFormat().make_fragment(pa.PythonFile(file, "r"))
        self._table.ensure_complete_metadata()
        self.range_m = np.full(row["cells"], np.nan)  # filled in as areas are read

    def read(self, area: Area) -> Patch:
        hop_s, cell, time_s = self.extent.windows.hop_s, pc.field("cell"), pc.field("time_s")
        wanted = (cell >= area.cells.start) & (cell < area.cells.stop)
        wanted &= (time_s > (area.windows.start - 0.5) * hop_s) & (time_s < (area.windows.stop - 0.5) * hop_s)
        if name := channel_name(area.channel):
            wanted &= pc.field("pol") == name
        score, power_db = np.full((2, *area.shape), np.nan, np.float32)
        for group in self._table.split_by_row_group(wanted):
            rows = group.to_table(
                columns=["cell", "time_s", "range_m", "score", "power_db"], filter=wanted, use_threads=False
            )
            cells, times, ranges, scores, powers = (column.to_numpy() for column in rows.columns)
            place = cells - area.cells.start, np.rint(times / hop_s).astype(int) - area.windows.start
            score[place], power_db[place], self.range_m[cells] = scores, powers, ranges
        return Patch(score, power_db)


def surveys_table(name: str, prf: float, survey: Survey) -> pa.Table:
    rows = (
        {"recording": name, "pol": b.pol, "start_s": b.start / prf, "end_s": b.stop / prf, "block": b.model_dump_json()}
        for b in survey.blocks
    )
    return pa.Table.from_pylist(list(rows), SURVEYS)


def survey_in(table: pa.Table) -> Survey:
    return Survey(blocks=[Block.model_validate_json(block) for block in table["block"].to_pylist()])


def recalling(events: pa.Table, excerpts: pa.Table, windows: Windows) -> Observer:
    """For a recording that is gone: an event takes what an earlier one in its cell and time had, if there was one."""
    by_rank, by_cell = {row["rank"]: row for row in excerpts.to_pylist()}, dict[int, list[Row]]()
    for row in events.to_pylist():
        by_cell.setdefault(row["cell"], []).append(row)

    def recall(event: Event, wants_excerpt: bool) -> Observed:
        span = windows.pulses_of(event.windows.start, event.windows.stop)
        for row in by_cell.get(event.cell, ()):
            if row["start_s"] * windows.prf < span.stop and span.start < row["end_s"] * windows.prf:
                return row, by_rank.get(row["rank"]) if wants_excerpt else None
        return {}, None

    return lambda found, wanted: [recall(event, index < wanted) for index, event in enumerate(found)]
