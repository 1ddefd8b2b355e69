"""Pools of clutter scores, and the thresholds that they set. A model has a pool of its own."""

from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from clutterlib.detectors.bundle import Bundle
from clutterlib.detectors.interface import LONG_WINDOWS
from clutterlib.scanning.thresholds.clutter_runs import ClutterRuns
from clutterlib.scanning.thresholds.false_alarm_control import Threshold, at_rank, threshold_from
from clutterlib.scanning.thresholds.integration import moving_means
from clutterlib.sensors.blocks import runs
from clutterlib.sensors.kinds import sensor_for
from clutterlib.units import nyquist_mps

MIN_INDEPENDENT = 16  # averages that share no pulse; fewer say too little about a tail
RUN_QUANTILE = 0.9
BRIDGED_WINDOWS = 3
REMEMBERED = 32
TAIL_SHAPE = 0.04  # of the scores that make plots, in a pool of any size
HARD_SEAS = 0.95  # the quantile of a model's seas whose level serves for a sea that is not known
LONG_TAIL_SHAPE = 0.06  # on simulated seas, a long head's scores have a tail that is this much heavier than exponential
# Within these, the shipped model's threshold for 1e-2 gives at most 1.4e-2. Beyond, it can pass every window.
LEAST_NYQUIST_SHARE = 0.75
MOST_CARRIER_RATIO = 3.0


def bridged(mask: np.ndarray) -> np.ndarray:
    """`mask` with its gaps of up to BRIDGED_WINDOWS along the last axis closed."""
    span = BRIDGED_WINDOWS + 1
    padded = np.pad(mask, [(0, 0)] * (mask.ndim - 1) + [(span, span)])
    closed = ndimage.minimum_filter1d(ndimage.maximum_filter1d(padded, span), span, origin=-1)
    return closed[..., span:-span]


class Tail(NamedTuple):
    """The highest part of a pool's evidence."""

    level: float
    scale: float  # the mean excess over that level
    shape: float  # of a Pareto law


class _Evidence(NamedTuple):
    """What every span of so many consecutive windows scores, row by row."""

    means: np.ndarray  # float32 (rows, spans); NaN where a window has no score
    independent: np.ndarray  # (rows,): how many of the spans would fit without sharing a pulse


def _evidence(series: np.ndarray, overlap: float, long_series: np.ndarray | None, length: int) -> _Evidence:
    means = moving_means(series, length, long_series if length >= LONG_WINDOWS else None).astype(np.float32)
    present = np.isfinite(means)
    span = length + overlap - 1
    stretches = np.bincount(runs(present)[0], minlength=len(present))
    return _Evidence(means, (present.sum(axis=1) + stretches * (span - 1)) / span)


def _threshold(evidence: Callable[[int], _Evidence], pfa: float, length: int, shape: float) -> Threshold:
    means, independent = evidence(length)
    means = means[np.isfinite(means)]
    return threshold_from(means, pfa, dependence=len(means) / independent.sum(), shape=shape)


def _independent(evidence: Callable[[int], _Evidence], length: int) -> float:
    return float(evidence(length).independent.sum())


