"""Finding the echo in a file of named arrays: MATLAB, HDF5, netCDF or `.npz`.

The echo is a radar's I/Q or sweeps, or a sonar's pings. Such files also hold auxiliary arrays of a like shape: a GPS
track, a log, a reference pulse.
"""

import math
import re
from collections.abc import Mapping

import numpy as np

from clutterlib.errors import RecordingError
from clutterlib.readers import sdrdsp
from clutterlib.readers.azimuth import with_azimuth
from clutterlib.readers.iq_arrays import (
    REAL_REMEDY,
    Samples,
    are_parts,
    array_recording,
    cube_error,
    is_cube,
    real_samples_of,
    samples_of,
)
from clutterlib.readers.named_pings import pings_among
from clutterlib.readers.pulse_times import timing_among
from clutterlib.readers.sweeps.named import sweeps_among
from clutterlib.readers.variables import Variable, choose, has_word, scalar
from clutterlib.sensors.radar.staring_check import other_quantities
from clutterlib.sensors.recording import POLARISATIONS, Polarisation, Recording
from clutterlib.sensors.site import Hints

FEWEST_PULSES = 64  # a shorter array is a setting or a calibration
# What marks the I of a pair of arrays, and then the Q.
_PAIRS = (("I", "Q"), ("i", "q"), ("real", "imag"), ("Real", "Imag"), ("re", "im"), ("Re", "Im"))
_POLARISATION = re.compile(rf"(?i)(.*?)({'|'.join(POLARISATIONS)})((?![a-z]).*)")

Channels = dict[Polarisation, Samples]

_ECHO = re.compile(r"iq|echo(es)?|sig(nal)?|samples|adc|rx|hh|hv|vh|vv")
_AUXILIARY = re.compile(
    r"lat(itude)?|lon(g|gitude)?|latlong?|lonlat|gps|gnss|nav\w*|pos(itions?)?|tracks?|traj\w*|coord\w*|xy|utm"
    r"|time(stamps?)?|wind|current|attitude|pitch|roll|imu|vel(ocity)?|temp(erature)?|az(imuth)?|azel|bounds|bnds"
)
_JUDGED_ROWS = 2048
_FEWEST_ECHO_PULSES = 512  # beside a cube


def recording_among(variables: dict[str, Variable], name: str, format: str, hints: Hints) -> Recording:
    """The recording in a file's variables: sweeps, a sonar's pings, or else a radar's I/Q."""
    arrays = {key: value for key, value in variables.items() if "@" not in key}
    partners = {key: partner for key in arrays if (partner := _partner(key, arrays))}
    found = _arrays_of_iq(arrays, partners)
    if hints.has_waveform:
        found = _as_described(found, arrays, partners, hints)
    if sweeps := sweeps_among(variables, partners, name, format, hints, hints.has_waveform or _may_stare(found)):
        return sweeps
    iq_values = max((samples.pulses * samples.cells for samples in found.values()), default=0)
    if not hints.has_waveform and (pings := pings_among(variables, partners, name, format, hints, iq_values)):
        return pings
    alone = {key: {_polarisation_of(key): found[key]} for key in found}
    if hints.variable not in found:  # an array that is named in full is believed to be the echo
        found = {key: own for key, own in found.items() if key in partners or not _is_auxiliary(key, arrays)}
    if not (hints.variable and found) or hints.variable in {key for key in arrays if is_cube(arrays[key])}:
        _refuse_cube(name, arrays, {} if hints.variable else found)
    candidates = _by_polarisation(found)
    if not candidates:
        held = ", ".join(f"{key} {value.shape}" for key, value in list(variables.items())[:12]) or "nothing numeric"
        raise RecordingError(
            f"{name}: it holds no I/Q, only {held}. Save pulses or pulses × cells, as complex values, as real ones "
            "with a last axis of I and Q, or as two arrays named I and Q. "
            f"{REAL_REMEDY} A sonar's pings × samples need --sample-rate."
        )
    shapes = {key: (one.pulses, one.cells) for key, channels in candidates.items() for one in channels.values()}
    chosen = choose(shapes, name, hints.variable, "I/Q", also=alone)
    stated = {key: scalar(variables, key) for key in ("prf", "carrier")}
    channels, fields = sdrdsp.with_header(variables, chosen, (alone | candidates)[chosen], name, hints)
    if "prf" not in fields:
        stated |= timing_among(arrays, next(iter(channels.values())).pulses, name, hints, stated["prf"])
    recording = array_recording(name, format, channels, hints, details={"variable": chosen}, **stated | fields)
    return with_azimuth(recording, arrays | sdrdsp.scanning_azimuth(arrays))


