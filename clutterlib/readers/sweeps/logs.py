"""From what a radar's computer logged, with its coarse stamps, held values and holes, to a value for each spoke."""

import numpy as np

LEAST_SKIP_DEG = 5.0  # a step in azimuth this large passes over spokes that were not recorded
_GAP_TICKS = 0.6  # of the usual step between stamps: if they are this much further apart than their spokes need
_SHORT_HOLD_S, _LONG_HOLD_S = 5.0, 30.0


def steps_deg(azimuth_deg: np.ndarray) -> np.ndarray:
    """From each azimuth to the next, the short way round."""
    return (np.diff(azimuth_deg) + 180) % 360 - 180


def filled_azimuth(azimuth_deg: np.ndarray) -> np.ndarray:
    """With each NaN replaced from its neighbours. At least one value must be known."""
    known = np.flatnonzero(np.isfinite(azimuth_deg))
    if len(known) == len(azimuth_deg):
        return azimuth_deg
    return extended(np.arange(len(azimuth_deg)), known, np.unwrap(azimuth_deg[known], period=360), np.inf)


def spoke_times(stamps_s: np.ndarray, azimuth_deg: np.ndarray) -> np.ndarray:
    """Times that never fall. A stamp that is repeated, or followed by NaN, is that of the first spoke that has it.

    The result is all NaN if the stamps never advance.
    """
    latest = np.fmax.accumulate(stamps_s)
    fresh = np.flatnonzero(np.diff(np.nan_to_num(latest, nan=-np.finfo(float).max), prepend=-np.finfo(float).max) > 0)
    if len(fresh) == len(stamps_s):
        return stamps_s
    if len(fresh) < 2:
        return np.full(len(stamps_s), np.nan)
    travel = _travel_in_spokes(azimuth_deg)
    apart_s, spokes = np.diff(latest[fresh]), np.diff(travel[fresh])
    tick_s = np.quantile(apart_s, 0.5, method="lower")
    is_usual = apart_s < 1.5 * tick_s
    starts_late = is_usual[0] and is_usual[1:].any()  # the first stamp may have been made before the recording began
    is_usual[0] &= not starts_late
    usual = apart_s[is_usual].sum() / spokes[is_usual].sum()
    has_gap = apart_s - usual * spokes > _GAP_TICKS * tick_s
    paces = np.append(np.where(has_gap, usual, apart_s / spokes), usual)
    run = np.maximum(np.searchsorted(fresh, np.arange(len(travel)), "right") - 1, 0)
    times = latest[fresh][run] + (travel - travel[fresh][run]) * paces[run]
    if starts_late:
        times[: fresh[1]] = latest[fresh[1]] - (travel[fresh[1]] - travel[: fresh[1]]) * usual
    return times


def _travel_in_spokes(azimuth_deg: np.ndarray) -> np.ndarray:
    """Each spoke's number, had those of a blank sector been recorded too."""
    steps = steps_deg(azimuth_deg)
    sense = np.sign(np.sign(steps).sum()) or 1
    is_small = np.abs(steps) < LEAST_SKIP_DEG
    usual = np.abs(steps[is_small]).mean() if is_small.any() else 0
    counts = np.where(is_small, 1, sense * steps % 360 / usual) if usual else np.ones(len(steps))
    return np.concatenate([[0], np.cumsum(counts)])


def between_readings(time_s: np.ndarray, logged: np.ndarray) -> np.ndarray:
    """Angles in degrees, (quantities, spokes), which an instrument gave now and then, as it would have at each spoke.

    Between readings, a log repeats the last one or holds NaN. The result is unwrapped.
    """
    known = np.flatnonzero(np.isfinite(logged).all(axis=0))
    if not len(known):
        return np.full(logged.shape, np.nan)
    firsts = np.flatnonzero(np.append(True, np.diff(logged[:, known]).any(axis=0)))
    lasts = np.append(firsts[1:], len(known)) - 1
    held_s = time_s[known[lasts]] - time_s[known[firsts]]
    # A value that is held for long is still true at the end of that time.
    is_steady = held_s > np.clip(3 * np.median(held_s), _SHORT_HOLD_S, _LONG_HOLD_S)
    readings = known[np.union1d(firsts, lasts[is_steady])]
    reach_s = float(np.median(np.diff(time_s[readings]))) if len(readings) > 1 else 0.0
    return np.array(
        [extended(time_s, time_s[readings], np.unwrap(row[readings], period=360), reach_s) for row in logged]
    )


def extended(x: np.ndarray, known_x: np.ndarray, known_y: np.ndarray, reach: float) -> np.ndarray:
    """As `np.interp`, but the first and last slopes carry on for `reach` beyond the ends."""
    y = np.interp(x, known_x, known_y)
    for end, inner, beyond in (
        (0, 1, np.clip(x - known_x[0], -reach, 0)),
        (-1, -2, np.clip(x - known_x[-1], 0, reach)),
    ):
        if len(known_x) > 1 and known_x[end] != known_x[inner]:
            y += beyond * (known_y[end] - known_y[inner]) / (known_x[end] - known_x[inner])
    return y


def signed_deg(degrees: np.ndarray) -> np.ndarray:
    """From −180 to 180. Values that are so already keep every digit."""
    return degrees - 360 * np.round(degrees / 360)
