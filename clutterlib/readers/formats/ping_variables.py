"""Finding a sonar's pings among a file's named arrays."""

import math
import re
from typing import Any

import numpy as np

from clutterlib.readers.formats.naming import choose, scalar
from clutterlib.readers.ping_arrays import FEWEST_SAMPLES, OBJECTS, holds_pings, ping_recording
from clutterlib.readers.variable import Variable
from clutterlib.sensors.recording import Hints, Recording

PONDEX_VARIABLE, PONDEX_SAMPLE_RATE = "new_data", 100_000.0
_SCALARS = {
    "sample_rate": "(sampl(e|ing)_?(rate|freq(uency)?)|fs)",
    "ping_rate": "(ping_?rate|prf)",
    "sound_speed": "sound_?speed",
    "first_range_m": "first_range_m",
    "raw": "raw",
}
_ARRAYS = ("pulse", "band_hz", OBJECTS)
_LARGEST_VALUES = 2**22  # of those


def pings_among(
    variables: dict[str, Variable], name: str, format: str, hints: Hints, iq_values: int
) -> Recording | None:
    """None if nothing says that the file is a sonar's.

    `iq_values` is the size of the largest array that could be I/Q. A smaller one than the pings is a track or a gain.
    """
    arrays = {key: own for key in _ARRAYS for own in variables if re.search(rf"(?i)(^|[./@]){key}$", own)}
    of_pulse = {key: value for key, value in variables.items() if key.startswith(f"{arrays.get('pulse')}@")}
    others = {key: value for key, value in variables.items() if hints.wants_pulse or key not in of_pulse}
    scalars = {key: scalar(others, words) for key, words in _SCALARS.items()}
    scalars["pulse_rate"] = scalar(of_pulse, _SCALARS["sample_rate"])
    stated: dict[str, Any] = {key: value for key, value in scalars.items() if math.isfinite(value)}
    real = {key: value for key, value in variables.items() if holds_pings(value) and "@" not in key}
    candidates = {key: value for key, value in real.items() if key not in arrays.values()} or real
    assumed = {}
    if PONDEX_VARIABLE in candidates and not ("sample_rate" in stated or hints.sample_rate):
        stated["sample_rate"] = PONDEX_SAMPLE_RATE
        assumed["sample_rate_hz"] = "The sample rate is assumed to be PondEx's, 100 kHz; --sample-rate HZ sets it."
    is_radar = iq_values and (hints.prf or hints.model_kind == "radar")
    largest = max((math.prod(value.shape) for value in candidates.values()), default=0)
    if is_radar or largest <= iq_values or not (hints.expects_sonar or "sample_rate" in stated):
        return None
    if hints.wants_pulse and arrays.get("pulse") in real:
        chosen, stated = (
            arrays["pulse"],
            stated | {"sample_rate": stated.get("pulse_rate", stated.get("sample_rate", np.nan))},
        )
    else:
        offered = candidates if hints.variable or hints.wants_pulse else _likely(candidates)
        chosen = choose({key: value.shape for key, value in offered.items()}, name, hints.variable, "pings")
        for key, own in arrays.items():
            if variables[own].dtype.kind in "iufc" and math.prod(variables[own].shape) < _LARGEST_VALUES:
                stated[key] = variables[own].whole() if key == "pulse" else variables[own].whole().real.ravel()
    if hints.wants_pulse:
        stated = {key: stated[key] for key in stated.keys() & {"sample_rate"}}
    return ping_recording(name, format, variables[chosen], hints, stated, details={"variable": chosen}, assumed=assumed)


def _likely(candidates: dict[str, Variable]) -> dict[str, Variable]:
    """Those named `pings`; or else all but the axes of a matrix, and the tables with a row for each of its pings."""
    if named := {key: value for key, value in candidates.items() if re.search(r"(?i)(^|[./])pings?$", key)}:
        return named
    wide = [value.shape for value in candidates.values() if len(value.shape) == 2 and value.shape[1] >= FEWEST_SAMPLES]

    def is_axis(variable: Variable) -> bool:
        if variable.shape in wide:
            return False
        if any(variable.shape[0] == pings for pings, _ in wide):
            return True
        is_along = any(variable.shape == (samples,) for _, samples in wide)
        return is_along and bool((np.diff(variable.take((slice(64),)).astype(float)) > 0).all())

    return {key: value for key, value in candidates.items() if not is_axis(value)}