def _may_stare(found: Mapping[str, Samples]) -> bool:
    """Whether any of these is surely I/Q. Two real columns may be a track."""
    return any(
        own.cells > 1 or own.type_name.startswith("complex") or has_word(key, _ECHO) for key, own in found.items()
    )


def _arrays_of_iq(variables: dict[str, Variable], partners: Mapping[str, str]) -> dict[str, Samples]:
    """Each array that can be I/Q, by name. A pair of arrays goes by the name of its I."""
    found = {
        key: samples_of(variable, variables[partners[key]] if key in partners else None)
        for key, variable in variables.items()
        if key not in partners.values()
    }
    # One with too few pulses but many cells is kept, for the message that its axes are swapped.
    return {key: own for key, own in found.items() if own and max(own.pulses, own.cells) >= FEWEST_PULSES}


def _as_described(
    found: dict[str, Samples], arrays: dict[str, Variable], partners: Mapping[str, str], hints: Hints
) -> dict[str, Samples]:
    """With the real arrays, where the site file allows them. Beside a matrix, a vector is a replica or an axis."""
    if hints.takes_real_samples:
        paired = {*partners, *partners.values()}
        real = {key: real_samples_of(own) for key, own in arrays.items() if key not in paired}
        found = found | {key: own for key, own in real.items() if own and own.pulses >= FEWEST_PULSES}
    if hints.variable:
        return found
    wide = {key: own for key, own in found.items() if min(own.cells, own.pulses) > 2}
    return wide or {key: own for key, own in found.items() if not (has_word(key, _AUXILIARY) or key == "t")}


def _partner(key: str, variables: dict[str, Variable]) -> str | None:
    """The name of the array of Q that goes with this array of I, if there is one."""
    for in_phase, quadrature in _PAIRS:
        for match in re.finditer(in_phase, key):
            other = key[: match.start()] + quadrature + key[match.end() :]
            if other in variables and are_parts(variables[key], variables[other]):
                return other
    return None


def _polarisation_of(key: str) -> Polarisation:
    return match[2].upper() if (match := _POLARISATION.fullmatch(key)) else None


def _by_polarisation(found: dict[str, Samples]) -> dict[str, Channels]:
    """Arrays of one shape whose names differ only in a polarisation are one recording."""
    groups: dict[tuple[str, int, int], list[str]] = {}
    for key, samples in found.items():
        groups.setdefault((_POLARISATION.sub(r"\1*\3", key), samples.pulses, samples.cells), []).append(key)
    return {
        stem if keys[1:] else keys[0]: {_polarisation_of(key): found[key] for key in sorted(keys, key=str.upper)}
        for (stem, _, _), keys in groups.items()
    }


def _is_auxiliary(key: str, arrays: Mapping[str, Variable]) -> bool:
    """Whether a table of two real columns, among other arrays, is something other than one cell's I and Q."""
    table = arrays[key]
    own_name = re.split("[./]", key)[-1]
    if len(arrays) == 1 or table.dtype.kind == "c" or table.shape[1:] != (2,) or has_word(own_name, _ECHO):
        return False
    if has_word(own_name, _AUXILIARY):
        return True
    pairs = table.take((slice(_JUDGED_ROWS),)).astype(float) @ [1, 1j]
    # Beside a larger matrix, a smooth curve is a track in metres: an echo has noise on it.
    is_smooth = np.var(np.diff(pairs)) < 0.02 * np.var(pairs)
    is_smaller = any(math.prod(other.shape) > math.prod(table.shape) for other in arrays.values())
    return bool(is_smooth and is_smaller) or other_quantities(pairs) is not None


def _refuse_cube(name: str, arrays: Mapping[str, Variable], found: Mapping[str, Samples]) -> None:
    """Raises if the file's echo is a cube. One small cell beside a cube is more likely a reference pulse or a log."""
    cubes = {key: math.prod(array.shape) for key, array in arrays.items() if is_cube(array)}
    if not cubes:
        return
    largest = max(cubes, key=cubes.__getitem__)
    for key, samples in found.items():
        is_like_echo = samples.pulses >= _FEWEST_ECHO_PULSES and (samples.cells > 1 or has_word(key, _ECHO))
        if is_like_echo or samples.pulses * samples.cells > cubes[largest]:
            return
    remedy = f" If {' or '.join(found)} is the echo, choose it with --variable NAME." if found else ""
    raise cube_error(name, largest, arrays[largest], remedy)
