"""NumPy's `.npy`, which holds one array, and `.npz`, a zip of named arrays. Both are read in pieces."""

import math
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import IO, NamedTuple

import numpy as np

from clutterlib.errors import RecordingError
from clutterlib.readers.iq_arrays import lone_array
from clutterlib.readers.named_arrays import recording_among
from clutterlib.readers.variables import Inflated, Openable, Variable, named_failures, packed_strides, stored_array
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.site import Hints
from clutterlib.storage.locations import Place

SUFFIXES = (".npy", ".npz")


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
    first_member = start[30 : 30 + int.from_bytes(start[26:28], "little")]  # its name, if this is a zip
    return start.startswith(b"\x93NUMPY") or (start.startswith(b"PK") and first_member.endswith(b".npy"))


def read(path: Place, name: str, hints: Hints) -> Recording:
    with path.open("rb") as file:
        if file.read(2) == b"PK":
            with named_failures(name):
                variables = dict(_npz_variables(path, name))
            return recording_among(variables, name, "npz", hints)
        file.seek(0)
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


def _npz_variables(path: Place, name: str) -> Iterator[tuple[str, Variable]]:
    with path.open("rb") as file, zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            header = None
            with archive.open(member) as content, suppress(ValueError):  # not an array
                start = file.tell()  # where opening a member leaves the file
                header = read_header(content)
            if header and not header.dtype.hasobject:  # pickled objects are never loaded
                if header.length + header.claimed_bytes > member.file_size:
                    raise ValueError(f"{member.filename} claims more than it holds")
                is_packed = member.compress_type != zipfile.ZIP_STORED
                inflated = Inflated(path, name, member.filename, _member_chunks)
                array = header.array_at(inflated) if is_packed else header.array_at(path, start)
                yield member.filename.removesuffix(".npy"), array


def _member_chunks(path: Place, member: str | int) -> Iterator[bytes]:
    with path.open("rb") as file, zipfile.ZipFile(file) as archive, archive.open(str(member)) as content:
        yield from iter(partial(content.read, 2**23), b"")
