"""When the pulses were sent: by a repeating list of intervals, or by the times that a file states.

A file's times may be a logger's, which are rounded or late while the pulses are even. The samples tell: an echo changes
more over a longer interval.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from clutterlib.errors import RecordingError
from clutterlib.sensors.radar.waveforms.blockwise import first_pulses, read_iq
from clutterlib.sensors.radar.waveforms.stagger import Clock, evenly_spaced
from clutterlib.sensors.recording import PRF_LIMITS_HZ, Recording

EVEN_WITHIN = 0.002  # of an interval. So small an error leaves images 60 dB under a sea
GAP_OVER_LONG = 1.4  # an interval so many times a long one lacks a pulse
LONG_SHARE = 0.95  # of the intervals are shorter than a long one
PAUSE_S = 1.0  # a longer gap starts a new stretch
PROBED_PULSES = 4096
PROBED_CELLS = 32
SURE = 5.0  # standard errors


def by_intervals(raw: Recording, intervals_s: Sequence[float]) -> Recording:
    """The first interval follows the first pulse, unless the samples show that the file begins with another."""
    intervals = np.array(intervals_s) / np.mean(intervals_s)
    count = len(intervals)
    notes = raw.notes
    if first := _first_interval(raw, intervals):
        intervals = np.roll(intervals, -first)
        notes += (f"Its samples show that it begins with interval {first + 1} of pulse_intervals_s.",)
    starts = intervals.cumsum() - intervals
    clock = Clock(
        prf=1 / float(np.mean(intervals_s)),
        pulses=raw.pulses,
        times=lambda stored: stored // count * count + starts[stored % count],
        first_from=lambda even: even // count * count + np.searchsorted(starts, even % count),
        reach=float(intervals.max()),
        stretches=raw.stretches,
    )
    return evenly_spaced(replace(raw, notes=notes), clock, f"evened out from {count} intervals that repeat")


def _first_interval(raw: Recording, intervals: np.ndarray) -> int:
    pulses = first_pulses(raw, PROBED_PULSES)
    if not (changes := _changes(raw, pulses)) or np.ptp(intervals) < EVEN_WITHIN:
        return 0
    numbers = np.arange(pulses.start, pulses.stop - 1)
    fits = [_slope(changes[0], intervals[(numbers + first) % len(intervals)]) for first in range(len(intervals))]
    slopes, errors = np.transpose(fits)
    return int(slopes.argmax()) if slopes.max() - slopes[0] > SURE * errors[0] else 0


def by_stated_times(raw: Recording, time_s: np.ndarray, *, is_vouched_for: bool) -> Recording | None:
    """None if its pulses are even. Times that the site file has not vouched for are checked first."""
    intervals = np.diff(time_s)
    if not np.all(intervals > 0):  # which NaN fails too
        if not is_vouched_for:
            return None
        raise RecordingError(
            f"{raw.name}: its times don't rise at pulse {np.argmin(intervals > 0) + 1:,}. "
            "Give each pulse's own time, or take `pulse_times` out of the site file."
        )
    is_gap = intervals > GAP_OVER_LONG * np.quantile(intervals, LONG_SHARE)
    interval_s = _mean_interval_s(intervals, is_gap)
    times = (time_s - time_s[0]) / interval_s
    if (
        np.ptp(times - np.arange(len(times))) < EVEN_WITHIN
        or not PRF_LIMITS_HZ[0] <= 1 / interval_s <= PRF_LIMITS_HZ[1]
    ):
        return None
    if not is_vouched_for and not _are_true(raw, time_s, is_gap):
        return None
    pauses = np.flatnonzero(intervals > PAUSE_S)
    ends = zip(times[np.append(0, pauses + 1)], times[np.append(pauses, -1)], strict=True)
    stretches = [range(round(first), round(last) + 1) for first, last in ends]
    clock = Clock(
        prf=1 / interval_s,
        pulses=stretches[-1].stop,
        times=times.__getitem__,
        first_from=times.searchsorted,
        reach=max(float(intervals[~is_gap].max()) / interval_s / 2, 0.5) + 0.01,
        stretches=tuple(stretches) if len(stretches) > 1 else (),
    )
    low, high = np.quantile(intervals[~is_gap], [0, 1]) * 1e3
    gaps = f", with {is_gap.sum():,} gap{'s' * bool(is_gap.sum() > 1)}" * bool(is_gap.any())
    return evenly_spaced(raw, clock, f"evened out from intervals of {low:.4g} to {high:.4g} ms{gaps}")


def _mean_interval_s(intervals: np.ndarray, is_gap: np.ndarray) -> float:
    """The slope of a line through the times: a repeating stagger then keeps step with the even pulses."""
    times = np.where(is_gap, intervals[~is_gap].mean(), intervals).cumsum()
    numbers = np.arange(len(times)) - (len(times) - 1) / 2
    return float(numbers @ times / (numbers @ numbers))


def _are_true(raw: Recording, time_s: np.ndarray, is_gap: np.ndarray) -> bool:
    """By the samples, where they can tell. Where they can't, times are believed unless rounding explains them."""
    pulses = first_pulses(raw, PROBED_PULSES)
    intervals = np.diff(time_s)
    usual = intervals[~is_gap]
    probed = np.where(is_gap, np.nan, intervals / usual.mean())[pulses.start : pulses.stop - 1]
    if changes := _changes(raw, pulses):
        slope, error = _slope(changes[0], probed)
        if (expected := changes[1]) > 2 * SURE * error:
            return slope > expected / 2
    lateness = np.cumsum(usual - usual.mean())
    tick = np.ptp(usual)  # rounding makes two intervals, one tick apart
    resolution = 2 * max(np.spacing(np.abs(time_s).max()), _float32_step(time_s))
    is_decimal = tick > 0 and math.isclose(tick, 10 ** round(math.log10(tick)), rel_tol=0.01)
    is_rounded = tick <= resolution or (is_decimal and np.ptp(lateness) <= 2 * tick and _are_multiples(time_s, tick))
    return not is_rounded or bool(is_gap.any() and tick < EVEN_WITHIN * usual.mean())


