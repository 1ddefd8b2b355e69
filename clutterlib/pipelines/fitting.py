"""Taking one run from its examples to its bundle. Whatever its folder already holds is not done again."""

import math
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import Any

import numpy as np
import ray

from clutterlib.detection.extent import Area
from clutterlib.detection.grid import ScoreGrid
from clutterlib.detection.tiles import TileScores, score_slab, whole_extent
from clutterlib.detectors.design import Design
from clutterlib.detectors.interface import Detector, State
from clutterlib.errors import RecordingError
from clutterlib.evaluation.splits import Part
from clutterlib.pipelines.datasets import dataset_of
from clutterlib.pipelines.workers import Work, in_task, on_workers
from clutterlib.places import Place
from clutterlib.recordings.recording import Recording
from clutterlib.recordings.survey import Survey
from clutterlib.training import seas
from clutterlib.training.checkpoint import Position, read_checkpoint, read_position
from clutterlib.training.corpus import Item
from clutterlib.training.examples import Batch, Surveys, examples_of
from clutterlib.training.fit import Report
from clutterlib.training.outcome import RunFolder, ScoreTable
from clutterlib.training.run import Run

WINDOWS_A_TASK = {False: 4_000, True: 250_000}  # by whether it has a GPU, for which Ray starts a new process

# Scores and labels, each (n,).
Judged = tuple[np.ndarray, np.ndarray]


def fit_reports(
    run: Run, surveys: Surveys, folder: Place, *, concurrent: int = 1, ray_train: bool = False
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
    validates = run.calibration_part == Part.VALIDATION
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
    run: Run,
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
    table = ScoreTable(run)
    if run.items:
        for scored in _score_grids(run, state, surveys):
            table.add(*scored)
        table.check_test_part()
        clutter_scores = table.calibration_series()
    else:
        clutter_scores = _calibration_seas(run, state)
    folder.commit(run, state, clutter_scores, table, curve)


def judge_test_examples(run: Run, state: State, surveys: Surveys) -> Judged:
    """For a test part whose targets are simulated."""
    submit = _submitter(run, state)
    judged = ray.get([submit(_judge, maker) for maker in examples_of(run, Part.TEST, surveys).makers])
    return np.concatenate([scores for scores, _ in judged]), np.concatenate([labels for _, labels in judged])


def _submitter(run: Run, state: State) -> Callable[..., ray.ObjectRef]:
    """Starts `function(detector, *arguments)` as a task."""
    task, stored = ray.remote(num_gpus=int(run.on_gpu))(_with_detector), ray.put(state)
    return lambda function, *arguments: task.remote(run.design, stored, function, *arguments)


def _with_detector(design: Design, state: State, function: Callable[..., Any], *arguments: Any) -> Any:
    return function(design.build(state, "cuda" if ray.get_gpu_ids() else "cpu"), *arguments)


def _judge(detector: Detector, make: Callable[[], Batch]) -> Judged:
    batch = make()
    return detector.judge(batch["example"]) if len(batch["label"]) else np.empty(0), batch["label"]


def _score_slabs(detector: Detector, recording: Recording, survey: Survey, areas: list[Area]) -> dict[Area, TileScores]:
    return {area: score_slab(recording, detector, survey, area) for area in areas}


def _score_grids(run: Run, state: State, surveys: Surveys) -> Iterator[tuple[Item, ScoreGrid, float]]:
    """Each recording's scores, and the seconds that the detector took over them."""
    submit, started = _submitter(run, state), list[list[ray.ObjectRef]]()
    extents = [whole_extent(item.recording, run.design, run.channels(item)) for item in run.items]
    for item, extent in zip(run.items, extents, strict=True):
        areas, survey = list(extent.cut(extent.slab_shape)), surveys[item.recording.name]
        count = min(math.ceil(extent.size / WINDOWS_A_TASK[run.on_gpu]), len(areas))
        started.append([submit(_score_slabs, item.recording, survey, areas[first::count]) for first in range(count)])
    for item, extent in zip(run.items, extents, strict=True):
        tiles = {area: tile for part in ray.get(started.pop(0)) for area, tile in part.items()}
        try:
            grid = ScoreGrid(item.recording.name, extent, extent.slab_shape, tiles.__getitem__)
        except RecordingError:  # all of it is dead, which must not cost the training; a note counts its windows
            continue
        yield item, grid, sum(tile.seconds for tile in tiles.values())


def _calibration_seas(run: Run, state: State) -> np.ndarray:
    simulation, submit = run.job.simulation, _submitter(run, state)
    sizes = seas.shard_sizes(simulation.calibration_seas, seas.CALIBRATION_SEAS_A_SHARD)
    series = [
        submit(seas.clutter_series, run.radars, simulation.mix, size, (run.job.seed, Part.VALIDATION, 2, index))
        for index, size in enumerate(sizes)
    ]
    return seas.hardest(np.concatenate(ray.get(series)), simulation.hardest_share)
