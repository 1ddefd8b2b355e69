"""What the video's level alone says of a turn's windows. Levelling hides land, and the model looks only for points."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from clutterlib.quantiles import several_row_quantiles

SEA_SHARE = 0.2  # of a ring, that is taken to be sea
RAISED_STEPS = 7.0  # over that sea, in units of the usual step from one window to the next
FEWEST_WIDE_WINDOWS = 24
BOLD_STEPS, BOLD_WINDOWS = 4.5, 3  # over the windows around, and how many touch, where a ship may be
_MODES = ("nearest", "wrap")


class Relief(NamedTuple):
    is_raised: np.ndarray  # (gates, sectors): within a wide echo that is far over the sea, as land or rain is
    may_hold_ship: bool


def relief_of(level: np.ndarray) -> Relief:
    """`level` is the video at each window's peak, (gates, sectors), and NaN where there is none."""
    sea = several_row_quantiles(level, (SEA_SHARE,))
    steps = np.abs(level - np.roll(level, 2, axis=1))
    # The lower quartile of the steps is that of the sea, even where land fills half of the ring.
    step = 2 * several_row_quantiles(steps, (0.25,))
    step = ndimage.uniform_filter1d(np.nan_to_num(step), 5, axis=0, mode="nearest")
    with np.errstate(divide="ignore", invalid="ignore"):
        over = np.nan_to_num((level - sea) / step, nan=0, posinf=0, neginf=0)
    is_raised = _wide_echoes(over > RAISED_STEPS)
    around = ndimage.uniform_filter(over, 7, mode=_MODES)
    tame = np.minimum(over, around + BOLD_STEPS / 2)  # so that a ship doesn't hide itself
    around = ndimage.uniform_filter(tame, 7, mode=_MODES)
    usual = np.maximum(ndimage.uniform_filter(np.abs(tame - around), 9, mode=_MODES), 1)
    is_bold = ((over - around > BOLD_STEPS * usual) & ~is_raised).astype(np.float32)
    return Relief(is_raised, bool((9 * ndimage.uniform_filter(is_bold, 3, mode=_MODES) > BOLD_WINDOWS - 0.5).any()))


def _wide_echoes(is_high: np.ndarray) -> np.ndarray:
    """With the shadows among them. A boat that one window of sea parts from them is left out."""
    crowding = ndimage.uniform_filter(is_high.astype(np.float32), 5, mode=_MODES)
    patches, _ = ndimage.label(np.tile(is_high, 2))  # twice round, for land at the first bearing
    is_wide = (np.bincount(patches.ravel()) >= FEWEST_WIDE_WINDOWS)[patches]
    return (is_high & np.logical_or(*np.hsplit(is_wide, 2))) | (crowding > 0.55)
