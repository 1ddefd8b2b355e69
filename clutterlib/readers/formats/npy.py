"""NumPy's `.npy`: one array, which is read in pieces."""

import math
from typing import IO, NamedTuple

import numpy as np

from clutterlib.errors import RecordingError
from clutterlib.readers.iq_arrays import lone_array
from clutterlib.readers.stored_array import Openable, packed_strides, stored_array
from clutterlib.readers.variable import Variable
from clutterlib.sensors.recording import Hints, Recording
from clutterlib.storage.locations import Place

SUFFIXES = (".npy",)


class Header(NamedTuple):
    shape: tuple[int, ...]
    first_axis_fastest: bool
    dtype: np.dtype
    length: int  # of the header itself, in bytes

    @property
    def claimed_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def array_at(self, path: Openable, start: int = 0) -> Variable:
        """`start` is the byte at which the header begins."""
        strides = packed_strides(self.dtype, self.shape, first_axis_fastest=self.first_axis_fastest)
        return stored_array(path, start + self.length, self.dtype, self.shape, strides)


def read_header(file: IO[bytes]) -> Header:
    first_version = np.lib.format.read_magic(file) == (1, 0)
    parse = np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0
    return Header(*parse(file), file.tell())


def recognises(path: Place, start: bytes) -> bool:
    return start.startswith(b"\x93NUMPY")


def read(path: Place, name: str, hints: Hints) -> Recording:
    with path.open("rb") as file:
        try:
            header = read_header(file)
        except Exception as error:  # the header is Python source, and fails to parse in many ways
            raise RecordingError(f"{name}: truncated or damaged, in its .npy header. Save it again.") from error
    if header.dtype.hasobject:
        raise RecordingError(
            f"{name}: it holds pickled Python objects, which are never loaded. "
            "Save a plain numeric array with numpy.save."
        )
    if header.claimed_bytes > (held := path.stat().st_size - header.length) or min(header.shape, default=0) < 0:
        raise RecordingError(
            f"{name}: truncated or damaged, as its header claims the shape {header.shape} "
            f"({header.claimed_bytes:,} bytes) and it holds {held:,} bytes. Copy or save it again."
        )
    return lone_array(name, "npy", header.array_at(path), hints)
