"""What thresholds, scans and reports know of a detector, and what a plug-in provides to make one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
from torch import nn

from clutterlib.features.windows import Windows, WindowSpec

# What a detector has learned: plain arrays, which a bundle stores.
State = dict[str, np.ndarray]


@dataclass(frozen=True)
class Tile:
    """A piece of a corrected recording that starts and ends on a window's edge."""

    iq: np.ndarray  # complex64 (polarisations, cells, pulses); finite, and zero where a cell is dead
    prf: float
    carrier: float
    cells_to_score: slice  # of the cell axis; the other cells are there as neighbours


class Needs(Protocol):
    """What must be read for a detector."""

    @property
    def window(self) -> WindowSpec: ...

    @property
    def polarisations(self) -> tuple[str, ...] | None:
        """Scored together, in this order. None: each polarisation of a recording, on its own."""

    @property
    def neighbour_cells(self) -> int:
        """Wanted on each side of a scored cell. There are fewer at the ends of a recording."""

    @property
    def fewest_cells(self) -> int:
        """That a recording must have."""


class Detector(Needs, Protocol):
    """Maps a tile to scores. A window's score must not depend on where the tile was cut."""

    def score(self, tile: Tile) -> np.ndarray:
        """Float32 (cells to score, windows); higher is more like a target. Logits, which never saturate."""

    def judge(self, examples: np.ndarray) -> np.ndarray:
        """The scores, (n,), of windows that have already been turned into examples, (n, ...)."""


@runtime_checkable
class Features(Protocol):
    """A plug-in that turns windows into a network's input."""

    def build(self, *, pulses: int, prf: float, carrier: float) -> nn.Module:
        """A fixed map from complex64 (batch, polarisations, pulses) to float32 (batch, channels, ...)."""


@runtime_checkable
class Network(Protocol):
    """A plug-in detector that is trained by gradient descent. `features` may name its default features."""

    def build(self, shape: tuple[int, ...]) -> nn.Module:
        """A map from (batch, *shape) to logits (batch, 2). If it has `folded()`, scans use what that returns."""


@runtime_checkable
class Statistic(Protocol):
    """A plug-in detector that measures each window. It may declare `neighbour_cells` and `fewest_cells`."""

    def measure(self, tile: Tile, windows: Windows) -> np.ndarray:
        """Scores, (cells to score, windows). For a `Classifier`, vectors, (cells to score, windows, values)."""


@runtime_checkable
class Classifier(Statistic, Protocol):
    """A statistic whose vectors are scored by something that it has fitted."""

    def fit(self, vectors: np.ndarray, is_target: np.ndarray) -> State:
        """Learns from (n, values) and (n,), which come in a random order."""

    def scorer(self, state: State) -> Callable[[np.ndarray], np.ndarray]:
        """A map from vectors (n, values) to scores (n,)."""
