"""A run's labelled examples, in shards that can each be made on their own, in any process, again and again."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from clutterlib.detection.extent import Area
from clutterlib.detection.tiles import pulses_read, read_tile, whole_extent
from clutterlib.detection.unscored import Unscored
from clutterlib.detectors.design import Design
from clutterlib.detectors.interface import Tile
from clutterlib.evaluation.classes import CLUTTER, NEITHER, TARGET
from clutterlib.evaluation.splits import Part
from clutterlib.recordings.recording import Recording
from clutterlib.recordings.survey import Survey
from clutterlib.simulate.clips import Mix, target_clip
from clutterlib.simulate.processes import Radar
from clutterlib.training import seas
from clutterlib.training.run import Run

# Rows of `example`, (n, *example_shape), and `label`, (n,): 1 for a target.
Batch = dict[str, np.ndarray]
Surveys = dict[str, Survey]  # by recording

# Small, so that a shuffle buffer holds pieces of many recordings.
SHARD_WINDOWS, SHARD_CELLS = 128, 16
MOST_HELD_OUT = 10_000  # examples of each kind, where they only steer training
HELD_OUT_TARGETS = 4  # simulated on each clutter window of a held-out part that has no real target
TARGET_WINDOWS = 4  # disjoint ones that a simulated target lasts for


@dataclass(frozen=True)
class Shards:
    makers: list[Callable[[], Batch]]
    windows: int  # about how many they make in all


@dataclass(frozen=True)
class Sampling:
    """How a part's windows become examples."""

    passes: int  # over each window; every second one runs backwards in time
    shares: tuple[float, float]  # of the clutter and of the target windows, that a pass keeps
    mix: Mix | None  # of the targets that are added to the clutter that is kept


def examples_of(run: Run, part: Part, surveys: Surveys) -> Shards:
    """In a random order. Recordings and simulated seas are mixed for training; what is held out is one or the other."""
    job = run.job if part == Part.TRAIN else run.examiner
    makers: list[Callable[[], Batch]] = []
    windows = 0
    if run.items:
        sampling = _sampling(run, part)
        clutter, targets = run.counts[part] * sampling.shares * sampling.passes
        windows += round(clutter * (2 if sampling.mix else 1) + targets)
        for index, piece in enumerate(_pieces(run, part, surveys)):
            seed = (job.seed, part, 0, index)
            makers.append(partial(_from_recording, *piece, run.design, sampling, seed))
    if part == Part.TRAIN or not run.items:
        simulation = job.simulation
        count = (simulation.train_seas, simulation.validation_seas, simulation.test_seas)[part]
        windows += count * seas.WINDOWS_A_SEA
        for index, size in enumerate(seas.shard_sizes(count, seas.SEAS_A_SHARD // (8 if run.items else 1))):
            seed = (job.seed, part, 1, index)
            makers.append(partial(seas.paired_examples, run.design, run.radars, simulation.mix, size, seed))
    order = np.random.default_rng([job.seed, part]).permutation(len(makers))
    return Shards([makers[index] for index in order], windows)


def _sampling(run: Run, part: Part) -> Sampling:
    clutter, targets = run.counts[part].tolist()
    if part == Part.TRAIN:
        simulation, most = run.job.simulation, run.job.training.max_windows or math.inf
        draws = simulation.targets or int(not targets and not simulation.train_seas)
    else:
        simulation, most, draws = run.examiner.simulation, MOST_HELD_OUT, 0 if targets else HELD_OUT_TARGETS
    passes = max(math.ceil(min(draws, most / clutter)), 1)
    shares = min(most / (passes * clutter), 1), min(most / max(passes * targets, 1), 1)
    return Sampling(passes, shares, simulation.mix if draws else None)


def _pieces(run: Run, part: Part, surveys: Surveys) -> Iterator[tuple[Recording, Survey, Area, np.ndarray]]:
    """Tiles that hold windows of `part`, each with its share of the survey and the classes of those windows."""
    for item in run.items:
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
    tile, unscored, _ = read_tile(recording, design, survey, area)
    classes = np.where(unscored == Unscored.NO, classes, NEITHER)
    examples, labels = [np.empty((0, *design.example_shape), np.float32)], [np.empty(0, int)]
    for _ in range(sampling.passes):
        kept = (classes != NEITHER) & (rng.random(classes.shape) < np.take(sampling.shares, classes))
        if kept.any():
            examples.append(describe(tile, kept))
            labels.append(classes[kept])
        for row, wanted in enumerate(kept & (classes == CLUTTER) if sampling.mix else ()):
            if sampling.mix and wanted.any():
                examples.append(describe(_with_targets(rng, tile, row, wanted, design, sampling.mix), wanted[None]))
                labels.append(np.full(len(examples[-1]), TARGET))
        # Conjugated and reversed, an echo keeps its spectrum but is a new picture.
        tile, classes = replace(tile, iq=tile.iq[..., ::-1].conj()), classes[:, ::-1]
    example, label = np.concatenate(examples), np.concatenate(labels)
    finite = np.isfinite(example).all(axis=tuple(range(1, example.ndim)))
    return {"example": example[finite].astype(design.example_type), "label": label[finite]}


def _with_targets(rng: np.random.Generator, tile: Tile, row: int, wanted: np.ndarray, design: Design, mix: Mix) -> Tile:
    """One scored cell and its neighbours, with simulated targets in that cell alone."""
    cell, windows = range(tile.iq.shape[1])[tile.cells_to_score][row], design.window.at(tile.prf)
    first = max(cell - design.neighbour_cells, 0)
    iq = tile.iq[:, first : cell + design.neighbour_cells + 1].copy()
    own, clip = iq[:, cell - first], TARGET_WINDOWS * windows.length
    level = np.sqrt(windows.cut(np.abs(own).astype(float) ** 2)[:, wanted].mean(axis=(1, 2)))
    clips = [target_clip(rng, Radar(clip, 1, tile.prf, tile.carrier), mix) for _ in range(own.shape[1] // clip + 2)]
    own += level[:, None].astype(np.float32) * np.concatenate(clips)[rng.integers(clip) :][: own.shape[1]]
    return Tile(iq, tile.prf, tile.carrier, slice(cell - first, cell - first + 1))
