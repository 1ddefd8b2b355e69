"""What thresholds, scans and reports know of a detector, and what a plug-in provides to make one."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Protocol, runtime_checkable

import numpy as np
from torch import nn

from clutterlib.sensors.sonar.records import Records
from clutterlib.sensors.tile import Tile
from clutterlib.sensors.windows import Windows, WindowSpec

# What a detector has learned: plain arrays, which a bundle stores.
State = dict[str, np.ndarray]


class Needs(Protocol):
    """What must be read for a detector."""

    @property
    def window(self) -> WindowSpec: ...

    @property
    def kind(self) -> str:
        """radar, sonar or table."""

    @property
    def records(self) -> Records | None:
        """A sonar model's."""

    @property
    def polarisations(self) -> tuple[str, ...] | None:
        """Scored together, in this order. None: each polarisation of a recording, on its own."""

    @property
    def neighbour_cells(self) -> int:
        """Wanted on each side of a scored cell. There are fewer at the ends of a recording."""

    @property
    def fewest_cells(self) -> int:
        """That a recording must have."""


class Detector(ABC):
    """Maps a tile to scores. A window's score must not depend on where the tile was cut.

    A detector has the `Needs` of the design that it is built from.
    """

    def __init__(self, needs: Needs) -> None:
        self.window = needs.window
        self.kind = needs.kind
        self.records = needs.records
        self.polarisations = needs.polarisations
        self.neighbour_cells = needs.neighbour_cells
        self.fewest_cells = needs.fewest_cells

    @abstractmethod
    def score(self, tile: Tile) -> np.ndarray:
        """Float32 (cells to score, windows); higher is more like a target. Logits, which never saturate."""

    @abstractmethod
    def judge(self, examples: np.ndarray) -> np.ndarray:
        """The scores, (n,), of windows that have already been turned into examples, (n, ...)."""


@runtime_checkable
class Features(Protocol):
    """A plug-in that turns windows into the input of a network or a learner. `kind` may say whose windows."""

    def build(self, *, pulses: int, prf: float, carrier: float) -> nn.Module:
        """A fixed map from complex64 (batch, polarisations, pulses) to float32 (batch, channels, ...)."""


@runtime_checkable
class RecordFeatures(Protocol):
    """Features of a sonar's records, which are built from the band and the record's length."""

    def build_for_records(self, records: Records) -> nn.Module:
        """A fixed map from complex64 baseband (batch, 1, bins) to float32 (batch, ...)."""


@runtime_checkable
class Network(Protocol):
    """A plug-in detector that is trained by gradient descent. `features` may name its default features."""

    def build(self, shape: tuple[int, ...]) -> nn.Module:
        """A map from (batch, *shape) to logits (batch, 2). If it has `folded()`, scans use what that returns."""


@runtime_checkable
class Statistic(Protocol):
    """A plug-in detector that measures each window. It may declare `neighbour_cells` and `fewest_cells`."""

    def measure(self, tile: Tile, windows: Windows) -> np.ndarray:
        """Scores, (cells to score, windows). A `Learner` gives vectors, with a third axis of values."""


@runtime_checkable
class Learner(Protocol):
    """A plug-in detector that is fitted to vectors: its own measures, a window's features, or a table's rows."""

    def fit(self, vectors: np.ndarray, is_target: np.ndarray) -> State:
        """Learns from (n, values) and (n,), which come in a random order."""

    def scorer(self, state: State) -> Callable[[np.ndarray], np.ndarray]:
        """A map from vectors (n, values) to scores (n,)."""
