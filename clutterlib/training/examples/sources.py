"""The interface of a source of examples: a sensor's simulator, or a table of features.

All that training and evaluation must know of a kind of data is answered here. To train for a new sensor, subclass
`Simulator` in one new file and list it in `planning.EXAMPLE_SOURCES`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import torch

from clutterlib.detectors.bundle import Bundle
from clutterlib.detectors.design import Design
from clutterlib.detectors.interface import Detector
from clutterlib.errors import UsageError
from clutterlib.sensors.tile import Tile, WindowSpec
from clutterlib.simulate.radar.processes import white
from clutterlib.training.jobs.job import Job
from clutterlib.training.labelled_data import LabelledRecording
from clutterlib.training.splits import NEITHER, Part

# The columns `example`, (n, *example_shape), and `label`, (n,), which is 1 for a target. Others describe the rows.
# Where an example holds several windows, `label` is (n, windows), and is NEITHER for one that doesn't count.
Batch = dict[str, np.ndarray]
IS_SIMULATED = "is_simulated"  # a column of the training examples of a run that distils
# Scores clutter that nothing was trained on, and returns (heads, series, consecutive windows).
Calibration = Callable[[Detector], np.ndarray]


class Shards(NamedTuple):
    """Examples in pieces. Each maker gives the same batch whenever, and in whichever process, it is called."""

    makers: list[Callable[[], Batch]]
    windows: int  # about how many windows their examples hold in all


class ExampleSource(ABC):
    """Where a run's examples come from, other than recordings. It is sent to workers, so it keeps no recording."""

    kind: ClassVar[Literal["radar", "sonar", "table"]]  # of the designs that it trains
    usual_detectors: ClassVar[tuple[Any, ...]]  # the entries of `evaluate.detectors` if a job names none
    baseline: ClassVar[str] = ""  # the detector whose figures stand beside every other's, if there is one
    has_validation_part: ClassVar[bool] = True
    has_independent_examples: ClassVar[bool] = True  # so that they are split, stored and measured one by one

    def __init__(self, job: Job, held_out_job: Job, recordings: Sequence[LabelledRecording]) -> None:
        self.job = job
        self.held_out_job = held_out_job
        self.is_beside_recordings = bool(recordings)

    def job_for(self, part: Part) -> Job:
        """Every trial of a search is validated and tested on the same examples: those of the search's own job."""
        return self.job if part == Part.TRAIN else self.held_out_job

    @abstractmethod
    def shards(self, design: Design, part: Part) -> Shards:
        """The examples of one part."""

    @abstractmethod
    def example_shape(self, design: Design) -> tuple[int, ...]:
        """The shape of one example. Refuses a detector that can't take this kind of data."""

    @abstractmethod
    def check_job(self, design: Design, start: Bundle | None, *, trains: bool) -> None:
        """Refuses a job that has too little data, or whose starting model was trained on examples that it tests."""

    def cross_validated(self, design: Design, start: Bundle | None) -> Batch | None:
        """The `score` and `label` of the rows that stand in for a validation part, if the source has no such part."""
        return None

    def augmented(self, tile: Tile, classes: np.ndarray) -> tuple[Tile, np.ndarray]:
        """A tile and its windows' classes as the next pass over them shows them."""
        return tile, classes

    def design_fields(self) -> dict[str, Any]:
        """The fields of a `Design` that only this kind of data fills."""
        return {}

    def manifest_fields(self, start: Bundle | None) -> dict[str, Any]:
        """What a bundle records of this source's training examples."""
        return {}

    def recipe_fields(self, *, trains: bool) -> dict[str, Any]:
        """What this source adds to a run's recipe."""
        return {}

    @staticmethod
    def on_same_data(variant: Job, job: Job) -> Job:
        """`variant`, whose model may have brought settings of its own, changed to be tested on the data of `job`."""
        return variant

    @staticmethod
    def keys_of_model(model: Bundle) -> dict[str, Any]:
        """The keys of a job that a model brings to a comparison, when it is used as it is."""
        return {}


