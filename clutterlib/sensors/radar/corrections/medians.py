"""Medians across a few cells."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

FEWEST_NETWORK_COLUMNS = 2048  # with fewer, the calls of a sorting network cost more than sorting each column


def complex_median(values: np.ndarray) -> np.ndarray:
    """The median of the real parts and of the imaginary parts, along the first axis."""
    parts = np.ascontiguousarray(values.reshape(len(values), -1)).view(values.real.dtype)
    return median_of_rows(parts).view(values.dtype).reshape(values.shape[1:])


def median_of_rows(values: np.ndarray) -> np.ndarray:
    """`np.median(values, axis=0)` for finite (rows, columns), which is slow as it takes the columns one by one."""
    if values.shape[1] < FEWEST_NETWORK_COLUMNS:
        rows = list(np.sort(values, axis=0))
    else:
        rows = list(values)
        for low, high in _comparisons(len(rows)):
            rows[low], rows[high] = np.minimum(rows[low], rows[high]), np.maximum(rows[low], rows[high])
    return np.asarray((rows[(len(rows) - 1) // 2] + rows[len(rows) // 2]) / 2)


@lru_cache
def _comparisons(count: int) -> list[tuple[int, int]]:
    """The pairs that sort `count` values, by Batcher's odd-even merge sort."""

    def merge(size: int, step: int) -> Iterator[tuple[int, int]]:
        for first in range(step % size, count - step, 2 * step):
            for low in range(first, min(first + step, count - step)):
                if low // (2 * size) == (low + step) // (2 * size):
                    yield low, low + step

    sizes = [2**level for level in range((count - 1).bit_length())]
    return [pair for size in sizes for step in reversed(sizes) if step <= size for pair in merge(size, step)]
