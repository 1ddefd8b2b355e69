"""Text tables as spreadsheets and scripts save them: any encoding or separator, titles, blank rows, decimal commas.

Samples, labels and features are all read here. Each caller only says how to recognise its own table.
"""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import TypeVar

import charset_normalizer

from clutterlib.errors import UsageError

SEPARATORS = ",;\t|: "
HEAD_ROWS = 200  # in which a table must begin
_UNIT = re.compile(r"|-|s|secs?|seconds|[(\[][^\d]*[)\]]")  # a row of these alone gives the columns' units

# Its place, as the file and the row's number that a spreadsheet shows, and its values.
Line = tuple[str, list[str]]
Found = TypeVar("Found")


def as_text(content: bytes) -> str:
    """Decodes UTF-8, UTF-16 or Windows-1252. The text is empty if the bytes are none of them."""
    return str(
        charset_normalizer.from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best() or ""
    )


def lines_of(text: str) -> Iterator[str]:
    """Each line with its ending, which may be that of any system."""
    return map(re.Match.group, re.finditer(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text))


def rows_of(text: str, separator: str) -> Iterator[list[str]]:
    """Every row, blank ones too. A `separator` of one space stands for any run of spaces and tabs.

    It may raise `csv.Error`.
    """
    lines = lines_of(text)
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    return (list(map(str.strip, fields)) for fields in csv.reader(lines, delimiter=separator, skipinitialspace=True))


def sniff(text: str, recognise: Callable[[list[list[str]], str], Found | None]) -> tuple[Found, str] | None:
    """Finds the separator, by giving `recognise` the first rows under each one in turn.

    Returns what `recognise` first finds, and that separator; or None.
    """
    for separator in SEPARATORS:
        head: list[list[str]] = []
        with suppress(csv.Error):  # under the wrong separator, a long row is one field that is too large
            head.extend(islice(rows_of(text, separator), HEAD_ROWS))
        if (found := recognise(head, separator)) is not None:
            return found, separator
    return None


def find_table(text: str, name: str, columns: set[str]) -> tuple[Line, Iterator[Line]] | None:
    """The header that has `columns`, and the rows under it that are not empty; or None.

    Names in the header come in lower case, with underscores.
    """

    def find_header(head: list[list[str]], separator: str) -> tuple[int, list[str]] | None:
        headers = enumerate(([_name_of(field) for field in fields] for fields in head), 1)
        return next(((number, own) for number, own in headers if columns <= set(own) and len(own) > 1), None)

    if not (found := sniff(text, find_header)):
        return None
    (number, header), separator = found
    rows = islice(enumerate(rows_of(text, separator), 1), number, None)
    return (f"{name} row {number}", header), _under(header, rows, name, separator)


def _name_of(field: str) -> str:
    """A column's name, in lower case with underscores. A number, such as a bin's frequency, keeps its sign."""
    return field if re.fullmatch(r"[+-]?[\d.,]+", field) else re.sub(r"\W+", "_", field.lower()).strip("_")


def _under(header: list[str], rows: Iterator[tuple[int, list[str]]], name: str, separator: str) -> Iterator[Line]:
    try:
        for number, values in rows:
            place = f"{name} row {number}"
            if any(values[len(header) :]):
                remedy = "Put decimal commas in quotes, or use points" if separator == "," else "Delete the extra ones"
                raise UsageError(f"{place}: it has {len(values)} values under {len(header)} columns. {remedy}.")
            if any(values) and not all(map(_UNIT.fullmatch, values)):
                yield place, (values + [""] * len(header))[: len(header)]
    except csv.Error as error:
        raise UsageError(f"{name}: not a text table ({error}). Save it as CSV.") from error


def decimal_mark(texts: Iterable[str]) -> str:
    """The decimal mark of the first value whose mark can't be parting thousands. Raises ValueError if none shows it."""
    marked = [text for text in texts if "," in text or "." in text]
    for text in marked:
        if not re.fullmatch(r"[+−-]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*", text):
            return max(",.", key=text.rfind)
    if doubtful := next((text for text in marked if "," in text), None):
        raise ValueError(f"the comma in {doubtful} may mark decimals or thousands. Save it with points.")
    return "."


def plain_number(text: str, mark: str) -> str:
    """A number as Python writes it, without marks between thousands. Raises ValueError on the other decimal mark."""
    other = "," if mark == "." else r"\."
    plain = (
        re.sub(rf"(?<=\d)[{other} \xa0\u202f'](?=\d{{3}}(\D|$))", "", text) if text.lstrip("+−-")[:1] != "0" else text
    )
    if mark == "," and "." in plain:
        raise ValueError(f"{text} has a decimal point")
    return plain.replace("−", "-").replace(mark, ".")
