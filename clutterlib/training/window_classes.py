"""Which windows are target, which are clutter, and which are neither."""

import numpy as np

from clutterlib.sensors.truth import Truth
from clutterlib.sensors.windows import Windows

NEITHER, CLUTTER, TARGET = -1, 0, 1
NULL_BLOCK_S = 4.0
_ROUNDING_S = 1e-9


def window_classes(
    truth: Truth, cells: int, starts_s: np.ndarray, window_s: float, margin_s: float = 0.0
) -> np.ndarray:
    """Int8 (cells, windows), for windows that start at the rising times `starts_s`.

    A target window lies wholly in target labels and touches nothing ignored. A clutter window comes
    no nearer than `margin_s` to a label of another kind.
    """
    ends_s = starts_s + window_s

    def covered(*kinds: str, margin_s: float | None = None) -> np.ndarray:
        """The windows inside these labels or, given a margin, touching them."""
        spans: list[tuple[int, float, float]] = []
        for cell, start, end in sorted((x.cell, x.start_s, x.end_s) for x in truth.labels if x.label in kinds):
            if spans and spans[-1][0] == cell and start <= spans[-1][2]:  # adjoining labels are one
                _, start, earlier_end = spans.pop()
                end = max(end, earlier_end)
            spans.append((cell, start, end))
        mask = np.zeros((cells, len(starts_s)), bool)
        for cell, start, end in spans:
            if margin_s is None:
                first, stop = starts_s.searchsorted(start - _ROUNDING_S), ends_s.searchsorted(end + _ROUNDING_S)
            else:
                reach = margin_s - _ROUNDING_S
                first, stop = ends_s.searchsorted(start - reach), starts_s.searchsorted(end + reach)
            mask[cell : cell + 1, first:stop] = True
        return mask

    clutter = ~covered("target", "ignore", "spill", margin_s=margin_s)
    if any(label.label == "clutter" for label in truth.labels):
        clutter &= covered("clutter")
    target = covered("target") & ~covered("ignore", margin_s=0)
    return np.select([target, clutter], [TARGET, CLUTTER], NEITHER).astype(np.int8)


def null_classes(classes: np.ndarray, windows: Windows, rng: np.random.Generator) -> np.ndarray:
    """Clutter alone, with a coin's toss as the label of each cell's every 4 s. There is nothing in it to find.

    Blocks are shorter in a recording too short to have 16, and are never under two windows long.
    """
    starts = np.arange(classes.shape[1]) * windows.hop
    block = max(min(round(NULL_BLOCK_S * windows.prf), starts[-1] // 16), 2 * windows.length)
    first, last = starts // block, (starts + windows.length - 1) // block
    tossed = rng.integers(0, 2, (len(classes), first[-1] + 1), np.int8)[:, first]
    return np.where((classes == CLUTTER) & (first == last), tossed, np.int8(NEITHER))
