"""Taking one run from its recordings to its bundle: the surveys, the fit, and the scores of what was held out."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import ray
import ray.data

from clutterlib.detectors.design import Design
from clutterlib.detectors.interface import State
from clutterlib.errors import RecordingError
from clutterlib.pipelines.capacity import gets_gpus
from clutterlib.pipelines.gpus import own_device
from clutterlib.pipelines.training.fit_workers import follow_fit
from clutterlib.scanning.plan import Extent, whole_extent
from clutterlib.scanning.score import ScoreGrid, TileScores, score_slab
from clutterlib.scanning.survey import survey
from clutterlib.sensors.area import Area, polarisations_of
from clutterlib.sensors.radar.corrections.survey import Survey
from clutterlib.sensors.recording import Polarisation, Recording
from clutterlib.training.checkpoint import Curve, read_checkpoint
from clutterlib.training.examples.recorded import Surveys, examples_of
from clutterlib.training.examples.sources import Batch, Calibration, hardest, labelled_windows
from clutterlib.training.fit import FitProgress
from clutterlib.training.folders import RunFolder, ScoreTable, Scoring
from clutterlib.training.run import TrainingRun
from clutterlib.training.splits import Part

WINDOWS_A_CPU_TASK = 4_000
WINDOWS_A_GPU_TASK = 250_000  # far more, as Ray starts a new process for each task that has a GPU


def survey_all(runs: Sequence[TrainingRun]) -> Surveys:
    """Surveys each recording once, in every polarisation that any of the runs reads."""
    recordings = {item.recording.name: item.recording for run in runs for item in run.recordings}
    pols: dict[str, list[Polarisation]] = {name: [] for name in recordings}
    for run in runs:
        for item in run.recordings:
            pols[item.recording.name] = polarisations_of([tuple(pols[item.recording.name]), *run.channels(item)])
    task = ray.remote(survey)
    return dict(zip(recordings, ray.get([task.remote(recordings[name], pols[name]) for name in pols]), strict=True))


def complete_run(
    run: TrainingRun,
    surveys: Surveys,
    folder: RunFolder,
    *,
    concurrent: int = 1,
    ray_train: bool = False,
    on_progress: Callable[[FitProgress], None] = lambda progress: None,
    on_epoch: Callable[[Curve], None] = lambda curve: None,
) -> None:
    """Fits, scores and calibrates, but for what `folder` already holds.

    `concurrent` and `ray_train` are those of `follow_fit`. `on_epoch` is given the learning curve whenever it grows.
    """
    if folder.is_complete:
        return
    curve: Curve = []
    if run.trains:
        for progress in follow_fit(run, surveys, folder.path, concurrent=concurrent, ray_train=ray_train):
            on_progress(progress)
            if len(progress.curve) > len(curve):
                curve = progress.curve
                on_epoch(curve)
    fitted = read_checkpoint(folder.path) if run.trains else None
    state = fitted.weights if fitted else run.start.state if run.start else {}
    scoring = _score_recordings(run, state, surveys) if run.recordings else _score_without_recordings(run, state)
    folder.commit(run, state, scoring, fitted.position.curve if fitted else [])


@ray.remote
def score_examples(design: Design, state: State, make_shard: Callable[[], Batch]) -> pd.DataFrame:
    batch = make_shard()
    examples = batch.pop("example")
    scores = design.build(state, own_device()).judge(examples) if len(examples) else np.empty(batch["label"].shape)
    return pd.DataFrame(labelled_windows(batch | {"score": scores}))


@ray.remote
def score_simulated_clutter(design: Design, state: State, calibration: Calibration) -> np.ndarray:
    return calibration(design.build(state, own_device()))


@ray.remote
def score_slabs(
    design: Design, state: State, recording: Recording, survey: Survey, extent: Extent, areas: list[Area]
) -> dict[Area, TileScores]:
    detector = design.build(state, own_device())
    return {area: score_slab(recording, detector, survey, extent, area) for area in areas}


def scored_examples(run: TrainingRun, state: State, surveys: Surveys, part: Part) -> pd.DataFrame:
    """A row for each labelled window of `part`, with its `score`, its `label` and whatever else describes it."""
    task = score_examples.options(num_gpus=int(gets_gpus(run.on_gpu)))
    weights = ray.put(state)
    tables = ray.get([task.remote(run.design, weights, make) for make in examples_of(run, part, surveys).makers])
    return pd.concat([table for table in tables if len(table)], ignore_index=True)


def _score_recordings(run: TrainingRun, state: State, surveys: Surveys) -> Scoring:
    on_gpu = gets_gpus(run.on_gpu)
    task = score_slabs.options(num_gpus=int(on_gpu))
    weights = ray.put(state)
    started = []
    for item in run.recordings:
        extent = whole_extent(item.recording, run.design, run.channels(item))
        areas = list(extent.slabs())
        count = min(math.ceil(extent.size / (WINDOWS_A_GPU_TASK if on_gpu else WINDOWS_A_CPU_TASK)), len(areas))
        shared = (run.design, weights, item.recording, surveys[item.recording.name], extent)
        started.append((item, extent, [task.remote(*shared, areas[first::count]) for first in range(count)]))
    table = ScoreTable(run)
    while started:
        item, extent, tasks = started.pop(0)  # which lets Ray free the scores of the recording before
        tiles = {area: tile for part in ray.get(tasks) for area, tile in part.items()}
        try:
            grid = ScoreGrid(item.recording, extent, tiles.__getitem__)
        except RecordingError:  # all of it is dead, which must not cost the training; a note counts its windows
            continue
        table.add(item, grid, sum(tile.seconds for tile in tiles.values()))
    return table.finish(_calibration_beside_marks(run, state) if run.is_on_marks else None)


def _calibration_beside_marks(run: TrainingRun, state: State) -> Scoring:
    """Marked clutter is what passed for a target, so it can't set a threshold. A model used as it is keeps its own."""
    if run.start and not run.trains and run.start.manifest.window == run.design.window:
        return Scoring(run.start.clutter_scores, long_clutter_scores=run.start.long_clutter_scores)
    return _simulated_calibration(run, state)


def _simulated_calibration(run: TrainingRun, state: State) -> Scoring:
    task = score_simulated_clutter.options(num_gpus=int(gets_gpus(run.on_gpu)))
    weights = ray.put(state)
    series = ray.get([task.remote(run.design, weights, piece) for piece in run.simulator.calibrations()])
    clutter_scores, long_scores = hardest(np.concatenate(series, axis=1), run.job.simulation.hardest_share)
    return Scoring(clutter_scores, long_clutter_scores=long_scores)


def _score_without_recordings(run: TrainingRun, state: State) -> Scoring:
    """For a run on a table of features, or on simulation alone."""
    if held_out := run.source.cross_validated(run.design, run.start):
        validation = pd.DataFrame(held_out)
        clutter_scores = validation.loc[validation["label"] == 0, "score"].to_numpy()[None]
    else:
        calibration = _simulated_calibration(run, state)
        if not run.has_independent_examples:
            return calibration
        clutter_scores = calibration.clutter_scores
        validation = scored_examples(run, state, {}, Part.VALIDATION)
    test = scored_examples(run, state, {}, Part.TEST)
    scores = pd.concat([validation.assign(part="validation"), test.assign(part="test")], ignore_index=True)
    return Scoring(clutter_scores, scores.to_parquet(index=False))
