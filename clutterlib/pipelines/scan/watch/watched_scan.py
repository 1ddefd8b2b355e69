"""An archive scan that stays open, with its workers warm, and takes a few recordings at a time."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from threading import Lock

from clutterlib.errors import ClutterError, UsageError
from clutterlib.pipelines.scan.archive_scan import ArchiveScan, Resources
from clutterlib.pipelines.scan.preflight import Preflight
from clutterlib.pipelines.scan.waves import Ended
from clutterlib.readers.opening import Source
from clutterlib.scanning.resume import Backlog
from clutterlib.storage.locations import remove_folder
from clutterlib.storage.scan_folder import PIECES
from clutterlib.storage.schemas import Summary
from clutterlib.storage.watched_folder import WatchedFolder


class WatchedScan(ArchiveScan):
    """It begins the folder, whose lock the caller holds. Its `backlog` is then that of the whole folder.

    Args:
        is_outdated: Whether a recording has changed since it was given, so that its failure says nothing.
        on_end: Is called with each recording that is committed, and with any failure that is news.
    """

    def __init__(
        self,
        preflight: Preflight,
        folder: WatchedFolder,
        resources: Resources,
        confirm_lock: Callable[[], None],
        is_outdated: Callable[[Source], bool],
        on_end: Callable[[Source, ClutterError | None], None],
    ) -> None:
        super().__init__(preflight, folder, resources, lambda *_: None)
        self.confirm_lock = confirm_lock
        self.has_scored = False
        self._is_outdated = is_outdated
        self._on_end = on_end
        self._telling = Lock()  # commits run in threads
        self._failures = dict[Source, ClutterError]()
        folder.recover()
        self._read_folder()
        self.backlog.folder = folder  # which must see every change, though it needn't keep the backlog's columns
        self._begin()

    def renew_thresholds(self) -> int:
        """Of the folder's recordings, where the request has other ones. Returns how many were renewed."""
        self.backlog.tasks = [replace(task, score=False) for task in self.backlog.tasks if task.rethreshold]
        self._scan_backlog(may_be_large=True)
        return self.outcome.rethresholded

    def take(self, sources: Sequence[Source]) -> dict[Source, ClutterError]:
        """Scans those that the folder lacks, and returns the failures. Only the first call may start Ray unasked."""
        self._failures = {}
        self.outcome.failures.clear()
        try:
            self.backlog = self._backlog_of(sources)
        except UsageError:  # a name is another file's
            self.backlog = self._backlog_of([source for source in sources if self._has_own_name(source)])
        self.backlog.tidy()
        was_first = not self.has_scored
        self.has_scored |= bool(self.backlog.tasks)
        self._scan_backlog(may_be_large=was_first and len(self.backlog.tasks) > 1)
        return self._failures

    def link(self, chains: dict[str, list[Summary]]) -> None:
        with ExitStack() as stack:
            self._link(chains, None, stack)

    def close(self) -> None:
        self._remove_work(keeps_pieces=True)  # of a large recording that was in hand

    def _backlog_of(self, sources: Sequence[Source]) -> Backlog:
        return Backlog(self.folder, sources, self.request.settings, only_named=True)

    def _has_own_name(self, source: Source) -> bool:
        try:
            self._backlog_of([source])
        except UsageError as error:
            self._on_end(source, error)
            return False
        return True

    def _scan_backlog(self, *, may_be_large: bool) -> None:
        refused, is_small = self._try_inputs() if may_be_large else ([], not self._wants_ray)
        for source, error in refused:
            self._record_failure(source, error)
        if self.backlog.tasks:
            with ExitStack() as stack:
                self._scan(is_small, stack)

    def _commit(self, ended: Ended) -> None:
        super()._commit(ended)
        if ended.failure and ended.pieces:  # or they would pile up
            remove_folder(self.folder.path / PIECES / ended.pieces)
        if ended.task.score and not ended.failure:
            with self._telling:
                self._on_end(ended.task.source, None)

    def _record_failure(self, source: Source, error: ClutterError) -> None:
        self._failures[source] = error
        if self._is_outdated(source):
            return
        earlier = self.backlog.failed.get(source.name) or self.backlog.done.get(source.name) or {}
        super()._record_failure(source, error)
        if str(recorded := self.outcome.failures[source.name]) != earlier.get("error"):
            with self._telling:
                self._on_end(source, recorded)
