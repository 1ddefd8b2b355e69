"""Labelled examples in shards that can each be made on their own, in any process, again and again."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from clutterlib.detectors.interface import Detector

# Rows of `example`, (n, *example_shape), and `label`, (n,): 1 for a target. Other columns say what a row is.
Batch = dict[str, np.ndarray]
# To the scores of clutter that nothing was trained on, (series, consecutive windows).
Calibration = Callable[[Detector], np.ndarray]


@dataclass(frozen=True)
class Shards:
    makers: list[Callable[[], Batch]]
    windows: int  # about how many they make in all


def shard_sizes(count: int, most: int) -> list[int]:
    return [min(most, count - first) for first in range(0, count, most)]


def hardest(series: np.ndarray, share: float) -> np.ndarray:
    """The series with the highest scores, so that their threshold errs on the safe side for the rest."""
    order = np.argsort(-np.quantile(series, 0.99, axis=1), kind="stable")
    return series[order[: math.ceil(share * len(series))]]
