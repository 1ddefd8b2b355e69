"""All the examples of a run: the labelled windows of its recordings, mixed with those of its other source."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from clutterlib.detectors.design import Design
from clutterlib.detectors.sliding import in_runs
from clutterlib.scanning.plan import whole_extent
from clutterlib.scanning.score import pulses_read, read_tile
from clutterlib.sensors.area import Area
from clutterlib.sensors.interface import Unscored
from clutterlib.sensors.radar.corrections.survey import Survey
from clutterlib.sensors.recording import Recording
from clutterlib.training.examples.marked import marked_shards
from clutterlib.training.examples.objects import object_shards
from clutterlib.training.examples.sources import IS_SIMULATED, Batch, Shards, Simulator
from clutterlib.training.labelled_data import LabelledRecording
from clutterlib.training.run import TrainingRun
from clutterlib.training.splits import CLUTTER, NEITHER, TARGET, Part

Surveys = dict[str, Survey]  # by the recording's name

AREA_SHAPE = (16, 128)  # cells × windows of a shard; small, so that a shuffle buffer holds pieces of many recordings
MOST_HELD_OUT = 10_000  # examples of each class, where they only steer training
MOST_VALIDATED_MARKS = 1_000  # windows of each class, so that the simulated ones beside them count too
HELD_OUT_TARGETS = 4  # simulated on each clutter window of a held-out part that has no real target


def examples_of(run: TrainingRun, part: Part, surveys: Surveys) -> Shards:
    """The shards of one part, in a random order.

    Training mixes recordings with simulation. A held-out part comes from the recordings alone, if there are any.
    Marks hold no plain clutter, so they are validated beside simulation, and their test examples are all simulated.
    """
    seed = run.source.job_for(part).seed
    recorded = other = Shards([], 0)
    if run.is_on_marks and part == Part.TRAIN:
        recorded = marked_shards(run, surveys)
    elif run.job.object and part == Part.TRAIN and not run.is_null_test:
        recorded = object_shards(run)
    elif run.recordings and not (run.is_on_marks and part == Part.TEST):
        recorded = _recorded_shards(run, part, surveys, seed)
    if part == Part.TRAIN or run.is_on_marks or not run.recordings:
        other = run.source.shards(run.design, part)
    makers = recorded.makers + other.makers
    if part == Part.TRAIN and run.distils:
        makers = [partial(_with_origin, make, index >= len(recorded.makers)) for index, make in enumerate(makers)]
    elif recorded.makers:
        makers = [partial(_plain, make) for make in makers]
    order = np.random.default_rng([seed, part]).permutation(len(makers))
    return Shards([makers[index] for index in order], recorded.windows + other.windows)


def _with_origin(make: Callable[[], Batch], is_simulated: bool) -> Batch:
    batch = make()
    return batch | {IS_SIMULATED: np.full(len(batch["label"]), is_simulated)}


def _plain(make: Callable[[], Batch]) -> Batch:
    """A shard without the columns that describe its rows, which recorded examples lack."""
    return {name: column for name, column in make().items() if name in ("example", "label")}


@dataclass(frozen=True)
class _Sampler:
    """Turns the windows of one part into examples."""

    design: Design
    simulator: Simulator
    part: Part
    passes: int  # over each window
    shares: tuple[float, float]  # of the clutter windows and of the target windows, that a pass keeps
    adds_targets: bool  # each clutter window that is kept is shown again with a simulated target

    def batch(
        self, recording: Recording, survey: Survey, area: Area, classes: np.ndarray, seed: tuple[int, ...]
    ) -> Batch:
        rng = np.random.default_rng(seed)
        describe = self.design.describer()
        tile, known = read_tile(recording, self.design, survey, area)
        classes = np.where(known.unscored == Unscored.NO, classes, NEITHER)
        no_examples = np.empty((0, *self.design.example_shape), np.float32)
        pieces = [(no_examples, self._labels(classes, np.zeros(classes.shape, bool)))]
        for _ in range(self.passes):
            kept = (classes != NEITHER) & (self._draws(rng, *classes.shape) < np.take(self.shares, classes))
            if kept.any():
                pieces.append((describe(tile, kept), self._labels(classes, kept)))
            for row, wanted in enumerate(kept & (classes == CLUTTER)):
                if self.adds_targets and wanted.any():
                    with_targets = self.simulator.with_targets(self.design, self.part, rng, tile, row, wanted)
                    labels = self._labels(np.full((1, len(wanted)), TARGET), wanted[None])
                    pieces.append((describe(with_targets, wanted[None]), labels))
            tile, classes = self.simulator.augmented(tile, classes)
        example, label = map(np.concatenate, zip(*pieces, strict=True))
        finite = np.isfinite(example).all(axis=tuple(range(1, example.ndim)))
        return {"example": example[finite].astype(self.design.example_type), "label": label[finite]}

    def _draws(self, rng: np.random.Generator, cells: int, windows: int) -> np.ndarray:
        """A uniform number for each window. Those of one example share theirs, so that it is kept or left whole."""
        held = self.design.example_windows
        return rng.random((cells, math.ceil(windows / held))).repeat(held, axis=1)[:, :windows]

    def _labels(self, classes: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Those of the examples that hold the `wanted` windows. Both arrays are (cells, windows)."""
        if not self.design.has_long_head:
            return classes[wanted].astype(int)
        return in_runs(np.where(wanted, classes, NEITHER), NEITHER)[in_runs(wanted, False).any(axis=-1)].astype(int)


