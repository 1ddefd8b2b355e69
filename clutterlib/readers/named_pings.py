"""Finding a sonar's pings, and what is stated of them, in a file of named arrays."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from clutterlib.errors import UsageError
from clutterlib.readers.ping_arrays import OBJECTS, Stated, is_sonars, ping_recording
from clutterlib.readers.ping_layouts import (
    FEWEST_SAMPLES,
    axes_of,
    complex_of,
    has_long_rows,
    holds_pings,
    is_unlike_radar,
)
from clutterlib.readers.variables import Variable, choose, scalar
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.site import Hints

PONDEX_VARIABLE, PONDEX_SAMPLE_RATE = "new_data", 100_000.0
_SAMPLE_RATE = "(sampl(e|ing)_?(rate|freq(uency)?)|fs)"
_IN_PHASE = "(_?(i|re|real))?"  # a pair of arrays goes by the name of its I
_PINGS = re.compile(rf"(?i)(^|[./])pings?{_IN_PHASE}$")
_ARRAYS = {"pulse": f"pulse{_IN_PHASE}", "carrier": "carrier(_hz)?", "band_hz": "band_hz", OBJECTS: OBJECTS}
_LARGEST_VALUES = 2**22  # of any of those arrays

Variables = dict[str, Variable]


def pings_among(
    variables: Variables, partners: Mapping[str, str], name: str, format: str, hints: Hints, iq_values: int
) -> Recording | None:
    """The sonar recording among the variables, or None if nothing says that the file is a sonar's.

    `partners` names the array of Q for each array of I. `iq_values` is the size of the largest array that could be a
    radar's I/Q. If that is smaller than the pings, it is a track or a gain.
    """
    variables = {
        key: complex_of(own, variables[partners[key]]) if key in partners else own
        for key, own in variables.items()
        if key not in partners.values()
    }
    keys = {
        fact: key for fact, words in _ARRAYS.items() for key in variables if re.search(rf"(?i)(^|[./@]){words}$", key)
    }
    held = {key: own for key, own in variables.items() if holds_pings(own) and "@" not in key}
    candidates = {key: own for key, own in held.items() if key not in keys.values()} or held
    names_pings = any(_PINGS.search(key) and _size(own) >= iq_values for key, own in candidates.items())
    stated = replace(_stated_in(variables, keys), names_pings=names_pings)
    assumed = {}
    is_pondex = PONDEX_VARIABLE in candidates and is_unlike_radar(candidates[PONDEX_VARIABLE])
    if is_pondex and not (math.isfinite(stated.sample_rate) or hints.sample_rate):
        stated = replace(stated, sample_rate=PONDEX_SAMPLE_RATE)
        assumed["sample_rate_hz"] = "The sample rate is assumed to be PondEx's, 100 kHz; --sample-rate HZ sets it."
    if hints.wants_pulse and "pulse" in keys and holds_pings(variables[keys["pulse"]], fewest_samples=2):
        rate = stated.pulse_rate if stated.pulse_rate > 0 else stated.sample_rate
        return ping_recording(name, format, variables[keys["pulse"]], hints, Stated(rate))
    if not (candidates := _sonars_among(candidates, name, stated, hints, iq_values)):
        return None
    chosen, channel = _chosen(candidates, name, hints)
    stated = Stated(stated.sample_rate) if hints.wants_pulse else _with_arrays(stated, variables, keys)
    hints = replace(hints, variable=channel)
    recording = ping_recording(
        name, format, variables[chosen], hints, stated, details={"variable": chosen}, assumed=assumed
    )
    if channel and recording.polarisations == (None,):
        raise _lacks(name, channel, candidates)
    return recording


def _size(variable: Variable) -> int:
    return math.prod(axes_of(variable))


def _stated_in(variables: Variables, keys: Mapping[str, str]) -> Stated:
    """The file's scalars and carriers. The pulse may have a sample rate of its own, as an attribute."""
    of_pulse = {key: own for key, own in variables.items() if key.startswith(f"{keys.get('pulse')}@")}
    others = {key: own for key, own in variables.items() if key not in of_pulse}
    carriers = _values(variables, keys.get("carrier"))
    is_raw = scalar(others, "raw")
    return Stated(
        sample_rate=scalar(others, _SAMPLE_RATE),
        ping_rate=scalar(others, "ping_?rate"),
        prf=scalar(others, "prf"),
        sound_speed=scalar(others, "sound_?speed"),
        first_range_m=scalar(others, "first_range_m"),
        carriers=() if carriers is None else tuple(carriers.real.ravel().astype(float).tolist()),
        is_raw=bool(is_raw) if math.isfinite(is_raw) else None,
        pulse_rate=scalar(of_pulse, _SAMPLE_RATE),
    )


