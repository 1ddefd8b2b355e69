"""What a scan and its dry run find out before any work: the inputs, the model, and what the folder already holds."""

from dataclasses import dataclass, replace
from functools import partial
from pkgutil import resolve_name
from typing import Any, NamedTuple

from clutterlib.detectors.bundle import Bundle, as_begun, load_scanner, shipped_names
from clutterlib.errors import ClutterError, MissingFileError, UsageError, cannot_write
from clutterlib.pipelines.scan.model_choice import model_for_archive
from clutterlib.pipelines.scan.scan_sandbox import in_sandbox
from clutterlib.readers.finding import find_sources
from clutterlib.readers.opening import Source, Version, as_failure, source_of
from clutterlib.readers.sandbox import packed
from clutterlib.readers.watched_reading import read_header
from clutterlib.scanning.plan import Extent, plan
from clutterlib.scanning.request import Request, patience_s, refuse_to_mix
from clutterlib.scanning.resume import Backlog, Task
from clutterlib.scanning.settings import Settings
from clutterlib.scanning.thresholds.reference import reference_extent
from clutterlib.sensors.kinds import sensor_for
from clutterlib.storage.locations import Place, files_under
from clutterlib.storage.scan_folder import REFERENCE, SCORES, ScanFolder


@dataclass(frozen=True)
class ScanConfig:
    """The settings and model that all workers of a scan share."""

    request: Request
    bundle: Bundle
    manifest: dict[str, Any]  # as in scan.json
    staging: Place
    roots: dict[str, Place]  # of the file systems that rows name, with any credentials
    on_gpu: bool = False
    threads: int = 1  # torch's

    def make_runner(self) -> bytes:
        """The `StageRunner` for a sandbox. It is given by name, so that this process needn't import the stages."""
        return packed(partial(_new_runner, self))


def _new_runner(config: ScanConfig) -> Any:
    return resolve_name(f"{__package__}.stage_runner:StageRunner")(config)


class Examined(NamedTuple):
    extent: Extent
    version: Version


class Work(NamedTuple):
    """What a scan has to do in its folder."""

    backlog: Backlog
    bundle: Bundle
    description: dict[str, Any]  # what scan.json is to say
    reference: Task | None


class Preflight:
    """It writes nothing, and opens recordings only in the sandbox. A watch gives the `sources` that it has found."""

    def __init__(self, request: Request, sources: list[Source] | None = None) -> None:
        self.folder = ScanFolder(request.out)
        self.reference_windows = 0
        try:
            self.earlier = self.folder.earlier()
        except OSError as error:
            raise cannot_write(request.out, error) from error
        if (model := self._model_so_far() if request.model is None else request.model) is None:
            sources = find_sources(request.paths, request.hints, request.within) if sources is None else sources
            model = model_for_archive(sources, request)
        self.bundle = load_scanner(model)
        self.sensor = sensor_for(self.bundle.manifest.kind, self.bundle.manifest.records)
        self.request = request.for_model(self.bundle)
        # New thresholds need only the stored scores, so for them the archive's folders may since have been emptied.
        may_be_empty = self.earlier is not None and self.request.changes_thresholds_of(self.earlier)
        if sources is None:
            sources = find_sources(request.paths, request.hints, request.within, may_be_empty=may_be_empty)
        self.sources = sources

    def _model_so_far(self) -> str | None:
        """The shipped model that has scored the folder's results, if one has."""
        name = self.earlier and self.earlier["model"]["name"]
        return name if name in shipped_names() and any(files_under(self.folder.path / SCORES)) else None

    def read_folder(self) -> Work:
        """Refuses to mix this scan with an earlier one. A scan locks a used folder first."""
        earlier = self.earlier = self.earlier and self.folder.earlier()
        backlog = Backlog(self.folder, self.sources, self.request.settings)
        # In a folder that holds results, a shipped model's name stands for the release of it that scored them.
        bundle = as_begun(self.bundle, earlier["model"]["sha256"]) if earlier and backlog.committed else self.bundle
        task = reference = None
        if self.request.reference:
            source = source_of(self.request.reference)
            task = Task(source, source.size)
            reference = source, self._reference_version(task, bundle, backlog)
        description = self.request.description(bundle, reference)
        if earlier:
            refuse_to_mix(self.folder.path, earlier, description, list(backlog.committed.values()))
        return Work(backlog, bundle, description, task)

    def examine(self, task: Task, bundle: Bundle, settings: Settings) -> Examined:
        """What would be scored of a recording. Raises the `ClutterError` that its scan would fail with."""
        name = task.source.name
        row = {"recording": name, "patience_s": patience_s(self.request.timeout_s, task.size)}
        try:
            header, version = in_sandbox(
                packed(partial(replace, self.request.hints)), partial(read_header, task.source), row
            )
        except Exception as error:
            raise as_failure(name, error) from None
        return Examined(plan(header, bundle.manifest, settings), version)

    def _reference_version(self, task: Task, bundle: Bundle, backlog: Backlog) -> Version:
        try:
            extent, version = self.examine(task, bundle, Settings(pols=self.request.settings.pols))
        except ClutterError as error:
            # The file is not needed if its scores are the ones that set the folder's thresholds.
            stored = self.earlier and backlog.committed and self.earlier["settings"]["reference"]
            is_stored = stored and stored["name"] == task.source.name and (self.folder.path / REFERENCE).exists()
            if stored and is_stored and isinstance(error, MissingFileError):
                return stored["files"]
            raise UsageError(f"--reference {error}") from None
        self.reference_windows = reference_extent(extent).size
        return version


def exit_status(failures: list[ClutterError], recordings: int) -> int:
    """The call is wrong if that is why every recording failed."""
    is_wrong = sum(isinstance(failure, UsageError) for failure in failures) == recordings
    return UsageError.exit_status if is_wrong else ClutterError.exit_status * bool(failures)
