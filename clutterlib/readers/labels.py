"""A user's labels: a table with a row for each recording, cell, start_s, end_s and label."""

import math
import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from clutterlib.errors import MissingFileError, UsageError, nearest
from clutterlib.readers.tables import Line, as_text, find_table
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.truth import Label, Truth
from clutterlib.storage.locations import Place

COLUMNS = ("recording", "cell", "start_s", "end_s", "label")
KINDS = ("target", "clutter", "ignore")
LARGEST_BYTES = 2**26
ALL_CELLS = -1  # the cell of a row that leaves it empty
SPILL_CELLS = {"radar": 1, "sonar": 2}  # on each side of a target; a sonar's overlap


class Row(NamedTuple):
    place: str  # the file, and the row's number that a spreadsheet shows
    fields: dict[str, str]  # by column


def read_labels(path: Place, recordings: Sequence[Recording]) -> dict[str, Truth]:
    """The truth of each recording that the table names."""
    header, records = label_rows(path)
    check_header(header)
    commas = any("," in record[column] for _, record in records for column in ("start_s", "end_s"))
    by_name = {recording.name: recording for recording in recordings}
    rows = dict[str, list[Label]]()
    for place, record in records:
        recording = _recording(place, record["recording"], by_name)
        rows.setdefault(recording.name, []).append(_row(place, record, recording, decimal_commas=commas))
    if not rows:
        raise UsageError(f"{path.name}: it has a header but no labels. Add a row for each recording.")
    return {name: _truth(path.name, own, by_name[name]) for name, own in rows.items()}


def label_rows(path: Place) -> tuple[Line, list[Row]]:
    """The header and the rows of a file of labels or of marks. A column of COLUMNS that it lacks is empty."""
    if not path.is_file():
        raise MissingFileError(f"{path}: no such labels file. Check the path.")
    if path.stat().st_size > LARGEST_BYTES:
        raise UsageError(f"{path}: larger than the {LARGEST_BYTES >> 20} MB that labels may be. Check the path.")
    if not (found := find_table(as_text(path.read_bytes()), path.name, {"recording", "label"})):
        raise UsageError(f"{path.name}: it has no header. Save it as CSV, with the columns {', '.join(COLUMNS)}.")
    header, lines = found
    empty = dict.fromkeys(COLUMNS, "")
    return header, [Row(place, empty | dict(zip(header[1], values, strict=True))) for place, values in lines]


def check_header(line: Line) -> None:
    place, header = line
    others = [column for column in header if column and column not in COLUMNS]
    for column in COLUMNS:
        if header.count(column) > 1:
            raise UsageError(f"{place}: two columns are named {column}. Keep one.")
        if column not in header and others:  # or a misspelt column would be taken to mean "all"
            raise UsageError(f"{place}: no column is named {column}. Add it, or rename {nearest(column, others)}.")


def recording_named(written: str, names: Collection[str]) -> str | None:
    """The one of `names` that a row means. On its way, a name may lose its outer spaces, case or form of accents."""

    def plain(name: str) -> str:
        return unicodedata.normalize("NFC", name).strip().casefold()

    if written in names:
        return written
    alike = [name for name in names if plain(name) == plain(written.replace("\\", "/"))]
    return alike[0] if len(alike) == 1 else None


def _recording(place: str, name: str, recordings: dict[str, Recording]) -> Recording:
    if not (known := recording_named(name, recordings)):
        raise UsageError(
            f"{place}: no recording is named {name!r}; the nearest is {nearest(name, recordings)}. "
            "Correct the row, or add the file to --data."
        )
    return recordings[known]


def _row(place: str, record: dict[str, Any], recording: Recording, *, decimal_commas: bool) -> Label:
    """The row as a label, whose `what` is the row's place in its file."""
    duration = recording.duration_s
    if (label := record["label"].lower()) not in KINDS:
        raise UsageError(f"{place}: the label {record['label']!r} is unknown. Write {', '.join(KINDS)}.")
    cell = cell_of(place, record["cell"], recording)
    start, end = (
        seconds_of(f"{place}: {column}", record[column], math.ceil(duration), decimal_commas)
        if record[column]
        else whole
        for column, whole in (("start_s", 0.0), ("end_s", duration))
    )
    if not (0 <= start < duration and end <= math.ceil(duration)):  # an end may be rounded up
        raise UsageError(
            f"{place}: {start:g} to {end:g} s lies outside {recording.name}, which lasts {duration:g} s. "
            "Give seconds from its start."
        )
    if end <= start:
        raise UsageError(f"{place}: it ends at {end:g} s, not after its start at {start:g} s. Correct the times.")
    return Label(cell, start, min(end, duration), label, place)