class Simulator(ExampleSource):
    """A sensor's simulator. It also adds targets to that sensor's recordings."""

    simulates: ClassVar[str]  # what messages call one piece of its clutter
    count_key: ClassVar[str]  # the job's key for the number of training examples
    # For the model check: each kind of target, and its strengths over the median clutter power of its cell.
    check_strengths_db: ClassVar[dict[str, tuple[int, ...]]]

    def check_job(self, design: Design, start: Bundle | None, *, trains: bool) -> None:
        if not (self.is_beside_recordings or self.job.trains_on_simulation):
            raise UsageError(f"there is nothing to train on. Give recordings with --data, or set {self.count_key}.")
        is_used = self.job.trains_on_simulation and (trains or not self.is_beside_recordings)
        if is_used and (design.polarisations or design.neighbour_cells):
            raise UsageError(
                f"{self.count_key}: a simulated {self.simulates} is one cell in one polarisation, and this detector "
                "needs more. Set it to 0, and train on recordings."
            )

    @abstractmethod
    def calibrations(self) -> list[Calibration]:
        """The pieces of simulated clutter that set the threshold of a run without recordings, or on marks."""

    @abstractmethod
    def with_targets(
        self, design: Design, part: Part, rng: np.random.Generator, tile: Any, row: int, wanted: np.ndarray
    ) -> Tile:
        """A tile that scores only the cell `row` of `tile`, with a simulated target in its `wanted` windows."""

    @abstractmethod
    def in_other_clutter(self, rng: np.random.Generator, clips: Any) -> Tile:
        """Marked clutter, with simulated clutter added to most of it. Each cell of `clips` is one example."""

    @abstractmethod
    def under_targets(self, design: Design, rng: np.random.Generator, clips: Any) -> Tile:
        """The same, with a simulated target throughout each example."""

    @abstractmethod
    def check_clutter(self, rng: np.random.Generator, window: WindowSpec, cells: int, windows: int) -> Tile:
        """Clutter for the model check: independent cells, each as long as `windows` disjoint windows."""

    @abstractmethod
    def check_echo(self, rng: np.random.Generator, target: str, tile: Any) -> np.ndarray:
        """A target for the model check, complex (samples,), as long as `tile`. A job can't make it an easier one."""


def shard_sizes(count: int, most: int) -> list[int]:
    return [min(most, count - first) for first in range(0, count, most)]


def labelled_windows(batch: Batch) -> Batch:
    """A row for each window that has a label. The columns of `batch` must all have the shape of its labels."""
    return {name: column[batch["label"] != NEITHER] for name, column in batch.items()}


def hardest(series: np.ndarray, share: float) -> np.ndarray:
    """The share of (heads, series, windows) with the highest scores. Their threshold is on the safe side for the rest.

    A series is ranked by the head that finds it harder.
    """
    heads = [own for own in series if np.isfinite(own).any()]
    ranks = [np.argsort(-np.nanquantile(own, 0.99, axis=1), kind="stable").argsort() for own in heads]
    order = np.argsort(np.min(ranks, axis=0), kind="stable")
    return series[:, order[: math.ceil(share * len(order))]]


@cache  # a comparison plans each detector many times
@torch.no_grad()
def shape_on_noise(design_json: str, tile_type: Callable[..., Tile], *waveform: Any) -> tuple[int, ...]:
    """The shape of an example, found by running the detector's parts on two windows of noise."""
    design = Design.model_validate_json(design_json)
    tile = tile_type(np.empty(0), slice(0, 1), *waveform)
    size = (len(design.polarisations or [None]), design.fewest_cells, tile.windows(design.window).pulses_of(0, 2).stop)
    try:
        examples = design.describer()(replace(tile, iq=white(np.random.default_rng(0), size)), np.ones((1, 2), bool))
        if design.is_network:
            network = design.model_copy(update={"example_shape": examples.shape[1:]}).network()
            logits = network(torch.tensor(examples).repeat_interleave(2 // len(examples), dim=0))
            if not design.has_long_head and logits.shape != (2, 2):
                raise ValueError(f"it gives the shape {tuple(logits.shape)} for two windows, not two logits for each")
        elif not design.learns and examples.shape != (2, 1):
            raise ValueError("it measures several values, but has no fit and scorer")
    except Exception as error:  # it may be another package's code
        features = f" on {design.features.name} features" if design.features else ""
        raise UsageError(
            f"detector: {design.detector.name}{features} fails on a window of {design.window.length_s:g} s at "
            f"{tile.sample_rate:g} Hz ({type(error).__name__}: {str(error).partition(chr(10))[0]}). Change one of them."
        ) from error
    return examples.shape[1:]


def one_cell(tile: Tile, row: int, neighbour_cells: int) -> Tile:
    """A copy of the cell `row` among those that `tile` scores, with its neighbours."""
    cell = range(tile.iq.shape[1])[tile.cells_to_score][row]
    first = max(cell - neighbour_cells, 0)
    iq = tile.iq[:, first : cell + neighbour_cells + 1].copy()
    return replace(tile, iq=iq, cells_to_score=slice(cell - first, cell - first + 1))
