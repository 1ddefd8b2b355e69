"""The detector of the `echo` model: a small network on the equalised power in a range gate and those beside it."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import nn

from clutterlib.detectors.interface import State
from clutterlib.features.options import option
from clutterlib.sensors.tile import ONE_PING, Tile, Windows

MEASURES = 6  # of each layer; the first is the peak
LOG_POWER_LIMITS = (-5.0, 5.0)  # of the network's inputs
# The network's answer stops growing for a strong echo. So a parabola is added, in the peak's log power over this.
STRONG_LOG_POWER, STRONG_SLOPE, STRONG_CURVATURE = 3.5, 4.0, 2.0
SCORED_AT_ONCE = 4096
BATCH = 2048
KNOTS, RAREST_SCORES = 40, 30  # of the map to rarities, and the clutter scores that lie beyond the last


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
        torch.manual_seed(0)
        layers = [nn.Linear(*sizes) for sizes in pairwise((vectors.shape[1], self.width, self.width, 1))]
        network = nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU(), layers[2])
        inputs = torch.from_numpy(_inputs(vectors))
        labels = torch.from_numpy(is_target).float()
        batches = [batch for _ in range(self.epochs) for batch in torch.randperm(len(labels)).split(BATCH)]
        optimiser = torch.optim.AdamW(network.parameters())
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=len(batches))
        for batch in batches:
            optimiser.zero_grad()
            logits = network(inputs[batch])[:, 0]
            nn.functional.binary_cross_entropy_with_logits(logits, labels[batch]).backward()
            optimiser.step()
            schedule.step()
        state = {f"weights{n}": layer.weight.detach().numpy().T.copy() for n, layer in enumerate(layers)}
        state |= {f"bias{n}": layer.bias.detach().numpy() for n, layer in enumerate(layers)}
        clutter = _logits(state, vectors[~is_target])
        rarities = np.linspace(0, np.log(len(clutter) / RAREST_SCORES), KNOTS)
        return state | {"knots": np.quantile(clutter, 1 - np.exp(-rarities)), "rarities": rarities}

    def scorer(self, state: State) -> Callable[[np.ndarray], np.ndarray]:
        knots, rarities = state["knots"], state["rarities"]
        slope = (rarities[-1] - rarities[-KNOTS // 4]) / (knots[-1] - knots[-KNOTS // 4])

        def rarity(vectors: np.ndarray) -> np.ndarray:
            logits = _logits(state, vectors)
            learned = np.interp(logits, knots, rarities) + slope * np.maximum(logits - knots[-1], 0)
            over = np.maximum(np.maximum(vectors[:, 0], vectors[:, MEASURES]) - STRONG_LOG_POWER, 0)
            return learned + over * (STRONG_SLOPE + STRONG_CURVATURE * over)

        return rarity


def _inputs(vectors: np.ndarray) -> np.ndarray:
    return vectors.astype(np.float32).clip(*LOG_POWER_LIMITS)


def _logits(state: State, vectors: np.ndarray) -> np.ndarray:
    logits = np.empty(len(vectors), np.float32)
    for first in range(0, len(vectors), SCORED_AT_ONCE):
        values = _inputs(vectors[first : first + SCORED_AT_ONCE])
        for layer in range(2):
            values = values @ state[f"weights{layer}"]
            values += state[f"bias{layer}"]
            np.maximum(values, 0, out=values)
        logits[first : first + SCORED_AT_ONCE] = values @ state["weights2"][:, 0] + state["bias2"]
    return logits
