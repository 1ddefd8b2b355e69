"""netCDF variables through the format's own library, which applies `scale_factor`, `add_offset` and `_FillValue`."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from clutterlib.readers.variable import Variable
from clutterlib.storage.locations import Place

# An HDF5 file with any of these attributes follows netCDF's conventions.
MARKS = {"_NCProperties", "_Netcdf4Dimid", "scale_factor", "add_offset", "_FillValue"}
_LOCK = threading.Lock()  # the library is not safe for threads


@contextmanager
def _opened(path: Place) -> Iterator[Any]:
    import netCDF4  # few files need it

    with _LOCK, netCDF4.Dataset(os.fspath(path.absolute())) as file:
        yield file


def netcdf_variables(path: Place) -> dict[str, Variable]:
    """Its real arrays, with NaN where a value is missing, and its numeric attributes as `NAME@ATTRIBUTE`."""
    with _opened(path) as file:
        return dict(_in_group(path, file, ""))


def _in_group(path: Place, group: Any, prefix: str) -> Iterator[tuple[str, Variable]]:
    yield from _attributes(group, prefix.rstrip("/"))
    for name, held in group.variables.items():
        if isinstance(held.datatype, np.dtype) and held.datatype.kind in "iuf":
            is_packed = bool({"scale_factor", "add_offset"} & set(held.ncattrs()))
            dtype = np.result_type(held.datatype, np.float64 if is_packed else np.float32)
            take = partial(_take, path, prefix + name, dtype)
            yield prefix + name, Variable(held.shape, dtype, take, str(getattr(held, "units", "")))
            yield from _attributes(held, prefix + name)
    for name, inner in group.groups.items():
        yield from _in_group(path, inner, f"{prefix}{name}/")


def _attributes(holder: Any, name: str) -> Iterator[tuple[str, Variable]]:
    for key in holder.ncattrs():
        if (value := np.asarray(holder.getncattr(key))).dtype.kind in "iuf":
            yield f"{name}@{key}", Variable.of(partial(np.asarray, value))


def _take(path: Place, key: str, dtype: np.dtype, index: tuple[Any, ...]) -> np.ndarray:
    with _opened(path) as file:
        return np.ma.filled(np.ma.asarray(file[key][index or ...], dtype), np.nan)
