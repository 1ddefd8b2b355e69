"""The detector that measures each window, and may score the measures by what it has fitted."""

import numpy as np

from clutterlib.detectors.interface import Classifier, Needs, State, Statistic, Tile
from clutterlib.features.windows import WindowSpec


def vectors_of(statistic: Statistic, window: WindowSpec, tile: Tile) -> np.ndarray:
    """Float32 (cells to score, windows, values); not finite where a cell or all its references are dead."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.atleast_3d(statistic.measure(tile, window.at(tile.prf))).astype(np.float32)


class StatisticDetector:
    def __init__(self, statistic: Statistic, needs: Needs, state: State) -> None:
        self.window, self.polarisations = needs.window, needs.polarisations
        self.neighbour_cells, self.fewest_cells = needs.neighbour_cells, needs.fewest_cells
        self.statistic = statistic
        self._scorer = statistic.scorer(state) if isinstance(statistic, Classifier) else np.ravel

    def score(self, tile: Tile) -> np.ndarray:
        vectors = vectors_of(self.statistic, self.window, tile)
        return self.judge(vectors.reshape(-1, vectors.shape[-1])).reshape(vectors.shape[:2])

    def judge(self, examples: np.ndarray) -> np.ndarray:
        scores, finite = np.full(len(examples), np.nan, np.float32), np.isfinite(examples).all(axis=1)
        if finite.any():
            scores[finite] = self._scorer(examples[finite].astype(float))
        return scores
