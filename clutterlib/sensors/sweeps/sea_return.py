"""The sea's own return in thresholded video. It is as wide and as steady as land, but it lies all round the radar."""

import numpy as np
import scipy

BEARINGS = 12
SMOOTHED_PIXELS = 17  # along range, so that a trough doesn't end it
LEAST_INNER_SHARE, LEAST_SHARE = 0.3, 0.03  # of the pixels that it lights: at its nearest, and at its edge
FARTHEST_OVER_USUAL = 2.0  # where it seems to reach farther, it has run into land


def sea_return(is_lit: np.ndarray) -> np.ndarray:
    """Which of a turn's pixels, (rows, pixels), lie within it."""
    first = int(is_lit.any(axis=0).argmax())  # video is blank while the pulse goes out
    lit = scipy.ndimage.uniform_filter(
        is_lit[:, first:].astype(np.float32), (len(is_lit) // BEARINGS, SMOOTHED_PIXELS), mode=("wrap", "nearest")
    )
    if first > is_lit.shape[1] / 8 or np.quantile(lit[:, :SMOOTHED_PIXELS].max(axis=1), 0.4) < LEAST_INNER_SHARE:
        return np.zeros(is_lit.shape, bool)
    reach = np.logical_and.accumulate(lit > LEAST_SHARE, axis=1).sum(axis=1)
    reach = np.minimum(reach, FARTHEST_OVER_USUAL * np.median(reach))
    return np.arange(is_lit.shape[1]) < first + reach[:, None]
