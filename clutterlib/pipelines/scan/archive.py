"""One run of `clutter scan`, from the check of its folder to the report. Whoever calls it runs the steps."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from clutterlib.detectors.bundle import Bundle, as_begun, load_scanner
from clutterlib.errors import ClutterError, MissingFileError, UsageError, cannot_write
from clutterlib.pipelines.scan.operators import Commission
from clutterlib.pipelines.scan.schedule import Result, Schedule
from clutterlib.readers.finding import find_sources
from clutterlib.readers.opening import Source, Version, source_of
from clutterlib.readers.probe import Header, Probe
from clutterlib.report.index import Overview, write_report
from clutterlib.scanning.extent import Extent
from clutterlib.scanning.plan import choose_extent
from clutterlib.scanning.request import Request, differences, refuse_to_mix
from clutterlib.scanning.resume import Backlog, Task
from clutterlib.scanning.settings import Settings
from clutterlib.scanning.thresholds.pool import model_pool
from clutterlib.scanning.thresholds.reference import Reference
from clutterlib.storage.locations import files_under, remove_folder, stat_of
from clutterlib.storage.lock import sole_writer, taken
from clutterlib.storage.scan_folder import PIECES, REFERENCE, WORK, ScanFolder

TRIED_FIRST = 8  # inputs, before any worker is started for them

# Starts the workers, and yields what runs a schedule on them.
Workers = Callable[[], AbstractContextManager[Callable[[Commission, Schedule], None]]]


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


class Examined(NamedTuple):
    extent: Extent
    version: Version


def exit_status(failures: list[ClutterError], recordings: int) -> int:
    """The call is wrong if that is why every recording failed."""
    is_wrong = sum(isinstance(failure, UsageError) for failure in failures) == recordings
    return UsageError.exit_status if is_wrong else ClutterError.exit_status * bool(failures)


def examine(probe: Probe, task: Task, request: Request, bundle: Bundle, settings: Settings) -> Examined | ClutterError:
    """What would be scored of a recording, or why it can't be."""
    if not isinstance(header := probe.open(task.source, request.patience_s(task.size)), Header):
        return header
    try:
        return Examined(choose_extent(header.recording, bundle.manifest, settings), header.version)
    except ClutterError as error:
        return error


def inputs_of(request: Request, earlier: dict[str, Any] | None) -> list[Source]:
    """New thresholds need only the stored scores, so for them the archive's folders may since have been emptied."""
    may_be_empty = earlier is not None and request.changes_thresholds_of(earlier)
    return find_sources(request.paths, request.hints, request.within, may_be_empty=may_be_empty)


def model_for(asked: Bundle, backlog: Backlog, earlier: dict[str, Any] | None) -> Bundle:
    """In a folder that holds results, a shipped model's name stands for the release of it that scored them."""
    return as_begun(asked, earlier["model"]["sha256"]) if earlier and backlog.committed else asked


def describe(
    request: Request, bundle: Bundle, probe: Probe, backlog: Backlog, earlier: dict[str, Any] | None
) -> tuple[dict[str, Any], Task | None]:
    """What `scan.json` would say, and the scoring of the reference. Refuses to mix it with an `earlier` scan."""
    task, reference = None, None
    if request.reference:
        source = source_of(request.reference)
        task = Task(source, (stat_of(source.path) or (0,))[0])
        examined = examine(probe, task, request, bundle, Settings(pols=request.settings.pols))
        if isinstance(examined, Examined):
            reference = source, examined.version
        elif isinstance(examined, MissingFileError) and (version := _stored_reference(source, backlog, earlier)):
            reference = source, version
        else:
            raise UsageError(f"--reference {examined}")
    description = request.description(bundle, reference)
    if earlier:
        refuse_to_mix(backlog.folder.path, earlier, description, list(backlog.committed.values()))
    return description, task


def _stored_reference(source: Source, backlog: Backlog, earlier: dict[str, Any] | None) -> Version | None:
    """The version of a reference of this name whose scores set the folder's thresholds. Its file is then not needed."""
    if not (earlier and backlog.committed and (backlog.folder.path / REFERENCE).exists()):
        return None
    stored = earlier["settings"]["reference"]
    return stored["files"] if stored and stored["name"] == source.name else None


def scan_archive(request: Request, workers: Workers) -> Outcome:
    bundle = load_scanner(request.model)
    try:
        earlier = ScanFolder(request.out).earlier()
    except OSError as error:
        raise cannot_write(request.out, error) from error
    sources = inputs_of(request, earlier)
    try:
        with ExitStack() as stack:
            return _Session(request.for_model(bundle), bundle, sources, stack).run(workers)
    except OSError as error:  # those of inputs are failures of single recordings, and never come here
        raise cannot_write(request.out, error) from error


