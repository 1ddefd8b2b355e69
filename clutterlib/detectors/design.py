"""A detector's design, which is all about it but what it learns, and building the detector from it.

A job chooses a design, and a bundle stores it.
"""

from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, PositiveInt, model_validator
from torch import nn

from clutterlib.detectors.interface import (
    LONG_WINDOWS,
    Detector,
    Features,
    Learner,
    Needs,
    Network,
    RecordFeatures,
    State,
    Statistic,
)
from clutterlib.detectors.network import NetworkDetector, Transform, as_trained, for_scanning
from clutterlib.detectors.sliding import SlidingDetector, SlidingTransform
from clutterlib.detectors.sweep_net import SweepDetector, SweepNet
from clutterlib.plugins import DetectorChoice, FeaturesChoice
from clutterlib.sensors.sonar.records import Records
from clutterlib.sensors.tile import Tile, WindowSpec

Measure = Callable[[Tile], np.ndarray]  # to float32 (cells to score, windows, values)

# A tile, and which of its (cells to score, windows) are wanted, to the examples that hold them: float32 (n, *shape).
Describe = Callable[[Tile, np.ndarray], np.ndarray]


def vectors_of(statistic: Statistic, window: WindowSpec, tile: Tile) -> np.ndarray:
    """A statistic's measures, float32 (cells to score, windows, values).

    They are not finite where a cell, or all its reference cells, are dead.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.atleast_3d(statistic.measure(tile, tile.windows(window))).astype(np.float32)


class StatisticDetector(Detector):
    """Measures each window, and turns the measures into a score with `scorer`."""

    def __init__(self, measure: Measure, scorer: Callable[[np.ndarray], np.ndarray], needs: Needs) -> None:
        super().__init__(needs)
        self._measure = measure
        self._scorer = scorer

    def score(self, tile: Tile) -> np.ndarray:
        vectors = self._measure(tile)
        return self.judge(vectors.reshape(-1, vectors.shape[-1])).reshape(vectors.shape[:2])

    def judge(self, examples: np.ndarray) -> np.ndarray:
        vectors = examples.reshape(len(examples), np.prod(examples.shape[1:], dtype=int))
        scores = np.full(len(vectors), np.nan, np.float32)
        finite = np.isfinite(vectors).all(axis=1)
        if finite.any():
            scores[finite] = self._scorer((vectors if finite.all() else vectors[finite]).astype(float))
        return scores


class Design(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    kind: Literal["radar", "sonar", "sweeps", "table"]
    window: WindowSpec
    records: Records | None  # a sonar model's, unless it is for any band
    columns: tuple[str, ...] | None  # a table's
    detector: DetectorChoice
    features: FeaturesChoice | None  # unless the detector measures windows itself
    polarisations: tuple[str, ...] | None
    example_shape: tuple[PositiveInt, ...]

    @model_validator(mode="after")
    def _parts_fit(self) -> "Design":
        plugin = self.detector.create()
        if isinstance(plugin, SweepNet) != (self.kind == "sweeps"):
            raise ValueError("detector: sweep-net is the `sweeps` model's, which needs no training and takes no other")
        if self.kind == "sweeps":
            return self
        has_records = self.kind == "sonar" and not getattr(plugin, "takes_gates", False)
        if self.records and not has_records and self.kind == "sonar":
            raise ValueError(f"detector: {self.detector.name} is the `echo` model's, which needs no training")
        if (self.records is None, self.columns is None) != (not has_records, self.kind != "table"):
            raise ValueError("kind: a sonar model has records, a table's has columns, and no other has either")
        if self.features and not isinstance(self.features.create(), Features | RecordFeatures):
            raise ValueError(f"features: {self.features.name} has no build method")
        if self.columns and not isinstance(plugin, Learner):
            raise ValueError(
                f"detector: {self.detector.name} needs windows, and a table has none; use logistic, boosting or svm"
            )
        if not (self.columns or isinstance(plugin, Network | Learner if self.features else Statistic)):
            raise ValueError(
                f"detector: {self.detector.name} is neither a network or learner with features, nor a statistic"
            )
        if self.has_long_head and self.features and self.features.name != plugin.features:
            raise ValueError(f"features: {self.detector.name} takes only `{plugin.features}`")
        for key, part in (("detector", self.detector), ("features", self.features)):
            if part and (kind := getattr(part.create(), "kind", self.kind)) != self.kind:
                raise ValueError(f"{key}: {part.name} is for {kind}, and this job is for {self.kind}")
        return self

    @property
    def is_network(self) -> bool:
        return self.features is not None and isinstance(self.detector.create(), Network)

    @property
    def has_long_head(self) -> bool:
        return self.detector.name == "sliding"

    @property
    def example_windows(self) -> int:
        """How many consecutive windows one example holds. Each has its own label."""
        return LONG_WINDOWS if self.has_long_head else 1

    @property
    def learns(self) -> bool:
        return self.is_network or isinstance(self.detector.create(), Learner | SweepNet)

    @property
    def neighbour_cells(self) -> int:
        return 0 if self.features or self.columns else getattr(self.detector.create(), "neighbour_cells", 0)

    @property
    def fewest_cells(self) -> int:
        return getattr(self.detector.create(), "fewest_cells", 2) if self.neighbour_cells else 1

    @property
    def needs_phase(self) -> bool:
        return getattr((self.features or self.detector).create(), "needs_phase", True)

    @property
    def example_type(self) -> np.dtype:
        """The type in which examples are stored for training."""
        compact = self.features and getattr(self.features.create(), "fits_float16", False)
        return np.dtype(np.float16 if compact else np.float32)

    def describer(self) -> Describe:
        """The function that turns a tile's windows into examples."""
        if self.features:
            kind = SlidingTransform if self.has_long_head else Transform
            transform = kind(self.features.create(), self.window, torch.device("cpu"))
            return lambda tile, wanted: torch.cat(list(transform.batches(tile, wanted))).float().numpy()
        statistic = self.detector.create()
        return lambda tile, wanted: vectors_of(statistic, self.window, tile)[wanted]

    def network(self, state: State | None = None) -> nn.Module:
        """The network as it is trained: with the weights of `state`, or else random ones."""
        plugin = self.detector.create()
        if state is None:
            return plugin.build(self.example_shape)
        with torch.device("meta"):  # a manifest that claims a huge network allocates nothing
            shapes = {name: value.shape for name, value in plugin.build(self.example_shape).state_dict().items()}
        if shapes != {name: value.shape for name, value in state.items()}:
            raise ValueError(f"the set of weights does not fit the network {self.detector.name}")
        network = plugin.build(self.example_shape)
        network.load_state_dict({name: torch.tensor(value) for name, value in state.items()})
        return network

    def build(self, state: State, device: str, *, half: bool = False) -> Detector:
        """The detector, given what it has learned."""
        if self.features and self.is_network:
            kind = SlidingDetector if self.has_long_head else NetworkDetector
            return kind(self.network(state), self.features.create(), self, self.example_shape, device, half=half)
        plugin = self.detector.create()
        if isinstance(plugin, SweepNet):
            return SweepDetector(state, self)
        measure = (
            partial(self._features_of, self.describer()) if self.features else partial(vectors_of, plugin, self.window)
        )
        return StatisticDetector(measure, plugin.scorer(state) if self.learns else np.ravel, self)

    def _features_of(self, describe: Describe, tile: Tile) -> np.ndarray:
        grid = tile.score_shape(self.window)
        return as_trained(describe(tile, np.ones(grid, bool)), self.example_shape, tile).reshape(*grid, -1)

    def sizes(self, state: State) -> tuple[int, int]:
        """How many parameters it has as trained, and how many once it is folded for scanning."""
        if not self.is_network:
            stored = sum(value.size for value in state.values())
            return stored, stored
        network = self.network()
        trained, folded = (sum(map(torch.numel, form.parameters())) for form in (network, for_scanning(network)))
        return trained, folded


def state_of(network: nn.Module) -> State:
    """A copy of a network's weights, as NumPy arrays."""
    return {name: value.detach().cpu().numpy().copy(order="C") for name, value in network.state_dict().items()}
