"""The steps of a scan. Each can run on any machine, and be run again, as it only adds files that no reader sees."""

import hashlib
import json
import os
import socket
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import product
from typing import Any

import pyarrow.parquet as pq
import torch

from clutterlib import __version__
from clutterlib.detectors.bundle import Bundle
from clutterlib.detectors.interface import Detector
from clutterlib.detectors.network import best_device
from clutterlib.errors import ClutterError, RecordingError, UsageError, cannot_write
from clutterlib.evaluation import performance
from clutterlib.readers.machine_faults import is_gpu_fault, machine_fault
from clutterlib.readers.opening import Source, Version, as_failure, is_unchanged
from clutterlib.readers.probe import open_watched, reading
from clutterlib.report.pages import recording_page
from clutterlib.scanning.decide import Scored, conclude
from clutterlib.scanning.describe import observer
from clutterlib.scanning.extent import Area, Extent, channel_name, polarisations_of
from clutterlib.scanning.grid import ScoreGrid, score_recording
from clutterlib.scanning.plan import choose_extent
from clutterlib.scanning.request import THRESHOLD_SETTINGS, Request
from clutterlib.scanning.score import TileScores, pulses_read, score_slab
from clutterlib.scanning.settings import Settings
from clutterlib.scanning.stored_scores import StoredScores, recalling, survey_in, surveys_table
from clutterlib.scanning.summary import as_scored
from clutterlib.scanning.thresholds.pool import model_pool
from clutterlib.scanning.thresholds.reference import Reference, reference_extent
from clutterlib.sensors.radar.corrections.corrected import with_margin
from clutterlib.sensors.radar.corrections.survey import Block, Survey, survey_block, survey_spans
from clutterlib.sensors.recording import Polarisation, Recording
from clutterlib.sensors.truth import Label, Truth
from clutterlib.storage.atomic import publish, publishing
from clutterlib.storage.locations import Place
from clutterlib.storage.scan_folder import (
    EVENTS,
    EXCERPTS,
    PAGES,
    PIECES,
    REFERENCE,
    SCORES,
    SURVEYS,
    ScanFolder,
    Stage,
    is_live,
    read_pieces,
    read_table,
    whole_table,
    write_table,
)
from clutterlib.storage.schemas import SCORES as SCORES_SCHEMA
from clutterlib.storage.schemas import THRESHOLDS_VERSION, Row

GONE = "The recording could not be read when this threshold was set, so new events have no Doppler or picture."

PIECES_VERSION = 2  # raise it whenever surveys or slabs change, so that a recording is never joined from both kinds

Span = tuple[int, int]  # of pulses


@dataclass(frozen=True)
class Commission:
    """What every worker is told, once."""

    request: Request
    bundle: Bundle
    manifest: dict[str, Any]
    staging: Place


@dataclass(frozen=True)
class Plan:
    """A recording that is shared out among workers. Its pieces are kept in `folder`, so a later scan finds them."""

    source: Source
    version: Version
    extent: Extent
    is_reference: bool
    folder: Place

    def block_file(self, pol: Polarisation, span: Span) -> Place:
        return self.folder / f"{pol}-{span[0]}-{span[1]}.survey"

    def slab_file(self, area: Area) -> Place:
        place = (area.cells.start, area.cells.stop, area.windows.start, area.windows.stop)
        return self.folder / f"{channel_name(area.channel)}-{'-'.join(map(str, place))}.slab"


# Results that are ready to commit; or None for the reference, which has none.
Finished = Stage | None


