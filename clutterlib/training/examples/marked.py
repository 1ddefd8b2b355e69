"""Training examples from marks.

Ten marks are few, and hold no plain clutter. So each is drawn from many times, at any window, and marked clutter is
shown in other simulated clutter and under simulated targets. The false echo is then all that its examples share.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import ndimage

from clutterlib.detectors.design import Design
from clutterlib.scanning.plan import whole_extent, windows_of
from clutterlib.scanning.score import pulses_read, read_tile
from clutterlib.sensors.area import Area
from clutterlib.sensors.interface import Unscored
from clutterlib.sensors.radar.corrections.survey import Survey
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.tile import Tile
from clutterlib.training.examples.sources import Batch, Shards, Simulator
from clutterlib.training.labelled_data import LabelledRecording
from clutterlib.training.run import TrainingRun
from clutterlib.training.splits import CLUTTER, NEITHER, TARGET, Part, mark_numbers, sharing_samples

AREA_SHAPE = (16, 256)  # cells × windows, in which the examples of a shard start
EXAMPLES_A_SHARD = 128
COVERED_SHARE = 0.5  # of the examples of marked clutter, which are shown again with a simulated target
# A track goes on through its target's fades, so target marks are the less certain, and give fewer examples.
TARGET_SHARE = 0.15
MOST_TARGET_REPEATS = 4  # of each window, in an epoch


def marked_shards(run: TrainingRun, surveys: dict[str, Survey]) -> Shards:
    """The training examples that the run's marks give. Marks of one label count alike, however long each is."""
    held = run.design.example_windows
    places = pd.concat([_places(run, index, item) for index, item in enumerate(run.recordings)], ignore_index=True)
    rng = np.random.default_rng([run.job.seed, Part.TRAIN, 3])
    clutter, targets = run.counts[Part.TRAIN].tolist()
    most = run.job.training.max_windows or max(clutter, targets)
    wanted = {CLUTTER: most, TARGET: min(TARGET_SHARE * most, MOST_TARGET_REPEATS * targets)}
    makers: list[Callable[[], Batch]] = []
    examples = 0.0
    for kind, own in places.groupby("kind"):
        weights = 1 / own.groupby(["recording", "mark"])["cell"].transform("size")
        drawn = own.sample(max(round(wanted[kind] / held), 1), replace=True, weights=weights, random_state=rng)
        adds_targets = kind == CLUTTER and run.job.simulation.targets > 0
        cutter = _Cutter(run.design, run.simulator, kind == CLUTTER, adds_targets)
        for piece in _pieces(run, surveys, rng, drawn):
            makers.append(partial(cutter.batch, *piece, (run.job.seed, Part.TRAIN, 3, len(makers))))
        examples += len(drawn) * (1 + COVERED_SHARE * adds_targets)
    return Shards(makers, round(examples * held))


def _places(run: TrainingRun, index: int, item: LabelledRecording) -> pd.DataFrame:
    """A row for each example that can be cut: its `cell`, first `window`, `kind` and `mark`.

    An example holds nothing that is held out, and as much of its mark as it can. So a long head learns from all
    clutter that stays in a cell for long enough, and from a boat however brief its stay.
    """
    held = run.design.example_windows
    classes, parts = run.classes_and_parts(item)
    windows = windows_of(item.recording, run.design)
    marks = mark_numbers(item.truth, len(classes), windows.starts_s(item.recording.pulses))
    is_free = np.zeros(classes.shape, bool)
    for recorded in whole_extent(item.recording, run.design, run.channels(item)).recorded:
        is_free[:, recorded.start : recorded.stop] = True
    is_free &= ~sharing_samples((parts > Part.TRAIN) & (classes != NEITHER), windows)
    fits = _count_ahead(is_free, held) == held
    tables = []
    for kind in (CLUTTER, TARGET):
        is_own = (classes == kind) & (parts == Part.TRAIN)
        count = _count_ahead(is_own, held) * fits
        is_fullest = (count > 0) & (count == ndimage.maximum_filter1d(count, 2 * held - 1))
        cell, window = np.nonzero(is_fullest)
        first_own = np.argmax(is_own[cell[:, None], window[:, None] + np.arange(held)], axis=1)
        tables.append(
            pd.DataFrame({"cell": cell, "window": window, "kind": kind, "mark": marks[cell, window + first_own]})
        )
    return pd.concat(tables).assign(recording=index)


