"""An uncompressed array inside a file, read in bounded pieces from a disk or a bucket."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from clutterlib.readers.variable import Variable
from clutterlib.storage.locations import Remote

PIECE_BYTES = 2**23  # the most of a file that is mapped or fetched at once

# The first byte and the number of bytes, to those bytes.
Fetch = Callable[[int, int], Any]


class Openable(Protocol):
    def open(self, mode: Any) -> Any: ...


def packed_strides(dtype: np.dtype, shape: Sequence[int], *, first_axis_fastest: bool = False) -> tuple[int, ...]:
    """In bytes, for an array without gaps."""
    faster = (shape[:axis] if first_axis_fastest else shape[axis + 1 :] for axis in range(len(shape)))
    return tuple(dtype.itemsize * math.prod(lengths) for lengths in faster)


def stored_array(
    path: Openable, offset: int, dtype: np.dtype, shape: tuple[int, ...], strides: tuple[int, ...] | None = None
) -> Variable:
    """`offset` and `strides` are in bytes. By default the last axis is the fastest, without gaps."""
    return Variable(shape, dtype, _Stored(path, offset, dtype, shape, strides or packed_strides(dtype, shape)).take)


@dataclass(frozen=True)
class _Stored:
    path: Openable
    offset: int
    dtype: np.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def take(self, index: tuple[Any, ...]) -> np.ndarray:
        index += (slice(None),) * (len(self.shape) - len(index))
        chosen = [range(length)[one] for length, one in zip(self.shape, index, strict=True)]
        ranges = [one if isinstance(one, range) else range(one, one + 1) for one in chosen]
        values = np.empty([len(one) for one in ranges], self.dtype)
        if values.size:
            first = self.offset + sum(one.start * stride for one, stride in zip(ranges, self.strides, strict=True))
            steps = [one.step * stride for one, stride in zip(ranges, self.strides, strict=True)]
            with ExitStack() as stack:
                _fill(values, first, steps, self._fetcher(stack))
        return values.reshape([len(one) for one in chosen if isinstance(one, range)])

    def _fetcher(self, stack: ExitStack) -> Fetch:
        if isinstance(self.path, Remote):
            source = stack.enter_context(self.path.filesystem.open_input_file(self.path.address))
            return lambda start, size: source.read_at(size, start)
        file = stack.enter_context(self.path.open("rb"))
        return lambda start, size: np.memmap(file, np.uint8, "r", start, size)  # reads only the pages it touches


def _fill(values: np.ndarray, first: int, steps: list[int], fetch: Fetch) -> None:
    """`first` is the byte at which `values` starts in the file, and `steps` are the bytes along each of its axes."""
    reaches = [(length - 1) * step for length, step in zip(values.shape, steps, strict=True)]
    before, size = -sum(min(reach, 0) for reach in reaches), sum(map(abs, reaches)) + values.itemsize
    if size <= PIECE_BYTES:
        values[...] = np.ndarray(values.shape, values.dtype, fetch(first - before, size), before, steps)
        return
    axis = int(np.argmax(np.abs(reaches)))
    half = values.shape[axis] // 2
    for part, skipped in zip(np.split(values, [half], axis), (0, half), strict=True):
        _fill(part, first + skipped * steps[axis], steps, fetch)
