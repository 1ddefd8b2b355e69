"""Finding the rows and columns of a text table that hold the samples, for `formats/text.py`."""

import re
from typing import NamedTuple

SAMPLE_ROWS = 3  # one after another, before a table without names counts as samples
UNIT_ROWS = 2  # that may lie between a header and its samples
REMARK_MARKS = ("#", "%", "\x1a")  # that begin a line which holds no samples

_UNSIGNED = r"(?:(?:\d+(?:[ \xa0\u202f',.]\d{3})*(?:[.,]\d+|\.)?|[.,]\d+)(?:e[+−-]?\d+)?|nan|inf)"
_REAL = re.compile(rf"(?i)[+−-]?{_UNSIGNED}")
_PART = r"(?:(?:\d+(?:[.,]\d+|\.)?|\.\d+)(?:e[+-]?\d+)?|nan|inf)"
_COMPLEX = re.compile(rf"(?i)\(?(?:[+-]?{_PART}[+-])?-?{_PART}[ij]\)?")
# How Excel in several languages, R, databases and Microsoft's C library write a missing value.
LOST = re.compile(r"(?i)|#?n/?[avdb]|#(value|num|div/0|ref|null)!|null|none|<na>|-?1\.#(ind|qnan)\d*|-?nan\(ind\)")
_IN_PHASE = {"i", "re", "real", "inphase"}
_QUADRATURE = {"q", "im", "imag", "imaginary", "quadrature"}
_TIME = re.compile(r"t|time(stamp)?|elapsed|s|secs?|seconds|[mun]s|utc|unix|datetime")
_NOT_IQ = re.compile(
    r"ampl?(itude)?|magn?(itude)?|abs|modulus|power|intensity|level|dbm?|angle|phase|arg|deg(rees)?|rad(ians)?"
    r"|t|time(stamp)?|sec(ond)?s?|index|freq(uency)?|range|lat(itude)?|lon(gitude)?|azimuth"
)

Rows = list[list[str]]


class Layout(NamedTuple):
    first: int  # row of samples, from 0
    columns: list[int]  # of each cell: its I and then its Q, or its complex value
    is_complex: bool
    width: int  # of a row, in values
    names: list[str]  # of the columns, if there is a header
    fault: str | None = None  # why these numbers are not I/Q, with the remedy


def find_layout(head: Rows, separator: str) -> Layout | None:
    """The layout of a table whose first rows are `head`. None if they hold no columns of numbers."""
    return _complex_layout(head, separator) or _named_layout(head, separator) or _unnamed_layout(head, separator)


def is_remark(fields: list[str]) -> bool:
    """Whether a row is a blank line, a comment, or the mark with which DOS ended a file."""
    return not fields or (fields[0][:1] in REMARK_MARKS and not LOST.fullmatch(fields[0]))


def filled_width(fields: list[str]) -> int:
    """The number of fields in a row, without the empty ones at its end."""
    return max((index + 1 for index, field in enumerate(fields) if field), default=0)


def _is_value(field: str) -> bool:
    return bool(_REAL.fullmatch(field) or LOST.fullmatch(field) or _COMPLEX.fullmatch(field))


def _holds_values(fields: list[str]) -> bool:
    return any(fields) and all(map(_is_value, fields))


def _is_numbered(fields: list[str]) -> bool:
    """Whether a row is the header that pandas gives unnamed columns, perhaps after a blank one for its index."""
    numbers = fields[1:] if fields[:1] == [""] else fields
    return bool(numbers) and numbers == [str(number) for number in range(len(numbers))]


def _names(fields: list[str], separator: str) -> list[str]:
    """The column names in a header, which may be a comment.

    Between spaces, a comment's mark or a unit is a field that names no column.
    """
    names = [field.lstrip("#% ") for field in fields]
    return [name for name in names if name and name[0] not in "(["] if separator == " " else names


def _words(name: str) -> set[str]:
    without_unit = re.sub(r"(?<=\S) ?[(\[].*?[)\]]", "", name.lower())
    return set(re.findall("[a-z]+", re.sub(r"in[ _-]phase", "inphase", without_unit)))


def _headers_above(head: Rows, first: int, separator: str) -> list[list[str]]:
    """The rows that may name the columns of row `first`, the nearest last."""
    above = [_names(fields, separator) for fields in head[:first] if any(fields)][-1 - UNIT_ROWS :]
    return [names for names in above if filled_width(names) == filled_width(head[first])]