def cell_of(place: str, text: str, recording: Recording) -> int:
    if not text:
        return ALL_CELLS
    # Beside zeros after a decimal mark, what a spreadsheet adds to a whole number is marks between thousands.
    match = re.fullmatch(r"([0-9]{1,9}|[1-9][0-9]{0,2}[,. \xa0\u202f][0-9]{3})(?:[.,]0*)?", text)
    if re.fullmatch(r"[1-9][0-9]?[.,]000", text) and int(text[:-4]) * 1000 < recording.cells:
        raise UsageError(f"{place}: cell {text} may mean {text[:-4]} or {text[:-4]}000. Write it with digits alone.")
    cell = int(re.sub(r"\D", "", match[1])) if match else -1
    if not 0 <= cell < recording.cells:
        raise UsageError(
            f"{place}: {recording.name} has no cell {text}. Give a whole number from 0 to {recording.cells - 1}."
        )
    return cell


def seconds_of(subject: str, text: str, longest: float, decimal_commas: bool) -> float:
    number = re.sub(r"[ \xa0\u202f']", "", text)
    doubtful = "[.,]" if decimal_commas else ","
    if re.fullmatch(rf"[1-9]\d{{0,2}}{doubtful}\d{{3}}", number) and int(number[:-4] + number[-3:]) <= longest:
        raise UsageError(f"{subject} {text} may mean seconds or thousands. Write it with fewer or more decimals.")
    if "," in number and "." in number:  # the first mark parts thousands
        number = number.replace(min(",.", key=number.index), "")
    try:
        return float(number.replace(",", "."))
    except ValueError as error:
        raise UsageError(f"{subject} {text!r} is not a number. Give seconds from the recording's start.") from error


def _truth(source: str, rows: list[Label], recording: Recording) -> Truth:
    """The labels of one recording, with the cells that its targets spill into.

    A cell beside a target, or one that the file's own truth marks, is never clutter unless a row names it.
    """
    _check_agreement(rows, recording)
    cells = range(recording.cells)
    labels = [replace(row, cell=cell) for row in rows for cell in (cells if row.cell == ALL_CELLS else [row.cell])]
    spill = SPILL_CELLS[recording.kind]
    cleared = {row.cell for row in rows if row.label == "clutter"}
    beside_targets = [
        replace(row, cell=cell, label="spill")
        for row in rows
        if row.label == "target" and row.cell != ALL_CELLS
        for cell in cells[max(row.cell - spill, 0) : row.cell + spill + 1]
        if cell != row.cell and cell not in cleared
    ]
    named = {row.cell for row in rows if row.label != "ignore"}  # rows that only ignore leave the file's truth as it is
    from_file = [
        replace(label, label="spill") if named else label
        for label in (recording.truth.labels if recording.truth else ())
        if label.cell not in named
    ]
    return Truth(source, (*labels, *beside_targets, *from_file))


def _check_agreement(rows: list[Label], recording: Recording) -> None:
    """Refuses a target and clutter in the same place.

    Clutter in all cells is a background, so a target in one cell may overlap it.
    """
    clutter = [row for row in rows if row.label == "clutter"]
    for target in (row for row in rows if row.label == "target"):
        for other in clutter:
            same_cell = recording.cells == 1 or target.cell in (ALL_CELLS, other.cell)
            start, end = max(target.start_s, other.start_s), min(target.end_s, other.end_s)
            if same_cell and start < end:
                raise UsageError(
                    f"{target.what} contradicts {other.what}: both target and clutter in {recording.name}, from "
                    f"{start:g} to {end:g} s. Correct one. With no clutter row, all that has no label is clutter."
                )
