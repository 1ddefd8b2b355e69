"""Reading an array that is compressed in chunks, as HDF5, netCDF-4 and Zarr allow.

Their libraries unpack a whole chunk for any part of it, and forget it when the file is closed. A chunk may span many
of a scan's slabs, so the chunks that were last unpacked are kept here.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from clutterlib.readers.variables import Variable
from clutterlib.storage.locations import Place, Stat, stat_of

KEPT_BYTES = 2**26


class _Block(NamedTuple):
    """Some whole chunks of one array."""

    key: str
    box: list[range]  # along each axis
    values: np.ndarray

    def holds(self, key: str, box: list[range]) -> bool:
        return key == self.key and all(
            own.start <= asked.start and asked.stop <= own.stop for own, asked in zip(self.box, box, strict=True)
        )


@lru_cache(maxsize=1)
def _kept(path: Place, version: Stat | None) -> list[_Block]:
    """The blocks of the file that was read last, the newest first."""
    return []


def keeping_chunks(variable: Variable, chunk_shape: Sequence[int], path: Place, key: str) -> Variable:
    """The same array, read in whole chunks. `key` names it in the file."""

    def take(index: tuple[Any, ...]) -> np.ndarray:
        index += (slice(None),) * (len(variable.shape) - len(index))
        chosen = [range(length)[one] for length, one in zip(variable.shape, index, strict=True)]
        spans = [one if isinstance(one, range) else range(one, one + 1) for one in chosen]
        if not all(span and span.step > 0 for span in spans):
            return variable.take(index)
        box = list(map(_whole_chunks, spans, chunk_shape, variable.shape))
        if math.prod(map(len, box)) * variable.dtype.itemsize > KEPT_BYTES:
            return variable.take(index)
        block = block_around(box)
        return np.array(block.values[tuple(map(_within, chosen, block.box))])

    def block_around(box: list[range]) -> _Block:
        blocks = _kept(path, stat_of(path))
        if found := next((block for block in blocks if block.holds(key, box)), None):
            return found
        found = _Block(key, box, variable.take(tuple(slice(span.start, span.stop) for span in box)))
        newest_first = [found, *blocks]
        sizes = np.cumsum([block.values.nbytes for block in newest_first])
        blocks[:] = newest_first[: np.count_nonzero(sizes <= KEPT_BYTES)]
        return found

    return replace(variable, take=take, chunks=())


def with_chunks_kept(variables: Mapping[str, Variable], path: Place) -> dict[str, Variable]:
    return {key: keeping_chunks(own, own.chunks, path, key) if own.chunks else own for key, own in variables.items()}


def _whole_chunks(span: range, chunk: int, length: int) -> range:
    return range(span[0] // chunk * chunk, min((span[-1] // chunk + 1) * chunk, length))


def _within(chosen: range | int, held: range) -> slice | int:
    if isinstance(chosen, range):
        return slice(chosen.start - held.start, chosen.stop - held.start, chosen.step)
    return chosen - held.start
