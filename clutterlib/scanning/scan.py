"""Scanning one recording, without Ray."""

import os
from collections.abc import Sequence

import pyarrow as pa

from clutterlib.detectors.bundle import Manifest, load_scanner
from clutterlib.detectors.interface import Detector
from clutterlib.errors import UsageError
from clutterlib.scanning.decide import conclude
from clutterlib.scanning.describe import ScanResult
from clutterlib.scanning.extent import Extent
from clutterlib.scanning.grid import score_recording
from clutterlib.scanning.plan import choose_extent, in_memory
from clutterlib.scanning.settings import DEFAULT_MODEL, DEFAULT_PFA, Settings, integration_s
from clutterlib.scanning.summary import as_scored
from clutterlib.scanning.thresholds.pool import Pool, model_pool
from clutterlib.scanning.thresholds.reference import Reference, reference_extent
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.sonar.cutting import for_model


def scan(
    recording: Recording,
    *,
    model: str | os.PathLike[str] = DEFAULT_MODEL,
    pfa: float = DEFAULT_PFA,
    integrate: float | None = None,
    pol: str | Sequence[str] | None = None,
    reference: Recording | None = None,
    half: bool = False,
) -> ScanResult:
    """Finds the targets in a recording.

    Args:
        recording: From `clutterlib.open` or `clutterlib.from_array`.
        model: A shipped model's name, or a bundle's folder or URI.
        pfa: The share of clutter windows that may be detected.
        integrate: Seconds to average scores over before the threshold; 0 is one window. By default 2, or 0 for a sonar.
        pol: The polarisations to scan; by default, all that the recording has.
        reference: Clutter alone, from the same instrument and place, to set the threshold from.
        half: Run the network in 16 bits, on a device where that is faster.
    """
    for given in [recording] if reference is None else [recording, reference]:
        if not isinstance(given, Recording):
            raise UsageError(f"{type(given).__name__}: not a recording. Use clutterlib.open or clutterlib.from_array.")
    bundle = load_scanner(model)
    kind, records = bundle.manifest.kind, bundle.manifest.records
    settings = Settings(pfa, integration_s(integrate, kind), (pol,) if isinstance(pol, str) else tuple(pol or ()))
    recording, reference = for_model(recording, kind, records), reference and for_model(reference, kind, records)
    detector, clutter = bundle.detector(half=half), None
    extent = in_memory(recording.name, choose_extent(recording, detector, settings))
    model_clutter = model_pool(bundle)
    if reference:
        grid, _ = score_recording(reference, detector, reference_extent(choose_extent(reference, detector, settings)))
        clutter = Reference.of(reference.name, grid, model_clutter)
        clutter.check(settings.integrate)
    return scan_extent(recording, extent, detector, bundle.manifest, model_clutter, settings, clutter)


def scan_extent(
    recording: Recording,
    extent: Extent,
    detector: Detector,
    model: Manifest,
    model_clutter: Pool,
    settings: Settings,
    reference: Reference | None = None,
) -> ScanResult:
    """All three passes, with a model that is already loaded."""
    scored = as_scored(recording, *score_recording(recording, detector, extent), model, settings)
    pieces: list[pa.Table] = []
    concluded = conclude(scored, model_clutter, settings, reference, pieces.append)
    return ScanResult(pa.concat_tables(pieces), concluded.events, concluded.excerpts, concluded.summary)
