"""The header of a netCDF-3 file. It says where each variable lies, so that a bucket's file is read by ranges."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from clutterlib.readers.stored_array import packed_strides, stored_array
from clutterlib.readers.variable import Variable
from clutterlib.storage.locations import Place

_TYPES = {1: "i1", 2: "S1", 3: ">i2", 4: ">i4", 5: ">f4", 6: ">f8"}
_TYPES |= {7: "u1", 8: ">u2", 9: ">u4", 10: ">i8", 11: ">u8"}  # of version 5
_MOST_ENTRIES, _LONGEST_VALUE = 2**13, 2**26


@dataclass(frozen=True)
class NetCdf:
    text: dict[str, str]  # the file's own attributes
    variables: dict[str, Variable]


def read_netcdf(path: Place) -> NetCdf:
    """Raises ValueError if the header is damaged, or claims more than the file holds."""
    with path.open("rb") as file:
        header = _Header(file)
        records = header.number()
        lengths = list(header.entries(header.number).values())
        attributes = header.entries(header.values)

        def variable() -> tuple[list[int], np.dtype, int]:
            shape = [lengths[axis] for axis in header.numbers()]
            header.entries(header.values)
            dtype, _ = np.dtype(_TYPES[header.number(4)]), header.number()
            return shape, dtype, header.number(header.offset_bytes)

        try:
            listed = header.entries(variable)
        except LookupError as error:
            raise ValueError("a variable names no type or dimension") from error

    # Variables along the unlimited dimension, of length 0, are interleaved, and padded unless there is only one.
    slices = [math.prod(shape[1:]) * dtype.itemsize for shape, dtype, _ in listed.values() if shape[:1] == [0]]
    record_bytes = sum(size + (-size % 4 if slices[1:] else 0) for size in slices)
    variables, size = {}, path.stat().st_size
    for name, (shape, dtype, offset) in listed.items():
        strides = list(packed_strides(dtype, shape))
        if shape[:1] == [0]:
            shape[0], strides[0] = records, record_bytes
        last = offset + sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
        if all(shape) and last + dtype.itemsize > size:
            raise ValueError(f"it ends before {name} does")
        variables[name] = stored_array(path, offset, dtype, tuple(shape), tuple(strides))
    texts = {key: value.tobytes() for key, value in attributes.items() if value.dtype.kind == "S"}
    return NetCdf({key: value.decode(errors="replace").strip("\0 ") for key, value in texts.items()}, variables)


class _Header:
    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        version = self.bytes(4)[3]
        self.count_bytes = 8 if version == 5 else 4
        self.offset_bytes = 4 if version == 1 else 8

    def bytes(self, count: int) -> bytes:
        padded = count + -count % 4
        if count > _LONGEST_VALUE or len(content := self.file.read(padded)) < padded:
            raise ValueError("it ends within its header")
        return content[:count]

    def number(self, size: int | None = None) -> int:
        return int.from_bytes(self.bytes(size or self.count_bytes))

    def numbers(self) -> np.ndarray:
        return np.frombuffer(self.bytes(self.count_bytes * self.number()), f">u{self.count_bytes}")

    def values(self) -> np.ndarray:
        if (code := self.number(4)) not in _TYPES:
            raise ValueError("an attribute has no type")
        return np.frombuffer(self.bytes(self.number() * np.dtype(_TYPES[code]).itemsize), _TYPES[code])

    def entries(self, rest: Callable[[], Any]) -> dict[str, Any]:
        """A list of dimensions, attributes or variables. `rest` reads what follows each name."""
        _, count = self.number(4), self.number()
        if count > _MOST_ENTRIES:
            raise ValueError("a list is too long")
        return {self.bytes(self.number()).decode(errors="replace"): rest() for _ in range(count)}
