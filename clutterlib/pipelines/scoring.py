"""The survey and score passes on Ray Data: tasks cut recordings into tiles, and a pool of actors scores them."""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import ray
import ray.data
import torch

from clutterlib.detection.grid import ScoreGrid, assemble
from clutterlib.detection.tiles import (
    Channel,
    TileScores,
    TileSize,
    TileTask,
    plan_tiles,
    polarisations_of,
    score_tile,
)
from clutterlib.detectors.bundle import Bundle
from clutterlib.errors import ClutterError, RecordingError
from clutterlib.recordings.formats import Source
from clutterlib.recordings.recording import Hints, Recording
from clutterlib.recordings.survey import Survey, survey

_TILES = pa.schema(
    {
        "input": pa.int64(),
        "error": pa.string(),
        "task": pa.string(),  # a TileTask as JSON
        "score": pa.list_(pa.float32()),
        "power_db": pa.list_(pa.float32()),
        "unscored": pa.list_(pa.uint8()),
        "dropped": pa.int64(),
        "interference": pa.int64(),
    }
)


@dataclass(frozen=True)
class Input:
    """A recording that opened, and what to score in it."""

    source: Source
    recording: Recording
    channels: list[Channel]
    windows: int  # over all its cells and channels


def as_failure(name: str, error: Exception) -> ClutterError:
    """Whatever goes wrong with one recording, the others must go on."""
    if isinstance(error, ClutterError):
        return error
    return RecordingError(
        f"{name}: reading it failed ({type(error).__name__}: {error}). Check the file and scan again."
    )


def score_inputs(
    inputs: Sequence[Input],
    bundle: Bundle,
    hints: Hints,
    *,
    gpus: int,
    size: TileSize,
    on_windows: Callable[[int], None],
) -> Generator[ScoreGrid | ClutterError, None, None]:
    """Each input's scores, or what went wrong, in order and as soon as its last tile is in."""
    sources, channels = [item.source for item in inputs], [item.channels for item in inputs]

    def plan(batch: pa.Table) -> pa.Table:
        index = batch["id"][0].as_py()
        try:
            recording = sources[index].open(hints)
            surveyed = survey(recording, polarisations_of(channels[index]))
            tasks = plan_tiles(recording, bundle.manifest, channels[index], surveyed, size)
            rows = [{"input": index, "task": task.model_dump_json()} for task in tasks]
        except Exception as error:
            rows = [{"input": index, "error": str(as_failure(sources[index].name, error))}]
        return pa.Table.from_pylist(rows, _TILES)

    tiles = (
        ray.data.range(len(inputs), override_num_blocks=len(inputs))
        .map_batches(plan, batch_size=1, batch_format="pyarrow")
        .repartition(target_num_rows_per_block=1)  # or all of a recording's tiles would go to one actor
        .map_batches(
            TileScorer,
            fn_constructor_args=(sources, hints, bundle),
            batch_size=1,
            batch_format="pyarrow",
            compute=ray.data.ActorPoolStrategy(size=gpus or _cpu_actors(inputs)),
            num_cpus=0 if gpus else 1,
            num_gpus=1 if gpus else 0,
        )
    )
    rows: Any = iter(tiles.iter_batches(batch_size=1, batch_format="pyarrow", prefetch_batches=0))
    with closing(rows):  # stops Ray Data's threads before the cluster goes from under them
        for index, of_input in groupby(rows, key=lambda row: row["input"][0].as_py()):
            yield _gather(inputs[index], bundle, of_input, on_windows)


def _cpu_actors(inputs: Sequence[Input]) -> int:
    """One CPU is left for the survey. An actor takes as long to start as some 10,000 windows to score."""
    worthwhile = math.ceil(sum(item.windows for item in inputs) / 10_000)
    return max(min(int(ray.cluster_resources().get("CPU", 0)) - 1, worthwhile), 1)


class TileScorer:
    """An actor that holds the folded network, on its GPU if it was given one."""

    def __init__(self, sources: Sequence[Source], hints: Hints, bundle: Bundle) -> None:
        torch.set_num_threads(1)
        self.sources, self.hints = sources, hints
        self.detector = bundle.detector(None if ray.get_gpu_ids() else "cpu")

    def __call__(self, batch: pa.Table) -> pa.Table:
        (row,) = batch.to_pylist()
        if row["error"] is None:
            source = self.sources[row["input"]]
            try:
                scores = score_tile(source.open(self.hints), self.detector, TileTask.model_validate_json(row["task"]))
                row |= {key: np.ravel(value) if np.ndim(value) else value for key, value in vars(scores).items()}
            except Exception as error:
                row["error"] = str(as_failure(source.name, error))
        return pa.Table.from_pylist([row], _TILES)


def _gather(
    item: Input, bundle: Bundle, rows: Iterator[Any], on_windows: Callable[[int], None]
) -> ScoreGrid | ClutterError:
    tiles = []
    for row in rows:
        if error := row["error"][0].as_py():
            return RecordingError(error)
        task = TileTask.model_validate_json(row["task"][0].as_py())
        score, power_db, unscored = (
            row[key][0].values.to_numpy().reshape(task.cells[1] - task.cells[0], -1).copy()
            for key in ("score", "power_db", "unscored")
        )
        tiles.append(
            (
                task,
                TileScores(score, power_db, unscored, row["dropped"][0].as_py(), row["interference"][0].as_py()),
            )
        )
        on_windows(score.size)
    blocks = {(block.pol, block.start): block for task, _ in tiles for block in task.survey.blocks}
    windows = bundle.manifest.window.at(item.recording.prf)
    try:
        return assemble(item.recording, windows, item.channels, Survey(blocks=list(blocks.values())), tiles)
    except ClutterError as failure:
        return failure
