"""HDF5 files, and netCDF-4, which is HDF5 with conventions, such as echopype's."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from clutterlib.readers.chunks import with_chunks_kept
from clutterlib.readers.formats import netcdf
from clutterlib.readers.named_arrays import recording_among
from clutterlib.readers.simrad.beam_groups import groups_in
from clutterlib.readers.simrad.recording import simrad_recording
from clutterlib.readers.variables import Variable, named_failures
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.site import Hints
from clutterlib.storage.locations import Place, Remote

SUFFIXES = (".h5", ".hdf5", ".nc4")
MATLAB_MARK = b"\x00\x02IM"  # bytes 124 to 127 of a MATLAB v7.3 file


def recognises(path: Place, start: bytes) -> bool:
    has_mark = any(start.startswith(b"\x89HDF\r\n\x1a\n", offset) for offset in (0, 512, 1024, 2048, 4096, 8192))
    return has_mark and start[124:128] != MATLAB_MARK


def read(path: Place, name: str, hints: Hints) -> Recording:
    with named_failures(name):
        variables = hdf5_variables(path, is_matlab=False)
    if groups_in(variables):
        return simrad_recording(name, "netcdf", variables, path, hints)
    with named_failures(name):
        format, variables = _hdf5_or_netcdf(path, with_chunks_kept(variables, path))
    return recording_among(variables, name, format, hints)


@contextmanager
def _opened_hdf5(path: Place) -> Iterator[Any]:
    import h5py  # only these files need it, and it is slow to load

    with path.open("rb") as stream, h5py.File(stream if isinstance(path, Remote) else path, locking=False) as file:
        yield file


def _hdf5_or_netcdf(path: Place, variables: dict[str, Variable]) -> tuple[str, dict[str, Variable]]:
    """The format's name and the variables.

    In a netCDF-4 file, netCDF's library reads the real arrays, but only those that the file itself holds.
    """
    with _opened_hdf5(path) as file:
        holders = [file, *(file[key] for key in variables if "@" not in key)]
        if not any(netcdf.MARKS & set(holder.attrs) for holder in holders):
            return "hdf5", variables
    unpacked = netcdf.netcdf_variables(path)
    # A real array that the library doesn't list is a dimension, with no values.
    others = {key: own for key, own in variables.items() if "@" in key or own.dtype.kind == "c"}
    return "netcdf", others | {key: own for key, own in unpacked.items() if key in variables}


def hdf5_variables(path: Place, is_matlab: bool) -> dict[str, Variable]:
    """Every array and numeric attribute, the latter as `NAME@ATTRIBUTE`.

    Links are not followed, and data kept in other files is left out, so that a file can name no other to be read.
    """
    variables = {}

    def add_attributes(holder: Any) -> None:
        for key in holder.attrs:
            if (
                (held := holder.attrs.get_id(key)).shape is not None
                and len(held.shape) < 2
                and held.dtype.kind in "iufb"
            ):
                variables[f"{holder.name.lstrip('/')}@{key}"] = Variable.of(partial(np.asarray, holder.attrs[key]))

    def add(key: str, node: Any) -> None:
        add_attributes(node)
        if getattr(node, "shape", None) is not None and not (node.external or node.is_virtual):
            dtype = np.result_type(node.dtype[0], np.complex64) if _is_pair(node.dtype) else node.dtype
            # MATLAB writes its axes in reverse, and a vector as a matrix.
            shape = node.shape[::-1] if is_matlab else node.shape
            axes = [axis for axis, length in enumerate(shape) if length != 1 or not is_matlab]
            take = partial(_take_hdf5, path, key, len(shape), axes, is_matlab)
            units = node.attrs.get("units", node.attrs.get("unit", ""))
            units = units.decode(errors="replace") if isinstance(units, bytes) else str(units)
            chunk = (node.chunks[::-1] if is_matlab else node.chunks) if node.compression else None
            chunks = tuple(chunk[a] for a in axes) if chunk else ()
            variable = Variable(tuple(shape[a] for a in axes), dtype, take, units, chunks)
            variables[key.replace("/", ".") if is_matlab else key] = variable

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
    # Two fields of float64, side by side, are one complex value.
    return values.astype("f8,f8").view(complex) if _is_pair(values.dtype) else values
