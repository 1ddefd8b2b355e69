"""Which recordings a scan still has to score, and which only need new thresholds."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from clutterlib.detection.settings import Settings
from clutterlib.errors import UsageError
from clutterlib.output import TABLES, ScanFolder, file_name
from clutterlib.places import locate, stat_of
from clutterlib.recordings.formats import Source
from clutterlib.recordings.versions import is_unchanged
from clutterlib.schemas import Row

_COLUMNS = ("recording", "status", "error", "path", "files", "assumed", "windows", "pfa", "integrate_asked_s")


@dataclass(frozen=True)
class Task:
    """At least one of `score` and `rethreshold` is true. If both, the second is for when the first fails."""

    source: Source
    size: int  # in bytes
    score: bool = True
    rethreshold: bool = False


class Backlog:
    """It reads the folder and looks at sizes and times. It opens no recording."""

    def __init__(self, folder: ScanFolder, sources: Sequence[Source], settings: Settings) -> None:
        self.folder, self.named = folder, {source.name: source for source in sources}
        rows, held = folder.recordings(_COLUMNS), {part: folder.names_in(part) for part in TABLES}
        self.failed = {row["recording"]: row for row in rows if row["status"] == "failed"}
        self.done = {
            row["recording"]: row
            for row in rows
            if row["status"] == "ok" and all(file_name(part, row["recording"]) in held[part] for part in TABLES)
        }
        self.tasks: list[Task] = []
        self.current: list[str] = []  # named, and scored as the file is now
        for name in self.named | self.done:
            row = self.done.get(name)
            stale = bool(row and (row["pfa"], row["integrate_asked_s"]) != (settings.pfa, settings.integrate))
            source = self.named.get(name)
            score = bool(source and not (row and self._is_current(source, row)))
            if source and not score:
                self.current.append(name)
            if score or stale:
                source = source or Source(locate(self.done[name]["path"]), name)
                self.tasks.append(Task(source, _size(source), score, stale))
        self.already_done = len(set(self.current) - {task.source.name for task in self.tasks})

    def _is_current(self, source: Source, row: Row) -> bool:
        try:
            unchanged = is_unchanged(source, row["files"])
        except OSError:  # which opening it will report
            return False
        if row["path"] != source.printable_path:
            before = locate(row["path"])
            has_moved = unchanged and not before.exists()
            if not (has_moved or before.resolve() == source.path.resolve()):
                raise UsageError(
                    f"{source.name}: {self.folder.path} holds the results of another file with this name, "
                    f"{row['path']}. Give another --out."
                )
        return unchanged

    def tidy(self) -> None:
        """Brings up to date the rows of files that have moved or come back, and drops failed ones that are gone."""
        for name in self.current:
            if self.done[name]["error"] or self.done[name]["path"] != self.named[name].printable_path:
                self.folder.amend(name, error=None, path=self.named[name].printable_path)
        for name in self.failed.keys() - self.named.keys():
            with suppress(OSError, UsageError):
                if not locate(self.failed[name]["path"]).exists():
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


def _size(source: Source) -> int:
    with suppress(OSError):
        if stat := source.listed or stat_of(source.path):
            return stat.st_size
    return 0
