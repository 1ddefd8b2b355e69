"""A marks file: the contacts that a user has marked in a report as target, clutter or unsure.

It has the columns of a labels file, and `mark` and `marks_version`. What it leaves unmarked is not known to be clutter.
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
    COLUMNS,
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
from clutterlib.sensors.truth import Label, Truth
from clutterlib.storage.locations import Place, Stat, stat_of

VERSION = 1
VERSION_COLUMN = "marks_version"
TIME_COLUMNS = ("start_s", "end_s")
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
        labels = [_label(place, fields, recording) for place, fields in self.rows[recording.name]]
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
        for column in (column for column in COLUMNS if not row.fields[column]):  # in a labels file it would mean "all"
            raise UsageError(f"{row.place}: its {column} is empty. Fill it in, or delete the row.")
        by_recording.setdefault(row.fields["recording"], []).append(row)
    return Marks(path.name, by_recording)


def _with_plain_times(rows: list[Row]) -> list[Row]:
    """Times have three decimals, so 1,024 alone is doubtful. The file's other times show its decimal mark."""
    with suppress(ValueError):  # each time is then judged by the length of its recording
        mark = decimal_mark(fields[column] for _, fields in rows for column in TIME_COLUMNS)
        return [Row(place, own | {key: plain_number(own[key], mark) for key in TIME_COLUMNS}) for place, own in rows]
    return rows


def _label(place: str, fields: dict[str, str], recording: Recording) -> Label:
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
    return Label(cell_of(place, fields["cell"], recording), min(start, duration), min(end, duration), label, what)
