"""Quantiles of many short rows at once, where NaN stands for a missing value."""

from collections.abc import Sequence

import numpy as np


def row_quantiles(values: np.ndarray, share: float) -> np.ndarray:
    """Of each row's numbers; NaN for a row with none. NumPy's `nanquantile` goes row by row, and warns."""
    return several_row_quantiles(values, (share,))[:, 0]


def several_row_quantiles(values: np.ndarray, shares: Sequence[float]) -> np.ndarray:
    """As `row_quantiles`, as (rows, shares)."""
    rank = np.rint(np.array(shares) * (np.isfinite(values).sum(axis=1, keepdims=True) - 1)).astype(int)
    return np.take_along_axis(np.sort(values, axis=1), rank, axis=1)


def row_medians(values: np.ndarray) -> np.ndarray:
    """As `row_quantiles`, but midway between the two middle numbers where their count is even."""
    count = np.isfinite(values).sum(axis=1, keepdims=True)
    middle = np.hstack([(count - 1) // 2, count // 2])
    return np.take_along_axis(np.sort(values, axis=1), middle, axis=1).mean(axis=1)
