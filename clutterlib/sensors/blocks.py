"""Cutting a recording's time into blocks of one size, or into the runs of a mask."""

import numpy as np


def even_edges(length: int, blocks: float) -> np.ndarray:
    """The edges of about `blocks` equal blocks, at least one, so that no short one is left at the end."""
    return np.linspace(0, length, max(round(blocks), 1) + 1).astype(int)


def runs(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Row, start and stop of each run of True along the rows of a 2-D mask."""
    rows, edges = np.nonzero(np.diff(mask, axis=1, prepend=False, append=False))
    return rows[::2], edges[::2], edges[1::2]
