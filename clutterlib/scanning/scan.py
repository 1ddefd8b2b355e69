"""The library's driver: a loop that takes one recording through the stages, in this process."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import pyarrow as pa

from clutterlib.detectors.bundle import bundle_version, load_scanner
from clutterlib.detectors.interface import Detector
from clutterlib.detectors.network import best_device
from clutterlib.errors import UsageError
from clutterlib.scanning.choice import model_for
from clutterlib.scanning.decide import decide
from clutterlib.scanning.describe import describe, scores_table, summarise_scoring
from clutterlib.scanning.evidence import SampleEvidence
from clutterlib.scanning.plan import Extent, in_memory, plan
from clutterlib.scanning.plots.echo_finding import plot_finder
from clutterlib.scanning.score import ScoreGrid, score_slab
from clutterlib.scanning.settings import DEFAULT_PFA, Settings
from clutterlib.scanning.survey import survey
from clutterlib.scanning.thresholds.cfar import Decisions
from clutterlib.scanning.thresholds.pool import ModelPool
from clutterlib.scanning.thresholds.reference import Reference, reference_extent
from clutterlib.sensors.area import polarisations_of
from clutterlib.sensors.kinds import for_model
from clutterlib.sensors.radar.corrections.survey import Survey
from clutterlib.sensors.recording import Recording
from clutterlib.storage.schemas import PLOTS, Summary, scores_schema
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


def scan(
    recording: Recording,
    *,
    model: str | os.PathLike[str] | None = None,
    pfa: float = DEFAULT_PFA,
    integrate: float | None = None,
    pol: str | Sequence[str] | None = None,
    reference: Recording | None = None,
    half: bool = False,
) -> ScanResult:
    """Finds the targets in a recording.

    Args:
        recording: From `clutterlib.open` or `clutterlib.from_array`.
        model: A shipped model's name, or a bundle's folder or URI. By default, the shipped one for this recording.
        pfa: The share of clutter windows that may be detected.
        integrate: Seconds of data that each decision rests on; 0 is one window. By default 2, or 0 for a sonar.
        pol: The polarisations to scan; by default, all that the recording has.
        reference: Clutter alone, from the same instrument and place, to set the threshold from.
        half: Run the network in 16 bits, on a device where that is faster.

    Returns:
        The Arrow tables `contacts`, `tracks`, `plots`, `scores`, `events` and `excerpts`, and the dictionary `summary`.

    Raises:
        RecordingError: The recording can't be scanned.
        UsageError: An argument or the model is wrong.

    Example:
        >>> result = clutterlib.scan(clutterlib.open("scene.cdf"), pfa=1e-3)
        >>> result.contacts.select(["motion", "cell", "range_rate_mps", "expected_false"])
    """
    for given in [recording] if reference is None else [recording, reference]:
        if not isinstance(given, Recording):
            raise UsageError(f"{type(given).__name__}: not a recording. Use clutterlib.open or clutterlib.from_array.")
    model = model_for(recording) if model is None else model
    detector, model_pool = _load(os.fspath(model), bundle_version(model), best_device(), half)
    manifest = model_pool.manifest
    pols = (pol,) if isinstance(pol, str) else tuple(pol or ())
    settings = Settings(pfa, model_pool.sensor.integration_s(integrate), pols)
    recording = for_model(recording, manifest.kind, manifest.records)
    clutter = None
    if reference:
        reference = model_pool.sensor.as_reference(for_model(reference, manifest.kind, manifest.records))
        grid, _ = survey_and_score(reference, detector, reference_extent(plan(reference, manifest, settings)))
        clutter = Reference.of(reference, grid, model_pool)
        clutter.check(settings.integrate)
        recording = clutter.beside(recording)
    extent = in_memory(recording.name, plan(recording, manifest, settings))
    return scan_extent(recording, extent, detector, model_pool, settings, clutter)


@lru_cache(maxsize=2)
def _load(model: str, version: bytes | None, device: str, half: bool) -> tuple[Detector, ModelPool]:
    """Each version of a bundle is loaded once, as that takes longer than scanning a short recording."""
    bundle = load_scanner(model)
    return bundle.detector(device, half=half), ModelPool(bundle)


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
    tables: list[pa.Table] = []
    schema = scores_schema(model.manifest.has_long_head, model.sensor.measures_peaks)
    plots = [PLOTS.empty_table()]
    evidence = SampleEvidence(recording, surveyed, extent)
    finder = plot_finder(model.sensor)(grid, model, evidence, summary, plots.append)

    def keep(decisions: Decisions) -> None:
        tables.append(scores_table(grid, decisions, schema))
        finder.push(decisions)

    findings = decide(grid, recording.carrier, settings, model, reference, keep)
    described = describe(findings, grid, summary | finder.close(), evidence, settings.excerpts)
    linked = link(Chain([described.summary]), lambda _: plots, recording.position)
    return ScanResult(*linked, pa.concat_tables(plots), pa.concat_tables(tables), *described)


def survey_and_score(recording: Recording, detector: Detector, extent: Extent) -> tuple[ScoreGrid, Survey]:
    """The survey and score stages, with all the scores held in memory."""
    surveyed = survey(recording, polarisations_of(extent.channels), extent.pulses)
    slabs = {slab: score_slab(recording, detector, surveyed, extent, slab) for slab in extent.slabs()}
    return ScoreGrid(recording, extent, slabs.__getitem__), surveyed