class Worker:
    def __init__(self, commission: Commission, device: str) -> None:
        self.commission, self.request = commission, commission.request
        self.device = "cpu" if device == "cpu" else best_device()
        self.folder, self.model = ScanFolder(self.request.out), model_pool(commission.bundle)
        if self.request.in_background:
            os.nice(10)
        self._opened = lru_cache(maxsize=1)(lambda source: open_watched(source, self.request.hints))

    def _open(self, source: Source) -> Recording:
        return self._opened(source)[0]

    @cached_property
    def detector(self) -> Detector:
        return self.commission.bundle.detector(self.device, half=self.request.settings.half)

    def leave_gpu(self) -> None:
        """From now on it scores on the CPU."""
        self.device = "cpu"
        vars(self).pop("detector", None)

    @cached_property
    def reference(self) -> Reference | None:
        if not self.request.reference:
            return None
        return Reference.from_bytes((self.folder.path / REFERENCE).read_bytes(), self.model)

    def begin(
        self, source: Source, whole_up_to: int, is_reference: bool = False
    ) -> Finished | tuple[Plan, list[tuple[Polarisation, Span]]]:
        """Scans a recording of up to `whole_up_to` windows. Of a larger one it returns the plan, and what to survey."""
        (recording, version), needs = self._opened(source), self.commission.bundle.manifest
        if is_reference:
            extent = reference_extent(choose_extent(recording, needs, Settings(pols=self.request.settings.pols)))
        else:
            extent = choose_extent(recording, needs, self.request.settings)
        plan = Plan(source, version, extent, is_reference, self._pieces_folder(source, version, is_reference))
        if extent.size <= whole_up_to:
            return self._finish(plan, *score_recording(recording, self.detector, extent))
        plan.folder.mkdir(parents=True, exist_ok=True)
        spans = survey_spans(recording, with_margin(recording, extent.pulses))
        return plan, list(product(polarisations_of(extent.channels), spans))

    def survey(self, plan: Plan, pol: Polarisation, span: Span) -> None:
        def made(recording: Recording) -> bytes:
            return survey_block(recording, pol, *span).model_dump_json().encode()

        self._add_piece(plan, plan.block_file(pol, span), made)

    def score(self, plan: Plan, area: Area) -> None:
        def made(recording: Recording) -> bytes:
            survey = self._survey(plan, area.channel, pulses_read(recording, self.detector, area))
            return score_slab(recording, self.detector, survey, area).to_bytes()

        self._add_piece(plan, plan.slab_file(area), made)

    def finish(self, plan: Plan) -> Finished:
        extent, pulses = plan.extent, with_margin(self._open(plan.source), plan.extent.pulses)
        fetch = lru_cache(maxsize=64)(lambda area: TileScores.from_bytes(plan.slab_file(area).read_bytes()))
        grid = ScoreGrid(plan.source.name, extent, extent.slab_shape, fetch)
        return self._finish(plan, grid, self._survey(plan, tuple(polarisations_of(extent.channels)), pulses))

    def rethreshold(self, source: Source, may_read: bool) -> Stage:
        """From the stored scores. The recording is read only around events, and only if it is still the same."""
        name, stage = source.name, Stage(self.commission.staging, source.name)
        row, recording = self.folder.row(name), None
        try:
            with reading(name):
                may_read = may_read and is_unchanged(replace(source, listed=None), row["files"])
            hints = replace(self.request.hints, variable=row["variable"])
            recording = open_watched(source, hints)[0] if may_read else None
        except ClutterError:
            pass
        if recording and recording.pulses != row["pulses"]:
            recording = None  # an earlier release numbered its pulses otherwise, as it joined captures across gaps
        row["notes"] = [note for note in row["notes"] if note != GONE] + [GONE] * (recording is None)
        with whole_table(stored := self.folder.file(SCORES, name)), stored.open("rb") as file:
            scores = StoredScores(row, file)
            if recording:
                observe = observer(recording, survey_in(read_table(self.folder.file(SURVEYS, name))), scores.extent)
            else:
                earlier = (read_table(self.folder.file(part, name)) for part in (EVENTS, EXCERPTS))
                observe = recalling(*earlier, scores.extent.windows)  # type: ignore[call-arg]
            self._stage(stage, Scored(row, scores, scores.range_m, observe))
        return stage

    def _pieces_folder(self, source: Source, version: Version, is_reference: bool) -> Place:
        manifest = self.commission.manifest
        settings = {key: value for key, value in manifest["settings"].items() if key not in THRESHOLD_SETTINGS}
        made_by = [__version__, PIECES_VERSION, manifest["model"]["sha256"]]
        key = [made_by, settings, source.printable_path, version, is_reference]
        return self.folder.path / PIECES / hashlib.sha256(json.dumps(key).encode()).hexdigest()[:24]

    def _add_piece(self, plan: Plan, file: Place, make: Callable[[Recording], bytes]) -> None:
        if not file.exists():
            content = make(self._open(plan.source))
            self._check_unchanged(plan)
            publish(file, content)

    def _check_unchanged(self, plan: Plan) -> None:
        with reading(plan.source.name):
            if not is_unchanged(replace(plan.source, listed=None), plan.version):
                raise RecordingError(f"{plan.source.name}: it changed while it was scanned. Scan it once it is whole.")

    def _survey(self, plan: Plan, pols: tuple[Polarisation, ...], pulses: slice) -> Survey:
        spans = survey_spans(self._open(plan.source), pulses)
        files = (plan.block_file(pol, span) for pol, span in product(pols, spans))
        return Survey(blocks=[Block.model_validate_json(file.read_bytes()) for file in files])

    def _finish(self, plan: Plan, grid: ScoreGrid, survey: Survey) -> Finished:
        source, recording = plan.source, self._open(plan.source)
        self._check_unchanged(plan)
        if plan.is_reference:
            publish(self.folder.path / REFERENCE, Reference.of(source.name, grid, self.model).to_bytes())
            return None
        scored = as_scored(recording, grid, survey, self.commission.bundle.manifest, self.request.settings)
        stage = Stage(self.commission.staging, source.name)
        write_table(stage.file(SURVEYS), surveys_table(source.name, recording.prf, survey))
        self._stage(
            stage, replace(scored, summary=scored.summary | {"path": source.printable_path, "files": plan.version})
        )
        return stage

    def _stage(self, stage: Stage, scored: Scored) -> None:
        with publishing(stage.file(SCORES)) as file, pq.ParquetWriter(file, SCORES_SCHEMA, **_COMPACT) as writer:
            concluded = conclude(scored, self.model, self.request.settings, self.reference, writer.write_table)
        write_table(stage.file(EVENTS), concluded.events)
        write_table(stage.file(EXCERPTS), concluded.excerpts)
        row: Row = concluded.summary | {"performance": None, "thresholds_version": THRESHOLDS_VERSION}
        if row["truth_source"]:
            truth = Truth(row["truth_source"], tuple(Label(**label) for label in row["truth"]))
            pieces = read_pieces(stage.file(SCORES), performance.COLUMNS)
            row["performance"] = performance.performance(pieces, row, truth)
        page = recording_page(self.commission.manifest, row, stage.file(SCORES), concluded.events, concluded.excerpts)
        publish(stage.file(PAGES), page)
        stage.seal(row)


