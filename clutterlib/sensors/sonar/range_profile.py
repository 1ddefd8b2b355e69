"""The level and the spread of clutter in each gate, from the other pings at its range and from the ranges around it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy

from clutterlib.quantiles import row_medians
from clutterlib.sensors.sonar.gates import Profile

REACH_GATES, GUARD_GATES = 12, 1  # of the running median along range
STEEPEST_RISE_DB = 2.0  # a gate, that is not an echo's front
# A hump in that median is an object, such as a school, if it is this high and no wider than this share of the ping.
NARROW_HUMP, WIDE_HUMP = (12.0, 0.1), (20.0, 0.4)
CUT_HUMP = (30.0, 0.2)  # the same, for one that the end of the ping cuts short
HOLLOW_DB, HOLLOW_GATES = 18.0, 7  # no speckle stays so far under its level for so long
HUMP_FOOT = 0.2  # of its height
LEAST_BALANCE = 0.3  # where along a hump its energy is centred. Less is a seabed's front with its long tail
STANDING_DB, STANDING_DEVIATIONS = 3.0, 4.0  # over the ranges around it, for an echo that is in every ping
SKIRT_DEVIATIONS = 2.0
MEDIAN_VARIANCE = 1.5  # of a median, over that of a mean

SPECKLE_RISE_DB = 0.85  # how far a gate of Rayleigh speckle lies over its median, on average, with 0 for less
PRIOR_RISE_DB, PRIOR_WINDOWS = 1.0, 30
SPREAD_WINDOWS = 600  # that a gate's spread is measured on
OWN_SPREAD_GATES = 25  # at least, where objects may be among them
CONTRAST_LIMITS = (0.35, 1.1)


class FittedProfile(NamedTuple):
    profile: Profile
    is_standing: np.ndarray  # (gates,): it holds an echo that is in most pings, and stands out along range
    around_db: np.ndarray  # (gates,): the level of the ranges around it


def fit_profile(power_db: np.ndarray, *, is_reference: bool, may_stand: np.ndarray | None = None) -> FittedProfile:
    """From (pings, gates), with NaN where unscored. Standing echoes are clutter only in a reference.

    With `may_stand`, (gates,), a standing echo must reach one of those gates.
    """
    typical_db = row_medians(power_db.T)
    is_live = np.isfinite(typical_db)
    level_db, contrast, surroundings_db = np.full((3, len(typical_db)), np.nan, np.float32)
    is_standing = np.zeros(len(typical_db), bool)
    if not is_live.any():
        return FittedProfile(Profile(level_db, contrast), is_standing, surroundings_db)
    power_db, typical_db = power_db[:, is_live], typical_db[is_live]
    around_db = _running_median(typical_db)
    if not is_live[0]:  # what still falls after the blanked gates is the transmit pulse's ringing
        ringing = np.argmax(np.append(np.diff(typical_db) > 0, True))
        around_db[:ringing] = np.maximum(around_db, typical_db)[:ringing]
    over_db = typical_db - around_db
    middle_db, upper_db = np.quantile(over_db, [0.5, 0.75])
    deviation_db = (upper_db - middle_db) / 0.6745
    stands = scipy.ndimage.binary_propagation(
        over_db > max(STANDING_DB, STANDING_DEVIATIONS * deviation_db),
        mask=over_db > max(STANDING_DB / 2, SKIRT_DEVIATIONS * deviation_db),
    )
    usual_db = around_db + np.where(stands & (len(power_db) > 1), 1, _structure_share(power_db, over_db)) * over_db
    swings_db = power_db - usual_db
    if is_reference:
        level_db[is_live] = np.where(stands, typical_db, usual_db)
    else:
        floor_db = _without_objects(around_db)
        stands |= floor_db < around_db - STANDING_DB
        if may_stand is not None:
            stands = scipy.ndimage.binary_propagation(stands & may_stand[is_live], mask=stands)
        surroundings_db[is_live] = floor_db
        level_db[is_live] = np.where(stands, floor_db, usual_db)
        swings_db[:, stands] = np.nan
    contrast[is_live] = _contrast(swings_db, 1 if is_reference else OWN_SPREAD_GATES)
    is_standing[is_live] = stands
    return FittedProfile(Profile(level_db, contrast), is_standing, surroundings_db)


def hollows_db(over_db: np.ndarray) -> np.ndarray | float:
    """By how much to lower the level where a ping lies far under it. `over_db` is (pings, gates).

    There the other pings hold a seabed that is deeper in this one. Its own front would be lost in their tails.
    """
    before_db = scipy.ndimage.uniform_filter1d(np.nan_to_num(over_db), HOLLOW_GATES, origin=HOLLOW_GATES // 2)
    if not (is_hollow := before_db < -HOLLOW_DB).any():
        return 0.0
    return _rising_slowly(np.where(is_hollow, before_db + STANDING_DB, np.float32(0)))


def _rising_slowly(level_db: np.ndarray) -> np.ndarray:
    ramp_db = np.float32(STEEPEST_RISE_DB) * np.arange(level_db.shape[-1], dtype=np.float32)
    return np.minimum.accumulate(level_db - ramp_db, axis=-1) + ramp_db


def _running_median(level_db: np.ndarray) -> np.ndarray:
    """Of the gates on both sides, beyond the guard. It follows a steady fall or an edge without bias."""
    reach = int(np.clip(len(level_db) // 3, GUARD_GATES + 1, REACH_GATES))
    padded = np.pad(level_db, reach, "median", stat_length=3)
    is_used = np.abs(np.arange(-reach, reach + 1)) > GUARD_GATES
    return row_medians(np.lib.stride_tricks.sliding_window_view(padded, 2 * reach + 1)[:, is_used])


def _structure_share(power_db: np.ndarray, over_db: np.ndarray) -> float:
    """How much of the pings' median `over_db` belongs to its range, and isn't the speckle of too few pings."""
    steps_db = np.abs(np.diff(power_db, axis=0))
    if not (steps_db := steps_db[np.isfinite(steps_db)][:: max(steps_db.size // 2**14, 1)]).size:
        return 0.0
    speckle = MEDIAN_VARIANCE * np.median(steps_db) ** 2 / 2 / len(power_db)
    return float(np.clip(1 - speckle / (np.median(np.abs(over_db)) ** 2 + 1e-12), 0, 1))


def _without_objects(around_db: np.ndarray) -> np.ndarray:
    """The running median, less what is too long for it to ignore: schools, and the front of the seabed."""
    floor_db = around_db.copy()
    # The ping may end on the seabed. So it is taken to fall again, though only a great rise is believed there.
    closed_db = np.append(around_db, around_db[-max(round(CUT_HUMP[1] * len(around_db)), 2) :].min())
    for level_db, least_db in ((around_db, NARROW_HUMP[0]), (closed_db, CUT_HUMP[0])):
        for hump, foot_db in _humps(level_db, least_db):
            floor_db[hump] = np.minimum(floor_db[hump], foot_db)
    return _rising_slowly(floor_db)


def _humps(level_db: np.ndarray, least_db: float) -> Iterator[tuple[slice, float]]:
    """The gates of each that is an object, and the level at its foot."""
    peaks, humps = scipy.signal.find_peaks(level_db, prominence=least_db, width=0, rel_height=1 - HUMP_FOOT)
    for index, peak in enumerate(peaks):
        height_db, share = humps["prominences"][index], humps["widths"][index] / len(level_db)
        hump = slice(int(humps["left_ips"][index]) + 1, int(humps["right_ips"][index]) + 1)
        energy = 10 ** ((level_db[hump] - level_db[peak]) / 10)
        balance = np.average(np.linspace(0, 1, len(energy)), weights=energy)
        is_wide_object = height_db >= WIDE_HUMP[0] and share <= WIDE_HUMP[1] and balance >= LEAST_BALANCE
        if share <= NARROW_HUMP[1] or is_wide_object:
            yield hump, humps["width_heights"][index]


def _contrast(swings_db: np.ndarray, fewest_gates: int) -> np.ndarray:
    """From each gate's power over its usual level, (pings, gates). Only the upward swings make false alarms."""
    is_known = np.isfinite(swings_db)
    sample_db = swings_db[is_known][:: max(swings_db.size // 2**14, 1)]
    upper_db = np.quantile(sample_db, 0.84) if sample_db.size else 0
    highest_db = 3 * max(upper_db, 2 * SPECKLE_RISE_DB)  # more may be an object
    rises_db = np.minimum(np.fmax(swings_db, 0), highest_db)
    gates = max(SPREAD_WINDOWS // len(swings_db), fewest_gates) | 1
    total_db, count = (
        gates * scipy.ndimage.uniform_filter1d(values.sum(axis=0, dtype=float), gates, mode="constant")
        for values in (rises_db, is_known)
    )
    rise_db = (total_db + PRIOR_WINDOWS * PRIOR_RISE_DB) / (count + PRIOR_WINDOWS)
    return np.clip(SPECKLE_RISE_DB / rise_db, *CONTRAST_LIMITS)
