"""The stages, joined to files: it opens recordings, keeps surveys and slabs in the scan's folder, and stages results.

Each call can run on any machine, and be run again, as it only adds files that no reader of the folder sees.
"""

import hashlib
import json
import math
import os
import socket
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property, lru_cache, partial
from itertools import product
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
import torch

from clutterlib import __version__
from clutterlib.detectors.interface import Detector
from clutterlib.detectors.network import best_device
from clutterlib.errors import ClutterError, RecordingError, UsageError, cannot_write
from clutterlib.evaluation import performance
from clutterlib.pipelines.scan.operators import FatalError
from clutterlib.pipelines.scan.preflight import ScanConfig
from clutterlib.pipelines.scan.rows import slab_in, source_in
from clutterlib.readers.machine_faults import is_gpu_fault, machine_fault
from clutterlib.readers.opening import Source, Version, as_failure, is_unchanged
from clutterlib.readers.watched_reading import open_watched, reading
from clutterlib.report.pages import recording_page
from clutterlib.scanning.conclude import Scored, conclude
from clutterlib.scanning.describe import summarise_scoring
from clutterlib.scanning.evidence import Evidence, SampleEvidence
from clutterlib.scanning.plan import Extent, plan
from clutterlib.scanning.request import THRESHOLD_SETTINGS
from clutterlib.scanning.scan import survey_and_score
from clutterlib.scanning.score import ScoreGrid, Scores, TileScores, score_slab
from clutterlib.scanning.settings import Settings
from clutterlib.scanning.stored_scores import StoredScores, evidence_in, reopened, surveys_table
from clutterlib.scanning.thresholds.pool import ModelPool
from clutterlib.scanning.thresholds.reference import Reference, reference_extent
from clutterlib.sensors.area import Area, channel_name, polarisations_of
from clutterlib.sensors.radar.corrections.survey import Survey
from clutterlib.sensors.radar.corrections.survey_json import block_from_json, block_to_json
from clutterlib.sensors.radar.corrections.surveying import survey_block
from clutterlib.sensors.recording import Polarisation, Recording
from clutterlib.storage import schemas
from clutterlib.storage.locations import Place, publish, publishing
from clutterlib.storage.scan_folder import (
    EVENTS,
    EXCERPTS,
    PAGES,
    PIECES,
    PLOTS,
    REFERENCE,
    SCORES,
    SURVEYS,
    ScanFolder,
    StagedResult,
    is_live,
    read_pieces,
    whole_table,
    write_table,
)
from clutterlib.storage.schemas import Row, Summary
from clutterlib.tracking.archive import link_stored

PIECES_VERSION = 6  # raise it whenever surveys or slabs change, so that a recording is never joined from both kinds
BACKGROUND_NICENESS = 10
MOST_HELD_SLABS, HELD_WINDOWS = 64, 2**23  # while a recording is decided
_WHOLE_BLOCK = 2**26  # rows in a group of plots; the linker takes whole looks
# A dictionary only pays for the columns that repeat.
_REPEATING = ["recording", "pol", "cell", "range_m", "time_s", "threshold", "threshold_source"]


class Planned(NamedTuple):
    """A recording that is open."""

    source: Source
    recording: Recording
    version: Version
    extent: Extent
    is_reference: bool
    pieces: Place  # the folder of its surveys and slabs, in which a later scan finds them

    def block_file(self, pol: Polarisation, start: int, stop: int) -> Place:
        return self.pieces / f"{pol}-{start}-{stop}.survey"

    def slab_file(self, slab: Area) -> Place:
        place = (slab.cells.start, slab.cells.stop, slab.windows.start, slab.windows.stop)
        return self.pieces / f"{channel_name(slab.channel)}-{'-'.join(map(str, place))}.slab"

    def stored_survey(self, pols: list[Polarisation], pulses: slice) -> Survey:
        spans = self.extent.sensor.survey_spans(self.recording, pulses)
        files = (self.block_file(pol, *span) for pol, span in product(pols, spans))
        return Survey(blocks=[block_from_json(file.read_bytes()) for file in files])

    def check_unchanged(self, planned_pieces: str | None = None) -> None:
        """`planned_pieces` is the name that `pieces` had when another worker planned the recording."""
        with reading(self.source.name):
            if planned_pieces not in (None, self.pieces.name) or not is_unchanged(self.source, self.version):
                raise RecordingError(f"{self.source.name}: it changed while it was scanned. Scan it once it is whole.")

    def add_piece(self, file: Place, make: Callable[[], bytes]) -> Row:
        if not file.exists():
            content = make()
            self.check_unchanged()
            publish(file, content)
        return {}


