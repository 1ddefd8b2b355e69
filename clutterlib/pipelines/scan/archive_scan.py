"""One run of `clutter scan`: it checks the folder, chooses a driver, commits each recording and writes the report."""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import cached_property

from clutterlib.errors import ClutterError, UsageError, cannot_write
from clutterlib.pipelines import Progress
from clutterlib.pipelines.scan.local_driver import LocalDriver, local_workers
from clutterlib.pipelines.scan.preflight import Preflight, ScanConfig, exit_status
from clutterlib.pipelines.scan.rows import roots_of
from clutterlib.pipelines.scan.scan_sandbox import SANDBOX
from clutterlib.pipelines.scan.waves import Driver, Ended, ScanProgress, link_chains, linking_work, scan_in_waves
from clutterlib.readers.opening import Source, source_of
from clutterlib.report.pages import Overview, write_report
from clutterlib.scanning.request import Request, differences
from clutterlib.scanning.thresholds.pool import ModelPool
from clutterlib.scanning.thresholds.reference import Reference
from clutterlib.storage.locations import files_under, remove_folder
from clutterlib.storage.lock import sole_writer, taken
from clutterlib.storage.scan_folder import PIECES, REFERENCE, WORK, ScanFolder, StagedResult, file_stem
from clutterlib.storage.schemas import Summary
from clutterlib.tracking.archive import ArchiveLinks

# Up to this much work, which is about a minute of one core, starting Ray would be a large part of a scan's time.
SMALL_SCAN_WINDOWS = 2**20
SMALL_LINKING_PLOTS = 2**21
FILE_WINDOWS = 500  # the work that any file takes, in windows
TRIED_FIRST = 8  # inputs of a large scan, until one opens, before any worker is started


@dataclass(frozen=True)
class Resources:
    """Where a scan runs, and how much of that it may take. None is all that the cluster has, or can grow to."""

    address: str | None = None  # of a cluster to join
    workers: int | None = None
    gpus: int | None = None
    show_stats: Callable[[str], None] | None = None  # is given Ray Data's statistics, so it asks for Ray


@dataclass
class Outcome:
    named: list[str] = field(default_factory=list)  # the inputs
    failures: dict[str, ClutterError] = field(default_factory=dict)
    scored: int = 0
    rethresholded: int = 0
    already_done: int = 0
    has_retired_model: bool = False  # the folder keeps a shipped model that a later release has replaced
    overview: Overview | None = None  # None if the call was so wrong that nothing was begun

    @property
    def exit_status(self) -> int:
        return exit_status(list(self.failures.values()), len(self.named) + self.rethresholded)


def scan_archive(request: Request, resources: Resources | None = None, progress: Progress = lambda *_: None) -> Outcome:
    """Does whatever `request.out` still lacks of the request."""
    with closing(SANDBOX), ExitStack() as stack:
        preflight = Preflight(request)
        try:
            return ArchiveScan(preflight, ScanFolder(request.out), resources or Resources(), progress).run(stack)
        except OSError as error:  # those of inputs are failures of single recordings, and never come here
            raise cannot_write(request.out, error) from error


