"""The detector of the `echo` model: a small network on the equalised power in a range gate and those beside it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from clutterlib.detectors.interface import State
from clutterlib.detectors.perceptron import fit_rarities, rarities
from clutterlib.features.options import option
from clutterlib.sensors.tile import ONE_PING, Tile, Windows

MEASURES = 6  # of each layer; the first is the peak
# The network's answer stops growing for a strong echo. So a parabola is added, in the peak's log power over this.
STRONG_LOG_POWER, STRONG_SLOPE, STRONG_CURVATURE = 3.5, 4.0, 2.0


@dataclass(frozen=True)
class GateNet:
    """Its score is a rarity: −ln of the share of the training clutter that scores as high."""

    width: int = option(16, ge=1, le=1024)
    epochs: int = option(4, ge=1)

    kind = "sonar"
    takes_gates = True
    neighbour_cells = 2
    fewest_cells = 1

    def measure(self, tile: Tile, windows: Windows) -> np.ndarray:
        measures = np.empty((len(tile.iq), MEASURES, *tile.score_shape(ONE_PING)), np.float32)
        for layer, own in zip(tile.iq, measures, strict=True):
            amplitude = np.abs(layer).reshape(len(layer), -1, windows.length)
            mean = np.ones(windows.length, np.float32) / windows.length  # a product is faster than a short mean
            level = np.log(amplitude**2 @ mean + 1e-9)
            beside = np.pad(level, ((2, 2), (0, 0)))
            amplitude = amplitude[tile.cells_to_score]
            own[0] = 2 * np.log(np.maximum.reduce([amplitude[..., n] for n in range(windows.length)]) + 1e-5)
            own[1] = level[tile.cells_to_score]
            own[2] = 2 * np.log(amplitude @ mean + 1e-5)
            own[3] = np.maximum(beside[1:-3], beside[3:-1])[tile.cells_to_score]
            own[4] = np.minimum(beside[1:-3], beside[3:-1])[tile.cells_to_score]
            own[5] = (beside[:-4] + beside[4:])[tile.cells_to_score] / 2
        return np.moveaxis(measures.reshape(-1, *measures.shape[2:]), 0, -1)

    def fit(self, vectors: np.ndarray, is_target: np.ndarray) -> State:
        return fit_rarities(vectors, is_target, self.width, self.epochs)

    def scorer(self, state: State) -> Callable[[np.ndarray], np.ndarray]:
        def rarity(vectors: np.ndarray) -> np.ndarray:
            learned = rarities(state, vectors)
            over = np.maximum(np.maximum(vectors[:, 0], vectors[:, MEASURES]) - STRONG_LOG_POWER, 0)
            return learned + over * (STRONG_SLOPE + STRONG_CURVATURE * over)

        return rarity
