"""A pool of clutter scores, and what it says about false alarms."""

from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from clutterlib.scanning.thresholds.clutter_runs import ClutterRuns
from clutterlib.scanning.thresholds.false_alarm_control import Threshold, threshold_from
from clutterlib.scanning.thresholds.integration import moving_means, running_sum
from clutterlib.sensors.blocks import runs

MIN_INDEPENDENT = 16  # averages that share no pulse; fewer say too little about a tail
RUN_QUANTILE = 0.9
BRIDGED_WINDOWS = 3
REMEMBERED = 32


def bridged(mask: np.ndarray) -> np.ndarray:
    """`mask` with its gaps of up to BRIDGED_WINDOWS along the last axis closed."""
    span = BRIDGED_WINDOWS + 1
    padded = np.pad(mask, [(0, 0)] * (mask.ndim - 1) + [(span, span)])
    closed = ndimage.minimum_filter1d(ndimage.maximum_filter1d(padded, span), span, origin=-1)
    return closed[..., span:-span]


class _Averages(NamedTuple):
    independent: float  # how many of them would fit without sharing a pulse
    threshold: Callable[[float], Threshold]  # for a Pfa


def _averaged(series: np.ndarray, overlap: float, length: int) -> _Averages:
    means = moving_means(series, length)
    present = np.isfinite(means)
    span = length + overlap - 1
    independent = float(present.sum() + len(runs(present)[0]) * (span - 1)) / span
    dependence = present.sum() / independent if independent else 1.0
    return _Averages(independent, lru_cache(REMEMBERED)(partial(threshold_from, means[present], dependence=dependence)))


class Pool:
    """`series` is (rows, consecutive windows), NaN where there is no score.

    `overlap` is a window's length over its hop.
    """

    def __init__(self, series: np.ndarray, overlap: float) -> None:
        self.series = series
        self.overlap = overlap
        # Bounded, as a service's callers choose the keys.
        self._averaged = lru_cache(REMEMBERED)(partial(_averaged, series, overlap))

    @cached_property
    def size(self) -> int:
        return int(np.isfinite(self.series).sum())

    def supports(self, length: int) -> bool:
        return self._averaged(length).independent >= MIN_INDEPENDENT

    def threshold(self, pfa: float, length: int = 1) -> Threshold:
        """For averages of `length` scores. Too short a pool uses fewer, whose threshold is higher."""
        while length > 1 and not self.supports(length):
            length = length * 3 // 4
        return self._averaged(length).threshold(pfa)

    @cached_property
    def clutter_runs(self) -> ClutterRuns:
        level = float(np.nanquantile(self.series, RUN_QUANTILE))
        rows, starts, stops = runs(bridged(self.series >= level))
        sums = running_sum(np.fmax(self.series - level, 0))
        areas = np.sort(sums[rows, stops] - sums[rows, starts])[::-1]
        return ClutterRuns(level, areas, len(rows) / self.size, longest=self.series.shape[1])
