"""A file's named arrays: choosing among them, and reading one without loading the whole file.

An uncompressed array is read in bounded pieces, from a disk or a bucket. A compressed one is first unpacked to a
temporary file. Formats that can only be read whole are kept in memory, one file at a time.
"""

import math
import os
import re
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import IO, Any, BinaryIO

import numpy as np

from clutterlib.errors import RecordingError, UsageError
from clutterlib.storage.locations import Place, Remote, Stat, stat_of

PIECE_BYTES = 2**23  # the most of a file that is mapped or fetched at once
LARGEST_UNPACKED_BYTES = 2**31

# The first byte and the number of bytes, to those bytes.
Fetch = Callable[[int, int], Any]
Unpack = Callable[[Place], dict[str, np.ndarray]]


@dataclass(frozen=True)
class Variable:
    """An array in a file. It is read only when `take` slices it, so a recording can travel without its samples."""

    shape: tuple[int, ...]
    dtype: np.dtype
    take: Callable[[tuple[Any, ...]], np.ndarray]
    units: str = ""  # as the file states them
    chunks: tuple[int, ...] = ()  # the shape of the pieces that it is compressed in, if they are not yet kept

    @classmethod
    def of(cls, load: Callable[[], np.ndarray]) -> "Variable":
        array = load()
        return cls(array.shape, array.dtype, lambda index: load()[index])

    def at(self, axis: int, position: int) -> "Variable":
        """The array without `axis`, at one position along it."""

        def take(index: tuple[Any, ...]) -> np.ndarray:
            index += (slice(None),) * (axis - len(index))
            return self.take((*index[:axis], position, *index[axis:]))

        return Variable(self.shape[:axis] + self.shape[axis + 1 :], self.dtype, take, self.units)

    def whole(self) -> np.ndarray:
        return np.asarray(self.take((slice(None),) * len(self.shape)))


def packed_strides(dtype: np.dtype, shape: Sequence[int], *, first_axis_fastest: bool = False) -> tuple[int, ...]:
    """The strides, in bytes, of an array without gaps."""
    faster = (shape[:axis] if first_axis_fastest else shape[axis + 1 :] for axis in range(len(shape)))
    return tuple(dtype.itemsize * math.prod(lengths) for lengths in faster)


def stored_array(
    path: "Openable", offset: int, dtype: np.dtype, shape: tuple[int, ...], strides: tuple[int, ...] | None = None
) -> Variable:
    """An uncompressed array in a file. `offset` and `strides` are in bytes; by default the last axis is the fastest."""
    axis_bytes = strides or packed_strides(dtype, shape)

    def take(index: tuple[Any, ...]) -> np.ndarray:
        index += (slice(None),) * (len(shape) - len(index))
        chosen = [range(length)[one] for length, one in zip(shape, index, strict=True)]
        ranges = [one if isinstance(one, range) else range(one, one + 1) for one in chosen]
        values = np.empty([len(one) for one in ranges], dtype)
        if values.size:
            first = offset + sum(one.start * stride for one, stride in zip(ranges, axis_bytes, strict=True))
            steps = [one.step * stride for one, stride in zip(ranges, axis_bytes, strict=True)]
            with _fetcher(path) as fetch:
                _fill(values, first, steps, fetch)
        return values.reshape([len(one) for one in chosen if isinstance(one, range)])

    return Variable(shape, dtype, take)


@contextmanager
def _fetcher(path: "Openable") -> Iterator[Fetch]:
    if isinstance(path, Remote):
        with path.filesystem.open_input_file(path.address) as source:
            yield lambda start, size: source.read_at(size, start)
    else:
        with path.open("rb") as file:
            yield lambda start, size: np.memmap(file, np.uint8, "r", start, size)  # reads only the pages it touches


def _fill(values: np.ndarray, first: int, steps: list[int], fetch: Fetch) -> None:
    """Fills `values` from the file, halving it until each piece spans at most `PIECE_BYTES`.

    `first` is the byte at which `values` starts in the file, and `steps` are the bytes along each of its axes.
    """
    reaches = [(length - 1) * step for length, step in zip(values.shape, steps, strict=True)]
    before = -sum(min(reach, 0) for reach in reaches)
    size = sum(map(abs, reaches)) + values.itemsize
    if size <= PIECE_BYTES:
        values[...] = np.ndarray(values.shape, values.dtype, fetch(first - before, size), before, steps)
        return
    axis = int(np.argmax(np.abs(reaches)))
    half = values.shape[axis] // 2
    for part, skipped in zip(np.split(values, [half], axis), (0, half), strict=True):
        _fill(part, first + skipped * steps[axis], steps, fetch)