def _complex_layout(head: Rows, separator: str) -> Layout | None:
    rows = {number: fields for number, fields in enumerate(head) if not is_remark(fields) and any(fields)}
    found = {
        number: [index for index, field in enumerate(fields) if field[-1:] in "ijIJ)" and _COMPLEX.fullmatch(field)]
        for number, fields in list(rows.items())
        if _is_value(fields[-1]) or len(fields) > SAMPLE_ROWS  # a file's start may end within a long row
    }
    places = [index for own in found.values() for index in own]
    if len(places) < SAMPLE_ROWS:
        return None
    columns = list(range(min(places), max(places) + 1))
    first = next(number for number, own in found.items() if own)
    if not all(map(_is_value, rows[first][columns[0] : -1])):
        return None
    # MATLAB writes a value without an imaginary part as a real one.
    while first and _holds_values(head[first - 1][columns[0] :]) and not _is_numbered(head[first - 1]):
        first -= 1
    names = next(iter(_headers_above(head, first, separator)), [])
    return Layout(first, columns, True, max(map(filled_width, head[first:])), names)


def _named_layout(head: Rows, separator: str) -> Layout | None:
    for number, fields in enumerate(head):
        if number == 0 and fields == ["", "0", "1"]:
            return Layout(1, [1, 2], False, 3, [])
        names = _names(fields, separator)
        places = [[i for i, name in enumerate(names) if _words(name) & own] for own in (_IN_PHASE, _QUADRATURE)]
        if not (pairs := _paired(names, *places)):
            continue
        below = [row for row in range(number + 1, len(head)) if not is_remark(head[row])]
        for row in below[: UNIT_ROWS + 1]:
            # Between spaces, the blank heading of a table's index leaves no field.
            has_index = separator == " " and len(head[row]) == len(names) + 1 and head[row][0] in ("0", "1")
            own_names = [""] * has_index + names
            columns = [place + has_index for place in pairs]
            fits = max(columns) < len(head[row]) and filled_width(head[row]) <= len(own_names)
            # One number is enough, so that a bad first sample is reported and not taken for a line of units.
            samples = [head[row][column] for column in columns] if fits else []
            if any(map(_REAL.fullmatch, samples)) or (samples and all(map(LOST.fullmatch, samples))):
                return Layout(row, columns, False, filled_width(own_names), own_names)
    return None


def _paired(names: list[str], in_phase: list[int], quadrature: list[int]) -> list[int]:
    """The columns of I and Q, cell after cell. Several cells must be numbered, as in I0, Q0, I1, Q1."""
    if len(in_phase) != len(quadrature) or set(in_phase) & set(quadrature):
        return []
    if len(in_phase) == 1:
        return in_phase + quadrature
    of_i, of_q = (
        {tuple(map(int, re.findall(r"\d+", names[place]))): place for place in own} for own in (in_phase, quadrature)
    )
    if len(of_i) != len(in_phase) or of_i.keys() != of_q.keys():
        return []
    return [own[number] for number in sorted(of_i) for own in (of_i, of_q)]


def time_column(names: list[str]) -> int | None:
    return next(
        (index for index, name in enumerate(names) if _words(name) and all(map(_TIME.fullmatch, _words(name)))), None
    )


def _unnamed_layout(head: Rows, separator: str) -> Layout | None:
    held = [number for number, fields in enumerate(head) if not is_remark(fields) and any(fields)]
    are_samples = [_holds_values(head[row]) and sum(map(bool, head[row])) > 1 for row in held]
    if not any(all(are_samples[at : at + SAMPLE_ROWS]) for at in range(len(held) - SAMPLE_ROWS + 1)):
        return None
    # A bad row among the first must be reported, and not skipped as part of the header.
    first = next(row for row in held if _holds_values(head[row]) and len(head[row]) > 1)
    if first == 0 and head[0] == ["0", "1"]:
        first = 1
    sound = [head[row] for row, is_sound in zip(held, are_samples, strict=True) if is_sound][:SAMPLE_ROWS]
    columns = sorted({index for fields in sound for index, field in enumerate(fields) if field})
    return Layout(first, columns, False, columns[-1] + 1, [], _fault(_headers_above(head, first, separator), columns))


def _fault(headers: list[list[str]], columns: list[int]) -> str | None:
    for names in headers:
        if any(_NOT_IQ.fullmatch(word) for name in names for word in _words(name)):
            return (
                f"its columns are {', '.join(names)[:60]!r}, not I and Q. "
                "Save I and Q, or a complex value, for each pulse."
            )
    if len(columns) == 2:
        return None
    return f"it has {len(columns)} columns. Keep two, or name one I and one Q in a header, or I0, Q0, I1, Q1 for cells."
