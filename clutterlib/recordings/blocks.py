"""Cutting a recording's time into blocks of one size."""

import numpy as np


def even_edges(length: int, blocks: float) -> np.ndarray:
    """The edges of about `blocks` equal blocks, at least one, so that no short one is left at the end."""
    return np.linspace(0, length, max(round(blocks), 1) + 1).astype(int)
