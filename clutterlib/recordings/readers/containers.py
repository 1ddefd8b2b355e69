"""Files of named arrays: MATLAB `.mat`, HDF5 and NumPy's `.npz`."""

import math
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io

from clutterlib.errors import RecordingError
from clutterlib.recordings.arrays import Variable
from clutterlib.recordings.readers.unpacked import check_size, unpacked_variables
from clutterlib.recordings.readers.variables import recording_among
from clutterlib.recordings.recording import Hints, Recording

SUFFIXES = (".mat", ".npz", ".h5", ".hdf5")
_MAT_5 = (b"\x00\x01IM", b"\x01\x00MI")  # bytes 124 to 127, in either byte order
_MAT_7_3 = b"\x00\x02IM"


def recognises(path: Path, start: bytes) -> bool:
    if start.startswith(b"PK"):
        return start[30 : 30 + int.from_bytes(start[26:28], "little")].endswith(b".npy")  # the first member's name
    return start[124:128] in (*_MAT_5, _MAT_7_3) or h5py.is_hdf5(path)


def read(path: Path, name: str, hints: Hints) -> Recording:
    with path.open("rb") as file:
        start = file.read(128)
    if start.startswith(b"PK"):
        return recording_among(unpacked_variables(path, name, _unpack_npz), name, "npz", hints)
    if start[124:] in _MAT_5:
        return recording_among(unpacked_variables(path, name, _unpack_mat), name, "mat", hints)
    is_matlab = start[124:] == _MAT_7_3
    try:
        variables = _hdf5_variables(path, is_matlab)
    except (OSError, RuntimeError, KeyError, TypeError) as error:
        raise RecordingError(f"{name}: truncated or damaged ({error}). Copy or save it again.") from error
    return recording_among(variables, name, "mat" if is_matlab else "hdf5", hints)


def _unpack_npz(path: Path) -> dict[str, np.ndarray]:
    with zipfile.ZipFile(path) as archive:
        check_size(sum(member.file_size for member in archive.infolist()))
    arrays = {}
    with np.load(path) as members:
        for key in members:
            with suppress(ValueError):  # pickled objects, which are never loaded
                arrays[key] = np.asarray(members[key])
    return arrays


def _unpack_mat(path: Path) -> dict[str, np.ndarray]:
    with path.open("rb") as file:
        # A listing doesn't say which are complex, so this is the least that they take.
        listed = scipy.io.whosmat(file)
        check_size(sum(math.prod(shape) * (8 if kind == "double" else 2) for _, shape, kind in listed))
        return dict(_numeric(scipy.io.loadmat(file, simplify_cells=True)))


def _numeric(fields: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """A structure's fields get dotted names."""
    for key, value in fields.items():
        if isinstance(value, dict):
            yield from _numeric(value, f"{prefix}{key}.")
        elif isinstance(value, np.ndarray | int | float):
            yield f"{prefix}{key}", np.asarray(value)


def _hdf5_variables(path: Path, is_matlab: bool) -> dict[str, Variable]:
    """Links are not followed, and data kept in other files is left out: a file names no other to read."""
    variables = {}

    def add_attributes(holder: h5py.HLObject) -> None:
        for key in holder.attrs:
            if holder.attrs.get_id(key).shape in ((), (1,)) and holder.attrs.get_id(key).dtype.kind in "iuf":
                variables[f"{holder.name.lstrip('/')}@{key}"] = Variable.of(partial(np.asarray, holder.attrs[key]))

    def add(key: str, node: h5py.HLObject) -> None:
        add_attributes(node)
        if isinstance(node, h5py.Dataset) and node.shape is not None and not (node.external or node.is_virtual):
            dtype = np.result_type(node.dtype[0], np.complex64) if _is_pair(node.dtype) else node.dtype
            # MATLAB writes its axes in reverse, and a vector as a matrix.
            shape = node.shape[::-1] if is_matlab else node.shape
            axes = [axis for axis, length in enumerate(shape) if length != 1 or not is_matlab]
            take = partial(_take_hdf5, path, key, len(shape), axes, is_matlab)
            variables[key.replace("/", ".") if is_matlab else key] = Variable(
                tuple(shape[a] for a in axes), dtype, take
            )

    with h5py.File(path, locking=False) as file:
        add_attributes(file)
        file.visititems(add)
    return variables


def _is_pair(dtype: np.dtype) -> bool:
    return tuple(name.lower() for name in dtype.names or ()) in (("real", "imag"), ("r", "i"), ("re", "im"), ("i", "q"))


def _take_hdf5(
    path: Path, key: str, rank: int, axes: list[int], is_reversed: bool, index: tuple[Any, ...]
) -> np.ndarray:
    chosen = dict(zip(axes, index, strict=False))
    full = tuple(chosen.get(axis, slice(None) if axis in axes else 0) for axis in range(rank))
    with h5py.File(path, locking=False) as file:
        values = np.asarray(file[key][full[::-1]]).T if is_reversed else np.asarray(file[key][full])
    if not _is_pair(values.dtype):
        return values
    joined = np.empty(values.shape, complex)
    joined.real, joined.imag = (values[field] for field in values.dtype.names or ())
    return joined
