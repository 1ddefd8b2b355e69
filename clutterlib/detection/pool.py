"""A pool of clutter scores, and what it says about false alarms."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from clutterlib.detection.fac import Threshold, threshold_from
from clutterlib.detection.integration import moving_means
from clutterlib.detectors.bundle import Bundle
from clutterlib.recordings.repair import runs

MIN_INDEPENDENT = 16  # averages that share no pulse; fewer say too little about a tail
RUN_QUANTILE = 0.9
BRIDGED_WINDOWS = 3


@dataclass(frozen=True)
class RunRate:
    """How clutter forms runs of scores above `level`. A run's area is its sum of excesses."""

    level: float
    mean_area: float
    per_window: float


def bridged(mask: np.ndarray) -> np.ndarray:
    """`mask` with its gaps of up to BRIDGED_WINDOWS along the last axis closed."""
    span = BRIDGED_WINDOWS + 1
    padded = np.pad(mask, [(0, 0)] * (mask.ndim - 1) + [(span, span)])
    closed = ndimage.minimum_filter1d(ndimage.maximum_filter1d(padded, span), span, origin=-1)
    return closed[..., span:-span]


class Pool:
    """`series` is (rows, consecutive windows), NaN where there is no score.

    `overlap` is a window's length over its hop.
    """

    def __init__(self, series: np.ndarray, overlap: float) -> None:
        self.series, self.overlap = series, overlap
        self._averages: dict[int, tuple[np.ndarray, float]] = {}
        self._thresholds: dict[tuple[float, int], Threshold] = {}

    @cached_property
    def size(self) -> int:
        return int(np.isfinite(self.series).sum())

    def _averaged(self, length: int) -> tuple[np.ndarray, float]:
        """All averages of `length` scores, and how many of them would fit without sharing a pulse."""
        if length not in self._averages:
            means = moving_means(self.series, length)
            present, span = np.isfinite(means), length + self.overlap - 1
            independent = (present.sum() + len(runs(present)[0]) * (span - 1)) / span
            self._averages[length] = means[present], float(independent)
        return self._averages[length]

    def supports(self, length: int) -> bool:
        return self._averaged(length)[1] >= MIN_INDEPENDENT

    def threshold(self, pfa: float, length: int = 1) -> Threshold:
        if (pfa, length) not in self._thresholds:
            means, independent = self._averaged(length)
            self._thresholds[pfa, length] = threshold_from(means, pfa, dependence=len(means) / independent)
        return self._thresholds[pfa, length]

    @cached_property
    def run_rate(self) -> RunRate:
        level = float(np.nanquantile(self.series, RUN_QUANTILE))
        above = self.series > level
        count = max(len(runs(bridged(above))[0]), 1)
        area = float(np.sum(self.series[above] - level)) / count
        return RunRate(level, max(area, 1e-6), count / self.size)


def model_pool(bundle: Bundle) -> Pool:
    window = bundle.manifest.window
    return Pool(bundle.clutter_scores, window.length_s / window.hop_s)