class ArchiveScan:
    """The steps of a scan. `run` takes each of them once, and a watch repeats some."""

    def __init__(self, preflight: Preflight, folder: ScanFolder, resources: Resources, progress: Progress) -> None:
        self.preflight = preflight
        self.request = preflight.request
        self.folder = folder
        self.resources = resources
        self.progress = progress
        self.outcome = Outcome()

    def run(self, locks: ExitStack) -> Outcome:
        folder = self.folder
        outcome = self.outcome
        if self.preflight.earlier:
            self.confirm_lock = locks.enter_context(sole_writer(folder.path))
            folder.recover()
        self._read_folder()
        if not (self.preflight.sources or self.backlog.tasks):
            raise UsageError("the path holds no recording. Check it.")
        refused, is_small = self._try_inputs()
        outcome.has_retired_model = self.bundle is not self.preflight.bundle
        outcome.named = list(self.backlog.named)
        outcome.already_done = self.backlog.already_done
        outcome.failures |= {source.name: error for source, error in refused}
        if not self.backlog.tasks and outcome.exit_status == UsageError.exit_status:
            return outcome
        if not self.preflight.earlier:
            self.confirm_lock = locks.enter_context(sole_writer(folder.path))
            if folder.earlier():
                raise taken(folder.path)
        self._begin()
        for source, error in refused:
            self._record_failure(source, error)
        with ExitStack() as stack:
            driver = self._scan(is_small, stack) if self.backlog.tasks else None
            links = ArchiveLinks(folder, self.config.manifest)
            self._link(links.unlinked(), driver, stack)
            self.confirm_lock()
            links.publish()
        self._remove_work(keeps_pieces=bool(outcome.failures))  # of a large recording, as the cause may pass
        outcome.overview = write_report(folder.path)
        return outcome

    def _read_folder(self) -> None:
        """Finds what is left to do. `reference` is None unless it is still to be scored."""
        self.backlog, self.bundle, self.description, self.reference = self.preflight.read_folder()
        earlier = self.preflight.earlier
        stored = self.folder.path / REFERENCE
        if self.reference and not self.backlog.committed and earlier and differences(earlier, self.description):
            stored.unlink(missing_ok=True)
        if self.reference and earlier and stored.exists():
            self._check_reference()
            self.reference = None

    def _begin(self) -> None:
        manifest, self.staging = self.folder.begin(self.description)
        self.backlog.tidy()
        portable = replace(self.request, paths=(), out=self.folder.path.absolute())
        tasks = [*self.backlog.tasks, *filter(None, [self.reference])]
        roots = roots_of([*map(source_of, self.request.paths), *(task.source for task in tasks)])
        self.config = ScanConfig(portable, self.bundle, manifest, self.staging, roots)

    def _remove_work(self, *, keeps_pieces: bool) -> None:
        has_pieces = keeps_pieces and any(files_under(self.folder.path / PIECES))
        remove_folder(self.staging if has_pieces else self.folder.path / WORK)

    def _try_inputs(self) -> tuple[list[tuple[Source, ClutterError]], bool]:
        """Tries the largest inputs until one opens. Returns those that failed, and whether the scan is small.

        So a call with nothing that can be scanned is told so at once. The other inputs are judged by their size.
        """
        backlog = self.backlog
        stored = sum(backlog.done[task.source.name]["windows"] for task in backlog.tasks if task.rethreshold)
        window_work = self.preflight.sensor.window_work
        work = FILE_WINDOWS * len(backlog.tasks) + window_work * self.preflight.sensor.deciding_share * stored
        work += window_work * self.preflight.reference_windows if self.reference else 0
        refused = list[tuple[Source, ClutterError]]()
        wants_ray = self._wants_ray
        to_score = sorted((task for task in backlog.tasks if task.score), key=lambda task: -task.size)
        for tried, task in enumerate(to_score[: TRIED_FIRST if wants_ray or work > SMALL_SCAN_WINDOWS else None]):
            try:
                windows = self.preflight.examine(task, self.bundle, self.request.settings).extent.size
                work += window_work * windows * sum(other.size for other in to_score[tried:]) / max(task.size, 1)
                break
            except ClutterError as error:
                refused.append((task.source, error))
                backlog.drop_scoring(task.source.name)
        return refused, not wants_ray and work <= SMALL_SCAN_WINDOWS

    def _check_reference(self) -> None:
        reference = Reference.from_bytes((self.folder.path / REFERENCE).read_bytes(), ModelPool(self.bundle))
        reference.check(self.request.settings.integrate)

    def _scan(self, is_small: bool, stack: ExitStack) -> Driver:
        """Returns the driver, which lasts as long as `stack`."""
        progress = ScanProgress(self.backlog.tasks, self.progress)
        driver = self._local_driver if is_small else self._start_ray(progress, stack)
        if self.reference:
            of_reference = ScanProgress([self.reference], self.progress, "the reference")
            (ended,) = scan_in_waves(driver, self.request, of_reference, is_reference=True)
            if ended.failure:
                raise UsageError(f"--reference {ended.failure}")
            self._check_reference()
            self.reference = None
        self._commit_all(
            stack.enter_context(closing(scan_in_waves(driver, self.request, progress, is_reference=False)))
        )
        return driver

    def _link(self, chains: dict[str, list[Summary]], driver: Driver | None, stack: ExitStack) -> None:
        if chains:
            self.progress("Linking plots into contacts", 0, None)
            if not driver and (self._wants_ray or linking_work(chains) > SMALL_LINKING_PLOTS):
                driver = self._start_ray(ScanProgress([], self.progress), stack)
            link_chains(driver or self._local_driver, chains, self.request.timeout_s)

    @property
    def _wants_ray(self) -> bool:
        return bool(self.resources.address or self.resources.show_stats or _is_in_cluster())

    @cached_property
    def _local_driver(self) -> Driver:
        workers, threads = local_workers(self.resources.workers)
        config = replace(self.config, on_gpu=self.resources.gpus != 0, threads=threads)
        return LocalDriver(config.make_runner(), workers)

    def _start_ray(self, progress: ScanProgress, stack: ExitStack) -> Driver:
        SANDBOX.close()
        self.progress("Starting Ray", 0, None)
        # Imported here, as a small scan needs no Ray.
        from clutterlib.pipelines.capacity import room_for_scan
        from clutterlib.pipelines.cluster import cluster
        from clutterlib.pipelines.scan.prometheus_gauges import metered
        from clutterlib.pipelines.scan.ray_driver import RayDriver

        stack.enter_context(cluster(self.resources.address))
        stack.enter_context(metered(progress, file_stem(str(self.config.request.out))))
        room = room_for_scan(self.resources.workers, self.resources.gpus)
        config = replace(self.config, on_gpu=bool(room.gpus_each))
        return RayDriver(config.make_runner(), room, self.resources.show_stats)

    def _commit_all(self, recordings: Iterator[Ended]) -> None:
        commits: list[Future[None]] = []
        with ThreadPoolExecutor(self.folder.threads) as pool:
            for ended in recordings:
                # A commit that failed raises here. A long queue holds the scan back.
                while commits and (commits[0].done() or len(commits) > 8 * self.folder.threads):
                    commits.pop(0).result()
                commits.append(pool.submit(self._commit, ended))
                if ended.attempt:
                    is_scored = ended.task.score and not ended.failure
                    self.outcome.scored += is_scored
                    self.outcome.rethresholded += not is_scored
            for commit in commits:
                commit.result()

    def _commit(self, ended: Ended) -> None:
        self.confirm_lock()
        if ended.attempt:
            self.folder.commit(StagedResult(self.staging, ended.task.source.name, ended.attempt))
        if ended.failure:
            self._record_failure(ended.task.source, ended.failure)
        elif ended.pieces:
            remove_folder(self.folder.path / PIECES / ended.pieces)

    def _record_failure(self, source: Source, error: ClutterError) -> None:
        if source.name in self.backlog.done:
            error = type(error)(f"{error} Its earlier results are kept.")
        self.outcome.failures[source.name] = error
        self.backlog.record_failure(source, str(error))


def _is_in_cluster() -> bool:
    """Whether this process has already joined one, as the service's scans have. Its own node may have no room."""
    return "ray" in sys.modules and bool(sys.modules["ray"].is_initialized())
