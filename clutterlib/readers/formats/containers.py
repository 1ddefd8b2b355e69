"""Files of named arrays: MATLAB `.mat`, HDF5, netCDF and NumPy's `.npz`."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import h5py
import numpy as np

from clutterlib.readers.formats import matlab, netcdf_library, npy
from clutterlib.readers.formats.unpacked import Inflated, named_failures
from clutterlib.readers.formats.variables import recording_among
from clutterlib.readers.variable import Variable
from clutterlib.sensors.recording import Hints, Recording
from clutterlib.storage.locations import Place, Remote

SUFFIXES = (".mat", ".npz", ".h5", ".hdf5", ".nc", ".nc4")
_MAT_7_3 = b"\x00\x02IM"
# The IPIX reader checks the length of these, which their library does not, and passes on those that are not its own.
CLASSIC_NETCDF = (b"CDF\x01", b"CDF\x02", b"CDF\x05")


def recognises(path: Place, start: bytes) -> bool:
    if start.startswith(b"PK"):
        return start[30 : 30 + int.from_bytes(start[26:28], "little")].endswith(b".npy")  # the first member's name
    is_hdf5 = any(start[offset:].startswith(b"\x89HDF\r\n\x1a\n") for offset in (0, 512, 1024, 2048, 4096, 8192))
    is_matlab = start[124:128] in (*matlab.MARKS, _MAT_7_3) or matlab.is_version_4(start)
    return is_hdf5 or is_matlab


def read(path: Place, name: str, hints: Hints) -> Recording:
    with path.open("rb") as file:
        start = file.read(128)
    with named_failures(name):
        if start.startswith(b"PK"):
            format, variables = "npz", dict(_npz_variables(path, name))
        elif start.startswith(CLASSIC_NETCDF):
            format, variables = "netcdf", netcdf_library.netcdf_variables(path)
        elif matlab.is_version_4(start):
            format, variables = "mat", matlab.version_4_variables(path)
        elif start[124:] in matlab.MARKS:
            format, variables = "mat", matlab.mat_variables(path, name)
        elif start[124:] == _MAT_7_3:
            format, variables = "mat", _hdf5_variables(path, is_matlab=True)
        else:
            format, variables = _hdf5_or_netcdf(path)
    return recording_among(variables, name, format, hints)


def _npz_variables(path: Place, name: str) -> Iterator[tuple[str, Variable]]:
    with path.open("rb") as file, zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            header = None
            with archive.open(member) as content, suppress(ValueError):  # not an array
                start = file.tell()  # where opening a member leaves the file
                header = npy.read_header(content)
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


@contextmanager
def _opened_hdf5(path: Place) -> Iterator[h5py.File]:
    with path.open("rb") as stream, h5py.File(stream if isinstance(path, Remote) else path, locking=False) as file:
        yield file


def _hdf5_or_netcdf(path: Place) -> tuple[str, dict[str, Variable]]:
    """netCDF-4 is HDF5 with conventions. Its library reads the real arrays, but only those that this file holds."""
    variables = _hdf5_variables(path, is_matlab=False)
    with _opened_hdf5(path) as file:
        holders = [file, *(file[key] for key in variables if "@" not in key)]
        if not any(netcdf_library.MARKS & set(holder.attrs) for holder in holders):
            return "hdf5", variables
    unpacked = netcdf_library.netcdf_variables(path)
    # A real array that the library doesn't list is a dimension, with no values.
    others = {key: own for key, own in variables.items() if "@" in key or own.dtype.kind == "c"}
    return "netcdf", others | {key: own for key, own in unpacked.items() if key in variables}


def _hdf5_variables(path: Place, is_matlab: bool) -> dict[str, Variable]:
    """Links are not followed, and data kept in other files is left out: a file names no other to read."""
    variables = {}

    def add_attributes(holder: h5py.HLObject) -> None:
        for key in holder.attrs:
            if (
                (held := holder.attrs.get_id(key)).shape is not None
                and len(held.shape) < 2
                and held.dtype.kind in "iufb"
            ):
                variables[f"{holder.name.lstrip('/')}@{key}"] = Variable.of(partial(np.asarray, holder.attrs[key]))

    def add(key: str, node: h5py.HLObject) -> None:
        add_attributes(node)
        if isinstance(node, h5py.Dataset) and node.shape is not None and not (node.external or node.is_virtual):
            dtype = np.result_type(node.dtype[0], np.complex64) if _is_pair(node.dtype) else node.dtype
            # MATLAB writes its axes in reverse, and a vector as a matrix.
            shape = node.shape[::-1] if is_matlab else node.shape
            axes = [axis for axis, length in enumerate(shape) if length != 1 or not is_matlab]
            take = partial(_take_hdf5, path, key, len(shape), axes, is_matlab)
            units = node.attrs.get("units", node.attrs.get("unit", ""))
            units = units.decode(errors="replace") if isinstance(units, bytes) else str(units)
            variables[key.replace("/", ".") if is_matlab else key] = Variable(
                tuple(shape[a] for a in axes), dtype, take, units
            )

    with _opened_hdf5(path) as file:
        add_attributes(file)
        file.visititems(add)
    return variables


def _is_pair(dtype: np.dtype) -> bool:
    return tuple(name.lower() for name in dtype.names or ()) in (("real", "imag"), ("r", "i"), ("re", "im"), ("i", "q"))


def _take_hdf5(
    path: Place, key: str, rank: int, axes: list[int], is_reversed: bool, index: tuple[Any, ...]
) -> np.ndarray:
    chosen = dict(zip(axes, index, strict=False))
    full = tuple(chosen.get(axis, slice(None) if axis in axes else 0) for axis in range(rank))
    with _opened_hdf5(path) as file:
        values = np.asarray(file[key][full[::-1]]).T if is_reversed else np.asarray(file[key][full])
    if not _is_pair(values.dtype):
        return values
    joined = np.empty(values.shape, complex)
    joined.real, joined.imag = (values[field] for field in values.dtype.names or ())
    return joined
