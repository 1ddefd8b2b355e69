"""The library's driver: a loop that takes one recording through the stages, in this process."""

from dataclasses import dataclass, field
from functools import lru_cache

import pyarrow as pa

from clutterlib.detectors.bundle import Bundle, bundle_version, load_scanner
from clutterlib.detectors.interface import Detector
from clutterlib.detectors.network import best_device
from clutterlib.scanning.conclude import Scored, conclude
from clutterlib.scanning.describe import summarise_scoring
from clutterlib.scanning.evidence import SampleEvidence
from clutterlib.scanning.plan import Extent, plan
from clutterlib.scanning.score import ScoreGrid, score_slab
from clutterlib.scanning.settings import Settings
from clutterlib.scanning.survey import survey
from clutterlib.scanning.thresholds.pool import ModelPool
from clutterlib.scanning.thresholds.reference import Reference, reference_extent
from clutterlib.sensors.area import polarisations_of
from clutterlib.sensors.kinds import for_model
from clutterlib.sensors.radar.corrections.survey import Survey
from clutterlib.sensors.recording import Recording
from clutterlib.storage.locations import Place
from clutterlib.storage.schemas import PLOTS, Summary
from clutterlib.tracking.chains import Chain
from clutterlib.tracking.contacts import link


@dataclass(frozen=True)
class ScanResult:
    """One recording's results. docs/reference/output.md lists the columns."""

    contacts: pa.Table  # a row for each object, the least likely to be false first
    tracks: pa.Table  # a row for each contact, about once a second
    plots: pa.Table  # a row for each peak of each look
    scores: pa.Table  # a row for each scored window
    events: pa.Table  # a row for each event, the least likely to be false first
    excerpts: pa.Table  # the corrected I/Q and the Doppler track of the first events
    summary: Summary  # the recording's row: what was corrected, left unscored and assumed
    scored: Scored = field(repr=False)  # for other thresholds


def load_model(model: str | Place, *, half: bool = False) -> tuple[Bundle, Detector, ModelPool]:
    """Each version of a bundle is loaded once, as that takes longer than scanning a short recording."""
    return _load(model, bundle_version(model), best_device(), half)


@lru_cache(maxsize=2)
def _load(model: str | Place, version: bytes | None, device: str, half: bool) -> tuple[Bundle, Detector, ModelPool]:
    bundle = load_scanner(model)
    return bundle, bundle.detector(device, half=half), ModelPool(bundle)


def score_reference(clutter: Recording, detector: Detector, model: ModelPool, settings: Settings) -> Reference:
    """Refuses a recording that is too short to set thresholds at these settings."""
    manifest = model.manifest
    clutter = model.sensor.as_reference(for_model(clutter, manifest.kind, manifest.records))
    grid, _ = survey_and_score(clutter, detector, reference_extent(plan(clutter, manifest, settings)))
    reference = Reference.of(clutter, grid, model)
    reference.check(settings.integrate)
    return reference


def scan_extent(
    recording: Recording,
    extent: Extent,
    detector: Detector,
    model: ModelPool,
    settings: Settings,
    reference: Reference | None = None,
) -> ScanResult:
    """The stages after the plan, with a model that is already loaded."""
    grid, surveyed = survey_and_score(recording, detector, extent)
    summary = summarise_scoring(recording, grid, surveyed, model, settings)
    scored = Scored(grid, summary, SampleEvidence(recording, surveyed, extent), model, reference)
    scores: list[pa.Table] = []
    plots = [PLOTS.empty_table()]
    described = conclude(scored, settings, scores.append, plots.append)
    linked = link(Chain([described.summary]), lambda _: plots, recording.position)
    return ScanResult(*linked, pa.concat_tables(plots), pa.concat_tables(scores), *described, scored)


def survey_and_score(recording: Recording, detector: Detector, extent: Extent) -> tuple[ScoreGrid, Survey]:
    """The survey and score stages, with all the scores held in memory."""
    surveyed = survey(recording, polarisations_of(extent.channels), extent.pulses)
    slabs = {slab: score_slab(recording, detector, surveyed, extent, slab) for slab in extent.slabs()}
    return ScoreGrid(recording, extent, slabs.__getitem__), surveyed
