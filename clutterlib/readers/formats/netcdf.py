"""netCDF files.

The format's own library reads the variables, and applies `scale_factor`, `add_offset` and `_FillValue`. The header of
a netCDF-3 file is also parsed here: it says where each variable lies, so that an IPIX file is read by byte ranges.
"""

import math
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO

import numpy as np

from clutterlib.readers.chunks import keeping_chunks
from clutterlib.readers.named_arrays import recording_among
from clutterlib.readers.variables import Variable, named_failures, packed_strides, stored_array
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.site import Hints
from clutterlib.storage.locations import Place

SUFFIXES = (".nc",)
_TYPES = dict(enumerate(("i1", "S1", ">i2", ">i4", ">f4", ">f8", "u1", ">u2", ">u4", ">i8", ">u8"), start=1))
_MOST_ENTRIES, _LONGEST_VALUE = 2**13, 2**26

# An HDF5 file with any of these attributes follows netCDF's conventions.
MARKS = {"_NCProperties", "_Netcdf4Dimid", "scale_factor", "add_offset", "_FillValue"}
_CODINGS = {"scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned"}
_LOCK = threading.Lock()  # the library is not safe for threads


def recognises(path: Place, start: bytes) -> bool:
    return start.startswith((b"CDF\x01", b"CDF\x02", b"CDF\x05"))


def read(path: Place, name: str, hints: Hints) -> Recording:
    with named_failures(name):
        variables = netcdf_variables(path)
    return recording_among(variables, name, "netcdf", hints)


@dataclass(frozen=True)
class NetCdf:
    text: dict[str, str]  # the file's own attributes
    variables: dict[str, Variable]


def read_netcdf(path: Place) -> NetCdf:
    """Parses the header of a netCDF-3 file.

    Raises LookupError if it names an unknown type or dimension, and ValueError if it claims more than the file holds.
    """
    with path.open("rb") as file:
        header = _Header(file)
        records = header.number()
        lengths = list(header.entries(header.number).values())
        attributes = header.entries(header.values)

        def variable() -> tuple[list[int], np.dtype, int]:
            shape = [lengths[axis] for axis in header.numbers()]
            header.entries(header.values)  # its attributes
            dtype = np.dtype(_TYPES[header.number(4)])
            header.number()  # its size
            return shape, dtype, header.number(header.offset_bytes)

        listed = header.entries(variable)

    # Variables along the unlimited dimension, of length 0, are interleaved, and padded unless there is only one.
    slices = [math.prod(shape[1:]) * dtype.itemsize for shape, dtype, _ in listed.values() if shape[:1] == [0]]
    record_bytes = sum(size + (-size % 4 if slices[1:] else 0) for size in slices)
    variables = {}
    file_bytes = path.stat().st_size
    for name, (shape, dtype, offset) in listed.items():
        strides = list(packed_strides(dtype, shape))
        if shape[:1] == [0]:
            shape[0], strides[0] = records, record_bytes
        last = offset + sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
        if all(shape) and last + dtype.itemsize > file_bytes:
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
        dtype = np.dtype(_TYPES[self.number(4)])
        return np.frombuffer(self.bytes(self.number() * dtype.itemsize), dtype)

    def entries(self, rest: Callable[[], Any]) -> dict[str, Any]:
        """A list of dimensions, attributes or variables. `rest` reads what follows each name."""
        self.number(4)  # the list's tag
        if (count := self.number()) > _MOST_ENTRIES:
            raise ValueError("a list is too long")
        return {self.bytes(self.number()).decode(errors="replace"): rest() for _ in range(count)}


@contextmanager
def _opened(path: Place) -> Iterator[Any]:
    import netCDF4  # few files need it

    with _LOCK, netCDF4.Dataset(os.fspath(path.absolute())) as file:
        yield file


def netcdf_variables(path: Place) -> dict[str, Variable]:
    """A file's real arrays, with NaN where a value is missing, and its numeric attributes as `NAME@ATTRIBUTE`."""
    with _opened(path) as file:
        return dict(_in_group(path, file, ""))


def _in_group(path: Place, group: Any, prefix: str) -> Iterator[tuple[str, Variable]]:
    yield from _attributes(group, prefix.rstrip("/"))
    for name, held in group.variables.items():
        if isinstance(held.datatype, np.dtype) and held.datatype.kind in "iuf":
            is_packed = bool({"scale_factor", "add_offset"} & set(held.ncattrs()))
            dtype = np.result_type(held.datatype, np.float64 if is_packed else np.float32)
            # The library would take a type's highest count for a fill value, and in video that is a strong echo.
            if name.lower() == "video" and held.datatype.kind in "iu" and not _CODINGS & set(held.ncattrs()):
                dtype = held.datatype
            take = partial(_take_values, path, prefix + name, dtype)
            variable = Variable(held.shape, dtype, take, str(getattr(held, "units", "")))
            if isinstance(chunk := held.chunking(), list):
                variable = keeping_chunks(variable, chunk, path, prefix + name)
            yield prefix + name, variable
            yield from _attributes(held, prefix + name)
    for name, inner in group.groups.items():
        yield from _in_group(path, inner, f"{prefix}{name}/")


def _attributes(holder: Any, name: str) -> Iterator[tuple[str, Variable]]:
    held = {f"{name}@{key}": Variable.of(partial(np.asarray, holder.getncattr(key))) for key in holder.ncattrs()}
    return ((key, value) for key, value in held.items() if value.dtype.kind in "iuf")


def _take_values(path: Place, key: str, dtype: np.dtype, index: tuple[Any, ...]) -> np.ndarray:
    with _opened(path) as file:
        if dtype.kind in "iu":
            return np.ma.getdata(file[key][index or ...])
        return np.ma.filled(np.ma.asarray(file[key][index or ...], dtype), np.nan)
