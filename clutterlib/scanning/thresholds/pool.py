"""Pools of clutter scores, and the thresholds that they set. A model has a pool of its own."""

from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from clutterlib.detectors.bundle import Bundle
from clutterlib.detectors.interface import LONG_WINDOWS
from clutterlib.scanning.thresholds.clutter_runs import ClutterRuns
from clutterlib.scanning.thresholds.false_alarm_control import Threshold, threshold_from
from clutterlib.scanning.thresholds.integration import moving_means, running_sum
from clutterlib.sensors.blocks import runs
from clutterlib.sensors.kinds import SENSORS
from clutterlib.units import nyquist_mps

MIN_INDEPENDENT = 16  # averages that share no pulse; fewer say too little about a tail
RUN_QUANTILE = 0.9
BRIDGED_WINDOWS = 3
REMEMBERED = 32
# Within these, the shipped model's threshold for 1e-2 gives at most 1.4e-2. Beyond, it can pass every window.
LEAST_NYQUIST_SHARE = 0.75
MOST_CARRIER_RATIO = 3.0


def bridged(mask: np.ndarray) -> np.ndarray:
    """`mask` with its gaps of up to BRIDGED_WINDOWS along the last axis closed."""
    span = BRIDGED_WINDOWS + 1
    padded = np.pad(mask, [(0, 0)] * (mask.ndim - 1) + [(span, span)])
    closed = ndimage.minimum_filter1d(ndimage.maximum_filter1d(padded, span), span, origin=-1)
    return closed[..., span:-span]


class _Averages(NamedTuple):
    independent: float  # how many of them would fit without sharing a pulse
    threshold: Callable[[float], Threshold]  # for a Pfa


def _averaged(series: np.ndarray, overlap: float, long_series: np.ndarray | None, length: int) -> _Averages:
    means = moving_means(series, length, long_series if length >= LONG_WINDOWS else None)
    present = np.isfinite(means)
    span = length + overlap - 1
    independent = float(present.sum() + len(runs(present)[0]) * (span - 1)) / span
    dependence = present.sum() / independent if independent else 1.0
    return _Averages(independent, lru_cache(REMEMBERED)(partial(threshold_from, means[present], dependence=dependence)))


class Pool:
    """`series` is (rows, consecutive windows), NaN where there is no score.

    `overlap` is a window's length over its hop. `long_series` holds a long head's scores of the same windows.
    """

    def __init__(self, series: np.ndarray, overlap: float, long_series: np.ndarray | None = None) -> None:
        self.series = series
        self.overlap = overlap
        self.long_series = long_series if long_series is not None and np.isfinite(long_series).any() else None
        # Bounded, as a service's callers choose the keys.
        self._averaged = lru_cache(REMEMBERED)(partial(_averaged, series, overlap, self.long_series))

    @cached_property
    def size(self) -> int:
        return int(np.isfinite(self.series).sum())

    def supports(self, length: int) -> bool:
        return self._averaged(length).independent >= MIN_INDEPENDENT

    def uses_long_head(self, length: int) -> bool:
        """Whether its threshold for `length` windows is one for long scores."""
        return self.long_series is not None and length >= LONG_WINDOWS and self.supports(LONG_WINDOWS)

    def threshold(self, pfa: float, length: int = 1) -> Threshold:
        """For the evidence of `length` windows. Too short a pool uses fewer, whose threshold is higher."""
        fewest = LONG_WINDOWS if self.uses_long_head(length) else 1
        while length > fewest and not self.supports(length):
            length = max(length * 3 // 4, fewest)
        return self._averaged(length).threshold(pfa)

    @cached_property
    def clutter_runs(self) -> ClutterRuns:
        level = float(np.nanquantile(self.series, RUN_QUANTILE))
        rows, starts, stops = runs(bridged(self.series >= level))
        sums = running_sum(np.fmax(self.series - level, 0))
        areas = np.sort(sums[rows, stops] - sums[rows, starts])[::-1]
        return ClutterRuns(level, areas, len(rows) / self.size, longest=self.series.shape[1])


class ModelPool(Pool):
    """The held-out clutter that a bundle stores."""

    def __init__(self, bundle: Bundle) -> None:
        super().__init__(bundle.clutter_scores, bundle.manifest.window.overlap, bundle.long_clutter_scores)
        self.manifest = bundle.manifest
        self.sensor = SENSORS[bundle.manifest.kind]

    def mismatch(self, prf: float, carrier: float) -> str | None:
        """A clause that says how this radar is unlike those that the model was trained for, if it is."""
        if not (radars := self.manifest.radars):
            return None
        unlike = "radar is unlike those that the model was trained for"
        own = nyquist_mps(prf, carrier)
        least = min(nyquist_mps(*radar) for radar in radars)
        if own < LEAST_NYQUIST_SHARE * least:
            return f"{unlike}: its Nyquist velocity is {own:.2g} m/s, and theirs {least:.2g} or more"
        ghz = carrier / 1e9
        trained = sorted(hz / 1e9 for _, hz in radars)
        if not trained[0] / MOST_CARRIER_RATIO <= ghz <= trained[-1] * MOST_CARRIER_RATIO:
            return f"{unlike}: its carrier is {ghz:g} GHz, and theirs {trained[0]:g} to {trained[-1]:g}"
        return None
