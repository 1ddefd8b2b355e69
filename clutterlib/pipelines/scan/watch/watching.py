"""The loop of a watch: list, scan what is finished, publish, and wait."""

import glob
import time
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import Protocol

import pyarrow as pa

from clutterlib.detectors.bundle import load_scanner
from clutterlib.errors import ClutterError, MachineError, cannot_write
from clutterlib.pipelines.scan.archive_scan import Resources
from clutterlib.pipelines.scan.model_choice import model_for_archive
from clutterlib.pipelines.scan.preflight import Preflight
from clutterlib.pipelines.scan.scan_sandbox import SANDBOX, SERVER
from clutterlib.pipelines.scan.watch.arrivals import Arrivals
from clutterlib.pipelines.scan.watch.gathering import Gathering
from clutterlib.pipelines.scan.watch.listing import Changes, Listing
from clutterlib.pipelines.scan.watch.patience import is_temporary
from clutterlib.pipelines.scan.watch.probing import Content, probe
from clutterlib.pipelines.scan.watch.results import LiveResults
from clutterlib.pipelines.scan.watch.stopping import Stop
from clutterlib.pipelines.scan.watch.watched_scan import WatchedScan
from clutterlib.readers.formats import sigmf
from clutterlib.readers.opening import Source
from clutterlib.readers.sandbox import Sandbox, packed
from clutterlib.readers.sweeps.runs import is_member
from clutterlib.scanning.request import Request, patience_s
from clutterlib.storage.locations import Place, Remote
from clutterlib.storage.lock import sole_writer
from clutterlib.storage.scan_folder import SCORES
from clutterlib.storage.schemas import Summary
from clutterlib.storage.watched_folder import WatchedFolder

POLL_S, BUCKET_POLL_S = 0.5, 2.0
LISTING_SHARE = 0.1  # of the time; a very large folder is listed less often
ROUND_FILES = 64  # after the first round, so that contacts keep coming during a rush of files
RETRY_S = 60.0  # after a fault of the machine
HELD_OPEN_S = 600.0  # after which the user is told of a file that is still, and open
PAGES_S, LAST_PAGES_S = 0.3, 3.0  # spent on older pages in a poll, and when it stops


class Listener(Protocol):
    """What a watch tells."""

    def note(self, text: str) -> None: ...

    def took(self, row: Summary) -> None: ...

    def failed(self, error: ClutterError) -> None: ...

    def found(self, contacts: pa.Table, recordings: list[Summary]) -> None:
        """The contacts that are newly found, and the folder's recordings."""


def watch_archive(request: Request, resources: Resources, listener: Listener, stop: Stop) -> None:
    """Scans the recordings of the request as they are finished, until `stop` is asked for."""
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        try:
            with stop.interruptible():
                watch = Watch(request, resources, listener, stack)
            with suppress(KeyboardInterrupt):
                _go_on(watch, stop)
            if not stop.is_urgent:
                watch.finish()
        except OSError as error:  # those of inputs never come here
            raise cannot_write(request.out, error) from error
        finally:
            stop.end()


def _go_on(watch: "Watch", stop: Stop) -> None:
    while True:
        watch.publish_if_due()
        with stop.interruptible():
            time.sleep(watch.take_finished())


