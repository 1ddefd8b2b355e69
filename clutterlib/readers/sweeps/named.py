"""Finding a rotating radar's sweeps among a file's named arrays."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from clutterlib.errors import RecordingError, UsageError
from clutterlib.readers.sweep_arrays import sweeps_recording
from clutterlib.readers.sweeps.layouts import Layout, squeezed
from clutterlib.readers.sweeps.turning import turns_round
from clutterlib.readers.variables import Variable, choose, scalar
from clutterlib.sensors.recording import CARRIER_LIMITS_HZ, Recording
from clutterlib.sensors.site import Hints
from clutterlib.sensors.sweeps.spokes import TrueTrack

# The names that each array may have, its own first.
_NAMES = {
    "azimuth_deg": ("azimuth_deg", "azimuths?(_rad)?", "az(_deg)?", "bearings?(_deg)?"),
    "time_s": ("time_s", "times?", "timestamps?"),
    "range_m": ("range_m", "ranges?(_km)?"),
    "latitude": ("latitude(_deg)?", "lat"),
    "longitude": ("longitude(_deg)?", "long?"),
    "heading_deg": ("heading_deg", "heading(_rad)?"),
}
TRUE_TRACKS = "true_tracks"  # of a simulated scene: (objects, the fields of a `TrueTrack`, times)
_FEWEST_CELLS = 3  # an array of two columns is a table, or one cell's I and Q

Variables = Mapping[str, Variable]


def sweeps_among(
    variables: dict[str, Variable], partners: Mapping[str, str], name: str, format: str, hints: Hints, has_other: bool
) -> Recording | None:
    """The sweeps among the variables, or None if the file is not meant to hold any.

    `partners` names the array of Q for each array of I. `has_other` says that the file could be a staring radar's.
    """
    logs = {fact: _as_logged(key, variables) for fact, names in _NAMES.items() if (key := _named(names, variables))}
    held = _videos(variables, partners)
    held = {key: own for key, own in held.items() if not any(_named(names, {key: own}) for names in _NAMES.values())}
    videos = {key: held[key] for key in held if _named(("video",), {key: held[key]})}
    is_iq = not videos and any(own.dtype.kind == "c" for own in held.values())
    if not videos and (hints.expects_sonar or _named(("pings?", "fs", "sample_rate"), variables)) and not is_iq:
        return None
    if not held or not (videos or "azimuth_deg" in logs):
        return None
    if (has_other or is_iq) and not ("azimuth_deg" in logs and "time_s" in logs and _turns(logs["azimuth_deg"])):
        return None
    if is_iq and (hints.sonar_carriers or hints.expects_sonar or _named(("pings?",), variables)):
        return None
    offered = videos or {key: own for key, own in held.items() if (own.dtype.kind == "c") == is_iq}
    key = choose({key: own.shape for key, own in offered.items()}, name, hints.variable, "video", also=held)
    if missing := [fact for fact in ("azimuth_deg", "time_s") if fact not in logs]:
        raise RecordingError(
            f"{name}: it has {key} but no {' or '.join(missing)}. Sweeps need azimuth_deg and time_s for each spoke."
        )
    ranges = logs.pop("range_m", None) or _site_ranges(name, held[key], logs, hints)
    fields: dict[str, Any] = {"details": {"variable": key}}
    if (beamwidth := scalar(variables, "beam_?width(_deg)?")) > 0:
        fields["beamwidth_deg"] = beamwidth
    if CARRIER_LIMITS_HZ[0] <= (carrier := scalar(variables, "carrier")) <= CARRIER_LIMITS_HZ[1]:
        fields["carrier"] = carrier
    recording = sweeps_recording(name, format, held[key], range_m=ranges, **logs, **fields)  # type: ignore[arg-type]
    return _with_true_tracks(recording, variables.get(TRUE_TRACKS))


def _with_true_tracks(recording: Recording, stored: Variable | None) -> Recording:
    if not (stored and recording.sweeps and len(stored.shape) == 3 and stored.shape[1] == len(TrueTrack._fields)):
        return recording
    objects = tuple(TrueTrack(*own) for own in stored.whole()) if all(stored.shape) else ()
    return replace(recording, sweeps=replace(recording.sweeps, objects=objects))


def _named(names: tuple[str, ...], variables: Variables) -> str | None:
    """The key whose last part is the earliest of `names`. Arrays come before the file's own attributes."""
    keys = sorted((key for key in variables if "@" not in key[1:]), key=lambda key: "@" in key)
    return next((key for own in names for key in keys if re.search(rf"(?i)(^|[./@]){own}$", key)), None)


def _as_logged(key: str, variables: Variables) -> Variable:
    unit = re.search("(?i)_(rad|km)$", key)
    return replace(squeezed(variables[key]), units=unit[1] if unit else variables[key].units)


def _videos(variables: Variables, partners: Mapping[str, str]) -> dict[str, Variable]:
    """Each array that can be video or I/Q, the latter as complex values."""
    found = {}
    for key, stored in variables.items():
        if "@" in key or key in partners.values() or stored.dtype.kind not in "biufc":
            continue
        own = squeezed(stored)
        if key in partners:
            own = _complex(own, squeezed(variables[partners[key]]))
        elif own.shape[2:][-1:] == (2,) and own.dtype.kind != "c" and not _named(("video",), {key: own}):
            own = _complex(own.at(len(own.shape) - 1, 0), own.at(len(own.shape) - 1, 1))
        if len(own.shape) > 1 and sorted(own.shape)[-2] >= _FEWEST_CELLS:
            found[key] = own
    return found


def _complex(in_phase: Variable, quadrature: Variable) -> Variable:
    """Unsigned counts are centred on their mean at the start."""
    dtype = np.result_type(in_phase.dtype, np.complex64)
    centre = list[complex]()

    def stored(index: tuple[Any, ...]) -> np.ndarray:
        values = in_phase.take(index).astype(dtype)
        values.imag = quadrature.take(index)
        return values

    def take(index: tuple[Any, ...]) -> np.ndarray:
        if not centre:
            centre.append(stored((slice(128),) * len(in_phase.shape)).mean() if in_phase.dtype.kind == "u" else 0)
        return stored(index) - centre[0]

    return Variable(in_phase.shape, dtype, take)


def _turns(azimuth: Variable) -> bool:
    if azimuth.dtype.kind not in "iuf" or not azimuth.shape:
        return False
    if len(azimuth.shape) > 1:
        return True
    angles = azimuth.take((slice(2**20),)).astype(float)
    is_radians = azimuth.units.lower().startswith("rad")
    return turns_round(np.degrees(angles) if is_radians else angles)


def _site_ranges(name: str, video: Variable, logs: Variables, hints: Hints) -> np.ndarray:
    if not (hints.site and hints.site.range):
        raise UsageError(
            f"{name}: it has no range_m. Save each cell's range in it, or give `range` in a site file with --radar."
        )
    cells = Layout.of(name, video, logs["azimuth_deg"], logs["time_s"], None).cells
    return hints.site.range.first_m + hints.site.range.step_m * np.arange(cells)
