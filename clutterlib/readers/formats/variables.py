"""Finding the I/Q among a file's named arrays."""

import re
from collections import defaultdict
from collections.abc import Iterator

from clutterlib.errors import RecordingError
from clutterlib.readers.formats import sdrdsp
from clutterlib.readers.formats.asides import is_aside, refuse_cube
from clutterlib.readers.formats.azimuth import with_azimuth
from clutterlib.readers.formats.naming import choose, scalar
from clutterlib.readers.formats.ping_variables import pings_among
from clutterlib.readers.iq_arrays import Samples, array_recording, is_cube, samples_of
from clutterlib.readers.variable import Variable
from clutterlib.sensors.recording import POLARISATIONS, Hints, Polarisation, Recording

FEWEST_PULSES = 64  # a shorter array is a setting or a calibration
# What marks the I of a pair of arrays, and then the Q.
_PAIRS = (("I", "Q"), ("i", "q"), ("real", "imag"), ("Real", "Imag"), ("re", "im"), ("Re", "Im"))
_POLARISATION = re.compile(rf"(?i)(.*?)({'|'.join(POLARISATIONS)})((?![a-z]).*)")

Channels = dict[Polarisation, Samples]


def recording_among(variables: dict[str, Variable], name: str, format: str, hints: Hints) -> Recording:
    arrays = {key: value for key, value in variables.items() if "@" not in key}
    found = dict(_arrays_of_iq(arrays))
    iq_values = max((samples.pulses * samples.cells for samples in found.values()), default=0)
    if pings := pings_among(variables, name, format, hints, iq_values):
        return pings
    alone = {key: {_polarisation_of(key): found[key]} for key in found}
    if hints.variable not in found:  # an array that is named in full is believed to be the echo
        found = {key: own for key, own in found.items() if _partner(key, arrays) or not is_aside(key, arrays)}
    if not (hints.variable and found) or hints.variable in {key for key in arrays if is_cube(arrays[key])}:
        refuse_cube(name, arrays, {} if hints.variable else found)
    candidates = _by_polarisation(found)
    if not candidates:
        held = ", ".join(f"{key} {value.shape}" for key, value in list(variables.items())[:12]) or "nothing numeric"
        raise RecordingError(
            f"{name}: it holds no I/Q, only {held}. Save pulses or pulses × cells, as complex values, as real ones "
            "with a last axis of I and Q, or as two arrays named I and Q. "
            "A sonar's pings × samples need --sample-rate and a sonar model, not a radar model."
        )
    shapes = {key: (one.pulses, one.cells) for key, channels in candidates.items() for one in channels.values()}
    chosen = choose(shapes, name, hints.variable, "I/Q", also=alone)
    stated = {key: scalar(variables, key) for key in ("prf", "carrier")}
    channels, fields = sdrdsp.with_header(variables, chosen, (alone | candidates)[chosen], name, hints)
    recording = array_recording(name, format, channels, hints, details={"variable": chosen}, **stated | fields)
    return with_azimuth(recording, arrays | sdrdsp.scanning_azimuth(arrays))


def _arrays_of_iq(variables: dict[str, Variable]) -> Iterator[tuple[str, Samples]]:
    """A pair of arrays goes by the name of its I."""
    partners = {key: partner for key in variables if (partner := _partner(key, variables))}
    for key, variable in variables.items():
        if key not in partners.values():
            samples = samples_of(variable, variables[partners[key]] if key in partners else None)
            # One with too few pulses but many cells is kept, for the message that its axes are swapped.
            if samples and max(samples.pulses, samples.cells) >= FEWEST_PULSES:
                yield key, samples


def _partner(key: str, variables: dict[str, Variable]) -> str | None:
    for in_phase, quadrature in _PAIRS:
        for match in re.finditer(in_phase, key):
            other = key[: match.start()] + quadrature + key[match.end() :]
            if other in variables and samples_of(variables[key], variables[other]):
                return other
    return None


def _polarisation_of(key: str) -> Polarisation:
    return match[2].upper() if (match := _POLARISATION.fullmatch(key)) else None


def _by_polarisation(found: dict[str, Samples]) -> dict[str, Channels]:
    """Arrays of one shape whose names differ only in a polarisation are one recording."""
    groups = defaultdict(list)
    for key, samples in found.items():
        groups[_POLARISATION.sub(r"\1*\3", key), samples.pulses, samples.cells].append(key)
    return {
        stem if keys[1:] else keys[0]: {_polarisation_of(key): found[key] for key in sorted(keys, key=str.upper)}
        for (stem, _, _), keys in groups.items()
    }
