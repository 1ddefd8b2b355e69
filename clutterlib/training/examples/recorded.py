"""A run's labelled examples: the windows of its recordings, and whatever else supplies it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from clutterlib.detectors.design import Design
from clutterlib.scanning.plan import whole_extent
from clutterlib.scanning.score import pulses_read, read_tile
from clutterlib.sensors.area import Area
from clutterlib.sensors.interface import Unscored
from clutterlib.sensors.radar.corrections.survey import Survey
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.tile import Tile
from clutterlib.training.examples.seabeds import with_cylinders
from clutterlib.training.examples.seas import with_targets
from clutterlib.training.examples.shards import Batch, Shards
from clutterlib.training.examples.sources import example_source
from clutterlib.training.run import TrainingRun
from clutterlib.training.splits import Part
from clutterlib.training.window_classes import CLUTTER, NEITHER, TARGET

# A tile, one of its cells to score, and which of that cell's windows are wanted, to a tile of it with targets in them.
AddTargets = Callable[[np.random.Generator, Any, int, np.ndarray], Tile]
Surveys = dict[str, Survey]  # by recording

# Small, so that a shuffle buffer holds pieces of many recordings.
SHARD_WINDOWS, SHARD_CELLS = 128, 16
MOST_HELD_OUT = 10_000  # examples of each kind, where they only steer training
HELD_OUT_TARGETS = 4  # simulated on each clutter window of a held-out part that has no real target


@dataclass(frozen=True)
class Sampling:
    """How a part's windows become examples."""

    passes: int  # over each window; at a radar every second one runs backwards in time
    shares: tuple[float, float]  # of the clutter and of the target windows, that a pass keeps
    add_targets: AddTargets | None  # to the clutter that is kept


def examples_of(run: TrainingRun, part: Part, surveys: Surveys) -> Shards:
    """In a random order. Recordings and simulated seas are mixed for training; what is held out is one or the other."""
    job = run.job if part == Part.TRAIN else run.held_out_job
    makers: list[Callable[[], Batch]] = []
    windows = 0
    if run.recordings:
        sampling = _sampling(run, part)
        clutter, targets = run.counts[part] * sampling.shares * sampling.passes
        windows += round(clutter * (2 if sampling.add_targets else 1) + targets)
        for index, piece in enumerate(_pieces(run, part, surveys)):
            seed = (job.seed, part, 0, index)
            makers.append(partial(_from_recording, *piece, run.design, sampling, seed))
    if part == Part.TRAIN or not run.recordings:
        supplied = example_source(run, part).shards(part)
        makers, windows = makers + supplied.makers, windows + supplied.windows
    order = np.random.default_rng([job.seed, part]).permutation(len(makers))
    return Shards([makers[index] for index in order], windows)


def _sampling(run: TrainingRun, part: Part) -> Sampling:
    clutter, targets = run.counts[part].tolist()
    if part == Part.TRAIN:
        job, most = run.job, run.job.training.max_windows or math.inf
        draws = job.simulation.targets or int(not targets and not job.trains_on_simulation)
    else:
        job, most, draws = run.held_out_job, MOST_HELD_OUT, 0 if targets else HELD_OUT_TARGETS
    passes = max(math.ceil(min(draws, most / clutter)), 1)
    shares = min(most / (passes * clutter), 1), min(most / max(passes * targets, 1), 1)
    add: AddTargets = (
        partial(with_cylinders, job.sonar, job.seabed)
        if job.sonar
        else partial(with_targets, run.design, job.simulation.mix)
    )
    return Sampling(passes, shares, add if draws else None)


def _pieces(run: TrainingRun, part: Part, surveys: Surveys) -> Iterator[tuple[Recording, Survey, Area, np.ndarray]]:
    """Tiles that hold windows of `part`, each with its share of the survey and the classes of those windows."""
    for item in run.recordings:
        recording, (classes, parts) = item.recording, run.roles(item)
        classes = np.where(parts == part, classes, np.int8(NEITHER))
        extent = whole_extent(recording, run.design, run.channels(item))
        for area in sorted(extent.cut((SHARD_CELLS, SHARD_WINDOWS)), key=lambda area: area.windows.start):
            own = classes[area.within(extent.whole(area.channel))]
            if len(held := np.flatnonzero((own != NEITHER).any(axis=0))):
                # Cut to the part, so that not even a simulated target's level depends on what is held out.
                kept = slice(held[0], held[-1] + 1)
                survey = surveys[recording.name].covering(area.channel, pulses_read(recording, run.design, area))
                yield recording, survey, replace(area, windows=area.windows[kept]), own[:, kept].copy()


def _from_recording(
    recording: Recording,
    survey: Survey,
    area: Area,
    classes: np.ndarray,
    design: Design,
    sampling: Sampling,
    seed: tuple[int, ...],
) -> Batch:
    rng, describe = np.random.default_rng(seed), design.describer()
    tile, known = read_tile(recording, design, survey, area)
    classes = np.where(known.unscored == Unscored.NO, classes, NEITHER)
    examples, labels = [np.empty((0, *design.example_shape), np.float32)], [np.empty(0, int)]
    for _ in range(sampling.passes):
        kept = (classes != NEITHER) & (rng.random(classes.shape) < np.take(sampling.shares, classes))
        if kept.any():
            examples.append(describe(tile, kept))
            labels.append(classes[kept])
        for row, wanted in enumerate(kept & (classes == CLUTTER)):
            if sampling.add_targets and wanted.any():
                examples.append(describe(sampling.add_targets(rng, tile, row, wanted), wanted[None]))
                labels.append(np.full(len(examples[-1]), TARGET))
        if not design.records:  # conjugated and reversed, a radar's echo keeps its spectrum but is a new picture
            tile, classes = replace(tile, iq=tile.iq[..., ::-1].conj()), classes[:, ::-1]
    example, label = np.concatenate(examples), np.concatenate(labels)
    finite = np.isfinite(example).all(axis=tuple(range(1, example.ndim)))
    return {"example": example[finite].astype(design.example_type), "label": label[finite]}