def _tail(evidence: Callable[[int], _Evidence], share: float, length: int, supported: int) -> Tail:
    means, independent = evidence(supported)
    means = means[:, :: max(length // 4, 1)]  # neighbours say much the same
    means = np.sort(means[np.isfinite(means)])
    means = means[-max(round(share * len(means)), 2) :]
    level, scale = float(means[0]), max(float(means.mean() - means[0]), 1e-6)
    highest = share * independent.sum()
    return Tail(level + scale * np.sqrt((1 - share) / highest), scale, TAIL_SHAPE + 1 / highest)


class Pool:
    """`series` is (rows, consecutive windows), NaN where there is no score.

    `overlap` is a window's length over its hop. `long_series` holds a long head's scores of the same windows.
    """

    is_measured = False  # it is a model's, and holds the user's own clutter
    rests_on_model = False  # most of its scores are the model's own

    def __init__(self, series: np.ndarray, overlap: float, long_series: np.ndarray | None = None) -> None:
        self.series = series
        self.overlap = overlap
        self._has_long_head = long_series is not None and bool(np.isfinite(long_series).any())
        self._rest_on(partial(_evidence, series, overlap, long_series if self._has_long_head else None))

    def _rest_on(self, evidence: Callable[[int], _Evidence]) -> None:
        # Bounded, as a service's callers choose the keys.
        self._evidence = lru_cache(REMEMBERED)(evidence)
        self._threshold = lru_cache(REMEMBERED)(partial(_threshold, self._evidence))
        self._tail = lru_cache(REMEMBERED)(partial(_tail, self._evidence))
        self._independent = lru_cache(REMEMBERED)(partial(_independent, self._evidence))

    def of_rows(self, rows: np.ndarray) -> "Pool":
        """The pool of some of the rows. It takes its running means from this one, so they are computed once."""
        part = Pool(self.series[rows], self.overlap)
        part._has_long_head = self._has_long_head
        part._rest_on(lambda length: _Evidence(*(array[rows] for array in self._evidence(length))))
        return part

    def for_cell(self, cell: int) -> "Pool":
        """As a reference, the pool that judges this cell."""
        return self

    @cached_property
    def size(self) -> int:
        return int(np.count_nonzero(np.isfinite(self.series)))

    def supports(self, length: int) -> bool:
        return self._independent(length) >= MIN_INDEPENDENT

    def uses_long_head(self, length: int) -> bool:
        """Whether its threshold for `length` windows is one for long scores."""
        return self._has_long_head and length >= LONG_WINDOWS and self.supports(LONG_WINDOWS)

    def threshold(self, pfa: float, length: int = 1) -> Threshold:
        """For the evidence of `length` windows. Too short a pool uses fewer, whose threshold is higher."""
        shape = LONG_TAIL_SHAPE if self.uses_long_head(length) else 0.0
        return self._threshold(pfa, self._supported(length), shape)

    def tail(self, share: float, length: int) -> Tail:
        """The highest `share` of the evidence of `length` windows.

        Evidence adds up over a minute, and so would a level that is a little too low. So it is raised by its error.
        The error in the scale makes the tail heavier, as in `threshold_from`.
        """
        return self._tail(share, length, self._supported(length))

    def _supported(self, length: int) -> int:
        fewest = LONG_WINDOWS if self.uses_long_head(length) else 1
        while length > fewest and not self.supports(length):
            length = max(length * 3 // 4, fewest)
        return length

    @cached_property
    def clutter_runs(self) -> ClutterRuns:
        level = at_rank(np.sort(self.series, axis=None)[: self.size], RUN_QUANTILE * (self.size - 1))
        windows = self.series.shape[1]
        high = np.flatnonzero(self.series >= level)
        spread = high + high // windows * (BRIDGED_WINDOWS + 1)  # so that no run goes on into the next row
        starts = np.append(0, np.flatnonzero(spread[1:] - spread[:-1] > BRIDGED_WINDOWS + 1) + 1)
        areas = np.add.reduceat(self.series.take(high) - level, starts, dtype=float)
        return ClutterRuns(level, np.sort(areas)[::-1], len(starts) / self.size, longest=windows)


class ModelPool(Pool):
    """The held-out clutter that a bundle stores."""

    def __init__(self, bundle: Bundle) -> None:
        super().__init__(bundle.clutter_scores, bundle.manifest.window.overlap, bundle.long_clutter_scores)
        self.manifest = bundle.manifest
        self.is_measured = bool(bundle.manifest.job.get("object"))
        self.sensor = sensor_for(bundle.manifest.kind, bundle.manifest.records)
        self.tail = lru_cache(REMEMBERED)(self._hard_tail)  # type: ignore[method-assign]

    def _hard_tail(self, share: float, length: int) -> Tail:
        """A recording has one sea all along, which may be one of the hardest of the model's."""
        tail = super().tail(share, length)
        means = self._evidence(self._supported(length)).means
        seas = [row[np.isfinite(row)] for row in means if np.isfinite(row).any()]
        hard_level = float(np.quantile([np.median(sea) for sea in seas], HARD_SEAS)) + tail.scale
        if self.is_measured:  # each series is one range, and the hardest of them will be scanned again
            hard_level = max(float(np.quantile(own, 1 - share)) for own in seas) + tail.scale
        return tail._replace(level=max(tail.level, hard_level))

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
