"""Samples as text, plain, zipped or gzipped: a line for each pulse, with I and Q, or a complex value, for each cell."""

import gzip
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from clutterlib.readers.azimuth import may_be_azimuth, with_azimuth
from clutterlib.readers.iq_arrays import lone_array
from clutterlib.readers.pulse_times import timing_among
from clutterlib.readers.tables import as_text, decimal_mark, lines_of, plain_number, rows_of, sniff
from clutterlib.readers.text_columns import (
    LOST,
    REMARK_MARKS,
    Layout,
    filled_width,
    find_layout,
    is_remark,
    time_column,
)
from clutterlib.readers.variables import UnreadableError, check_size, named_failures, unpacked_variables
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.site import Hints
from clutterlib.storage.locations import Place

SUFFIXES = (".dat", ".zip")
# Labels and notes have these too, so a folder's are taken only if they hold samples.
SHARED_SUFFIXES = (".txt", ".csv", ".tsv", ".gz")
LARGEST_BYTES = 2**28
GZIP_MAGIC = b"\x1f\x8b"
_BATCH_VALUES = 2**17  # converted at once
_BLOCK_BYTES = 2**24  # that Arrow parses at once; a line must fit

JITTER_STEPS = 2.5  # by which a stamp may be off without any pulse lost
SETTLING_LINES = 64  # over which a logger that stamps its pulses late, or in batches, catches up
TYPICAL_SHARE = 0.9


def recognises(path: Place, start: bytes) -> bool:
    if start.startswith(GZIP_MAGIC):
        with suppress(zlib.error):
            start = zlib.decompressobj(wbits=31).decompress(start, 2**14)
    whole_lines = start[: start.rfind(b"\n") + 1] if start.count(b"\n") > 3 and b"\0" not in start else start
    return start.startswith(b"PK\x03\x04") or sniff(_decoded(whole_lines), find_layout) is not None


def read(path: Place, name: str, hints: Hints) -> Recording:
    with named_failures(name):
        variables = unpacked_variables(path, _unpack)
    timing = timing_among(variables, variables["iq"].shape[0], name, hints, np.nan)
    recording = lone_array(name, "text", variables["iq"], replace(hints, prf=timing.get("prf", hints.prf)))
    return with_azimuth(replace(recording, pulse_time_s=timing.get("pulse_time_s")), variables)


def gunzipped_bytes(path: Place, most: int) -> int:
    """A gzip's unpacked size, counted to just past `most`, as its stated size can't be trusted. 0 for other files."""
    with path.open("rb") as file, gzip.open(file) as content, suppress(OSError, EOFError, zlib.error):
        return content.seek(most + 1)
    return 0


def _content(path: Place) -> bytes:
    with path.open("rb") as file:
        magic = file.read(2)
        file.seek(0)
        if magic == GZIP_MAGIC:
            check_size(gunzipped_bytes(path, LARGEST_BYTES), LARGEST_BYTES)
            with gzip.open(file) as content:
                return content.read(LARGEST_BYTES + 1)
        if magic != b"PK":
            check_size(path.stat().st_size, LARGEST_BYTES)
            return file.read()
        with zipfile.ZipFile(file) as archive:
            members = [m for m in archive.infolist() if not m.is_dir() and not Path(m.filename).name.startswith(".")]
            if len(members) != 1:
                raise UnreadableError(f"a zip of {len(members)} files, not of one text file. Unpack it.")
            check_size(members[0].file_size, LARGEST_BYTES)
            return archive.read(members[0])


def _decoded(content: bytes) -> str:
    """The text, in which MATLAB's `1 + 2i` loses the spaces that would part it into three fields."""
    return re.sub(r" ([+-]) +(?=[\w.+-]+[ij]\b)", r"\1", as_text(content))


