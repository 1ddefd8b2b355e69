"""One run of `clutter scan`: it checks the folder, chooses a driver, commits each recording and writes the report."""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace

from clutterlib.errors import ClutterError, UsageError, cannot_write
from clutterlib.pipelines import Progress
from clutterlib.pipelines.scan.local_driver import LocalDriver, local_workers
from clutterlib.pipelines.scan.preflight import Preflight, ScanConfig, exit_status
from clutterlib.pipelines.scan.rows import roots_of
from clutterlib.pipelines.scan.scan_sandbox import SANDBOX
from clutterlib.pipelines.scan.waves import Driver, Ended, ScanProgress, link_chains, linking_work, scan_in_waves
from clutterlib.readers.opening import Source
from clutterlib.report.pages import Overview, write_report
from clutterlib.scanning.request import Request, differences
from clutterlib.scanning.resume import Task
from clutterlib.scanning.thresholds.pool import ModelPool
from clutterlib.scanning.thresholds.reference import Reference
from clutterlib.storage.locations import files_under, remove_folder
from clutterlib.storage.lock import sole_writer, taken
from clutterlib.storage.scan_folder import PIECES, REFERENCE, WORK, ScanFolder, StagedResult, file_stem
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
            return _ArchiveScan(preflight, resources or Resources(), progress, stack).run()
        except OSError as error:  # those of inputs are failures of single recordings, and never come here
            raise cannot_write(request.out, error) from error


class _ArchiveScan:
    def __init__(self, preflight: Preflight, resources: Resources, progress: Progress, stack: ExitStack) -> None:
        self.preflight = preflight
        self.request = preflight.request
        self.resources = resources
        self.progress = progress
        self.stack = stack
        self.folder = ScanFolder(self.request.out)
        self.outcome = Outcome()

    def run(self) -> Outcome:
        folder = self.folder
        outcome = self.outcome
        if self.preflight.earlier:
            self.confirm_lock = self.stack.enter_context(sole_writer(folder.path))
            folder.recover()
        self.backlog, self.bundle, description, reference = self.preflight.read_folder()
        earlier = self.preflight.earlier
        if not (self.preflight.sources or self.backlog.tasks):
            raise UsageError("the path holds no recording. Check it.")
        if reference and not self.backlog.committed and earlier and differences(earlier, description):
            (folder.path / REFERENCE).unlink(missing_ok=True)
        if reference and earlier and (folder.path / REFERENCE).exists():
            self._check_reference()
            reference = None
        refused, is_small = self._try_inputs(reference)
        outcome.has_retired_model = self.bundle is not self.preflight.bundle
        outcome.named = list(self.backlog.named)
        outcome.already_done = self.backlog.already_done
        outcome.failures |= {source.name: error for source, error in refused}
        if not self.backlog.tasks and outcome.exit_status == UsageError.exit_status:
            return outcome
        if not earlier:
            self.confirm_lock = self.stack.enter_context(sole_writer(folder.path))
            if folder.earlier():
                raise taken(folder.path)
        manifest, self.staging = folder.begin(description)
        self.backlog.tidy()
        for source, error in refused:
            self._record_failure(source, error)
        portable = replace(self.request, paths=(), out=folder.path.absolute())
        roots = roots_of(task.source for task in [*self.backlog.tasks, *filter(None, [reference])])
        config = ScanConfig(portable, self.bundle, manifest, self.staging, roots)
        with ExitStack() as stack:
            driver = self._scan(config, reference, is_small, stack) if self.backlog.tasks else None
            self._link(config, driver, stack)
        # The pieces of a large recording that failed are kept, as the cause may pass.
        keeps_pieces = outcome.failures and any(files_under(folder.path / PIECES))
        remove_folder(self.staging if keeps_pieces else folder.path / WORK)
        outcome.overview = write_report(folder.path)
        return outcome

    def _try_inputs(self, reference: Task | None) -> tuple[list[tuple[Source, ClutterError]], bool]:
        """Tries the largest inputs until one opens. Returns those that failed, and whether the scan is small.

        So a call with nothing that can be scanned is told so at once. The other inputs are judged by their size.
        """
        backlog = self.backlog
        stored = sum(backlog.done[task.source.name]["windows"] for task in backlog.tasks if task.rethreshold)
        window_work = self.preflight.sensor.window_work
        work = FILE_WINDOWS * len(backlog.tasks) + window_work * self.preflight.sensor.deciding_share * stored
        work += window_work * self.preflight.reference_windows if reference else 0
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

    def _scan(self, config: ScanConfig, reference: Task | None, is_small: bool, stack: ExitStack) -> Driver:
        """Returns the driver, which lasts as long as `stack`."""
        progress = ScanProgress(self.backlog.tasks, self.progress)
        driver = self._local_driver(config) if is_small else self._start_ray(config, progress, stack)
        if reference:
            of_reference = ScanProgress([reference], self.progress, "the reference")
            (ended,) = scan_in_waves(driver, self.request, of_reference, is_reference=True)
            if ended.failure:
                raise UsageError(f"--reference {ended.failure}")
            self._check_reference()
        self._commit_all(
            stack.enter_context(closing(scan_in_waves(driver, self.request, progress, is_reference=False)))
        )
        return driver

    def _link(self, config: ScanConfig, driver: Driver | None, stack: ExitStack) -> None:
        """Links the chains that are new, and writes the archive's contacts."""
        links = ArchiveLinks(self.folder, config.manifest)
        if chains := links.unlinked():
            self.progress("Linking plots into contacts", 0, None)
            if not driver and (self._wants_ray or linking_work(chains) > SMALL_LINKING_PLOTS):
                driver = self._start_ray(config, ScanProgress([], self.progress), stack)
            link_chains(driver or self._local_driver(config), chains, self.request.timeout_s)
        self.confirm_lock()
        links.publish()

    @property
    def _wants_ray(self) -> bool:
        return bool(self.resources.address or self.resources.show_stats or _is_in_cluster())

    def _local_driver(self, config: ScanConfig) -> Driver:
        workers, threads = local_workers(self.resources.workers)
        return LocalDriver(replace(config, on_gpu=self.resources.gpus != 0, threads=threads).make_runner(), workers)

    def _start_ray(self, config: ScanConfig, progress: ScanProgress, stack: ExitStack) -> Driver:
        SANDBOX.close()
        self.progress("Starting Ray", 0, None)
        # Imported here, as a small scan needs no Ray.
        from clutterlib.pipelines.capacity import room_for_scan
        from clutterlib.pipelines.cluster import cluster
        from clutterlib.pipelines.scan.prometheus_gauges import metered
        from clutterlib.pipelines.scan.ray_driver import RayDriver

        stack.enter_context(cluster(self.resources.address))
        stack.enter_context(metered(progress, file_stem(str(config.request.out))))
        room = room_for_scan(self.resources.workers, self.resources.gpus)
        config = replace(config, on_gpu=bool(room.gpus_each))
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