class _Session:
    def __init__(self, request: Request, bundle: Bundle, sources: Sequence[Source], stack: ExitStack) -> None:
        self.request, self.bundle, self.sources, self.stack = request, bundle, sources, stack
        self.folder, self.outcome = ScanFolder(request.out), Outcome()
        self.commits: list[Future[None]] = []

    def run(self, workers: Workers) -> Outcome:
        request, folder = self.request, self.folder
        if earlier := folder.earlier():
            self.confirm = self.stack.enter_context(sole_writer(folder.path))
            earlier = folder.earlier()
            folder.recover()
        backlog = self.backlog = Backlog(folder, self.sources, request.settings)
        if not (self.sources or backlog.tasks):
            raise UsageError("the path holds no recording. Check it.")
        asked = self.bundle
        self.bundle = model_for(asked, backlog, earlier)
        self.outcome.has_retired_model = self.bundle is not asked
        with closing(Probe(request.hints)) as probe:
            description, reference = describe(request, self.bundle, probe, backlog, earlier)
            early = self._try_first(probe)
        self.outcome.named, self.outcome.already_done = list(backlog.named), backlog.already_done
        self.outcome.failures |= {source.name: error for source, error in early}
        if not backlog.tasks and self.outcome.exit_status == UsageError.exit_status:
            return self.outcome
        if not earlier:
            self.confirm = self.stack.enter_context(sole_writer(folder.path))
            if folder.earlier():
                raise taken(folder.path)
        elif differences(earlier, description) and not backlog.committed:
            (folder.path / REFERENCE).unlink(missing_ok=True)
        if reference and (folder.path / REFERENCE).exists():
            self._check_reference()
            reference = None
        manifest, staging = folder.begin(description)
        backlog.tidy()
        for source, error in early:
            self._record(source, error)
        if backlog.tasks:
            portable = replace(request, paths=(), out=folder.path.absolute())
            self._work(workers, Commission(portable, self.bundle, manifest, staging), reference)
        # The pieces of a large recording that failed are kept, as the cause may pass.
        remove_folder(
            staging if self.outcome.failures and any(files_under(folder.path / PIECES)) else folder.path / WORK
        )
        self.outcome.overview = write_report(folder.path)
        return self.outcome

    def _try_first(self, probe: Probe) -> list[tuple[Source, ClutterError]]:
        """A call with nothing that can be scanned is told so at once."""
        failed = []
        for task in [task for task in self.backlog.tasks if task.score][:TRIED_FIRST]:
            if isinstance(error := examine(probe, task, self.request, self.bundle, self.request.settings), Examined):
                break
            failed.append((task.source, error))
            self.backlog.drop_scoring(task.source.name)
        return failed

    def _check_reference(self) -> None:
        reference = Reference.from_bytes((self.folder.path / REFERENCE).read_bytes(), model_pool(self.bundle))
        reference.check(self.request.settings.integrate)

    def _work(self, workers: Workers, commission: Commission, reference: Task | None) -> None:
        def on_reference(result: Result) -> None:
            if result.failure:
                raise UsageError(f"--reference {result.failure}")

        def on_result(result: Result) -> None:
            # Done commits are dropped, and raise here if they failed. A long queue holds the scan back.
            while self.commits and (self.commits[0].done() or len(self.commits) > 8 * self.folder.threads):
                self.commits.pop(0).result()
            self.commits.append(pool.submit(self._commit, result))
            if result.stage:
                is_scored = result.task.score and not result.failure
                self.outcome.scored += is_scored
                self.outcome.rethresholded += not is_scored

        with workers() as run, ThreadPoolExecutor(self.folder.threads) as pool:
            if reference:
                run(commission, Schedule([reference], on_reference, of_reference=True))
                self._check_reference()
            run(commission, Schedule(self.backlog.tasks, on_result))
            for commit in self.commits:
                commit.result()

    def _commit(self, result: Result) -> None:
        self.confirm()
        if result.stage:
            self.folder.commit(result.stage)
        if result.failure:
            self._record(result.task.source, result.failure)
        elif result.pieces:
            remove_folder(result.pieces)

    def _record(self, source: Source, error: ClutterError) -> None:
        if source.name in self.backlog.done:
            error = type(error)(f"{error} Its earlier results are kept.")
        self.outcome.failures[source.name] = error
        self.backlog.record_failure(source, str(error))
