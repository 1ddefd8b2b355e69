"""Finding a sonar's pings among a file's named arrays."""

import re
from typing import Any

from clutterlib.recordings.pings import holds_pings, ping_recording
from clutterlib.recordings.readers.naming import choose, scalar
from clutterlib.recordings.recording import Hints, Recording
from clutterlib.recordings.variable import Variable

PONDEX_VARIABLE, PONDEX_SAMPLE_RATE = "new_data", 100_000.0
_SCALARS = {
    "sample_rate": "(sampl(e|ing)_?(rate|freq(uency)?)|fs)",
    "ping_rate": "(ping_?rate|prf)",
    "sound_speed": "sound_?speed",
    "first_range_m": "first_range_m",
    "raw": "raw",
}
_ARRAYS = ("pulse", "band_hz", "truth")
_LARGEST_VALUES = 2**22  # of those


def pings_among(
    variables: dict[str, Variable], name: str, format: str, hints: Hints, *, has_iq: bool
) -> Recording | None:
    """None if nothing says that the file is a sonar's. Two columns pass for I/Q, so `has_iq` doesn't rule that out."""
    stated: dict[str, Any] = {key: value for key, words in _SCALARS.items() if (value := scalar(variables, words)) >= 0}
    arrays = {key: own for key in _ARRAYS for own in variables if re.search(rf"(?i)(^|[./]){key}$", own)}
    real = {key: value for key, value in variables.items() if holds_pings(value)}
    candidates = {key: value for key, value in real.items() if key not in arrays.values()} or real
    assumed = {}
    if PONDEX_VARIABLE in candidates and not ("sample_rate" in stated or hints.sample_rate):
        stated["sample_rate"] = PONDEX_SAMPLE_RATE
        assumed["sample_rate_hz"] = "The sample rate is assumed to be PondEx's, 100 kHz; --sample-rate HZ sets it."
    is_complex = any(value.dtype.kind == "c" for value in variables.values())
    knows_rate = "sample_rate" in stated or bool(hints.sample_rate)
    is_sonar = hints.expects_sonar and knows_rate and not is_complex if has_iq else hints.expects_sonar or knows_rate
    if not (candidates and is_sonar):
        return None
    if hints.wants_pulse and "pulse" in arrays:
        chosen = arrays["pulse"]
    else:  # vectors beside a matrix are its axes
        matrices = {key: value for key, value in candidates.items() if len(value.shape) == 2 and not hints.wants_pulse}
        shapes = {key: value.shape for key, value in (candidates if hints.variable else matrices or candidates).items()}
        chosen = choose(shapes, name, hints.variable, "pings")
        for key, own in arrays.items():
            if variables[own].dtype.kind in "iuf" and max(variables[own].shape, default=0) < _LARGEST_VALUES:
                stated[key] = variables[own].whole().ravel()
    if hints.wants_pulse:
        stated = {key: stated[key] for key in stated.keys() & {"sample_rate"}}
    return ping_recording(name, format, variables[chosen], hints, stated, details={"variable": chosen}, assumed=assumed)
