"""Averaging scores over time. NaN marks an unscored window, and no average reaches across one."""

import numpy as np


def running_sum(values: np.ndarray) -> np.ndarray:
    """Along the rows, from a leading zero: column j is the sum of the values before j."""
    return np.pad(np.cumsum(values, axis=1, dtype=float), ((0, 0), (1, 0)))


def moving_means(scores: np.ndarray, length: int) -> np.ndarray:
    """Every mean of `length` consecutive scores along the rows; NaN if one of them is."""
    sums = running_sum(np.nan_to_num(scores))
    gaps = running_sum(np.isnan(scores))
    means = (sums[:, length:] - sums[:, :-length]) / length
    return np.where(gaps[:, length:] == gaps[:, :-length], means, np.nan)


def integrate(scores: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """For each window of (cells, windows): the mean of the `length` scores around it, and their number.

    Near an end or a gap the average slides inwards, so that it keeps its length and its false-alarm
    rate. It is shorter only where the whole stretch is.
    """
    index = np.arange(scores.shape[1])
    gap = np.isnan(scores)
    starts = np.maximum.accumulate(np.where(gap, index + 1, 0), axis=1)
    stops = np.minimum.accumulate(np.where(gap, index, len(index))[:, ::-1], axis=1)[:, ::-1]
    lengths = np.where(gap, 0, np.minimum(stops - starts, length))
    first = np.where(gap, 0, np.clip(index - lengths // 2, starts, stops - lengths))
    sums = running_sum(np.nan_to_num(scores))
    total = np.take_along_axis(sums, first + lengths, axis=1) - np.take_along_axis(sums, first, axis=1)
    return np.where(gap, np.nan, total / np.maximum(lengths, 1)).astype(np.float32), lengths
