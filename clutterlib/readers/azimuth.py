"""Finding the antenna's azimuth among a file's arrays, so that a turning antenna is not taken for a staring one."""

import math
import re
from collections.abc import Container, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from clutterlib.readers.variables import Variable, has_word
from clutterlib.sensors.recording import Recording

ASSUMED_BEAMWIDTH_DEG = 1.0
FASTEST_DEG_PER_S = 720.0  # 120 rpm
_SAMPLED = 2**16  # values, at the start, from which the unit is judged
_MOST_LOGGED = 2**22  # values of an azimuth that is logged at a rate of its own
_AZIMUTH = re.compile(r"az|azi|azm|azim\w*|bearings?|brg")
# These may as well be the echo's phase, or the ship's course, so they count only if they turn as an antenna does.
_ANY_ANGLE = re.compile(r"ang|angles?|theta|phi|ant|antenna|encoder|heading|pointing|rotation")
_NOT_A_DIRECTION = re.compile(
    r"el|elev\w*|tilt|\w*width|bw|rate|speed|step|resolution|err(or)?|offset|gain|pattern|time|target|wind|waves?|imu"
)
_RADIANS, _DEGREES = re.compile("rad(ian)?s?"), re.compile("deg(ree)?s?")


def may_be_azimuth(name: str, others: Container[str]) -> bool:
    if name.endswith("az") and f"{name[:-1]}x" in others:  # an accelerometer's
        return False
    own = _own_name(name)
    return (has_word(own, _AZIMUTH) or has_word(own, _ANY_ANGLE)) and not has_word(name, _NOT_A_DIRECTION)


def _own_name(name: str) -> str:
    """A variable's name without the groups that hold it, unless it is only their `values` or `data`."""
    return re.split("[./]", re.sub(r"(?i)[./](values?|data|deg|rad)$|[(\[].*", "", name))[-1]


def with_azimuth(recording: Recording, variables: Mapping[str, Variable]) -> Recording:
    """The recording with its azimuth, if one of `variables` is an azimuth over time."""
    vectors = {key: own for key in variables if may_be_azimuth(key, variables) and (own := _as_vector(variables[key]))}
    # A name that leaves no doubt comes first, and then a value for each pulse.
    for key in sorted(
        vectors, key=lambda key: (not has_word(_own_name(key), _AZIMUTH), vectors[key].shape[0] != recording.pulses)
    ):
        angles = vectors[key]
        start = angles.take((slice(_SAMPLED),)).astype(float)
        start = start[np.isfinite(start)]
        if not start.size or angles.shape[0] > max(recording.pulses, _MOST_LOGGED):
            continue
        stated = _stated_unit_deg(f"{key} {variables[key].units}")
        unit_deg = stated or _likely_unit_deg(start)
        if has_word(_own_name(key), _AZIMUTH) or _turns_steadily(
            start * unit_deg, angles.shape[0] / recording.duration_s
        ):
            assumed = {"beamwidth_deg": ""}
            if not stated and np.abs(start).max() <= 2 * math.pi + 1e-3:
                assumed["azimuth_deg"] = f"{key} is taken to be in {'degrees' if unit_deg == 1 else 'radians'}."
            return replace(
                recording,
                read_azimuth=partial(_azimuth_at, angles, unit_deg, recording.pulses),
                beamwidth_deg=ASSUMED_BEAMWIDTH_DEG,
                details=recording.details | {"azimuth": key},
                assumed=recording.assumed | assumed,
            )
    return recording


def _as_vector(variable: Variable) -> Variable | None:
    """A row or a column, as a vector. None for a matrix, a lone value, or values that are not real."""
    length = math.prod(variable.shape)
    if variable.dtype.kind not in "iuf" or length < 2 or length not in variable.shape:
        return None
    return Variable(
        (length,), variable.dtype, lambda index: variable.take(tuple(index[0] if n > 1 else 0 for n in variable.shape))
    )


def _stated_unit_deg(label: str) -> float | None:
    if has_word(label, _RADIANS):
        return math.degrees(1)
    return 1.0 if has_word(label, _DEGREES) or "°" in label else None


def _likely_unit_deg(angles: np.ndarray) -> float:
    """Angles that stay within 2π are radians if they travel: a staring antenna's jitter goes nowhere."""
    stays_small = np.abs(angles).max() <= 2 * math.pi + 1e-3
    medians = [np.median(part) for part in np.array_split(angles, min(len(angles), 31))]
    return math.degrees(1) if stays_small and np.ptp(medians) > 0.3 else 1.0


def _turns_steadily(degrees: np.ndarray, values_per_s: float) -> bool:
    steps = np.diff(np.unwrap(degrees, period=360))
    travel = np.abs(steps).sum()
    is_one_way = abs(steps.sum()) > 0.95 * travel
    return bool(is_one_way and travel > 10 and travel / len(steps) * values_per_s < FASTEST_DEG_PER_S)


def _azimuth_at(angles: Variable, unit_deg: float, all_pulses: int, pulses: slice) -> np.ndarray:
    """The azimuth in degrees. One that is logged at a rate of its own is taken to cover the recording evenly."""
    if angles.shape[0] == all_pulses:
        return angles.take((pulses,)).astype(float) * unit_deg
    logged = angles.whole().astype(float) * unit_deg
    known = np.flatnonzero(np.isfinite(logged))
    wanted = np.arange(*pulses.indices(all_pulses)) * len(logged) / all_pulses
    return np.interp(wanted, known, np.unwrap(logged[known], period=360)) % 360