def _recorded_shards(run: TrainingRun, part: Part, surveys: Surveys, seed: int) -> Shards:
    clutter, targets = run.counts[part].tolist()
    if part == Part.TRAIN:
        most = run.job.training.max_windows or math.inf
        added = run.job.simulation.targets or int(not targets and not run.job.trains_on_simulation)
    else:
        most = MOST_VALIDATED_MARKS if run.is_on_marks else MOST_HELD_OUT
        added = 0 if targets or run.is_on_marks else HELD_OUT_TARGETS
    passes = max(math.ceil(min(added, most / max(clutter, 1))), 1)
    shares = min(most / max(passes * clutter, 1), 1), min(most / max(passes * targets, 1), 1)
    sampler = _Sampler(run.design, run.simulator, part, passes, shares, adds_targets=bool(added))
    makers: list[Callable[[], Batch]] = [
        partial(sampler.batch, *piece, (seed, part, 0, index))
        for index, piece in enumerate(_pieces(run, part, surveys))
    ]
    return Shards(makers, round(clutter * shares[0] * passes * (2 if added else 1) + targets * shares[1] * passes))


def _pieces(run: TrainingRun, part: Part, surveys: Surveys) -> Iterator[tuple[Recording, Survey, Area, np.ndarray]]:
    """Each area that holds windows of `part`, with its recording, its share of the survey and its windows' classes."""
    for item in run.recordings:
        for area, classes in sorted(labelled_areas(run, item, [part]), key=lambda piece: piece[0].windows.start):
            # The area is cut to the part, so that not even a simulated target's level depends on what is held out.
            held = np.flatnonzero((classes != NEITHER).any(axis=0))
            kept = slice(held[0], held[-1] + 1)
            survey = surveys[item.recording.name].covering(area.channel, pulses_read(item.recording, run.design, area))
            yield item.recording, survey, replace(area, windows=area.windows[kept]), classes[:, kept].copy()


def labelled_areas(run: TrainingRun, item: LabelledRecording, wanted: list[Part]) -> list[tuple[Area, np.ndarray]]:
    """The areas of a recording that hold labelled windows of these parts, each with the classes of those windows."""
    classes, parts = run.classes_and_parts(item)
    classes = np.where(np.isin(parts, wanted), classes, np.int8(NEITHER))
    extent = whole_extent(item.recording, run.design, run.channels(item))
    areas = ((area, classes[area.within(extent.whole(area.channel))]) for area in extent.cut(AREA_SHAPE))
    return [(area, own) for area, own in areas if (own != NEITHER).any()]
