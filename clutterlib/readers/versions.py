"""Telling whether a recording has changed, by the size and time of each file that it is read from."""

from typing import Any

from clutterlib.readers.opening import Source
from clutterlib.sensors.recording import Recording
from clutterlib.storage.locations import Stat, stat_of

# For each file its `bytes`, `modified_ns` and `name`, which is None for the file that the recording is named by.
Version = list[dict[str, Any]]


def version_of(source: Source, recording: Recording) -> Version:
    others = [file for file in recording.files if file != source.path]
    names = [None, *(file.name if file.parent == source.path.parent else str(file) for file in others)]
    return [_entry(name, stat_of(file)) for name, file in zip(names, [source.path, *others], strict=True)]


def is_unchanged(source: Source, version: Version) -> bool:
    """It opens no file."""

    def now(name: str | None) -> Stat | None:
        return stat_of(source.path.parent / name) if name else source.listed or stat_of(source.path)

    return all(entry == _entry(entry["name"], now(entry["name"])) for entry in version)


def _entry(name: str | None, stat: Stat | None) -> dict[str, Any]:
    return {"name": name, "bytes": stat and stat.st_size, "modified_ns": stat and stat.st_mtime_ns}
