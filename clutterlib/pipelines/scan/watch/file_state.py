"""The sizes and times of the files that make one recording, by which a watch tells that it has changed."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from clutterlib.pipelines.scan.watch.listing import key_of
from clutterlib.pipelines.scan.watch.open_writers import has_writer, is_on_local_disk
from clutterlib.readers import stores
from clutterlib.storage.locations import Place, Stat, files_under

ASKED_FILES = 8  # of a store, the latest, which are asked for a writer
CLOCK_ERROR_S = 600.0  # by which a server's clock may be behind
RENAMED_WITHIN_S = 60.0  # of the last write; a copy that is given its original's time is not taken for a renaming


class FileState(NamedTuple):
    """It is false if none of the files is there."""

    files: tuple[Place, ...] = ()  # the last changed first
    size: int = 0
    modified_ns: int = 0
    changed_ns: int = 0  # the inode's time, which no copy can set back; in a bucket, that of the upload
    inode: int = 0

    def __bool__(self) -> bool:
        return bool(self.files)

    @property
    def age_s(self) -> float:
        """For how long it has surely been still."""
        age_s = time.time() - self.changed_ns / 1e9
        return max(age_s if is_on_local_disk(self.files[0]) else age_s - CLOCK_ERROR_S, 0)

    @property
    def was_renamed(self) -> bool:
        """One file of several may be put in place long before the last."""
        return len(self.files) == 1 and 0 < self.changed_ns - self.modified_ns < RENAMED_WITHIN_S * 1e9

    def has_writer(self) -> bool | None:
        answers = set(map(has_writer, self.files))
        return True if True in answers else None if None in answers else False


def state_of(path: Place, other_files: Sequence[str], listed: Mapping[str, Stat | None]) -> FileState:
    """`listed` has the sizes and times that a bucket's listing has just given, by key."""
    files = [(file, listed.get(key_of(file))) for file in (path, *(path.parent / name for name in other_files))]
    with suppress(OSError):
        if stores.is_store(path):
            files = [(path / name, stat) for name, stat in files_under(path)]
    statuses = dict[Place, Any]()
    for file, stat in files:
        with suppress(OSError):
            statuses[file] = stat or file.stat()
    if not statuses:
        return FileState()
    changed_ns = {file: getattr(status, "st_ctime_ns", status.st_mtime_ns) for file, status in statuses.items()}
    latest = sorted(statuses, key=lambda file: (-changed_ns[file], str(file)))
    return FileState(
        files=tuple(latest[:ASKED_FILES]),
        size=sum(status.st_size for status in statuses.values()),
        modified_ns=max(status.st_mtime_ns for status in statuses.values()),
        changed_ns=changed_ns[latest[0]],
        inode=getattr(statuses[latest[-1]], "st_ino", 0),
    )