class UnreadableError(Exception):
    """A file can't be read. The message is the cause and the remedy; `named_failures` adds the recording's name."""


@contextmanager
def named_failures(name: str) -> Iterator[None]:
    """Turns any error of a file library into a `RecordingError` that names the recording."""
    try:
        yield
    except UnreadableError as error:
        raise RecordingError(f"{name}: {error}") from error
    except Exception as error:  # each library fails in its own ways
        cause = " ".join(str(error).split()) or type(error).__name__
        raise RecordingError(f"{name}: truncated or damaged ({cause}). Copy or save it again.") from error


def check_size(size: int, limit: int = LARGEST_UNPACKED_BYTES) -> None:
    if size > limit:
        raise UnreadableError(
            f"too large to be read whole, at {size >> 20:,} MB where the limit is {limit >> 20:,} MB. "
            "Save the I/Q as a plain array, in .npy, .mat or HDF5, which is read in pieces."
        )


def unpacked_variables(path: Place, unpack: Unpack) -> dict[str, Variable]:
    """The arrays of a file that can only be read whole. `unpack` is called again wherever they are not in memory."""

    def array(key: str) -> np.ndarray:
        return _in_memory(path, unpack, stat_of(path))[key]

    return {key: Variable.of(partial(array, key)) for key in _in_memory(path, unpack, stat_of(path))}


@lru_cache(maxsize=1)  # a file's tiles come one after another
def _in_memory(path: Place, unpack: Unpack, version: Stat | None) -> dict[str, np.ndarray]:
    return unpack(path)


@dataclass(frozen=True)
class Inflated:
    """A compressed part of a file, which is unpacked to disk when it is first opened."""

    path: Place
    name: str  # of the recording
    part: str | int
    chunks: Callable[[Place, str | int], Iterator[bytes]]

    def open(self, mode: str = "rb") -> BinaryIO:
        held = _on_disk(self.path, stat_of(self.path))
        if self.part not in held:
            file = tempfile.TemporaryFile()  # noqa: SIM115 (it has no name, so even a killed process leaves nothing)
            try:
                file.writelines(self._checked_chunks())
                file.flush()
            except OSError as error:
                raise RecordingError(
                    f"{self.name}: no room to unpack it ({error.strerror}). Set TMPDIR to a larger disk."
                ) from error
            held[self.part] = file
        return os.fdopen(os.dup(held[self.part].fileno()), "rb")

    def _checked_chunks(self) -> Iterator[bytes]:
        with named_failures(self.name):
            yield from self.chunks(self.path, self.part)


Openable = Place | Inflated


@lru_cache(maxsize=1)
def _on_disk(path: Place, version: Stat | None) -> dict[str | int, IO[bytes]]:
    """The unpacked parts of the file that was opened last."""
    return {}


def has_word(name: str, pattern: re.Pattern[str]) -> bool:
    """Whether a word of `name` matches. The words of antenna/azimuthDeg are antenna, azimuth and deg."""
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return any(map(pattern.fullmatch, words))


def choose(
    shapes: Mapping[str, tuple[int, ...]], name: str, asked: str | None, what: str, also: Collection[str] = ()
) -> str:
    """The key of the array that `--variable` asks for, or else of the only one in `shapes`.

    A name's last part will do, such as T1 for amplitude_complex_T1. Of several names, parted by commas, the first
    that fits is taken. The arrays in `also` can be asked for by their full names, but are not offered.
    """
    matches = [] if asked else list(shapes)
    for one in (asked, *map(str.strip, asked.split(","))) if asked else ():
        if one in shapes or one in also:
            return one
        if matches := [key for key in shapes if re.search(rf"(?i)(^|[_./]){re.escape(one)}$", key)]:
            break
    if len(matches) == 1:
        return matches[0]
    listed = ", ".join(f"{key} ({' × '.join(f'{length:,}' for length in shape)})" for key, shape in shapes.items())
    cause = f"it has no {what} named {asked}, only" if asked and not matches else f"it holds several arrays of {what}:"
    raise UsageError(f"{name}: {cause} {listed}. Choose one with --variable NAME.")


def scalar(variables: dict[str, Variable], word: str) -> float:
    """The one value that variables or attributes of this name give. It is NaN if they give none, or disagree."""
    named = (value for key, value in variables.items() if re.search(rf"(?i)(^|[./@]){word}(_hz)?$", key))
    held = (value for value in named if np.prod(value.shape) == 1 and value.dtype.kind in "iufb")
    values = {float(value.whole().item()) for value in held}
    return values.pop() if len(values) == 1 else np.nan
