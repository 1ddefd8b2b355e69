"""Nearest neighbours on eight features, after Guo and Shui (IEEE TAES, 2020)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from clutterlib.detectors.classical import measures
from clutterlib.detectors.classical.cfar import WithReferenceCells
from clutterlib.detectors.interface import State
from clutterlib.features.options import option
from clutterlib.sensors.tile import Tile
from clutterlib.sensors.windows import Windows


@dataclass(frozen=True)
class Knn(WithReferenceCells):
    """The score is the log of the inverse-distance votes of the k nearest targets over those of the k nearest clutter.

    A share of target labels among k neighbours would tie at 0 and 1, where no threshold can be set. Distance
    from the clutter also does the work of the paper's anomaly stage. Features are weighted by how well each
    parts the classes. With no reference cells they are the window's own, and its level is left out.
    """

    reference_cells: int = option(4, ge=0, le=64)
    neighbours: int = 30
    max_examples: int = 20_000  # of each class

    def __post_init__(self) -> None:
        if not 1 <= self.neighbours <= self.max_examples:
            raise ValueError("need 1 <= neighbours <= max_examples")

    def measure(self, tile: Tile, windows: Windows) -> np.ndarray:
        def features(iq: np.ndarray) -> list[np.ndarray]:
            positive = [*measures.tri_features(iq, tile.sample_rate), *measures.spectrogram_features(iq)]
            return [*map(np.log, positive), measures.amplitude_entropy(iq), measures.hurst_slope(iq)]

        values = measures.per_window(tile.iq, windows, features)
        own = values[tile.cells_to_score]
        return own - self.mean_around(values, tile) if self.reference_cells else own[..., 1:]

    def fit(self, vectors: np.ndarray, is_target: np.ndarray) -> State:
        targets, clutter = vectors[is_target][: self.max_examples], vectors[~is_target][: self.max_examples]
        spread = np.sqrt(targets.var(axis=0) + clutter.var(axis=0)) + 1e-12
        weights = np.sqrt(np.abs(targets.mean(axis=0) - clutter.mean(axis=0)) / spread) / spread
        return {"weights": weights, "targets": targets.astype(np.float32), "clutter": clutter.astype(np.float32)}

    def scorer(self, state: State) -> Callable[[np.ndarray], np.ndarray]:
        targets, clutter = (KDTree(state[name] * state["weights"]) for name in ("targets", "clutter"))
        ranks = list(range(1, min(self.neighbours, targets.n, clutter.n) + 1))

        def votes(tree: KDTree, vectors: np.ndarray) -> np.ndarray:
            return np.sum(1 / (tree.query(vectors * state["weights"], ranks)[0] + 1e-6), axis=1)

        return lambda vectors: np.log(votes(targets, vectors) / votes(clutter, vectors))
