"""Zarr stores: folders named `.zarr`, of echopype's making or with named arrays as an HDF5 file has them."""

import warnings
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any

import numpy as np

from clutterlib.errors import RecordingError
from clutterlib.readers.chunks import with_chunks_kept
from clutterlib.readers.named_arrays import recording_among
from clutterlib.readers.simrad.beam_groups import groups_in
from clutterlib.readers.simrad.recording import simrad_recording
from clutterlib.readers.variables import Variable, named_failures
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.site import Hints
from clutterlib.storage.locations import Place, Remote, Stat, stat_of

_ROOT_FILES = ("zarr.json", ".zgroup")  # of versions 3 and 2
_CHUNKS_AT_ONCE = 2  # echopype's have 100 MB each


def read(path: Place, name: str, hints: Hints) -> Recording:
    if not (root := next((path / file for file in _ROOT_FILES if (path / file).is_file()), None)):
        raise RecordingError(f"{name}: not a Zarr group, as it holds no zarr.json or .zgroup. Copy all of the folder.")
    with named_failures(name), warnings.catch_warnings(action="ignore"):  # of types that other readers may lack
        variables = dict(_variables(root, _group(root, stat_of(root)), ""))
    if groups_in(variables):
        return simrad_recording(name, "zarr", variables, root, hints)
    return recording_among(with_chunks_kept(variables, root), name, "zarr", hints)


@lru_cache(maxsize=1)
def _group(root: Place, version: Stat | None) -> Any:
    import zarr  # only these stores need it, and it is slow to load

    folder = root.parent
    store: Any = _remote(folder) if isinstance(folder, Remote) else zarr.storage.LocalStore(folder, read_only=True)
    return zarr.open_group(store, mode="r")


def _remote(folder: Remote) -> Any:
    from fsspec.implementations.arrow import ArrowFSWrapper
    from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
    from zarr.storage import FsspecStore

    class Wrapper(ArrowFSWrapper):
        fsid = "arrow"  # its own is for HDFS, and fails on any other file system

    filesystem = Wrapper(folder.filesystem, skip_instance_cache=True)
    return FsspecStore(AsyncFileSystemWrapper(filesystem, asynchronous=True), read_only=True, path=folder.address)


def _variables(root: Place, group: Any, prefix: str) -> Iterator[tuple[str, Variable]]:
    """Every array, and each numeric attribute as `NAME@ATTRIBUTE`."""
    yield from _attributes(group, prefix.rstrip("/"))
    for name, held in sorted(group.members(), key=lambda member: member[0]):
        key = prefix + name
        if not hasattr(held, "shape"):
            yield from _variables(root, held, f"{key}/")
        elif "pickle" not in repr((held.filters, held.compressors)).lower():  # which is never loaded
            units = str(held.attrs.get("units", ""))
            yield key, Variable(held.shape, held.dtype, partial(_take, root, key), units, held.chunks)
            yield from _attributes(held, key)


def _attributes(holder: Any, name: str) -> Iterator[tuple[str, Variable]]:
    for key, value in holder.attrs.items():
        if all(isinstance(one, int | float) for one in (value if isinstance(value, list) else [value])):
            yield f"{name}@{key}", Variable.of(partial(np.asarray, value))


def _take(root: Place, key: str, index: tuple[Any, ...]) -> np.ndarray:
    import zarr

    with warnings.catch_warnings(action="ignore"), zarr.config.set({"async.concurrency": _CHUNKS_AT_ONCE}):
        return np.asarray(_group(root, stat_of(root))[key][index])
