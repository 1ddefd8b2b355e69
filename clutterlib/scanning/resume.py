"""Which recordings a scan still has to score, and which only need new thresholds."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from clutterlib.errors import UsageError
from clutterlib.readers.finding import files_of, joined
from clutterlib.readers.opening import Source, is_unchanged, printable
from clutterlib.readers.sweeps import runs
from clutterlib.scanning.settings import Settings
from clutterlib.storage.locations import Place, is_uri, locate, resolved
from clutterlib.storage.scan_folder import PLOTS, TABLES, THRESHOLD_COLUMNS, ScanFolder, file_name, has_stale_thresholds
from clutterlib.storage.schemas import Summary

_COLUMNS = ("recording", "status", "error", "path", "files", "assumed", "windows", *THRESHOLD_COLUMNS)


@dataclass(frozen=True)
class Task:
    """At least one of `score` and `rethreshold` is true. If both, the second is for when the first fails."""

    source: Source
    size: int  # in bytes
    score: bool = True
    rethreshold: bool = False


class Backlog:
    """It reads the folder and looks at sizes and times. It opens no recording.

    With `only_named`, it passes over the folder's other recordings.
    """

    def __init__(
        self, folder: ScanFolder, sources: Sequence[Source], settings: Settings, *, only_named: bool = False
    ) -> None:
        self.folder = folder
        if any(runs.is_member(source.path) for source in sources):
            sources = joined(
                sources, _scanned_runs(sources, folder.recordings(("recording", "status", "path", "files")))
            )
        rows = folder.recordings(_COLUMNS, {source.name for source in sources} if only_named else None)
        held = {part: folder.names_in(part) for part in (*TABLES, PLOTS)}
        self.failed = {row["recording"]: row for row in rows if row["status"] == "failed"}
        self.committed = {row["recording"]: row for row in rows if row["status"] == "ok"}
        self.done = {
            name: row for name, row in self.committed.items() if all(file_name(t, name) in held[t] for t in TABLES)
        }
        self.named = self._under_their_first_names(sources)
        unchanged = {name for name in self.named.keys() & self.done if _is_unchanged(self.named[name], self.done[name])}
        self._refuse_namesakes(unchanged)
        self.tasks: list[Task] = []
        self.current: list[str] = []  # named, and scored as the file is now
        for name in self.named | self.done:
            row = self.done.get(name)
            stale = bool(row and has_stale_thresholds(row, settings.pfa, settings.integrate))
            stale |= bool(row and file_name(PLOTS, name) not in held[PLOTS])
            source = self.named.get(name)
            score = bool(source and name not in unchanged)
            if source and not score:
                self.current.append(name)
            if score or stale:
                source = source or Source(locate(self.done[name]["path"]), name).as_in(self.done[name]["files"])
                self.tasks.append(Task(source, source.size, score, stale))
        self.already_done = len(set(self.current) - {task.source.name for task in self.tasks})

    def _under_their_first_names(self, sources: Sequence[Source]) -> dict[str, Source]:
        """A file that is now named by way of a wider or narrower folder would otherwise be counted twice."""
        names = {_identity(row["path"]): name for name, row in self.committed.items()}
        named: dict[str, Source] = {}
        for source in sources:
            name = names.get(_identity(source.printable_path), source.name)
            if name in named:
                raise self._namesake(name)
            named[name] = replace(source, name=name)
        return named

    def _refuse_namesakes(self, unchanged: set[str]) -> None:
        """A file in another place is the same one if the first is gone, and it or one beside it is unchanged."""
        before = {name: self.committed[name]["path"] for name in self.named.keys() & self.committed}
        moved = {name for name in before if _identity(before[name]) != _identity(self.named[name].printable_path)}
        moved_folders = {before[name].replace(name, "") for name in moved & unchanged}
        for name in moved:
            if before[name].replace(name, "") not in moved_folders or _exists(before[name]):
                raise self._namesake(name)

    def _namesake(self, name: str) -> UsageError:
        return UsageError(
            f"{name}: {self.folder.path} holds the results of another file with this name, "
            f"{self.committed[name]['path']}. Give another --out."
        )

    def tidy(self) -> None:
        """Brings up to date the rows of files that have moved or come back, and drops failed ones that are gone."""
        for name in self.current:
            if self.done[name]["error"] or self.done[name]["path"] != self.named[name].printable_path:
                self.folder.amend(name, error=None, path=self.named[name].printable_path)
        paths = {source.printable_path for source in self.named.values()}
        for name in self.failed.keys() - self.named.keys():
            with suppress(OSError, UsageError):
                if (path := self.failed[name]["path"]) in paths or not locate(path).exists():
                    self.folder.withdraw(name)

    def record_failure(self, source: Source, error: str) -> None:
        """Results that a file had before it changed are kept."""
        if source.name in self.done:
            if self.folder.row(source.name)["error"] != error:
                self.folder.amend(source.name, error=error)
        elif self.failed.get(source.name, {}).get("error") != error:
            self.folder.commit_failure(source.name, source.printable_path, error)

    def drop_scoring(self, name: str) -> None:
        """For a recording that is already known to fail."""
        kept = (task for task in self.tasks if task.source.name != name or task.rethreshold)
        self.tasks = [replace(task, score=False) if task.source.name == name else task for task in kept]


def _scanned_runs(sources: Sequence[Source], rows: Sequence[Summary]) -> dict[Place, runs.Run]:
    """The run that each WaMoS file has been scanned in, or that it was missing from."""
    # A folder is known by its place, or if it has moved by its name in the results.
    rows_by_folder = defaultdict[Place | str, list[Summary]](list)
    for row in rows:
        above, _, first = _without_query(row["path"]).rpartition("/")
        if row["status"] == "ok" and runs.is_member(Path(first)):
            rows_by_folder[_identity(above)].append(row)
            rows_by_folder[row["recording"].rpartition("/")[0]].append(row)
    listed = defaultdict[tuple[Place, str], list[Place]](list)
    for file in (own for source in sources if runs.is_member(source.path) for own in files_of(source)):
        listed[file.path.parent, file.name.rpartition("/")[0]].append(file.path)
    scanned = dict[Place, runs.Run]()
    for (folder, name), files in listed.items():
        stored = {
            row["recording"]: [
                folder / (file["name"] or _without_query(row["path"]).rpartition("/")[2]) for file in row["files"]
            ]
            for row in rows_by_folder[_identity(printable(str(folder)))] or rows_by_folder[name]
        }
        scanned |= runs.owners(files, stored)
    return scanned


def _without_query(path: str) -> str:
    return re.sub(r"\?\w+=.*", "", path) if is_uri(path) else path


def _identity(path: str) -> Place | str:
    """Without a call to any bucket."""
    return _without_query(path) if is_uri(path) else resolved(locate(path))


def _exists(path: str) -> bool:
    """One that can no longer be reached counts as gone."""
    with suppress(OSError, UsageError):
        return locate(path).exists()
    return False


def _is_unchanged(source: Source, row: Summary) -> bool:
    with suppress(OSError):  # which opening it will report
        return is_unchanged(source, row["files"])
    return False
