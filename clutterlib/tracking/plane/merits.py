"""A finished track's merit, and how many tracks as good clutter alone would form."""

import math

import numpy as np
from scipy import special

from clutterlib.tracking.plane.plots import MOST_EXCESS, SWEEP_PLOT_SHARE, boldness_of

SEEN_SHARE = 0.6  # that the linker assumes
CONFIRMING = 4.0
SEEN_PRIOR = (2.0, 0.7)  # of the beta law of the share of its looks in which an object gives a plot
# An object's strengths, as normal deviates of clutter, have one of these means and one of these spreads.
_MEANS = np.arange(1.75, 5.6, 0.25)[:, None, None]
_SPREADS = np.array([0.25, 0.5, 1.0])[:, None]
_LEAST_DEVIATE = -special.ndtri(SWEEP_PLOT_SHARE)


def merit_of(linked_merit: float, plots: np.ndarray) -> float:
    """The linker judges each plot alone. This also counts that an object is seen steadily, and at a steady strength."""
    hits = len(plots) - 1
    misses = int(plots["look"][-1] - plots["look"][0]) - hits
    places = linked_merit - boldness_of(plots).sum() - hits * math.log(SEEN_SHARE) - misses * math.log(1 - SEEN_SHARE)
    steadiness = special.betaln(SEEN_PRIOR[0] + hits, SEEN_PRIOR[1] + misses) - special.betaln(*SEEN_PRIOR)
    return float(places + steadiness + _strengths(plots["excess"]))


def _strengths(excess: np.ndarray) -> float:
    """The log-likelihood ratio of the strengths of one object's plots, against clutter's."""
    if np.isnan(excess[0]):
        return 0.0
    deviates = -special.ndtri(SWEEP_PLOT_SHARE * np.exp(-np.minimum(excess.astype(float), MOST_EXCESS)))
    count, mean = len(deviates), deviates.mean()
    squares = count * (deviates.var() + (mean - _MEANS) ** 2)
    each = np.log(_SPREADS) + special.log_ndtr((_MEANS - _LEAST_DEVIATE) / _SPREADS) - math.log(SWEEP_PLOT_SHARE)
    ratios = (deviates @ deviates - squares / _SPREADS**2) / 2 - count * each
    return float(ratios.max() + np.log(np.exp(ratios - ratios.max()).mean()))
