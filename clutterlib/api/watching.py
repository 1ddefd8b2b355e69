"""A watch inside a Python call, which puts back the handler of Ctrl-C when it ends."""

import signal
import threading
import warnings

import pyarrow as pa

from clutterlib.errors import ClutterError, UsageError
from clutterlib.pipelines import Progress
from clutterlib.pipelines.scan.archive_scan import Resources
from clutterlib.pipelines.scan.watch.stopping import Stop
from clutterlib.pipelines.scan.watch.watching import watch_archive
from clutterlib.scanning.request import Request
from clutterlib.storage.schemas import Summary


class _Counter:
    """A watch's listener, which tells its progress."""

    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self.recordings = self.contacts = 0

    def note(self, text: str) -> None:
        self.progress(text, self.recordings, None)

    def took(self, row: Summary) -> None:
        self.recordings += 1
        self._tell()

    def failed(self, error: ClutterError) -> None:
        warnings.warn(str(error), stacklevel=1)

    def found(self, contacts: pa.Table, recordings: list[Summary]) -> None:
        self.contacts += len(contacts)
        self._tell()

    def _tell(self) -> None:
        self.note(f"Watching; recordings scanned: {self.recordings:,}, contacts found: {self.contacts:,}")


def watch_until_interrupted(request: Request, resources: Resources, progress: Progress) -> None:
    if threading.current_thread() is not threading.main_thread():
        raise UsageError("watch: only Ctrl-C ends it, and only the main thread gets that. Call it from there.")
    stop = Stop()
    handler = signal.signal(signal.SIGINT, lambda *_: stop.ask())
    try:
        watch_archive(request, resources, _Counter(progress), stop)
    finally:
        signal.signal(signal.SIGINT, handler)