def _with_arrays(stated: Stated, variables: Variables, keys: Mapping[str, str]) -> Stated:
    pulse, band, objects = (_values(variables, keys.get(fact)) for fact in ("pulse", "band_hz", OBJECTS))
    return replace(
        stated,
        pulse=pulse,
        band_hz=() if band is None else tuple(band.real.ravel().astype(float).tolist()),
        objects=None if objects is None else objects.real,
    )


def _values(variables: Variables, key: str | None) -> np.ndarray | None:
    if key and variables[key].dtype.kind in "iufc" and math.prod(variables[key].shape) < _LARGEST_VALUES:
        return variables[key].whole()
    return None


def _sonars_among(candidates: Variables, name: str, stated: Stated, hints: Hints, iq_values: int) -> Variables:
    """The arrays that may be taken for pings; none in a radar's file."""
    real = {key: own for key, own in candidates.items() if is_unlike_radar(own)}
    if len(real) < len(candidates) and is_sonars(name, stated, hints):
        is_sure = stated.names_pings or stated.carriers or hints.sonar_carriers
        others = {key: own for key, own in candidates.items() if key not in real and (is_sure or has_long_rows(own))}
        if max(map(_size, (real | others).values()), default=0) >= iq_values:
            return real | others
    is_radar = iq_values and (hints.prf or hints.model_kind == "radar")
    is_sonar = hints.expects_sonar or math.isfinite(stated.sample_rate)
    return real if is_sonar and not is_radar and max(map(_size, real.values()), default=0) > iq_values else {}


def _chosen(candidates: Variables, name: str, hints: Hints) -> tuple[str, str | None]:
    """The key of the pings, and the channel of them that `--variable` asks for, as CHANNEL or ARRAY/CHANNEL."""

    def among(offered: Variables, asked: str | None) -> str:
        return choose({key: own.shape for key, own in offered.items()}, name, asked, "pings")

    asked = hints.variable
    if not asked:
        return among(candidates if hints.wants_pulse else _likely_pings(candidates), None), None
    try:
        return among(candidates, asked), None
    except UsageError:
        array, _, channel = asked.rpartition("/")
        likely = _likely_pings(candidates)
        if not array and len(likely) != 1:
            raise
        return among(candidates if array else likely, array), channel


def _lacks(name: str, asked: str, candidates: Variables) -> UsageError:
    return UsageError(
        f"{name}: it has no pings named {asked}, only {', '.join(candidates)}. Choose one with --variable NAME."
    )


def _likely_pings(candidates: Variables) -> Variables:
    """The arrays named `pings`; or else all but a matrix's axes, and tables with a row for each of its pings.

    Of real and complex arrays, the kind that has the largest is taken.
    """
    if named := {key: own for key, own in candidates.items() if _PINGS.search(key)}:
        return named
    is_real = is_unlike_radar(max(candidates.values(), key=_size))
    candidates = {key: own for key, own in candidates.items() if is_unlike_radar(own) == is_real}
    wide = [axes for axes in map(axes_of, candidates.values()) if len(axes) > 1 and axes[-1] >= FEWEST_SAMPLES]

    def is_axis(variable: Variable) -> bool:
        if axes_of(variable) in wide:
            return False
        if any(variable.shape[0] == axes[-2] for axes in wide):
            return True
        if not is_real:
            return any(_size(variable) < math.prod(axes) for axes in wide)
        is_along = any(variable.shape == axes[-1:] for axes in wide)
        return is_along and bool((np.diff(variable.take((slice(64),)).astype(float)) > 0).all())

    return {key: own for key, own in candidates.items() if not is_axis(own)}
