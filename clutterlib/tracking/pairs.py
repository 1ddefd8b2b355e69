"""Choosing among pairs of things, without a table of all the pairs."""

import numpy as np


def pairs_within(low: np.ndarray, high: np.ndarray, rising: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every pair of an interval, from `low` to `high`, and a value of `rising` that lies in it, as their indices."""
    first = rising.searchsorted(low)
    counts = rising.searchsorted(high, "right") - first
    interval = np.arange(len(low)).repeat(counts)
    return interval, np.arange(len(interval)) + (first + counts - counts.cumsum())[interval]


def best_of_each(group: np.ndarray, value: np.ndarray) -> np.ndarray:
    """The index of the greatest value in each group, in the order of the groups."""
    order = np.lexsort((-value, group))
    is_first = np.ones(len(order), bool)
    is_first[1:] = group[order[1:]] != group[order[:-1]]
    return order[is_first]
