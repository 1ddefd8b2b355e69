"""Tables as spreadsheets save them: any separator, a title above the header, blank rows."""

import csv
import io
import re
from collections.abc import Iterator

from clutterlib.errors import UsageError

SEPARATORS = ",;\t|: "
HEADER_WITHIN = 50  # rows

# Its place, as the file and the row's number that a spreadsheet shows, and its values.
Line = tuple[str, list[str]]


def find_table(text: str, name: str, columns: set[str]) -> tuple[Line, Iterator[Line]] | None:
    """The header that has `columns`, in lower case with underscores, and the rows under it that are not empty."""
    for separator in SEPARATORS:
        rows = _rows(text, name, separator)
        for (place, fields), _ in zip(rows, range(HEADER_WITHIN), strict=False):
            header = [_name_of(field) for field in fields]
            if columns <= set(header) and len(header) > 1:
                return (place, header), _under(header, rows, separator)
    return None


def _name_of(field: str) -> str:
    """A number, such as a bin's frequency, keeps its sign."""
    return field if re.fullmatch(r"[+-]?[\d.,]+", field) else re.sub(r"\W+", "_", field.lower()).strip("_")


def _rows(text: str, name: str, separator: str) -> Iterator[Line]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for number, fields in enumerate(reader, 1):
            yield f"{name} row {number}", [field.strip() for field in fields]
    except csv.Error as error:
        raise UsageError(f"{name}: not a text table ({error}). Save it as CSV.") from error


def _under(header: list[str], rows: Iterator[Line], separator: str) -> Iterator[Line]:
    for place, values in rows:
        if any(values[len(header) :]):
            remedy = "Put decimal commas in quotes, or use points" if separator == "," else "Delete the extra ones"
            raise UsageError(f"{place}: it has {len(values)} values under {len(header)} columns. {remedy}.")
        if any(values):
            yield place, (values + [""] * len(header))[: len(header)]