def _count_ahead(mask: np.ndarray, length: int) -> np.ndarray:
    """How many of the `length` windows from each one on are marked, (cells, windows)."""
    return ndimage.correlate1d(mask.astype(np.int16), np.ones(length), mode="constant", origin=-(length // 2))


def _pieces(
    run: TrainingRun, surveys: dict[str, Survey], rng: np.random.Generator, drawn: pd.DataFrame
) -> Iterator[tuple[Recording, Survey, Area, np.ndarray, np.ndarray]]:
    """Groups the drawn examples, which are of one kind, by the area that they are cut from."""
    held = run.design.example_windows
    for index, own in drawn.groupby("recording"):
        item = run.recordings[index]
        classes, parts = run.classes_and_parts(item)
        classes = np.where((parts == Part.TRAIN) & (classes == own["kind"].iloc[0]), classes, np.int8(NEITHER))
        channels = run.channels(item)
        recorded = whole_extent(item.recording, run.design, channels).recorded
        keys = [
            rng.integers(len(channels), size=len(own)),
            np.searchsorted([windows.start for windows in recorded], own["window"], "right"),
            own["cell"].to_numpy() // AREA_SHAPE[0],
            own["window"].to_numpy() // AREA_SHAPE[1],
        ]
        for (channel, *_), near in own.groupby(keys):
            starts = near[["cell", "window"]].to_numpy()
            first, last = starts.min(axis=0), starts.max(axis=0)
            area = Area(channels[channel], range(first[0], last[0] + 1), range(first[1], last[1] + held))
            survey = surveys[item.recording.name].covering(area.channel, pulses_read(item.recording, run.design, area))
            own_classes = classes[area.cells.start : area.cells.stop, area.windows.start : area.windows.stop].copy()
            for some in np.array_split(starts - first, -(-len(starts) // EXAMPLES_A_SHARD)):
                yield item.recording, survey, area, own_classes, some


@dataclass(frozen=True)
class _Cutter:
    """Cuts examples of one kind from an area."""

    design: Design
    simulator: Simulator
    is_clutter: bool
    adds_targets: bool

    def batch(
        self,
        recording: Recording,
        survey: Survey,
        area: Area,
        classes: np.ndarray,
        starts: np.ndarray,
        seed: tuple[int, ...],
    ) -> Batch:
        """`classes` is (cells, windows) of the area, and `starts` the cell and first window of each example in it."""
        rng = np.random.default_rng(seed)
        held = self.design.example_windows
        tile, known = read_tile(recording, self.design, survey, area)
        classes = np.where(known.unscored == Unscored.NO, classes, NEITHER)
        windows = tile.windows(self.design.window)
        iq = np.stack([tile.iq[:, cell, windows.pulses_of(first, first + held)] for cell, first in starts], axis=1)
        labels = np.stack([classes[cell, first : first + held] for cell, first in starts])
        clips = replace(tile, iq=iq, cells_to_score=slice(None))
        if rng.random() < 0.5:
            clips, labels = self.simulator.augmented(clips, labels)
        if self.is_clutter:
            clips = self.simulator.in_other_clutter(rng, clips)
        pieces = [(clips, labels)]
        if self.adds_targets and (count := round(COVERED_SHARE * len(labels))):
            covered = self.simulator.under_targets(self.design, rng, replace(clips, iq=clips.iq[:, :count]))
            pieces.append((covered, np.where(labels[:count] == NEITHER, NEITHER, TARGET)))
        example = np.concatenate([self._described(own) for own, _ in pieces])
        label = np.concatenate([own for _, own in pieces]).astype(int)
        kept = np.isfinite(example).all(axis=tuple(range(1, example.ndim))) & (label != NEITHER).any(axis=1)
        label = label if self.design.has_long_head else label[:, 0]
        return {"example": example[kept].astype(self.design.example_type), "label": label[kept]}

    def _described(self, clips: Tile) -> np.ndarray:
        wanted = np.ones(clips.score_shape(self.design.window), bool)
        return self.design.describer()(replace(clips, iq=np.ascontiguousarray(clips.iq)), wanted)