class StageRunner:
    """It has a method for each operator, which takes a row and returns the columns of its result."""

    def __init__(self, config: ScanConfig) -> None:
        self.config = config
        self.request = config.request
        self.folder = ScanFolder(self.request.out)
        self.model = ModelPool(config.bundle)
        self.on_gpu = config.on_gpu
        self._planned = lru_cache(maxsize=1)(lambda wave, *source: self._open_and_plan(*source))
        torch.set_num_threads(config.threads)
        if self.request.in_background:
            os.nice(max(BACKGROUND_NICENESS - os.nice(0), 0))

    def run(self, stage: str, row: Row) -> Row:
        """Raises a `ClutterError` that fails the recording, or a `FatalError`. If the GPU fails, the CPU goes on."""
        name = row["recording"]
        host = socket.gethostname()
        try:
            if not is_live(self.config.staging):
                remedy = "Give an --out that all nodes share, such as a bucket."
                raise FatalError(UsageError(f"{self.request.out}: the node {host} can't see this folder. {remedy}"))
            return getattr(self, stage)(row)
        except FatalError:
            raise
        except OSError as error:  # a reader's have become failures of its recording
            raise (
                error if isinstance(error, ClutterError) else FatalError(cannot_write(self.request.out, error))
            ) from None
        except Exception as error:
            if not is_gpu_fault(error):
                raise machine_fault(name, error) or as_failure(name, error) from None
            if not self.on_gpu:  # a plug-in has taken the GPU by itself, and would fail on every recording
                raise FatalError(machine_fault(host, error)) from None
        self.on_gpu = False
        vars(self).pop("detector", None)
        return self.run(stage, row)

    @cached_property
    def detector(self) -> Detector:
        return self.config.bundle.detector(best_device() if self.on_gpu else "cpu", half=self.request.settings.half)

    @cached_property
    def reference(self) -> Reference | None:
        if not self.request.reference:
            return None
        return Reference.from_bytes((self.folder.path / REFERENCE).read_bytes(), self.model)

    def all_stages(self, row: Row) -> Row:
        planned = self._open(row)
        if planned.extent.size > row["most_windows"]:
            return {"is_large": True}
        return self._finish(planned, *survey_and_score(planned.recording, self.detector, planned.extent))

    def plan(self, row: Row) -> Row:
        planned = self._open(row)
        extent = planned.extent
        planned.pieces.mkdir(parents=True, exist_ok=True)
        spans = extent.sensor.survey_spans(planned.recording, extent.pulses)
        return {"pieces": planned.pieces.name, "survey_spans": spans, **extent.columns()}

    def survey(self, row: Row) -> Row:
        planned = self._open(row)
        block = row["pol"], row["first_pulse"], row["stop_pulse"]
        return planned.add_piece(
            planned.block_file(*block), lambda: block_to_json(survey_block(planned.recording, *block))
        )

    def score(self, row: Row) -> Row:
        planned = self._open(row)
        slab = slab_in(row)

        def scored() -> bytes:
            read = planned.extent.with_lookahead(slab, self.detector.has_long_head).windows
            pulses = planned.extent.windows.pulses_of(read.start, read.stop)
            survey = planned.stored_survey(list(slab.channel), pulses)
            return score_slab(planned.recording, self.detector, survey, planned.extent, slab).to_bytes()

        return planned.add_piece(planned.slab_file(slab), scored)

    def decide_and_describe(self, row: Row) -> Row:
        planned = self._open(row)
        extent = planned.extent
        held = min(max(HELD_WINDOWS // math.prod(extent.slab_shape), 2), MOST_HELD_SLABS)
        fetch = lru_cache(held)(lambda slab: TileScores.from_bytes(planned.slab_file(slab).read_bytes()))
        survey = planned.stored_survey(polarisations_of(extent.channels), extent.pulses)
        return self._finish(planned, ScoreGrid(planned.recording, extent, fetch), survey)

    def decide_again(self, row: Row) -> Row:
        """The recording is read only around its events, and only if it is still the one that was scored."""
        name = row["recording"]
        summary = self.folder.row(name)
        recording = None
        if row["may_read"]:
            source = source_in(row, self.config.roots, self.request.within)
            recording = reopened(source, self.request.hints, summary, self.reference)
        with whole_table(stored := self.folder.file(SCORES, name)), stored.open("rb") as file:
            scores = StoredScores(summary, file)
            evidence = evidence_in(self.folder, scores, recording)
            # Plots depend on neither the rate nor the integration time.
            is_current = summary.get("thresholds_version") == schemas.THRESHOLDS_VERSION
            has_plots = is_current and self.folder.file(PLOTS, name).exists()
            return self._stage(StagedResult(self.config.staging, name), scores, summary, evidence, has_plots=has_plots)

    def link(self, row: Row) -> Row:
        link_stored(self.folder, row["file"], row["recordings"], self.request.position)
        return {}

    def _open(self, row: Row) -> Planned:
        source = source_in(row, self.config.roots, self.request.within)
        planned: Planned = self._planned(row["wave"], source, row["is_reference"])
        if row.get("pieces") not in (None, planned.pieces.name):
            planned.check_unchanged(row["pieces"])
        return planned

    def _open_and_plan(self, source: Source, is_reference: bool) -> Planned:
        recording, version = open_watched(source, self.request.hints)
        recording = self.model.sensor.as_reference(recording) if is_reference else self._beside_reference(recording)
        settings = Settings(pols=self.request.settings.pols) if is_reference else self.request.settings
        extent = plan(recording, self.config.bundle.manifest, settings)
        manifest = self.config.manifest
        scoring = {key: value for key, value in manifest["settings"].items() if key not in THRESHOLD_SETTINGS}
        made_by = [__version__, PIECES_VERSION, manifest["model"]["sha256"]]
        key = json.dumps([made_by, scoring, source.printable_path, version, is_reference])
        pieces = self.folder.path / PIECES / hashlib.sha256(key.encode()).hexdigest()[:24]
        return Planned(
            source, recording, version, reference_extent(extent) if is_reference else extent, is_reference, pieces
        )

    def _beside_reference(self, recording: Recording) -> Recording:
        return self.reference.beside(recording) if self.reference else recording

    def _finish(self, planned: Planned, grid: ScoreGrid, survey: Survey) -> Row:
        recording = planned.recording
        planned.check_unchanged()
        if planned.is_reference:
            publish(self.folder.path / REFERENCE, Reference.of(recording, grid, self.model).to_bytes())
            return {}
        summary = summarise_scoring(recording, grid, survey, self.model, self.request.settings)
        summary |= {"path": planned.source.printable_path, "files": planned.version}
        staged = StagedResult(self.config.staging, recording.name)
        write_table(staged.file(SURVEYS), surveys_table(recording.name, recording.prf, survey))
        return self._stage(staged, grid, summary, SampleEvidence(recording, survey, planned.extent))

    def _stage(
        self, staged: StagedResult, scores: Scores, summary: Summary, evidence: Evidence, *, has_plots: bool = False
    ) -> Row:
        """Decides and describes, and writes the results where the driver can commit them."""
        scored = Scored(scores, summary, evidence, self.model, self.reference)
        with ExitStack() as files:

            def writer_of(part: str, schema: pa.Schema, repeating: list[str]) -> pq.ParquetWriter:
                file = files.enter_context(publishing(staged.file(part)))
                return files.enter_context(pq.ParquetWriter(file, schema, compression="zstd", use_dictionary=repeating))

            keep_scores = writer_of(SCORES, scored.schema, _REPEATING).write_table
            keep_plots = None
            if not has_plots:
                plots = writer_of(PLOTS, schemas.PLOTS, ["recording"])
                keep_plots = partial(plots.write_table, row_group_size=_WHOLE_BLOCK)
            events, excerpts, summary = conclude(scored, self.request.settings, keep_scores, keep_plots)
        write_table(staged.file(EVENTS), events)
        write_table(staged.file(EXCERPTS), excerpts)
        summary |= {"performance": None, "thresholds_version": schemas.THRESHOLDS_VERSION}
        if truth := performance.truth_in(summary):
            pieces = read_pieces(staged.file(SCORES), performance.COLUMNS)
            summary["performance"] = performance.performance(pieces, summary, truth)
        page = recording_page(self.config.manifest, summary, staged.file(SCORES), events, excerpts)
        publish(staged.file(PAGES), page)
        staged.seal(summary)
        return {"attempt": staged.attempt}
