"""How many tracks of a given merit clutter alone would form in the plane, judged by the same recordings' tracks.

Were clutter's plots independent, a merit would be a true log-likelihood ratio, and the number of tracks above it would
fall as e^−merit. Crests and spikes last, so it falls more slowly, and how slowly is fitted. The tracks are taken as a
mixture of clutter's and of some objects', so that many faint objects don't pass for heavy clutter.
"""

import math

import numpy as np
from scipy import special

LEAST_MERIT = 4.0  # of the tracks that are fitted
TRACKS_A_PLOT = 0.001  # above that merit, if plots are independent
PRIOR_TRACKS = 1.5  # that this rate counts for
MOST_FITTED = 150  # of clutter's best tracks
# The excess of a merit follows a generalised Pareto law, with one of these scales and one of these shapes.
_SCALES = np.geomspace(0.9, 6, 24)[:, None, None, None]
_SHAPES = np.array([0.002, 0.02, 0.04, 0.07, 0.1, 0.15, 0.2])[:, None, None]
SCALE_SPREAD, SHAPE_SPREAD = 0.3, 0.06  # what is believed at first, of the scale's log and of the shape
_RATES = np.geomspace(0.02, 50, 40)[:, None]  # of clutter's tracks, as multiples of a first guess
_OBJECTS = np.array([0.1, 1, 3, 10, 30, 100])  # the mean number of objects among the tracks
OBJECT_EXCESS = 20.0  # the median of their merits' excesses
HIGHEST_EXCESS = 60.0  # that any clutter is fitted to


def least_merit_listed(plots: float) -> float:
    """No track with less merit is rarer than one among this many plots, however mild the clutter is."""
    return LEAST_MERIT + math.log(max(plots * TRACKS_A_PLOT / 4, 1))


class PlaneClutter:
    """`merits` are those of all the tracks, objects' too, that were formed from so many `plots`."""

    def __init__(self, merits: np.ndarray, plots: float) -> None:
        merits = np.sort(merits[(merits > LEAST_MERIT) & (merits < LEAST_MERIT + HIGHEST_EXCESS)])[::-1]
        self._merits = merits
        # Objects may outnumber the best tracks of clutter, so those that no mild clutter would give are not counted.
        fitted = MOST_FITTED + int(np.sum(merits > least_merit_listed(plots) + 12))
        self._least = merits[fitted] if len(merits) > fitted else LEAST_MERIT
        excess = merits[:fitted] - self._least
        usual = max(plots, 100) * TRACKS_A_PLOT
        self._tracks = _RATES * min(math.sqrt(usual * (len(excess) + 1)), MOST_FITTED)
        log_prior = -0.5 * (np.log(_SCALES) / SCALE_SPREAD) ** 2 - _SHAPES / SHAPE_SPREAD
        if len(merits) <= fitted:
            log_prior = log_prior - 0.5 * PRIOR_TRACKS * np.log(self._tracks / usual) ** 2
        log_posterior = log_prior - self._tracks - _OBJECTS * _object_share(HIGHEST_EXCESS)
        values, counts = np.unique(np.round(4 * np.sqrt(excess) * 2) / 8, return_counts=True)
        for value, count in zip(values**2, counts, strict=True):
            clutter = self._tracks * _share_above(value) / (_SCALES + _SHAPES * value)
            objects = _OBJECTS * OBJECT_EXCESS / (OBJECT_EXCESS + value) ** 2
            log_posterior = log_posterior + count * np.log(clutter + objects)
        self._weights = (special.softmax(log_posterior) * self._tracks).sum(axis=(2, 3), keepdims=True)

    def expected_false(self, merit: float) -> float:
        if merit <= self._least:
            return float(max(np.sum(self._merits >= merit), self._weights.sum()))
        return float(np.sum(self._weights * _share_above(merit - self._least)))


def _share_above(excess: float) -> np.ndarray:
    return np.asarray((1 + _SHAPES * excess / _SCALES) ** (-1 / _SHAPES))


def _object_share(excess: float) -> float:
    return excess / (OBJECT_EXCESS + excess)
