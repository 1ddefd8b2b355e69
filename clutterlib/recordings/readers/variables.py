"""Finding the I/Q among a file's named arrays."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from clutterlib.errors import RecordingError, UsageError
from clutterlib.recordings.arrays import Samples, Variable, array_recording, samples_of
from clutterlib.recordings.readers import sdrdsp
from clutterlib.recordings.recording import POLARISATIONS, Hints, Polarisation, Recording

FEWEST_PULSES = 64  # a shorter array is a setting or a calibration
# What marks the I of a pair of arrays, and then the Q.
_PAIRS = (("I", "Q"), ("i", "q"), ("real", "imag"), ("Real", "Imag"), ("re", "im"), ("Re", "Im"))
_POLARISATION = re.compile(rf"(?i)(.*?)({'|'.join(POLARISATIONS)})((?![a-z]).*)")

Channels = dict[Polarisation, Samples]


def recording_among(variables: dict[str, Variable], name: str, format: str, hints: Hints) -> Recording:
    found = dict(_arrays_of_iq(variables))
    candidates, alone = _by_polarisation(found), {key: {_polarisation_of(key): found[key]} for key in found}
    if not candidates:
        held = ", ".join(f"{key} {value.shape}" for key, value in list(variables.items())[:12]) or "nothing numeric"
        raise RecordingError(
            f"{name}: it holds no I/Q, only {held}. Save pulses or pulses × cells, as complex values, as real ones "
            "with a last axis of I and Q, or as two arrays named I and Q."
        )
    chosen = _choose(candidates, alone, name, hints.variable)
    stated = {key: _scalar(variables, key) for key in ("prf", "carrier")}
    channels, fields = sdrdsp.with_header(variables, chosen, (alone | candidates)[chosen], name, hints)
    return array_recording(name, format, channels, hints, details={"variable": chosen}, **stated | fields)


def _choose(candidates: dict[str, Channels], alone: dict[str, Channels], name: str, asked: str | None) -> str:
    """A name's last part will do, such as T1 for amplitude_complex_T1. Of several names, the first that fits does."""
    matches = [] if asked else list(candidates)
    for one in (asked, *map(str.strip, asked.split(","))) if asked else ():
        if one in (alone | candidates):
            return one
        if matches := [key for key in candidates if re.search(rf"(?i)(^|[_./]){re.escape(one)}$", key)]:
            break
    if len(matches) == 1:
        return matches[0]
    shapes = {key: next(iter(channels.values())) for key, channels in candidates.items()}
    listed = ", ".join(f"{key} ({samples.pulses:,} × {samples.cells:,})" for key, samples in shapes.items())
    cause = f"it has no I/Q named {asked}, only" if asked and not matches else "it holds several arrays of I/Q:"
    raise UsageError(f"{name}: {cause} {listed}. Choose one with --variable NAME.")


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


def _scalar(variables: dict[str, Variable], word: str) -> float:
    """The one value that variables or attributes of this name give; else NaN."""
    named = (value for key, value in variables.items() if re.search(rf"(?i)(^|[./@]){word}(_hz)?$", key))
    values = {float(value.whole().item()) for value in named if np.prod(value.shape) == 1 and value.dtype.kind in "iuf"}
    return values.pop() if len(values) == 1 else np.nan