def _unpack(path: Place) -> dict[str, np.ndarray]:
    """The samples as `iq`, and under its own name a column of times or of the antenna's azimuth."""
    text = _decoded(_content(path))
    if not (found := sniff(text, find_layout)):
        raise UnreadableError("it holds no columns of numbers. Unpack it, or save a line of I and Q for each pulse.")
    layout, separator = found
    if layout.fault:
        raise UnreadableError(layout.fault)
    others = [
        index
        for index, name in enumerate(layout.names)
        if may_be_azimuth(name, layout.names) and index not in layout.columns
    ]
    columns = layout.columns + others
    clock = None if (place := time_column(layout.names)) in columns else place
    values, times = _regular_table(text, separator, layout, columns, clock)
    if values is None:
        batches = _batches(rows_of(text, separator), layout, columns)
        values = _sample_values(batches, len(columns), complex if layout.is_complex else float)
    if clock is not None and (times is None or _clock_jump(times)):
        _check_clock(_stamps(rows_of(text, separator), layout.first, clock))
    beside = values[:, len(layout.columns) :].real.T
    arrays = {layout.names[index]: column for index, column in zip(others, beside, strict=True)}
    if clock is not None and times is not None:
        arrays[layout.names[clock]] = times
    iq = values[:, : len(layout.columns)]
    return arrays | {"iq": iq if layout.is_complex or iq.shape[1] == 2 else iq.reshape(len(iq), -1, 2)}


