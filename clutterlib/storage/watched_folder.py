"""A scan's folder as a watch holds it. A watch is its only writer for days, so it reads each row once."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, ClassVar

from clutterlib.storage.scan_folder import COMMITS, PLOTS, TABLES, ScanFolder, StagedResult, file_name
from clutterlib.storage.schemas import Summary


@dataclass(frozen=True)
class WatchedFolder(ScanFolder):
    """Callers share the rows and names that it returns. A row stays the same object until its recording changes."""

    _rows: dict[tuple[str, ...], dict[str, Summary]] = field(default_factory=dict)  # by columns, and then by name
    _names: dict[str, set[str]] = field(default_factory=dict)  # by table

    keeps_contacts: ClassVar = True

    def names_in(self, part: str) -> set[str]:
        if part not in (*TABLES, PLOTS, COMMITS):
            return super().names_in(part)
        if part not in self._names:
            self._names[part] = super().names_in(part)
        return self._names[part]

    def recordings(self, columns: Sequence[str] | None = None, among: Iterable[str] | None = None) -> list[Summary]:
        if columns is None or among is not None:
            return super().recordings(columns, among)
        if (key := tuple(columns)) not in self._rows:
            self._rows[key] = _by_name(super().recordings(columns))
        rows = self._rows[key]
        return [rows[name] for name in sorted(rows)]

    def commit(self, staged: StagedResult) -> None:
        with self._changing(staged.recording):
            super().commit(staged)

    def amend(self, recording: str, **changes: Any) -> None:
        with self._changing(recording):
            super().amend(recording, **changes)

    def commit_failure(self, recording: str, path: str, error: str) -> None:
        with self._changing(recording):
            super().commit_failure(recording, path, error)

    def withdraw(self, recording: str) -> None:
        with self._changing(recording):
            super().withdraw(recording)

    @contextmanager
    def _changing(self, recording: str) -> Iterator[None]:
        try:
            yield
        finally:
            for part, names in self._names.items():
                (names.add if self.file(part, recording).exists() else names.discard)(file_name(part, recording))
            for columns, rows in self._rows.items():
                rows.pop(recording, None)
                rows.update(_by_name(self.recordings(columns, [recording])))


def _by_name(rows: list[Summary]) -> dict[str, Any]:
    """With one copy of the columns' names, which would otherwise take as much memory as the values."""
    return {row["recording"]: {sys.intern(column): value for column, value in row.items()} for row in rows}
