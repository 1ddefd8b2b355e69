"""Finding an object's range: where the pings that hold it are louder than pings that don't."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage, stats

from clutterlib.sensors.recording import Polarisation, Recording
from clutterlib.sensors.sonar.baseband import gates_of, read_gates
from clutterlib.sensors.sonar.gates import GATE_SAMPLES
from clutterlib.sensors.sonar.pings import sonar_of
from clutterlib.sensors.sonar.transmit import scorable_samples

MOST_PINGS = 256  # that a profile rests on
MOST_SAMPLES = 2**24  # at baseband, in all those pings
KEPT_QUANTILE = 0.95  # each range's power is clipped here, so that a few loud pings make no object
SPEED_TOLERANCE = 0.01  # by which the sound speed may differ: 6 K in air, or 4 K in water
LEAST_EXCESS_DB = 3.0
LEAST_SPREADS = 5.0  # of the difference between the two profiles, at most ranges
BRIDGED_GATES, BRIDGED_SHARE = 32, 0.05  # two highlights are one object if nearer than both, the latter of the ping


class Profile(NamedTuple):
    """The mean power of some pings, smoothed over a gate. Arrays are (gates × GATE_SAMPLES,)."""

    range_m: np.ndarray  # from the first sample, if that one's range is not known
    level_db: np.ndarray  # NaN in the transmit pulse, and where the filter rolls off


class Found(NamedTuple):
    gates: range  # of the strongest echo that the other pings lack
    is_louder: np.ndarray  # (gates,): there, and wherever else it may show, as by a longer path


def profile_of(recording: Recording, channel: Polarisation, pings: range) -> Profile:
    """`recording` is cut into gates."""
    gates = gates_of(recording)
    sonar = sonar_of(recording).of_channel(channel)
    count = max(min(MOST_PINGS, MOST_SAMPLES // (gates.count * GATE_SAMPLES)), 1)
    iq = read_gates(recording, channel, pings[:: math.ceil(len(pings) / count)]).iq
    power = ndimage.uniform_filter1d(np.abs(iq.reshape(len(iq), -1)).astype(float) ** 2, GATE_SAMPLES)
    mean = np.minimum(power, np.quantile(power, KEPT_QUANTILE, axis=0)).mean(axis=0)
    delay_s = np.arange(len(mean)) * gates.duration_s / GATE_SAMPLES
    scorable = scorable_samples(recording, channel)
    is_scorable = (delay_s * sonar.sample_rate >= scorable.start) & (delay_s * sonar.sample_rate < scorable.stop)
    level_db = 10 * np.log10(np.where(is_scorable & (mean > 0), mean, np.nan))
    return Profile(np.nan_to_num(sonar.first_range_m) + delay_s * sonar.sound_speed / 2, level_db)


def find_object(own: Profile, others: Sequence[Profile]) -> Found | None:
    """Where `own` is clearly louder than one of `others`, whatever their gains; None if it is nowhere."""
    margins = [_margin_db(own, other) for other in others]
    margin_db = np.nan_to_num(np.fmax.reduce(margins), nan=-np.inf).reshape(-1, GATE_SAMPLES).max(axis=1)
    if not (is_louder := margin_db > 0).any():
        return None
    bridged = math.ceil(min(BRIDGED_GATES, BRIDGED_SHARE * len(is_louder)))
    echoes, _ = ndimage.label(ndimage.maximum_filter1d(is_louder, bridged + 1))
    strongest = np.bincount(echoes, np.maximum(margin_db, 0)).argmax()
    gates = np.flatnonzero(is_louder & (echoes == strongest))
    return Found(range(gates[0], gates[-1] + 1), is_louder)


def _margin_db(own: Profile, other: Profile) -> np.ndarray:
    """By how much `own` is louder than gain, sound speed and chance could make it. NaN where that is not known."""
    theirs_db = np.interp(own.range_m, other.range_m, other.level_db, left=np.nan, right=np.nan)
    difference_db = own.level_db - theirs_db
    if not len(known_db := difference_db[np.isfinite(difference_db)]):
        return difference_db
    least_db = max(LEAST_EXCESS_DB, LEAST_SPREADS * stats.median_abs_deviation(known_db, scale="normal"))
    # Fixed structure moves in range with the sound speed, so each range is compared with the loudest near it.
    nearest, farthest = (own.range_m.searchsorted(own.range_m * (1 + side * SPEED_TOLERANCE)) for side in (-1, 1))
    edges = np.column_stack([nearest, np.minimum(farthest + 1, len(theirs_db))]).ravel()
    loudest_db = np.maximum.reduceat(np.append(theirs_db, np.nan), edges)[::2]
    return own.level_db - loudest_db - np.median(known_db) - least_db