def _regular_table(
    text: str, separator: str, layout: Layout, columns: list[int], clock: int | None
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The values in `columns`, (pulses, columns), and the clock's times, as Arrow reads them.

    Each is None unless every line is whole and holds it as plain real numbers. It is then read, or refused, by lines.
    """
    body = text[sum(map(len, islice(lines_of(text), layout.first))) :]
    if layout.is_complex or max(columns) >= layout.width or any(mark in body for mark in REMARK_MARKS):
        return None, None
    names = list(map(str, range(layout.width)))
    types = {names[column]: pa.float64() for column in columns}
    wanted = [*types] if clock is None else [*types, names[clock]]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader((_single_spaced(body) if separator == " " else body).encode()),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=_BLOCK_BYTES),
            pyarrow.csv.ParseOptions(delimiter=separator),
            pyarrow.csv.ConvertOptions(column_types=types, include_columns=wanted, null_values=[]),
        )
    except pa.ArrowException:
        return None, None

    def numbers(chosen: list[str]) -> np.ndarray:
        return np.concatenate([np.asarray(batch.to_tensor()) for batch in table.select(chosen).to_batches()])

    has_times = clock is not None and table[names[clock]].type in (pa.int64(), pa.float64())
    return numbers([*types]), numbers(wanted[-1:])[:, 0].astype(float) if has_times else None


def _single_spaced(text: str) -> str:
    """With one space between fields, and none at the ends of a line."""
    text = text.replace("\t", " ").replace("\r", "\n")
    while "  " in text:
        text = text.replace("  ", " ")
    return text.replace("\n ", "\n").replace(" \n", "\n").strip(" ")


def _stamps(rows: Iterator[list[str]], first: int, column: int) -> dict[int, str]:
    """The field in `column` of each pulse, by the number of its line."""
    numbered = islice(enumerate(rows, 1), first, None)
    return {
        line: "".join(fields[column : column + 1]) for line, fields in numbered if any(fields) and not is_remark(fields)
    }


def _batches(rows: Iterator[list[str]], layout: Layout, columns: list[int]) -> Iterator[tuple[list[int], list[str]]]:
    """For some pulses at a time: the number of each one's line, and their fields in `columns`, end to end."""
    # A row of empty fields is how pandas writes NaN. At the end, or where even the time is empty, it is a blank row.
    empty_rows_are_pulses = layout.width == len(columns)
    least_width = max(columns) + 1
    empty_rows = 0
    lines = list[int]()
    texts = list[str]()
    for number, fields in islice(enumerate(rows, 1), layout.first, None):
        if not any(fields):
            empty_rows += empty_rows_are_pulses and len(fields) >= least_width
            continue
        if is_remark(fields):
            continue
        # Too many fields come from decimal commas that are separators too.
        if len(fields) < least_width or (len(fields) > layout.width and filled_width(fields) > layout.width):
            raise _bad_line(number, fields)
        if empty_rows:
            lines += [number] * empty_rows
            texts += [""] * empty_rows * len(columns)
            empty_rows = 0
        lines.append(number)
        texts += map(fields.__getitem__, columns)
        if len(texts) >= _BATCH_VALUES:
            yield lines, texts
            lines, texts = [], []
    yield lines, texts


def _sample_values(batches: Iterator[tuple[list[int], list[str]]], width: int, kind: type[complex]) -> np.ndarray:
    """The fields as numbers, (pulses, width), with NaN for what was lost."""
    arrays = []
    mark = None
    for lines, texts in batches:
        try:
            mark = mark or decimal_mark(texts)
        except ValueError as error:
            raise UnreadableError(str(error)) from error
        values = None
        if mark == ".":
            with suppress(ValueError):  # most batches need no more than this, which is several times as fast
                values = list(map(kind, texts))
        if values is None:
            values = []
            for line, start in zip(lines, range(0, len(texts), width), strict=True):
                try:
                    values += [_sample_value(text, mark, kind) for text in texts[start : start + width]]
                except ValueError as error:
                    raise _bad_line(line, texts[start : start + width]) from error
        arrays.append(np.array(values, kind))
    return np.concatenate(arrays).reshape(-1, width)


def _sample_value(field: str, mark: str, kind: type[complex]) -> complex:
    if mark == "." or "." not in field:
        with suppress(ValueError):
            return kind(field.replace(mark, "."))
    if LOST.fullmatch(field):
        return np.nan
    # MATLAB ends an imaginary part with i, and older NumPy writes 1+-2j.
    return kind(re.sub(r"[iI](?=\)?$)", "j", plain_number(field, mark)).replace("+-", "-"))


def _bad_line(number: int, fields: list[str]) -> UnreadableError:
    return UnreadableError(f"line {number} is not I and Q: {' '.join(fields)[:60]!r}. Correct it; nan is a lost pulse.")


def _check_clock(stamps: dict[int, str]) -> None:
    """Refuses a table whose time column shows that pulses are missing. `stamps` are each pulse's time by its line."""
    if jump := _clock_jump(_times(list(stamps.values()))):
        earlier, later = (list(stamps)[pulse] for pulse in jump)
        raise UnreadableError(
            f"its time jumps from {stamps[earlier]} to {stamps[later]} at line {later}. Split the file there, "
            "or add a line of nan for each lost pulse. If none was lost, delete the time column."
        )


def _clock_jump(times: np.ndarray) -> list[int] | None:
    """The pulses before and after the first place where the clock shows that some are missing.

    `times` are each pulse's, in any unit. Those that are NaN are passed over.
    """
    pulses = np.flatnonzero(np.isfinite(times))
    steps = np.diff(times[pulses])
    ticks = np.flatnonzero(steps)  # a coarse clock stands still for many pulses
    if len(ticks) < 4:
        return None
    per_pulse = steps[ticks] / np.diff(pulses)[ticks]
    tick = np.quantile(np.abs(per_pulse), TYPICAL_SHARE, method="lower")
    usual = np.abs(per_pulse) <= JITTER_STEPS * tick
    pulse_time = (steps.sum() - steps[ticks[~usual]].sum()) / (pulses[-1] - pulses[0])
    lateness = times[pulses] - pulse_time * pulses
    for jump in ticks[~usual] + 1:
        before, after = lateness[max(jump - SETTLING_LINES, 0) : jump], lateness[jump : jump + SETTLING_LINES]
        if abs(after.min() - before.min()) > abs(steps[jump - 1]) / 2:
            return pulses[jump - 1 : jump + 1].tolist()
    return None


def _times(stamps: list[str]) -> np.ndarray:
    try:
        return np.array(stamps, float)
    except ValueError:
        return np.array([_time(stamp) for stamp in stamps])


def _time(stamp: str) -> float:
    """A number, or in seconds a date with its time or a time of day."""
    with suppress(ValueError):
        return float(stamp.replace(",", "."))
    for date in ("", "2000-01-01 "):
        with suppress(ValueError):
            return (datetime.fromisoformat(date + stamp).replace(tzinfo=None) - datetime(2000, 1, 1)).total_seconds()
    return np.nan
