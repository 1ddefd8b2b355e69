"""Reading a recording through a function of fixed blocks of pulses, so that no sample depends on how it is read."""

import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import IO

import numpy as np

from clutterlib.sensors.recording import Parts, Polarisation, Recording

BLOCK_S = 0.512
BLOCK_SAMPLES = 2**22  # at most
FEWEST_BLOCK_PULSES = 32
CACHE_BYTES = 2**32
LARGEST_SAMPLE = 1e30  # beyond it lie fill values, such as netCDF's 1e37
FEWEST_BLANK_CELLS = 8  # that noise in counts hardly ever leaves all at zero

ReadParts = Callable[[Polarisation, slice, slice], Parts]
ReadBlock = Callable[[Polarisation, slice, slice], np.ndarray]  # by rising cells and pulses, to (pulses, cells)


def block_pulses(recording: Recording) -> int:
    return max(min(round(BLOCK_S * recording.prf), BLOCK_SAMPLES // recording.cells), FEWEST_BLOCK_PULSES)


def first_pulses(recording: Recording, count: int) -> slice:
    """Of the longest stretch. They are read when the recording is opened, to check its description."""
    stretch = max(recording.recorded, key=len)[:count]
    return slice(stretch.start, stretch.stop)


def read_iq(recording: Recording, pol: Polarisation, cells: slice, pulses: slice) -> np.ndarray:
    """A new complex64 (pulses, cells). Fill values, and pulses of nothing but zeros, are NaN."""
    in_phase, quadrature = recording.read_parts(pol, cells, pulses)
    iq: np.ndarray = np.empty(in_phase.shape, np.complex64)
    with np.errstate(over="ignore"):
        iq.real, iq.imag = in_phase, quadrature
    parts = iq.view(np.float32)
    if iq.size and not max(-parts.min(), parts.max()) < LARGEST_SAMPLE:
        iq[~(np.abs(iq) < LARGEST_SAMPLE)] = np.nan
    if in_phase.shape[-1] >= FEWEST_BLANK_CELLS:
        iq[~parts.any(axis=1)] = np.nan
    return iq


def by_blocks(read_block: ReadBlock, length: int, pulses: int, cells: int, dtype: type) -> ReadParts:
    """A `read_parts` for a recording of `pulses` × `cells`. Real values get a Q of zeros."""

    def read_parts(pol: Polarisation, own_cells: slice, own_pulses: slice) -> Parts:
        rows, columns = range(pulses)[own_pulses], range(cells)[own_cells]
        values: np.ndarray = np.empty((len(rows), len(columns)), dtype)
        if values.size:
            rising_rows, rising_columns = rows[:: np.sign(rows.step)], columns[:: np.sign(columns.step)]
            wanted = slice(rising_columns.start, rising_columns[-1] + 1, rising_columns.step)
            rising = values[:: np.sign(rows.step), :: np.sign(columns.step)]
            done = 0
            while done < len(rows):
                start = rising_rows[done] // length * length
                block = read_block(pol, wanted, slice(start, min(start + length, pulses)))
                part = block[rising_rows[done] - start : rising_rows[-1] + 1 - start : rising_rows.step]
                rising[done : done + len(part)] = part
                done += len(part)
        return values.real, values.imag

    return read_parts


class BlockCache:
    """The latest blocks, in a temporary file. A wide recording's slabs each want a few cells of the same blocks."""

    def __init__(self, block_bytes: int) -> None:
        self._block_bytes = block_bytes
        self._lock = threading.Lock()
        self._slots = dict[Hashable, int]()
        self._keys = dict[int, Hashable]()
        self._written = 0
        self._file: IO[bytes] | None = None
        self._owner = os.getpid()

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return BlockCache, (self._block_bytes,)

    def get(self, key: Hashable, cells: slice, pulses: int) -> np.ndarray | None:
        """Complex64 (pulses, cells), if the block is held."""
        with self._lock:
            if key not in self._slots or not self._file or self._owner != os.getpid():
                return None
            held = np.empty((cells.stop - cells.start, pulses), np.complex64)
            self._file.seek(self._slots[key] * self._block_bytes + cells.start * held[0].nbytes)
            self._file.readinto(held.data)  # type: ignore[attr-defined]
            return held[:: cells.step].T

    def put(self, key: Hashable, block: np.ndarray) -> None:
        """`block` is complex64 (pulses, cells). Where the disk has no room it is not kept, which only costs time."""
        with self._lock, suppress(OSError):
            if not self._file or self._owner != os.getpid():  # a forked process must not share the file
                self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (the finaliser closes it)
                weakref.finalize(self, self._file.close)
                self._slots, self._keys, self._owner = {}, {}, os.getpid()
            slot = self._written % max(CACHE_BYTES // self._block_bytes, 1)
            self._slots.pop(self._keys.pop(slot, None), None)
            self._file.seek(slot * self._block_bytes)
            if self._file.write(np.ascontiguousarray(block.T).data) == block.nbytes:
                self._slots[key], self._keys[slot] = slot, key
                self._written += 1
