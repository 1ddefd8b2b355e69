"""A small network on a vector of measures, which is trained in torch and scores in NumPy, as a rarity."""

from itertools import pairwise

import numpy as np
import torch
from torch import nn

from clutterlib.detectors.interface import State

SCORED_AT_ONCE = 4096
BATCH = 2048
INPUT_LIMITS = (-5.0, 5.0)  # of the measures that `fit_rarities` and `rarities` take
KNOTS, RAREST_SCORES = 40, 30  # of the map to rarities, and the clutter scores that lie beyond the last


def fit_rarities(vectors: np.ndarray, is_target: np.ndarray, width: int, epochs: int) -> State:
    """One network, and the map from its logits to rarities."""
    inputs = _clipped(vectors)
    state = fit_perceptron(inputs, is_target, width, epochs)
    return state | rarity_map(logits_of(state, inputs[~is_target]))


def rarities(state: State, vectors: np.ndarray) -> np.ndarray:
    """With what `fit_rarities` has learned."""
    return rarity_of(state, logits_of(state, _clipped(vectors)))


def _clipped(vectors: np.ndarray) -> np.ndarray:
    return vectors.astype(np.float32).clip(*INPUT_LIMITS)


def fit_perceptron(vectors: np.ndarray, is_target: np.ndarray, width: int, epochs: int) -> State:
    """Two hidden layers of `width`, on float32 (examples, measures)."""
    torch.manual_seed(0)
    layers = [nn.Linear(*sizes) for sizes in pairwise((vectors.shape[1], width, width, 1))]
    network = nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU(), layers[2])
    inputs = torch.from_numpy(vectors)
    labels = torch.from_numpy(is_target).float()
    batches = [batch for _ in range(epochs) for batch in torch.randperm(len(labels)).split(BATCH)]
    optimiser = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=len(batches))
    for batch in batches:
        optimiser.zero_grad()
        logits = network(inputs[batch])[:, 0]
        nn.functional.binary_cross_entropy_with_logits(logits, labels[batch]).backward()
        optimiser.step()
        schedule.step()
    state = {f"weights{n}": layer.weight.detach().numpy().T.copy() for n, layer in enumerate(layers)}
    return state | {f"bias{n}": layer.bias.detach().numpy() for n, layer in enumerate(layers)}


def logits_of(state: State, vectors: np.ndarray) -> np.ndarray:
    logits = np.empty(len(vectors), np.float32)
    for first in range(0, len(vectors), SCORED_AT_ONCE):
        values = vectors[first : first + SCORED_AT_ONCE]
        for layer in range(2):
            values = values @ state[f"weights{layer}"]
            values += state[f"bias{layer}"]
            np.maximum(values, 0, out=values)
        logits[first : first + SCORED_AT_ONCE] = values @ state["weights2"][:, 0] + state["bias2"]
    return logits


def rarity_map(clutter_logits: np.ndarray) -> State:
    steps = np.linspace(0, np.log(len(clutter_logits) / RAREST_SCORES), KNOTS)
    return {"knots": np.quantile(clutter_logits, 1 - np.exp(-steps)), "rarities": steps}


def rarity_of(state: State, logits: np.ndarray) -> np.ndarray:
    """−ln of the share of the training clutter that has as high a logit."""
    knots, steps = state["knots"], state["rarities"]
    slope = (steps[-1] - steps[-KNOTS // 4]) / (knots[-1] - knots[-KNOTS // 4])
    return np.interp(logits, knots, steps) + slope * np.maximum(logits - knots[-1], 0)
