"""Fitting a reference to pings of another day, when the gain, the noise or the speed of sound may have changed."""

import numpy as np
import scipy

from clutterlib.quantiles import row_medians
from clutterlib.sensors.sonar.gates import Profile

GAIN_TOLERANCE_DB = 0.5
BROAD_GATES, BROAD_SHARE = 65, 0.2  # a change of level over the more of these is the clutter's,
MOST_BROAD_DB = 10.0  # up to this much
MOST_STRETCH = 0.015  # of its range, by which a fixed echo may have moved, besides one gate
SAME_ENERGY_DB = 3.0


def level_change_db(reference_db: np.ndarray, typical_db: np.ndarray) -> np.ndarray:
    """(gates,): the change of gain, if most gates say that there is one, and any broad change beyond that."""
    apart_db = typical_db - reference_db
    is_known = np.isfinite(apart_db)
    change_db = np.zeros(len(apart_db), np.float32)
    if not is_known.any():
        return change_db
    lower_db, gain_db, upper_db = np.quantile(apart_db[is_known], [1 / 3, 1 / 2, 2 / 3])
    if lower_db > GAIN_TOLERANCE_DB or upper_db < -GAIN_TOLERANCE_DB:
        change_db += gain_db
    if is_known.sum() >= 2 * BROAD_GATES:
        size = max(BROAD_GATES, round(BROAD_SHARE * is_known.sum())) | 1
        broad_db = scipy.ndimage.median_filter((apart_db - change_db)[is_known], size, mode="mirror")
        broad_db = scipy.ndimage.maximum_filter1d(broad_db, size // 8)  # fixed echoes blur the edge of a change
        change_db[is_known] += np.where(np.abs(broad_db) > GAIN_TOLERANCE_DB, np.minimum(broad_db, MOST_BROAD_DB), 0)
    return change_db


def with_moved_echoes(profile: Profile, power_db: np.ndarray, is_sure: bool) -> Profile:
    """The pings' own level, wherever the reference has as much energy nearby: a fixed echo has moved, and none is new.

    `power_db` is (pings, gates). Unless their median `is_sure`, it is held to the highest that the reference has there.
    """
    typical_db = row_medians(power_db.T)
    top_db = np.fmax.reduce(profile.level_db)
    reach = 1 + np.ceil(MOST_STRETCH * np.arange(len(typical_db))).astype(int)
    level_db = profile.level_db.copy()
    for gates in np.unique(reach).tolist():
        own = np.flatnonzero(reach == gates)
        # These are (own gates, those around each). The reference's reach further, so no echo is only in the pings'.
        around = [own[:, None] + np.arange(-wide, wide + 1) for wide in (gates, gates + 1)]
        ours, theirs = (
            np.nan_to_num(10 ** ((db.take(near, mode="clip").astype(float) - top_db) / 10))
            for db, near in zip((typical_db, profile.level_db), around, strict=True)
        )
        has_moved = ours.mean(axis=1) < theirs.mean(axis=1) * 10 ** (SAME_ENERGY_DB / 10)
        highest_db = top_db + 10 * np.log10(theirs.max(axis=1) + 1e-300) + is_sure * SAME_ENERGY_DB
        moved_db = np.minimum(typical_db[own], highest_db)
        level_db[own] = np.where(has_moved & (moved_db > level_db[own] + 1), moved_db, level_db[own])
    return profile._replace(level_db=level_db)
