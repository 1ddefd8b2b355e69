"""MATLAB's `.mat` files: v4, v5 to v7, and v7.3, which is HDF5.

SciPy loads a variable only whole, so large v5 arrays are found here and read in pieces.
"""

import math
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from clutterlib.readers.chunks import with_chunks_kept
from clutterlib.readers.formats import hdf5
from clutterlib.readers.named_arrays import recording_among
from clutterlib.readers.variables import (
    Inflated,
    Openable,
    Variable,
    check_size,
    named_failures,
    packed_strides,
    stored_array,
    unpacked_variables,
)
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.site import Hints
from clutterlib.storage.locations import Place

SUFFIXES = (".mat",)
MARKS = (b"\x00\x01IM", b"\x01\x00MI")  # bytes 124 to 127, in either byte order
WHOLE_BYTES = 2**16  # a variable up to this size is left to SciPy
_HEADER_BYTES = 128
_COMPRESSED = 15
_COMPLEX_FLAG = 0x800
_CLASSES = dict(enumerate(("f8", "f4", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"), start=6))
# MATLAB may store a class's values in any smaller type that holds them.
_STORED = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}


@dataclass(frozen=True)
class _Element:
    """One variable. Offsets count in `source`, which is the file or this element unpacked."""

    source: Openable
    order: str  # of bytes: < or >
    name: str
    flags: int
    shape: tuple[int, ...]
    size: int  # in bytes, unpacked
    values_at: int

    @property
    def is_large_array(self) -> bool:
        return self.flags & 0xFF in _CLASSES and self.size > WHOLE_BYTES

    def variable(self) -> Variable:
        dtype = np.dtype(_CLASSES[self.flags & 0xFF])
        if math.prod(self.shape) > self.size:
            raise ValueError(f"{self.name} claims more values than it holds")
        axes = [axis for axis, length in enumerate(self.shape) if length != 1]
        shape = tuple(self.shape[axis] for axis in axes)
        is_complex = bool(self.flags & _COMPLEX_FLAG)
        held = np.result_type(dtype, np.complex64) if is_complex else dtype

        def take(index: tuple[Any, ...]) -> np.ndarray:
            real, imaginary_at = self._part(self.values_at, shape)
            values = real.take(index).astype(held)
            if is_complex:
                values.imag = self._part(imaginary_at, shape)[0].take(index)
            return values

        return Variable(shape, held, take)

    def _part(self, start: int, shape: tuple[int, ...]) -> tuple[Variable, int]:
        """The real or imaginary values whose tag is at `start`, and where the next tag is."""
        with self.source.open("rb") as file:
            file.seek(start)
            kind, size = struct.unpack(f"{self.order}II", file.read(8))
        dtype = np.dtype(self.order + _STORED[kind])
        strides = packed_strides(dtype, shape, first_axis_fastest=True)
        return stored_array(self.source, start + 8, dtype, shape, strides), start + 8 + size + -size % 8


def recognises(path: Place, start: bytes) -> bool:
    return start[124:128] in (*MARKS, hdf5.MATLAB_MARK) or _is_version_4(start)


def read(path: Place, name: str, hints: Hints) -> Recording:
    with path.open("rb") as file, named_failures(name):
        if _is_version_4(start := file.read(_HEADER_BYTES)):
            variables = unpacked_variables(path, _unpack_version_4)
        elif start[-4:] in MARKS:
            variables = mat_variables(path, name)
        else:
            variables = with_chunks_kept(hdf5.hdf5_variables(path, is_matlab=True), path)
    return recording_among(variables, name, "mat", hints)


def mat_variables(path: Place, name: str) -> dict[str, Variable]:
    large = {element.name: element.variable() for element in _elements(path, name) if element.is_large_array}
    return large | unpacked_variables(path, _unpack_others)


def _is_version_4(start: bytes) -> bool:
    """A v4 file has no mark, but opens with its first variable's type, rows, columns, complexity and name."""
    for order, machine in (("<", 0), (">", 1)):
        kind, rows, columns, is_complex, length = struct.unpack_from(f"{order}5I", start.ljust(20, b"\0"))
        is_type = re.fullmatch(rf"{machine}0[0-5][0-2]", f"{kind:04}") and is_complex < 2 and max(rows, columns) < 2**31
        if is_type and re.fullmatch(rb"[A-Za-z]\w*\0", start[20 : 20 + length]):
            return True
    return False


def _unpack_version_4(path: Place) -> dict[str, np.ndarray]:
    check_size(path.stat().st_size)
    return _loaded(path, squeeze_me=True)


def unpacked_bytes(path: Place) -> int:
    """The size that a v5 file's variables claim once unpacked; 0 for any other file, or a damaged one."""
    with path.open("rb") as file, suppress(ValueError, struct.error, zlib.error):
        if file.read(_HEADER_BYTES)[-4:] in MARKS:
            return sum(element.size for element in _elements(path, path.name))
    return 0


def _unpack_others(path: Place) -> dict[str, np.ndarray]:
    others = [element for element in _elements(path, path.name) if not element.is_large_array]
    check_size(sum(element.size for element in others))
    return _loaded(path, simplify_cells=True, variable_names=[element.name for element in others]) if others else {}


def _loaded(path: Place, **options: Any) -> dict[str, np.ndarray]:
    from scipy.io import loadmat  # only these files need it, and it is slow to load

    with path.open("rb") as file:
        return dict(_numeric(loadmat(file, **options)))


def _numeric(fields: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """The numeric arrays among loaded variables. A structure's fields get dotted names."""
    for key, value in fields.items():
        if isinstance(value, dict):
            yield from _numeric(value, f"{prefix}{key}.")
        elif isinstance(value, np.ndarray | int | float):
            yield f"{prefix}{key}", np.asarray(value)


def _elements(path: Place, recording: str) -> Iterator[_Element]:
    start, end = _HEADER_BYTES, path.stat().st_size
    with path.open("rb") as file:
        order = "<" if file.read(_HEADER_BYTES).endswith(b"IM") else ">"
        while start < end:
            file.seek(start)
            kind, size = struct.unpack(f"{order}II", (head := file.read(2**12))[:8])
            if start + 8 + size > end:
                raise ValueError("it ends within a variable")
            if kind == _COMPRESSED:
                inner = zlib.decompressobj().decompress(head[8 : 8 + size], 2**12)
                yield _element(Inflated(path, recording, start + 8, _inflate), order, inner, 0)
            else:
                yield _element(path, order, head, start)
            start += 8 + size


def _element(source: Openable, order: str, head: bytes, start: int) -> _Element:
    """`head` begins with the element's tag, which its flags, shape and name follow."""
    fields = []
    at = 8
    for _ in range(3):
        kind, size = struct.unpack_from(f"{order}II", head, at)
        size, skipped = (kind >> 16, 4) if kind >> 16 else (size, 8)  # four bytes or fewer share their tag's eight
        fields.append(head[at + skipped : at + skipped + size])
        at += skipped + size + -(skipped + size) % 8
    flags = struct.unpack_from(f"{order}I", fields[0])[0]
    size = struct.unpack_from(f"{order}I", head, 4)[0]
    shape = struct.unpack_from(f"{order}{len(fields[1]) // 4}I", fields[1])
    return _Element(source, order, fields[2].decode("latin-1"), flags, shape, size, start + at)


def _inflate(path: Place, start: str | int) -> Iterator[bytes]:
    stream = zlib.decompressobj()
    with path.open("rb") as file:
        file.seek(int(start))
        while not stream.eof:
            if not (packed := stream.unconsumed_tail or file.read(2**20)) and not (rest := stream.flush()):
                raise ValueError("a compressed variable ends early")
            yield stream.decompress(packed, 2**23) if packed else rest
