"""Taking one run from its examples to its bundle. Whatever its folder already holds is not done again."""

import math
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import Any

import numpy as np
import pandas as pd
import ray

from clutterlib.detectors.design import Design
from clutterlib.detectors.interface import Detector, State
from clutterlib.errors import RecordingError
from clutterlib.pipelines.capacity import gets_gpus
from clutterlib.pipelines.gpus import own_device
from clutterlib.pipelines.training.datasets import dataset_of
from clutterlib.pipelines.training.fit_workers import Work, in_task, on_workers
from clutterlib.scanning.plan import whole_extent
from clutterlib.scanning.score import TileScores, score_slab
from clutterlib.scanning.score_grid import ScoreGrid
from clutterlib.sensors.area import Area
from clutterlib.sensors.radar.corrections.survey import Survey
from clutterlib.sensors.recording import Recording
from clutterlib.storage.locations import Place
from clutterlib.training.checkpoint import Position, read_checkpoint, read_position
from clutterlib.training.examples.recorded import Surveys, examples_of
from clutterlib.training.examples.sources import Batch, hardest
from clutterlib.training.fit import Report
from clutterlib.training.labelled_data import LabelledRecording
from clutterlib.training.run import TrainingRun
from clutterlib.training.run_folder import RunFolder, ScoreTable, Scoring
from clutterlib.training.splits import Part

WINDOWS_A_TASK = {False: 4_000, True: 250_000}  # by whether it has a GPU, for which Ray starts a new process


def fit_reports(
    run: TrainingRun, surveys: Surveys, folder: Place, *, concurrent: int = 1, ray_train: bool = False
) -> Generator[Report, None, None]:
    """Every epoch's row, those of an earlier attempt first, with reports of steps between them."""
    told = 0

    def new_rows() -> list[Report]:
        nonlocal told
        curve = (read_position(folder) or Position()).curve
        rows, told = curve[told:], len(curve)
        return [row for row in rows if row["epoch"]]

    yield from new_rows()
    if (read_position(folder) or Position()).finished:
        return
    shards = examples_of(run, Part.TRAIN, surveys)
    training = dataset_of(shards, run.design, concurrent) if run.trains else None
    validates = run.calibration_part == Part.VALIDATION and run.source.has_validation_part
    validation = dataset_of(examples_of(run, Part.VALIDATION, surveys), run.design, concurrent) if validates else None
    folder.mkdir(parents=True, exist_ok=True)
    work = Work(run, folder.resolve(), shards.windows, validation)
    if training is not None and run.design.is_network and (ray_train or run.job.compute.workers > 1):
        reports = on_workers(work, training)
    else:
        reports = in_task(work, training)
    with closing(reports):
        for report in reports:
            yield from [report] if "step" in report else new_rows()
    yield from new_rows()


def complete(
    run: TrainingRun,
    surveys: Surveys,
    folder: RunFolder,
    *,
    concurrent: int = 1,
    ray_train: bool = False,
    on_report: Callable[[Report], None] = lambda report: None,
) -> None:
    """Fits, scores and calibrates."""
    if folder.is_complete:
        return
    state, curve = run.start.state if run.start else {}, []
    if run.trains:
        for report in fit_reports(run, surveys, folder.path, concurrent=concurrent, ray_train=ray_train):
            on_report(report)
        checkpoint = read_checkpoint(folder.path)
        assert checkpoint is not None
        state, curve = checkpoint.weights, checkpoint.position.curve
    scoring = _score_recordings(run, state, surveys) if run.recordings else _score_supply(run, state)
    folder.commit(run, state, scoring, curve)


def judge_examples(run: TrainingRun, state: State, surveys: Surveys, part: Part) -> pd.DataFrame:
    """Each example's `score`, with its label and all else that is said of it."""
    submit = _submitter(run, state)
    judged = ray.get([submit(_judge, maker) for maker in examples_of(run, part, surveys).makers])
    return pd.concat([table for table in judged if len(table)], ignore_index=True)


def _score_recordings(run: TrainingRun, state: State, surveys: Surveys) -> Scoring:
    table = ScoreTable(run)
    for scored in _score_grids(run, state, surveys):
        table.add(*scored)
    return table.finish()


def _score_supply(run: TrainingRun, state: State) -> Scoring:
    if held_out := run.source.cross_validated(run.design, run.start):
        validation = pd.DataFrame(held_out)
        clutter_scores = validation.loc[validation["label"] == 0, "score"].to_numpy()[None]
    else:
        submit = _submitter(run, state)
        series = np.concatenate(ray.get([submit(calibration) for calibration in run.source.calibrations()]))
        clutter_scores = hardest(series, run.job.simulation.hardest_share)
        if not run.has_independent_examples:
            return Scoring(clutter_scores)
        validation = judge_examples(run, state, {}, Part.VALIDATION)
    test = judge_examples(run, state, {}, Part.TEST)
    scores = pd.concat([validation.assign(part="validation"), test.assign(part="test")], ignore_index=True)
    return Scoring(clutter_scores, scores.to_parquet(index=False))


def _submitter(run: TrainingRun, state: State) -> Callable[..., ray.ObjectRef]:
    """Starts `function(detector, *arguments)` as a task."""
    task = ray.remote(num_gpus=int(gets_gpus(run.on_gpu)))(_with_detector)
    stored = ray.put(state)
    return lambda function, *arguments: task.remote(run.design, stored, function, *arguments)


def _with_detector(design: Design, state: State, function: Callable[..., Any], *arguments: Any) -> Any:
    return function(design.build(state, own_device()), *arguments)


def _judge(detector: Detector, make: Callable[[], Batch]) -> pd.DataFrame:
    batch = make()
    examples = batch.pop("example")
    return pd.DataFrame(batch | {"score": detector.judge(examples) if len(examples) else np.empty(0)})


def _score_slabs(detector: Detector, recording: Recording, survey: Survey, areas: list[Area]) -> dict[Area, TileScores]:
    return {area: score_slab(recording, detector, survey, area) for area in areas}


def _score_grids(
    run: TrainingRun, state: State, surveys: Surveys
) -> Iterator[tuple[LabelledRecording, ScoreGrid, float]]:
    """Each recording's scores, and the seconds that the detector took over them."""
    submit, started = _submitter(run, state), list[list[ray.ObjectRef]]()
    extents = [whole_extent(item.recording, run.design, run.channels(item)) for item in run.recordings]
    for item, extent in zip(run.recordings, extents, strict=True):
        areas, survey = list(extent.cut(extent.slab_shape)), surveys[item.recording.name]
        count = min(math.ceil(extent.size / WINDOWS_A_TASK[gets_gpus(run.on_gpu)]), len(areas))
        started.append([submit(_score_slabs, item.recording, survey, areas[first::count]) for first in range(count)])
    for item, extent in zip(run.recordings, extents, strict=True):
        tiles = {area: tile for part in ray.get(started.pop(0)) for area, tile in part.items()}
        try:
            grid = ScoreGrid(item.recording, extent, tiles.__getitem__)
        except RecordingError:  # all of it is dead, which must not cost the training; a note counts its windows
            continue
        yield item, grid, sum(tile.seconds for tile in tiles.values())
