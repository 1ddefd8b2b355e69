"""One cell as text, plain or zipped: a line for each pulse, with I and then Q."""

import re
import zipfile
from array import array
from collections.abc import Iterator
from itertools import chain, islice, product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from clutterlib.places import Place
from clutterlib.recordings.arrays import lone_array
from clutterlib.recordings.decoding import as_text
from clutterlib.recordings.readers.unpacked import UnreadableError, check_size, named_failures, unpacked_variables
from clutterlib.recordings.recording import Hints, Recording

SUFFIXES = (".dat", ".zip")
# Labels and notes have these too, so a folder's are taken only if they hold samples.
SHARED_SUFFIXES = (".txt", ".csv", ".tsv")
LARGEST_BYTES = 2**28
HEADER_WITHIN = 50  # lines
SAMPLE_LINES = 3  # in a row, before a file counts as samples
_NUMBER = re.compile(r"(?i)[+-]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?|nan|inf)")
_NAMES = ({"i", "re", "real", "inphase", "in_phase", "in-phase"}, {"q", "im", "imag", "imaginary", "quadrature"})
_NOT_IQ = re.compile(r"(?i)\b(amp(litude)?|mag(nitude)?|power|angle|time)\b")
# The comma comes last, as beside any other separator it is a decimal mark.
_SEPARATORS = (";", "|", None, ",")


def recognises(path: Place, start: bytes) -> bool:
    return start.startswith(b"PK\x03\x04") or _layout(list(_lines(start))) is not None


def read(path: Place, name: str, hints: Hints) -> Recording:
    with named_failures(name):
        samples = unpacked_variables(path, _unpack)["iq"]
    return lone_array(name, "text", samples, hints)


def _lines(content: bytes) -> Iterator[str]:
    return (
        line[1].replace('"', "").replace("−", "-")
        for line in re.finditer(r"([^\r\n]*)(?:\r\n?|\n|\Z)", as_text(content))
    )


def _fields(line: str, separator: str | None) -> list[str]:
    return [field.strip() for field in line.rstrip(f" \t{separator or ''}").split(separator)]


def _are_numbers(fields: list[str]) -> bool:
    return len(fields) > 1 and all(_NUMBER.fullmatch(field) and not field.endswith(",") for field in fields)


def _holds_values(line: str) -> bool:
    return line.lstrip(" \t,;|\x1a")[:1] not in ("", "#", "%")


class Layout(NamedTuple):
    first: int  # line of samples, from 0
    separator: str | None
    width: int
    columns: list[int] | None  # of I and Q, if a header names them


def _layout(lines: list[str]) -> Layout | None:
    start = lines[: 4 * HEADER_WITHIN]
    held = [(number, line) for number, line in enumerate(start) if _holds_values(line)]
    for (number, line), separator in product(held, _SEPARATORS):
        header = next((above for above in reversed(start[:number]) if above.strip(" \t,;|")), "")
        fields = _fields(line, separator)
        # One number is enough, so that a bad first sample is reported and not taken for more of the header.
        columns = _named_columns(header, separator, len(fields))
        if columns and any(_are_numbers([fields[column]] * 2) for column in columns):
            return Layout(number, separator, len(fields), columns)
    for first, separator in product(range(min(len(held) - SAMPLE_LINES + 1, HEADER_WITHIN)), _SEPARATORS):
        if all(_are_numbers(_fields(line, separator)) for _, line in held[first : first + SAMPLE_LINES]):
            # A bad line among the first must be reported, and not skipped as part of the header.
            number = next(number for number, line in held if _are_numbers(_fields(line, separator)))
            return Layout(number, separator, len(_fields(lines[number], separator)), None)
    return None


def _named_columns(header: str, separator: str | None, width: int) -> list[int] | None:
    names = _fields(re.sub(r" ?[(\[].*?[)\]]", "", header.lstrip("#% ").lower()), separator)
    unnamed = int(separator is None and width == len(names) + 1)  # a table's index, whose heading is blank
    words = [{name, *re.findall("[a-z]+", name)} for name in names]
    places = [[index + unnamed for index, own in enumerate(words) if own & known] for known in _NAMES]
    named = width <= len(names) + unnamed and all(len(found) == 1 and found[0] < width for found in places)
    return [found[0] for found in places] if named else None


def _content(path: Place) -> bytes:
    with path.open("rb") as file:
        if file.read(2) != b"PK":
            check_size(path.stat().st_size, LARGEST_BYTES)
            return path.read_bytes()
    with path.open("rb") as file, zipfile.ZipFile(file) as archive:
        members = [m for m in archive.infolist() if not m.is_dir() and not Path(m.filename).name.startswith(".")]
        if len(members) != 1:
            raise UnreadableError(f"a zip of {len(members)} files, not of one text file. Unpack it.")
        check_size(members[0].file_size, LARGEST_BYTES)
        return archive.read(members[0])


def _unpack(path: Place) -> dict[str, np.ndarray]:
    lines = _lines(_content(path))
    if not (layout := _layout(start := list(islice(lines, 4 * HEADER_WITHIN)))):
        raise UnreadableError("it holds no columns of numbers. Unpack it, or save a line of I and Q for each pulse.")
    first, separator, width, named = layout
    if not named and first and _NOT_IQ.search(heading := start[first - 1]) and len(_fields(heading, separator)) == 2:
        raise UnreadableError(f"its columns are {heading.strip()[:60]!r}, not I and Q. Save those.")
    first += first == 0 and start[0] == "0,1"  # the header that pandas gives unnamed columns
    if not named and width != 2:
        raise UnreadableError(f"it has {width} columns. Keep two, or name I and Q in a header.")
    columns, samples, lost = named or [0, 1], array("d"), 0
    for number, line in enumerate(chain(start[first:], lines), first + 1):
        if separator and line.strip() == separator * (width - 1):  # as pandas writes NaN; at the end, a blank row
            lost += 1
        elif _holds_values(line):
            samples.extend([np.nan] * 2 * lost)
            lost = 0
            fields = _fields(line, separator)
            try:
                if width == 2 and len(fields) != 2:  # as when decimal commas are separators too
                    raise ValueError
                samples.extend([float(fields[column].replace(",", ".")) for column in columns])
            except (ValueError, IndexError) as error:
                raise UnreadableError(
                    f"line {number} is not I and Q: {line[:60]!r}. Correct it; nan is a lost pulse."
                ) from error
    return {"iq": np.reshape(samples, (-1, 2))}
