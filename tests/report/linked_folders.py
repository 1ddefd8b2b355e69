"""Scan folders whose contacts are written by hand, so that what a page should show is known."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import clutterlib
from clutterlib.detectors.bundle import load_bundle
from clutterlib.storage import scan_folder, schemas
from tests.helpers import committed, noise, recording_of

CELLS, SECONDS = 24, 10  # of each recording
BEGAN = datetime(2026, 5, 1, 12, tzinfo=UTC)


@dataclass(frozen=True)
class Thing:
    """A contact with a row each second, on the clock of recordings that follow each other."""

    cell: float
    start_s: int = 0
    end_s: int = SECONDS
    cells_a_second: float = 0
    width: int = 1
    doppler_hz: float | None = 40
    expected_false: float = 1e-4

    def rows(self, names, seconds):
        for second in range(self.start_s, self.end_s):
            cell = round(self.cell + self.cells_a_second * (second - self.start_s))
            yield {
                "recording": names[second // seconds],
                "time_s": second % seconds + 0.5,
                "step_s": 1.0,
                "utc": BEGAN + timedelta(seconds=second + 0.5),
                "cell": cell,
                "first_cell": cell,
                "last_cell": cell + self.width - 1,
                "range_m": 300 + 7.5 * cell,
                "east_m": 300 + 7.5 * cell,
                "north_m": 0,
                "doppler_hz": self.doppler_hz,
                "strength": 12,
            }


@cache
def _quiet_scan():
    return clutterlib.scan(recording_of(noise(0, CELLS, 1000 * SECONDS)), pfa=1e-5)


def scanned_folder(out, names, *, archive="/data", modified_ns=1):
    """Recordings with these names, and no contacts yet."""
    result = _quiet_scan()
    tables = {name: getattr(result, name) for name in ("scores", "events", "excerpts", "plots")}
    files = [{"name": "any", "bytes": 1, "modified_ns": modified_ns}]
    rows = (result.summary | {"recording": name, "path": f"{archive}/{name}", "files": files} for name in names)
    return committed(out, load_bundle("radar"), *(SimpleNamespace(**tables, summary=row) for row in rows))


def link(folder, names, things, *, seconds=SECONDS, without=(), rows_a_group=7):
    """Writes the plots, contacts and tracks. Each spectrum has one line, in its middle bin. `without` nulls columns."""
    spectrum = np.zeros(schemas.SPECTRUM_SHAPE, np.uint8)
    spectrum[:, 64] = 120
    plots = {name: [] for name in names}
    contacts, tracks = [], []
    for number, thing in enumerate(things, start=1):
        rows = list(thing.rows(names, seconds))
        for row in rows:
            own = plots[row["recording"]]
            tracks.append(row | {"contact": number, "plot": len(own)})
            own.append({"doppler_hz": thing.doppler_hz, "spectrum": thing.doppler_hz and spectrum.tobytes()})
        first, last = rows[0], rows[-1]
        contacts.append(
            first
            | {
                "contact": number,
                "motion": "moving" if thing.cells_a_second else "floating",
                "expected_false": thing.expected_false,
                "expected_false_in_archive": thing.expected_false * len(names),
                "first_recording": first["recording"],
                "last_recording": last["recording"],
                "start_s": first["time_s"] - 0.5,
                "end_s": last["time_s"] + 0.5,
                "start_utc": BEGAN + timedelta(seconds=thing.start_s),
                "duration_s": len(rows),
                "start_range_m": first["range_m"],
                "end_range_m": last["range_m"],
                "plots": len(rows),
            }
        )

    def write(rows, schema, file):
        table = pa.Table.from_pylist([row | dict.fromkeys(without) for row in rows], schema)
        pq.write_table(table, file, row_group_size=rows_a_group)

    (folder.path / scan_folder.PLOTS).mkdir(exist_ok=True)
    for name in names:
        write(plots[name], schemas.PLOTS, folder.file(scan_folder.PLOTS, name))
    write(tracks, schemas.TRACKS, folder.path / scan_folder.TRACKS)
    write(contacts, schemas.CONTACTS, folder.path / scan_folder.CONTACTS)
    return folder
