"""False-alarm control: the threshold that clutter scores exceed at a chosen rate."""

import math
from typing import NamedTuple

import numpy as np

# An order statistic is trusted while it has this many independent scores above it.
MIN_EXCEEDANCES = 2.0
TAIL_SCORES = 18  # independent scores that the tail model is fitted to,
LARGEST_TAIL = 0.25  # unless they would be more than this share


class Threshold(NamedTuple):
    value: float
    extrapolated: bool


def at_rank(rising: np.ndarray, rank: float) -> float:
    """The value at a fractional index of a sorted array. It is `np.quantile` without that function's fixed cost."""
    rank = min(max(rank, 0), len(rising) - 1)
    low, high = float(rising[math.floor(rank)]), float(rising[math.ceil(rank)])
    return low + rank % 1 * (high - low)


def threshold_from(scores: np.ndarray, pfa: float, *, dependence: float, shape: float = 0.0) -> Threshold:
    """The level that further scores like `scores`, (n,), exceed with probability `pfa`.

    `dependence` is how many consecutive scores count as one independent one.

    With enough scores this is the k-th largest, whose mean Pfa is k / (n + 1). Beyond them the tail
    is taken as exponential above a level u that a share p of the scores exceed, by s on average:

        threshold = u + s m ((p / pfa)^(1/m) − 1)

    That is the cell-averaging CFAR rule for m independent excesses. It allows for the error in s,
    which the plain u + s ln(p / pfa) does not. A tail that is known to be heavier has a Pareto `shape` ξ above 0.
    Then 1/m becomes 1/m + ξ, and s becomes s (1 − ξ).
    """
    independent = len(scores) / dependence
    scores = np.sort(scores)
    lowest_pfa = min(MIN_EXCEEDANCES / independent, LARGEST_TAIL)
    measured = at_rank(scores, (1 - max(pfa, lowest_pfa)) * (len(scores) + 1) - 1)
    if pfa >= lowest_pfa:
        return Threshold(measured, extrapolated=False)
    share = min(TAIL_SCORES / independent, LARGEST_TAIL)
    level = at_rank(scores, (1 - share) * (len(scores) - 1))
    mean_excess = np.mean(scores[scores >= np.float64(level)], dtype=float) - level
    exponent = 1 / (share * independent) + shape
    modelled = level + mean_excess * (1 - shape) * ((share / pfa) ** exponent - 1) / exponent
    # Never below the last measured level, so that a lower Pfa never gives a lower threshold.
    return Threshold(max(float(modelled), measured), extrapolated=True)


def paper_threshold(scores: np.ndarray, pfa: float) -> Threshold:
    """Ni et al.'s rule: the ⌊pfa × n⌋-th largest score, or the largest where there are too few."""
    return Threshold(float(np.sort(scores)[-max(int(pfa * len(scores)), 1)]), extrapolated=False)
