"""Finding each pulse's time among a staring radar's arrays."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from clutterlib.errors import RecordingError, TooLargeError
from clutterlib.readers.variables import Variable, choose, has_word
from clutterlib.sensors.recording import PRF_LIMITS_HZ
from clutterlib.sensors.site import Hints, no_pulse_times

MOST_TIMED_PULSES = 2**26  # as their times are held in memory
FEWEST_TIMED_PULSES = 16
_TIME = re.compile(
    r"(?i)(^|[./])(pulse_?|slow_?|tx_?)?(t|times?|time_?stamps?)[ _]?[(\[]?(s|sec|seconds|[mµun]s)?[)\]]?$"
)
_UNITS_S = {
    re.compile("ms|millisec(ond)?s?"): 1e-3,
    re.compile("us|microsec(ond)?s?"): 1e-6,
    re.compile("ns|nanosec(ond)?s?"): 1e-9,
    re.compile("s|sec(ond)?s?"): 1.0,
}


def timing_among(arrays: Mapping[str, Variable], pulses: int, name: str, hints: Hints, prf: float) -> dict[str, Any]:
    """What `array_recording` takes of the pulses' times: `pulse_time_s`, and the `prf` if nothing else gives it.

    `prf` is what the file states, or NaN.
    """
    vectors = {
        key: own
        for key, own in arrays.items()
        if own.dtype.kind in "iuf" and math.prod(own.shape) == pulses in own.shape
    }
    if asked := hints.site and hints.site.pulse_times:
        if not vectors:
            raise no_pulse_times(name, asked)
        key = choose({key: own.shape for key, own in vectors.items()}, name, asked, "pulse times")
        if pulses > MOST_TIMED_PULSES:
            raise TooLargeError(f"{name}: it has over {MOST_TIMED_PULSES:,} pulses with times of their own. Split it.")
    elif not (key := next(filter(_TIME.search, vectors), "")) or pulses > MOST_TIMED_PULSES:
        return {}
    if pulses < FEWEST_TIMED_PULSES:
        return {}
    stored = vectors[key].whole().ravel()
    # Whole nanoseconds since 1970 are too fine for a float, and a float's own rounding must stay to be seen.
    times = (stored.astype(np.int64) - int(stored[0]) if stored.dtype.kind in "iu" else stored).astype(float)
    with np.errstate(invalid="ignore"):
        steps = np.diff(times)
    usual = steps[steps <= 3 * np.nanquantile(steps, 0.9)] if np.isfinite(steps).any() else np.zeros(1)
    known_prf = prf if PRF_LIMITS_HZ[0] <= prf <= PRF_LIMITS_HZ[1] else hints.prf
    label = f"{key} {vectors[key].units}".replace("µ", "u")
    unit_s = _unit_s(label, float(usual.mean()) if usual.size else 0.0, known_prf, is_named=bool(asked))
    if not unit_s:
        if asked:
            raise RecordingError(
                f"{name}: {key} gives no pulse rate from {PRF_LIMITS_HZ[0]:g} to {PRF_LIMITS_HZ[1]:g} Hz. "
                "Give rising times in seconds, or their mean rate as `prf`."
            )
        return {}
    return {"pulse_time_s": times * unit_s} | ({} if known_prf else {"prf": float(f"{1 / unit_s / usual.mean():.9g}")})


def _unit_s(label: str, interval: float, prf: float | None, *, is_named: bool) -> float | None:
    """The times' unit. Pulse rates span less than a factor of 1,000, so at most one of the usual units fits."""
    if not 0 < interval < math.inf:
        return None
    stated = [unit_s for words, unit_s in _UNITS_S.items() if has_word(label, words)][:1]
    # With no unit and no rate, whole numbers may only count the pulses.
    for unit_s in stated or (_UNITS_S.values() if prf or is_named else [1.0]):
        rate = 1 / (interval * unit_s)
        if PRF_LIMITS_HZ[0] <= rate <= PRF_LIMITS_HZ[1] and (stated or not prf or 0.5 < rate / prf < 2):
            return unit_s
    return 1 / (interval * prf) if prf and is_named and not stated else None  # the ticks of some clock