class Watch:
    """It holds the folder's lock, and its workers, for as long as `stack` lasts."""

    def __init__(self, request: Request, resources: Resources, listener: Listener, stack: ExitStack) -> None:
        self.request = request
        self.resources = resources
        self.listener = listener
        self.folder = WatchedFolder(request.out)
        self.folder.earlier()  # a wrong call is refused before anything is written
        if request.model:
            load_scanner(request.model)
        self.listing = Listing(request)
        self.confirm_lock = stack.enter_context(sole_writer(request.out))
        self._listing_fault = ""
        changes = self._changes() or Changes([], [], {})
        self._start_workers(stack)
        self.arrivals = Arrivals(self._probe)
        self.arrivals.update(changes, self.listing.stats)
        self._gathering = Gathering()
        self._latest = list[str]()  # the recordings that were taken since the contacts were written
        self._is_behind = True
        self._publish_at = 0.0
        self._held_open = set[Source]()
        self._begin(changes.came)
        stack.callback(lambda: self.scan.close())
        self._resume()

    def _start_workers(self, stack: ExitStack) -> None:
        if self.resources.address or self.resources.show_stats:
            from clutterlib.pipelines.cluster import cluster  # it imports Ray

            stack.enter_context(cluster(self.resources.address))
        stack.callback(setattr, SANDBOX, "idle_s", SANDBOX.idle_s)
        stack.callback(SANDBOX.close)
        SANDBOX.idle_s = None
        # In the scan's own sandbox, a probe would displace the model. This child also keeps the fork server alive.
        self._probes = stack.enter_context(closing(Sandbox(packed(object), server=SERVER)))
        self._probes.call("the watch", bool, self.request.timeout_s)

    def _begin(self, sources: list[Source]) -> None:
        preflight = Preflight(self.request, sources)
        self.scan = WatchedScan(
            preflight, self.folder, self.resources, self.confirm_lock, self.arrivals.has_changed, self._on_end
        )
        self.results = LiveResults(self.folder, self.scan.config.manifest, self.request.position)

    def _resume(self) -> None:
        backlog = self.scan.backlog
        current = set(backlog.current)
        for name, source in backlog.named.items():
            others = [file["name"] for file in backlog.done[name]["files"][1:]] if name in current else None
            if not is_member(source.path):  # each file of a run comes by itself, and is then found to be scanned
                self.arrivals.adopt(source, others)
        missing = [f" {place} is not there yet." for place in self.listing.places if _is_missing(place)]
        held = f" Recordings so far: {len(backlog.done):,} done, {len(backlog.failed):,} failed."
        self.listener.note(f"Watching; Ctrl-C stops.{held * bool(backlog.done or backlog.failed)}{''.join(missing)}")
        if renewed := self.scan.renew_thresholds():
            self.listener.note(f"Recordings given new thresholds: {renewed:,}.")
        self.scan.take([])  # which lets go of the whole folder's rows

    def take_finished(self) -> float:
        """Scans the files that are finished now. Returns how long to pause before the next call."""
        began = time.monotonic()
        changes = self._changes()
        listing_s = time.monotonic() - began
        if changes:
            for source in self.arrivals.update(changes, self.listing.stats):
                self._on_gone(source)
            finished = self.arrivals.finished(self.listing.stats, ROUND_FILES if self.scan.has_scored else None)
            if finished := self._gathering.ready(finished):
                self._take(finished)
                return 0.0
            self._tell_of_held_files()
        if not self._is_behind:
            self.results.fill_pages(PAGES_S)
        in_bucket = any(isinstance(place, Remote) for place in self.listing.places)
        return max(BUCKET_POLL_S if in_bucket else POLL_S, listing_s / LISTING_SHARE)

    def _changes(self) -> Changes | None:
        """None while a share or a bucket can't be reached."""
        try:
            changes = self.listing.changes()
        except OSError as error:
            cause = error.strerror or " ".join(str(error).split())
            if not self._listing_fault:
                subject = error.filename or "the watched path"
                self.listener.failed(ClutterError(f"{subject}: can't be listed ({cause}). The watch keeps trying."))
            self._listing_fault = cause
            return None
        self._listing_fault = ""
        return changes

    def _probe(self, source: Source) -> Content | None:
        """A file may open only for the model, or be the first of another kind than the model that stands in."""
        choices = [self.scan.request.hints, self.request.hints]
        with suppress(ClutterError):
            wait_s = patience_s(self.request.timeout_s, source.size)
            return self._probes.call(source.name, partial(probe, source, choices), wait_s)
        return None

    def _take(self, sources: list[Source]) -> None:
        is_undecided = self.request.model is None and not self.folder.names_in(SCORES)
        if is_undecided and model_for_archive(sources, self.request) != self.scan.bundle.name:
            self._begin(sources)
        for source, error in self.scan.take(sources).items():
            if is_member(source.path):
                self._gathering.take_back(source, RETRY_S if isinstance(error, MachineError) else None)
            elif self.arrivals.has_changed(source):
                self.arrivals.take_back(source)
            elif isinstance(error, MachineError):
                self.arrivals.take_back(source, RETRY_S)

    def _on_end(self, source: Source, failure: ClutterError | None) -> None:
        self._is_behind = True
        if failure:
            self.listener.failed(failure)
        else:
            self._latest.append(source.name)
            self.listener.took(self.folder.row(source.name))

    def _on_gone(self, source: Source) -> None:
        """Results outlive their file, and a failure doesn't."""
        rows = self.folder.recordings(["recording", "status", "path"], [source.name])
        if rows and (rows[0]["status"], rows[0]["path"]) == ("failed", source.printable_path):
            self._is_behind = True
            self.folder.withdraw(source.name)
        awaited_its_name = source.path.suffix == sigmf.DATA or is_temporary(source.name)
        was_in_a_run = is_member(source.path) and not self._gathering.drop(source)
        if not (rows or awaited_its_name or was_in_a_run):
            self.listener.note(f"{source.name}: it was deleted or moved before it was scanned.")

    def _tell_of_held_files(self) -> None:
        held_open = set(self.arrivals.held_open(HELD_OPEN_S))
        for source in held_open - self._held_open:
            self.listener.note(f"{source.name}: it no longer changes, but a program has it open for writing.")
        self._held_open = held_open

    def publish_if_due(self) -> None:
        """In a very large folder, that leaves at least half of the time to scanning."""
        if self._is_behind and (began := time.monotonic()) >= self._publish_at:
            self._publish()
            self._publish_at = 2 * time.monotonic() - began

    def _publish(self) -> None:
        self.confirm_lock()
        for name in self.results.drop_renamed():
            self.listener.note(f"{name}: it was renamed, so its results go by the new name.")
        found = self.results.publish(self._latest, self.scan.link)
        self._latest = []
        self._is_behind = False
        if len(found):
            self.listener.found(found, self.results.recordings)

    def finish(self) -> None:
        """Drops the recordings in hand, and brings the contacts and the report up to those that are committed."""
        SANDBOX.close()
        if self._is_behind:
            self._publish()
        if left := self.results.fill_pages(LAST_PAGES_S, is_last=True):
            self.listener.note(f"Up to {left:,} older pages show earlier contacts. `clutter report` renews them.")


def _is_missing(place: Place) -> bool:
    with suppress(OSError):  # which its listing reports
        return not (glob.has_magic(str(place)) or place.exists())
    return False
