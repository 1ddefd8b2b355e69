"""How the plots of clutter follow each other. Crests and spikes last, and travel at the velocity of the waves."""

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

from clutterlib.tracking.plane.plots import as_points

FASTEST_MPS = 24.0
STEP_MPS = 1.0
SMOOTHING_MPS = 2.0
LAGS = 2  # looks
MEMORY = 0.98  # from one look to the next
# Strong plots are rare by chance, and less so after a strong one. The log of that ratio grows by LASTING for each unit
# of excess, as it does for Gaussian clutter with a correlation of 0.43, and up to the excess of a strong spike.
LASTING, USUAL_EXCESS, SPIKE_EXCESS = 0.6, 0.7, 8.0
FEWEST_PLOTS = 300  # that the counts are diluted with, so that a few objects don't pass for crests
_BINS = 2 * round(FASTEST_MPS / STEP_MPS) + 1
_SPEEDS_MPS = np.hypot(*(np.indices((_BINS, _BINS)) - _BINS // 2)) * STEP_MPS
_IS_WITHIN = _SPEEDS_MPS < FASTEST_MPS
_IS_RIM = _IS_WITHIN & (_SPEEDS_MPS > 0.7 * FASTEST_MPS)


class Crests:
    """It counts pairs of plots by the velocity that would take the earlier to the later."""

    def __init__(self, look_s: float) -> None:
        self._look_s = look_s
        self._earlier = dict[int, KDTree]()  # by look
        self._pairs = np.zeros((LAGS, _BINS, _BINS))
        self._plots = np.zeros(LAGS)
        self._surplus: np.ndarray | None = None

    def add(self, look: int, place: np.ndarray) -> None:
        """The plots of the next look that no established track has taken."""
        tree = KDTree(as_points(place), balanced_tree=False)
        self._pairs *= MEMORY
        self._plots *= MEMORY
        for lag in range(1, LAGS + 1):
            if (earlier := self._earlier.get(look - lag)) is not None:
                pairs = earlier.sparse_distance_matrix(tree, FASTEST_MPS * lag * self._look_s, output_type="ndarray")
                shift = place[pairs["j"]] - earlier.data.view(complex)[pairs["i"], 0]
                bins = np.ravel_multi_index(self._bins(shift, lag), (_BINS, _BINS))
                self._pairs[lag - 1] += np.bincount(bins, minlength=_BINS**2).reshape(_BINS, _BINS)
                self._plots[lag - 1] += earlier.n
        self._earlier = {own: kept for own, kept in self._earlier.items() if own > look - LAGS} | {look: tree}
        self._surplus = None

    def persistence(self, plots: np.ndarray) -> np.ndarray:
        """For each plot of a track, the log of how much likelier clutter was to give it because of the plot before."""
        if self._surplus is None:
            chance = np.where(_IS_WITHIN, self._pairs - self._pairs[:, _IS_RIM].mean(axis=1)[:, None, None], 0)
            smooth = gaussian_filter(chance, SMOOTHING_MPS / STEP_MPS, mode="constant", axes=(1, 2)).clip(0)
            bin_m2 = (STEP_MPS * self._look_s * np.arange(1, LAGS + 1)) ** 2
            self._surplus = smooth / ((self._plots + FEWEST_PLOTS) * bin_m2)[:, None, None]
        lag = np.diff(plots["look"])
        surplus = (lag <= LAGS) * self._surplus[np.minimum(lag, LAGS) - 1, *self._bins(np.diff(plots["place"]), lag)]
        excess = np.nan_to_num(np.minimum(plots["excess"][1:], plots["excess"][:-1]), nan=USUAL_EXCESS)
        surplus *= np.exp(LASTING * (np.minimum(excess, SPIKE_EXCESS) - USUAL_EXCESS))
        return np.append(0, np.log1p(surplus / np.exp(plots["log_density"][1:])))

    def _bins(self, shift: np.ndarray, lag: np.ndarray | int) -> tuple[np.ndarray, ...]:
        steps = shift / (lag * self._look_s * STEP_MPS)
        return tuple(np.clip(np.rint([steps.real, steps.imag]).astype(int) + _BINS // 2, 0, _BINS - 1))
