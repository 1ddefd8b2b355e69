"""The interface of a detector, and the four kinds of plug-in that a detector is built from.

A plug-in is a dataclass whose fields are its options. It may set `kind`, such as "radar", to refuse other sensors.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
import torch
from torch import nn

from clutterlib.sensors.sonar.records import Records
from clutterlib.sensors.tile import Tile, Windows, WindowSpec

# What a detector has learned: plain arrays, which a bundle stores.
State = dict[str, np.ndarray]

LONG_WINDOWS = 13  # the consecutive windows that a long head sees at once: 2.048 s, with the usual window and hop


class Heads(NamedTuple):
    """The output of a network with a long head: logits of target over clutter."""

    window: torch.Tensor  # (batch, windows)
    long: torch.Tensor  # (batch, windows − 12), for the run of windows that starts at each


class Needs(Protocol):
    """What a detector needs from a recording: its windows, polarisations and cells."""

    @property
    def window(self) -> WindowSpec:
        """The length and the hop of the windows that it scores."""

    @property
    def kind(self) -> str:
        """ "radar", "sonar" or "table"."""

    @property
    def records(self) -> Records | None:
        """The record length and band of a sonar model; None for other models."""

    @property
    def polarisations(self) -> tuple[str, ...] | None:
        """Those that are scored together, in this order. With None, each polarisation is scored alone."""

    @property
    def neighbour_cells(self) -> int:
        """How many cells it wants on each side of a scored cell. The outermost cells have fewer."""

    @property
    def fewest_cells(self) -> int:
        """The fewest cells that a recording must have."""

    @property
    def needs_phase(self) -> bool:
        """Whether it can't score a radar's amplitudes."""


class Detector(ABC):
    """Maps a tile to scores. A window's score must not depend on where the tile was cut.

    A detector has the `Needs` of the design that it is built from.
    """

    has_long_head = False
    device = torch.device("cpu")  # that it computes on

    def __init__(self, needs: Needs) -> None:
        self.window = needs.window
        self.kind = needs.kind
        self.records = needs.records
        self.polarisations = needs.polarisations
        self.neighbour_cells = needs.neighbour_cells
        self.fewest_cells = needs.fewest_cells
        self.needs_phase = needs.needs_phase

    @abstractmethod
    def score(self, tile: Tile) -> np.ndarray:
        """Float32 (cells to score, windows); higher is more like a target. Logits, which never saturate."""

    def score_heads(self, tile: Tile) -> np.ndarray:
        """(2, cells to score, windows): `score`, and the long head's score of the 13 windows from each one on.

        That is NaN where the tile ends sooner, and everywhere if there is no long head.
        """
        score = self.score(tile)
        return np.stack([score, np.full_like(score, np.nan)])

    @abstractmethod
    def judge(self, examples: np.ndarray) -> np.ndarray:
        """The score of each window in examples, (n, ...). That is (n,), or (n, 13) if there is a long head."""


@runtime_checkable
class Features(Protocol):
    """A plug-in that turns windows into the input of a network or a learner.

    Example:
        >>> @dataclass
        ... class Magnitude:
        ...     def build(self, *, pulses, prf, carrier):
        ...         return Abs()  # a torch module whose forward is `iq.abs()`
    """

    def build(self, *, pulses: int, prf: float, carrier: float) -> nn.Module:
        """Builds the feature map for one radar.

        Args:
            pulses: The length of a window. For a sonar, the in-band bins of a record.
            prf: The pulse rate in Hz. For a sonar, the width of the band.
            carrier: The carrier in Hz. For a sonar, the lowest frequency of the band.

        Returns:
            A fixed module, from complex64 (batch, polarisations, pulses) to float32 (batch, channels, ...).
        """


@runtime_checkable
class RecordFeatures(Protocol):
    """Features for sonar alone, which are built from the band and the record's length."""

    def build_for_records(self, records: Records) -> nn.Module:
        """A fixed map from complex64 baseband (batch, 1, bins) to float32 (batch, ...)."""


@runtime_checkable
class Network(Protocol):
    """A plug-in detector that is trained by gradient descent. An attribute `features` may name its default features.

    Example:
        >>> @dataclass
        ... class Linear:
        ...     def build(self, shape):
        ...         return nn.Sequential(nn.Flatten(), nn.Linear(math.prod(shape), 2))
    """

    def build(self, shape: tuple[int, ...]) -> nn.Module:
        """Builds the network, with random weights.

        Args:
            shape: The shape of one example.

        Returns:
            A module from (batch, *shape) to logits (batch, 2): clutter, then target. If it has `folded()`, scans use
            what that returns.
        """


@runtime_checkable
class Statistic(Protocol):
    """A plug-in detector that measures each window. It may declare `neighbour_cells` and `fewest_cells`.

    Example:
        >>> @dataclass
        ... class Steadiness:
        ...     def measure(self, tile, windows):
        ...         amplitude = np.abs(windows.cut(tile.iq[0, tile.cells_to_score]))
        ...         return amplitude.mean(-1) / amplitude.std(-1)
    """

    def measure(self, tile: Tile, windows: Windows) -> np.ndarray:
        """Measures every window of the cells to score.

        Args:
            tile: The corrected samples. `tile.iq` is (polarisations, cells, pulses), and `tile.cells_to_score` is a
                slice of its cells. A radar's tile also has `prf` and `carrier`, in Hz.
            windows: Its `cut` views (..., pulses) as (..., windows, length).

        Returns:
            Scores, (cells to score, windows); higher is more like a target. A `Learner` returns vectors instead, with a
            third axis of values.
        """


@runtime_checkable
class Learner(Protocol):
    """A plug-in detector that is fitted to vectors: its own measures, a window's features, or a table's rows.

    Example:
        >>> @dataclass
        ... class NearestMean:
        ...     def fit(self, vectors, is_target):
        ...         return {"direction": vectors[is_target].mean(0) - vectors[~is_target].mean(0)}
        ...     def scorer(self, state):
        ...         return lambda vectors: vectors @ state["direction"]
    """

    def fit(self, vectors: np.ndarray, is_target: np.ndarray) -> State:
        """Learns from labelled examples, which come in a random order.

        Args:
            vectors: The examples, (n, values).
            is_target: Their labels, bool (n,).

        Returns:
            Named NumPy arrays, which a bundle stores.
        """

    def scorer(self, state: State) -> Callable[[np.ndarray], np.ndarray]:
        """Builds the scoring function.

        Args:
            state: The arrays that `fit` returned.

        Returns:
            A function from vectors (n, values) to scores (n,).
        """
