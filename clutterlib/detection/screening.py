"""Keeping targets and land out of the clutter that sets a threshold. It goes by scores, never by truth."""

import numpy as np
from scipy import ndimage

from clutterlib.detection.integration import integrate
from clutterlib.detection.pool import Pool
from clutterlib.features.windows import Windows

STEADY_S, STEADY_PFA = 4.0, 1e-2
BRIEF_S, BRIEF_PFA = 1.0, 1e-4  # for a boat that crosses a cell too quickly to lift the longer mean
PIECE_S = 16.0
MIN_CLEAN_CELLS = 5


def clutter_only(scores: np.ndarray, windows: Windows, model: Pool) -> np.ndarray:
    """One block's `scores`, (cells, windows), with NaN wherever a target shows or may spill.

    A target shows where a mean score exceeds what single windows of clutter rarely reach, both in
    the model's seas and in this one. A mean is used so that sea spikes stay in: they are clutter.
    """
    if np.isnan(scores).all():
        return scores
    floor = model.threshold(STEADY_PFA).value
    level = max(floor, _sea_level(scores, windows, floor))
    steady_length, brief_length = windows.within(STEADY_S), windows.within(BRIEF_S)
    steady, lengths = integrate(scores, steady_length)
    shows = (steady > level) & (lengths > 2 * brief_length)
    shows |= integrate(scores, brief_length)[0] > max(model.threshold(BRIEF_PFA).value, level)
    nearby = ndimage.maximum_filter(shows, (3, 2 * steady_length + 1))

    # A target that shows once is probably there all along, below the level.
    height = np.where(shows, steady, -np.inf).max(axis=1)
    peaks = shows.any(axis=1) & (height == ndimage.maximum_filter1d(height, 3))
    suspect = shows.any(axis=1) | ndimage.maximum_filter1d(peaks, 3)
    if np.count_nonzero(~suspect & np.isfinite(scores).any(axis=1)) < MIN_CLEAN_CELLS:
        # Unless it is a boat that crossed nearly every cell: then the rest of their time is needed.
        suspect = nearby.mean(axis=1) > 0.5
    return np.where(nearby | suspect[:, None], np.nan, scores)


def _sea_level(scores: np.ndarray, windows: Windows, floor: float) -> float:
    """The highest score that a quiet piece of this sea reaches."""
    scores = scores[np.isfinite(scores).any(axis=1)]
    sea = np.nanmedian(scores, axis=1) < floor
    if np.count_nonzero(sea) >= 3:  # else all cells look like targets: a fault that they share
        scores = scores[sea]
    starts = np.arange(0, max(scores.shape[1] - windows.within(PIECE_S), 0) + 1, windows.within(PIECE_S))
    return float(np.nanquantile(np.fmax.reduceat(scores, starts, axis=1), 0.25))
