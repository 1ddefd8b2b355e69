"""The detector that measures each window, and may score the measures by what it has fitted."""

from collections.abc import Callable

import numpy as np

from clutterlib.detectors.interface import Detector, Needs, Statistic
from clutterlib.sensors.tile import Tile
from clutterlib.sensors.windows import WindowSpec

Measure = Callable[[Tile], np.ndarray]  # to float32 (cells to score, windows, values)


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
        self._measure, self._scorer = measure, scorer

    def score(self, tile: Tile) -> np.ndarray:
        vectors = self._measure(tile)
        return self.judge(vectors.reshape(-1, vectors.shape[-1])).reshape(vectors.shape[:2])

    def judge(self, examples: np.ndarray) -> np.ndarray:
        vectors = examples.reshape(len(examples), np.prod(examples.shape[1:], dtype=int))
        scores, finite = np.full(len(vectors), np.nan, np.float32), np.isfinite(vectors).all(axis=1)
        if finite.any():
            scores[finite] = self._scorer(vectors[finite].astype(float))
        return scores
