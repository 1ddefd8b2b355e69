"""Recordings that are folders: a Zarr store counts as one file, with the size of all that it holds."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from clutterlib.storage.locations import Place, Stat, files_under, stat_of

SUFFIX = ".zarr"
_STORE = re.compile(rf"(?is)(.*?[^/]{re.escape(SUFFIX)})/")  # the outermost, in a file's path


def is_store(place: Place) -> bool:
    return place.suffix.lower() == SUFFIX and place.is_dir()


def files_of(store: Place) -> tuple[Place, ...]:
    return tuple(store / name for name in sorted(name for name, _ in files_under(store)))


def links_in(store: Place) -> list[Place]:
    """The symbolic links, to files or to folders, by which a store could lead elsewhere."""
    return [entry for entry in store.rglob("*") if entry.is_symlink()] if isinstance(store, Path) else []


def stat_of_recording(place: Place) -> Stat | None:
    """A file's size and time; or a store's whole size, and the time of its newest file."""
    if not is_store(place):
        return stat_of(place)
    stats = [stat for name, listed in files_under(place) if (stat := listed or stat_of(place / name))]
    return Stat(sum(stat.st_size for stat in stats), max((stat.st_mtime_ns for stat in stats), default=0))


def files_and_stores_under(folder: Place, skips: Callable[[str], bool]) -> Iterator[tuple[str, Stat | None]]:
    """As `files_under`, with each store in place of its files."""
    seen = set()
    for name, stat in files_under(folder, skips):
        if not (store := _STORE.match(name)):
            yield name, stat
        elif store[1] not in seen:
            seen.add(store[1])
            yield store[1], None
