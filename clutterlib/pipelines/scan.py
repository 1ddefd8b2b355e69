"""Scanning files into a folder."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import ray
import torch

from clutterlib.detection.grid import ScoreGrid
from clutterlib.detection.scan import Reference, conclude
from clutterlib.detection.settings import Settings
from clutterlib.detection.tiles import TileSize, choose_channels, count_windows
from clutterlib.detectors.bundle import Bundle, load_bundle
from clutterlib.detectors.interface import Detector
from clutterlib.errors import ClutterError, UsageError
from clutterlib.evaluation.performance import performance
from clutterlib.output import TABLES, ScanFolder
from clutterlib.pipelines.cluster import Progress, cluster
from clutterlib.pipelines.scoring import Input, as_failure, score_inputs
from clutterlib.recordings.formats import Source, find_sources, source_of
from clutterlib.recordings.recording import Hints


@dataclass(frozen=True)
class Outcome:
    scanned: list[str]  # names of recordings
    failures: list[ClutterError]
    written: bool  # False if the call was so wrong that nothing was begun


def scan_files(
    paths: Sequence[str],
    out: Path,
    *,
    model: str,
    settings: Settings,
    hints: Hints,
    reference: str | None = None,
    address: str | None = None,
    size: TileSize | None = None,
    progress: Progress = lambda *_: None,
) -> Outcome:
    """Scans files, folders and globs. All that can be checked is checked before Ray starts."""
    bundle = load_bundle(model)
    detector = bundle.detector("cpu")
    inputs, failures = [], {}
    for source in find_sources(paths, hints):
        try:
            inputs.append(_open(source, detector, settings, hints))
        except Exception as error:
            failures[source] = as_failure(source.name, error)
    if not inputs and all(isinstance(error, UsageError) for error in failures.values()):
        return Outcome([], list(failures.values()), written=False)
    try:
        references = [_open(source_of(reference), detector, settings, hints)] if reference else []
    except ClutterError as error:
        raise UsageError(f"--reference {error}") from error

    description = {
        "model": {"name": bundle.name, "sha256": bundle.sha256},
        "settings": {
            "pfa": settings.pfa,
            "integrate": settings.integrate,
            "pol": sorted(set(settings.pols)),
            "reference": str(Path(reference).resolve()) if reference else None,
            "prf": hints.prf,
            "carrier": hints.carrier,
            "variable": hints.variable,
            "radar": hints.site and hints.site.model_dump(mode="json"),
        },
    }
    folder = ScanFolder(out)
    folder.check(description, {item.source.name: item.source.path for item in inputs})
    out.mkdir(parents=True, exist_ok=True)  # an unwritable place fails now, not after the scoring
    if inputs:
        done, total = 0, sum(item.windows for item in references + inputs)

        def advance(windows: int) -> None:
            nonlocal done
            done += windows
            progress("Scoring windows", done, total)

        progress("Starting Ray", 0, None)
        with cluster(address):
            advance(0)
            # A machine can have a GPU that its torch was not built for.
            gpus = int(ray.cluster_resources().get("GPU", 0)) if address or torch.cuda.is_available() else 0
            grids = score_inputs(
                references + inputs, bundle, hints, gpus=gpus, size=size or TileSize(), on_windows=advance
            )
            with closing(grids):
                clutter = _as_reference(references[0], next(grids), settings) if references else None
                folder.begin(description)
                for item, grid in zip(inputs, grids, strict=True):
                    if failure := _finish(folder, item, grid, bundle, settings, clutter):
                        failures[item.source] = failure
    else:
        folder.begin(description)

    for source, failure in failures.items():
        if folder.has_results(source.name):
            failures[source] = type(failure)(f"{failure} Its earlier results are kept.")
        else:
            row = {"recording": source.name, "status": "failed", "error": str(failure), "windows": 0}
            folder.commit(row | {"path": source.printable_path})
    scanned = [item.source.name for item in inputs if item.source not in failures]
    return Outcome(scanned, list(failures.values()), written=True)


def _open(source: Source, detector: Detector, settings: Settings, hints: Hints) -> Input:
    recording = source.open(hints)
    channels = choose_channels(recording, detector, settings.pols)
    return Input(source, recording, channels, count_windows(recording, detector, channels))


def _as_reference(item: Input, grid: ScoreGrid | ClutterError, settings: Settings) -> Reference:
    if isinstance(grid, ClutterError):
        raise UsageError(f"--reference {grid}")
    return Reference(item.source.name, grid, settings)


def _finish(
    folder: ScanFolder,
    item: Input,
    grid: ScoreGrid | ClutterError,
    bundle: Bundle,
    settings: Settings,
    reference: Reference | None,
) -> ClutterError | None:
    """Decides and publishes one recording, or returns why not."""
    if isinstance(grid, ClutterError):
        return grid
    try:
        result = conclude(item.recording, grid, bundle, settings, reference)
    except Exception as error:
        return as_failure(item.source.name, error)
    truth = item.recording.truth
    row = result.summary | {
        "path": item.source.printable_path,
        "performance": truth and performance(result, truth),
    }
    folder.commit(row, {table: getattr(result, table) for table in TABLES})
    return None
