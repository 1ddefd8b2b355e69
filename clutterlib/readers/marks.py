"""A marks file: the contacts that a user has marked in a report as target, clutter or unsure.

It has the columns of a labels file, and `mark` and `marks_version`. What it leaves unmarked is not known to be clutter.
A sonar's cells depend on the model, so its rows also have `near_ms` and `far_ms`, which any model can place.
"""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

from clutterlib.errors import UsageError, nearest, other_format_version
from clutterlib.readers.labels import (
    SPILL_CELLS,
    Row,
    cell_of,
    check_header,
    label_rows,
    recording_named,
    seconds_of,
)
from clutterlib.readers.tables import decimal_mark, plain_number
from clutterlib.sensors.kinds import sensor_of
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.sonar.pings import cell_delays_ms
from clutterlib.sensors.truth import Label, Truth
from clutterlib.storage.locations import Place, Stat, stat_of

VERSION = 1
VERSION_COLUMN = "marks_version"
TIME_COLUMNS = ("start_s", "end_s")
DELAY_COLUMNS = ("near_ms", "far_ms")  # after the ping's first sample
KINDS: dict[str, Literal["target", "clutter", "ignore"]] = {
    "target": "target",
    "clutter": "clutter",
    "unsure": "ignore",
}
OVERHANG_S = 1.1  # a track's last step may end after its recording does


@dataclass(frozen=True)
class Marks:
    """The rows of a marks file, by the name of their recording."""

    source: str
    rows: dict[str, list[Row]]

    def among(self, names: Iterable[str]) -> tuple["Marks", list[str]]:
        """The marks of these recordings, under these names, and the names of the other recordings that are marked."""
        known = list(names)
        own: dict[str, list[Row]] = {}
        others = []
        for written, rows in self.rows.items():
            if name := recording_named(written, known):
                own.setdefault(name, []).extend(rows)
            else:
                others.append(written)
        if not own:
            raise UsageError(
                f"{self.source}: it marks none of these recordings. It names {others[0]!r}, and the nearest is "
                f"{nearest(others[0], known)}. Give --data the files or the folder that were scanned."
            )
        return Marks(self.source, own), others

    def truth_of(self, recording: Recording) -> Truth:
        """Its marks and nothing else. Each label's `what` names its mark."""
        cells = range(recording.cells)
        rows = self.rows[recording.name]
        labels = dict.fromkeys(label for place, fields in rows for label in _labels(place, fields, recording))
        spill = SPILL_CELLS[recording.kind]
        beside_targets = [
            replace(label, cell=cell, label="spill")
            for label in labels
            if label.label != "clutter"  # what is unsure may be a target too
            for cell in cells[max(label.cell - spill, 0) : label.cell + spill + 1]
            if cell != label.cell
        ]
        return Truth(self.source, (*labels, *beside_targets), is_partial=True)


def read_marks(path: Place) -> Marks | None:
    """The marks in the file, or None if it is an ordinary labels file."""
    return _read(path, stat_of(path))


@lru_cache(maxsize=1)  # each detector of a comparison, and each trial of a search, asks for it
def _read(path: Place, version: Stat | None) -> Marks | None:
    header, rows = label_rows(path)
    if VERSION_COLUMN not in header[1]:
        return None
    rows = [row for row in rows if row.fields["label"].lower() != "label"]  # two files joined keep both headers
    for place, fields in rows:  # a row that was added by hand may leave the version empty
        if not re.fullmatch(rf"|0*{VERSION}([.,]0*)?", fields[VERSION_COLUMN]):
            raise other_format_version(place, repr(fields[VERSION_COLUMN]), VERSION)
    check_header(header)
    if not rows:
        raise UsageError(f"{path.name}: it has a header but no marks. Mark some contacts, and save it again.")
    by_recording: dict[str, list[Row]] = {}
    for row in _with_plain_times(rows):
        has_delays = any(row.fields.get(column) for column in DELAY_COLUMNS)
        needed = ("recording", *TIME_COLUMNS, "label", *(DELAY_COLUMNS if has_delays else ["cell"]))
        for column in (column for column in needed if not row.fields.get(column)):  # a labels file would mean "all"
            raise UsageError(f"{row.place}: its {column} is empty. Fill it in, or delete the row.")
        by_recording.setdefault(row.fields["recording"], []).append(row)
    return Marks(path.name, by_recording)


def _with_plain_times(rows: list[Row]) -> list[Row]:
    """Times have three decimals, so 1,024 alone is doubtful. The file's other times show its decimal mark."""
    with suppress(ValueError):  # each time is then judged by the length of its recording
        mark = decimal_mark(fields[column] for _, fields in rows for column in TIME_COLUMNS)
        return [Row(place, own | {key: plain_number(own[key], mark) for key in TIME_COLUMNS}) for place, own in rows]
    return rows


def _labels(place: str, fields: dict[str, str], recording: Recording) -> list[Label]:
    if not (label := KINDS.get(fields["label"].lower())):
        raise UsageError(f"{place}: the label {fields['label']!r} is unknown. Write {', '.join(KINDS)}.")
    duration = recording.duration_s
    latest = duration + max(OVERHANG_S, 1 / recording.prf)
    start, end = (
        seconds_of(f"{place}: {column}", fields[column], latest, decimal_commas=False) for column in TIME_COLUMNS
    )
    if not (0 <= start <= latest and 0 <= end <= latest):
        raise UsageError(
            f"{place}: {start:g} to {end:g} s lies outside {recording.name}, which lasts {duration:g} s. "
            "Give the file, and the --prf or --radar, that the scan had."
        )
    if end <= start:
        raise UsageError(f"{place}: it ends at {end:g} s, not after its start at {start:g} s. Correct the times.")
    if not sensor_of(recording).dwells:  # a time that was rounded must not cost a whole ping
        start, end = (math.floor(time_s * recording.prf + 0.6) / recording.prf for time_s in (start, end))
    number = re.sub(r"[.,]0*$", "", fields.get("mark", ""))
    what = f"mark {number}" if number else place
    if fields.get(DELAY_COLUMNS[0]):
        cells = _cells_at_delays(place, fields, recording)
    else:
        cells = [cell_of(place, fields["cell"], recording)]
    return [Label(cell, min(start, duration), min(end, duration), label, what) for cell in cells]


def _cells_at_delays(place: str, fields: dict[str, str], recording: Recording) -> list[int]:
    """Those whose middles lie between the row's delays, or else the nearest."""
    if not recording.sonar:
        raise UsageError(f"{place}: near_ms and far_ms are a sonar's, and {recording.name} is a radar's. Empty them.")
    try:
        near, far = (float(fields[column].replace(",", ".")) for column in DELAY_COLUMNS)
    except ValueError as error:
        raise UsageError(f"{place}: its near_ms or far_ms is not a number. Give the echo's delays.") from error
    first, step = cell_delays_ms(recording)
    ping_ms = max(1e3 * recording.sonar.samples / recording.sonar.sample_rate, first + step * recording.cells)
    if not (0 <= near < far < math.inf and near < ping_ms):
        raise UsageError(
            f"{place}: {near:g} to {far:g} ms is no part of a ping of {recording.name}. "
            "Give the file, and the --sample-rate or --sonar, that the scan had."
        )
    cells = range(recording.cells)
    within = cells[max(math.ceil((near - first) / step), 0) : max(math.ceil((far - first) / step), 0)]
    return list(within) or [min(max(round(((near + far) / 2 - first) / step), 0), cells[-1])]
