"""The outline of a ship in raw video. Its parts fade by turns, so only a low level holds them together."""

import numpy as np
import scipy

from clutterlib.sensors.sweeps.turns import Turn

OUTLINE_EXCESS, FEWEST_OUTLINE_PIXELS = 0.8, 16
# Crests have such outlines too, but gentler sides: few of their pixels reach this level.
BODY_EXCESS, FEWEST_BODY_PIXELS, BODY_SHARE = 1.2, 14, 0.35
HULL_SHARE = 0.2  # of an echo's brightest row. Sidelobes are fainter, in linear video
SIDELOBE_HEIGHTS = (2.8, 4.8)  # in logarithmic video, echoes between these excesses begin to show sidelobes
LOGARITHMIC_LOW = -0.57  # the excess of clutter's 10% level is under this in logarithmic video
TOUCHING = np.ones((3, 3))


def hulls_in(excess: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """The rows and the pixels of each outline that may be a ship's."""
    labels, count = scipy.ndimage.label(excess > OUTLINE_EXCESS, TOUCHING)
    area, body = (np.bincount(labels[excess > level], minlength=count + 1) for level in (OUTLINE_EXCESS, BODY_EXCESS))
    is_hull = (area >= FEWEST_OUTLINE_PIXELS) & (body >= np.maximum(FEWEST_BODY_PIXELS, BODY_SHARE * area))
    return list(scipy.ndimage.value_indices(labels * is_hull[labels], ignore_value=0).values())


def hull_share(turn: Turn, height: np.ndarray, clipped_pixels: np.ndarray) -> np.ndarray:
    """For each echo, the share of its brightest row from which a row is surely hull, and no sidelobe."""
    is_logarithmic = np.median(turn.patches[..., 0]) < LOGARITHMIC_LOW
    share = np.interp(height, SIDELOBE_HEIGHTS, (HULL_SHARE, 1 if is_logarithmic else HULL_SHARE))
    return np.where(clipped_pixels > 1, 1, share)  # sidelobes may be clipped too