def _float32_step(time_s: np.ndarray) -> float:
    """At the largest time, if they were stored so; or else 0."""
    narrow = time_s.astype(np.float32)
    return float(np.spacing(np.abs(narrow).max())) if np.array_equal(narrow, time_s) else 0.0


def _are_multiples(time_s: np.ndarray, tick: float) -> bool:
    ticks = np.diff(time_s) / 10 ** round(math.log10(tick))
    return bool(np.abs(ticks - np.rint(ticks)).max() < 0.01)


def _changes(raw: Recording, pulses: slice) -> tuple[np.ndarray, float] | None:
    """How much the samples change after each pulse but the last, over the mean; NaN where one is lost.

    With it comes the power of the interval that this grows as: 1 for a slow echo, and 0 for noise.
    """
    iq = read_iq(raw, raw.polarisations[0], slice(None, None, -(-raw.cells // PROBED_CELLS)), pulses)
    iq = iq[:, np.isfinite(iq).mean(axis=0) > 0.5]
    if len(iq) < 16 or not iq.size:
        return None
    near, far = np.abs(iq[1:] - iq[:-1]).astype(float), np.abs(iq[2:] - iq[:-2]).astype(float)
    if not np.isfinite(far).any(axis=0).all() or not np.isfinite(near).any(axis=0).all():
        return None
    scale = np.nanmean(near, axis=0)
    if not (is_live := scale > 0).any():
        return None
    growth = np.mean(np.nanmean(far, axis=0)[is_live] / scale[is_live])
    return np.mean(near[:, is_live] / scale[is_live], axis=1), float(np.log2(max(growth, 1)))


def _slope(changes: np.ndarray, intervals: np.ndarray) -> tuple[float, float]:
    """Of the changes against the intervals, both of mean 1, and its standard error."""
    is_known = np.isfinite(changes) & np.isfinite(intervals)
    if is_known.sum() < 16 or not np.ptp(intervals[is_known]):
        return 0.0, math.inf
    # Differences take out the sea's slow changes of level.
    x, y = np.diff(intervals[is_known]), np.diff(changes[is_known])
    slope = x @ y / (x @ x)
    return float(slope), float(np.sqrt(2 * np.mean((y - slope * x) ** 2) / (x @ x)))
