"""Recordings and slabs as rows of plain values, which is how they travel in a dataset."""

import os
from collections.abc import Iterable

from clutterlib.readers.opening import Source
from clutterlib.sensors.area import Area, channel_name, channel_named
from clutterlib.storage.locations import Place, Remote
from clutterlib.storage.schemas import Row


def roots_of(sources: Iterable[Source]) -> dict[str, Place]:
    """The root of each file system that holds a source, by name. A URI's credentials stay here, out of the rows."""
    return {str(root): root for root in {source.path / "/" for source in sources}}


def source_row(source: Source) -> Row:
    path = source.path
    # In bytes, as a file's name need not be valid text.
    within_root = os.fsencode(path.key if isinstance(path, Remote) else path.absolute())
    names = (os.fsencode(file.name) for file in source.later)  # a run lies in one folder
    return {"recording": source.name, "root": str(path / "/"), "path": b"\0".join([within_root, *names])}


def source_in(row: Row, roots: dict[str, Place], within: Place | None = None) -> Source:
    first, *names = os.fsdecode(row["path"]).split("\0")
    path = roots[row["root"]] / first
    return Source(path, row["recording"], within=within, later=tuple(path.parent / name for name in names))


def slab_row(slab: Area) -> Row:
    return {
        "pol": channel_name(slab.channel) or "",  # a column of nulls would have no type
        "first_cell": slab.cells.start,
        "cells": len(slab.cells),
        "first_window": slab.windows.start,
        "windows": len(slab.windows),
    }


def slab_in(row: Row) -> Area:
    cells = range(row["first_cell"], row["first_cell"] + row["cells"])
    windows = range(row["first_window"], row["first_window"] + row["windows"])
    return Area(channel_named(row["pol"]), cells, windows)
