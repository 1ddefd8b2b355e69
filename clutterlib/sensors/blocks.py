"""Cutting a recording's time into blocks, or into the runs of a mask."""

import numpy as np


def fixed_blocks(whole: range, length: int, touching: range | None = None) -> list[range]:
    """Blocks of `length` from the start of `whole`; the last may be shorter. With `touching`, only those it meets.

    No edge depends on where `whole` ends, so a recording that is still growing has the same ones.
    """
    wanted = whole if touching is None else range(max(whole.start, touching.start), min(whole.stop, touching.stop))
    first = wanted.start - (wanted.start - whole.start) % length
    return [range(start, min(start + length, whole.stop)) for start in range(first, wanted.stop, length) if wanted]


def even_edges(length: int, blocks: float) -> np.ndarray:
    """The edges of about `blocks` equal blocks, at least one, so that no short one is left at the end."""
    return np.linspace(0, length, max(round(blocks), 1) + 1).astype(int)


def runs(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Row, start and stop of each run of True along the rows of a 2-D mask."""
    changes = np.diff(mask, axis=1, prepend=False, append=False)
    rows, edges = np.divmod(np.flatnonzero(changes), changes.shape[1])  # far faster than `np.nonzero` in 2-D
    return rows[::2], edges[::2], edges[1::2]