@dataclass(frozen=True)
class Stop:
    """What no other recording would escape."""

    error: ClutterError


def perform(name: str, action: Callable[[Worker], Any], worker: Worker) -> Any:
    """The step's value, or the failure of the recording `name`, or a `Stop`. If the GPU fails, the CPU takes over."""
    out = worker.request.out
    torch.set_num_threads(1)
    try:
        if not is_live(worker.commission.staging):
            remedy = "Give an --out that all nodes share, such as a bucket."
            return Stop(UsageError(f"{out}: the node {socket.gethostname()} can't see this folder. {remedy}"))
        return action(worker)
    except OSError as error:
        # A reader's have become failures of its recording.
        return error if isinstance(error, ClutterError) else Stop(cannot_write(out, error))
    except Exception as error:
        if not is_gpu_fault(error):
            return machine_fault(name, error) or as_failure(name, error)
        if worker.device == "cpu" and (fault := machine_fault(socket.gethostname(), error)):
            return Stop(fault)  # a plug-in has taken the GPU by itself, and would fail on every recording
    worker.leave_gpu()
    return perform(name, action, worker)


# A dictionary only pays for the columns that repeat.
_COMPACT = {
    "compression": "zstd",
    "use_dictionary": [name for name in SCORES_SCHEMA.names if name not in ("power_db", "score", "score_integrated")],
}
