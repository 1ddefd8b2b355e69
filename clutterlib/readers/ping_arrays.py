"""From an array of pings to a sonar's recording: its rates, ranges, channels, pulse and band."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from clutterlib.errors import RecordingError, TooLargeError, UsageError
from clutterlib.readers.ping_bands import Band, band_of_pings, band_of_pulse
from clutterlib.readers.ping_layouts import complex_of, has_pairs, pings_by_channel
from clutterlib.readers.replicas import replica_of, waveforms_by_channel
from clutterlib.readers.variables import Variable
from clutterlib.sensors.recording import (
    PING_RATE_LIMITS_HZ,
    PRF_LIMITS_HZ,
    SAMPLE_RATE_LIMITS_HZ,
    SONAR_CARRIER_LIMITS_HZ,
    SOUND_SPEED_LIMITS,
    Parts,
    Polarisation,
    Recording,
    Sighting,
    Sonar,
    believed,
    is_sonar_carrier,
)
from clutterlib.sensors.site import Hints, Pulse, Site

MOST_SAMPLES = 2**27  # in a ping
SOUND_SPEED = 1500.0  # m/s
OBJECTS = "simulated_objects"  # the variable that holds a simulated file's truth
PING_RATE_ASSUMED = "The ping rate is not known, so times count pings; `ping_rate` in a --sonar file sets it."
RANGE_ASSUMED = "A ping's first sample is assumed to be at 0 m; `first_range_m` in a --sonar file sets it."
SOUND_SPEED_ASSUMED = "Sound is assumed to travel at 1,500 m/s; `sound_speed` in a --sonar file sets it."
CARRIER_ASSUMED = (
    "The carrier is not known, so only the band's width is; --carrier HZ sets it. A radar's I/Q needs --prf instead."
)
_MOST_SAMPLES_A_CYCLE = 50  # of the carrier. With more, it is a radar's carrier in MHz


@dataclass(frozen=True)
class Stated:
    """What a file says of itself, in Hz, m and m/s. What it doesn't say is NaN, None or empty."""

    sample_rate: float = math.nan
    ping_rate: float = math.nan
    prf: float = math.nan  # a radar's word, which a sonar's file may use for its ping rate
    sound_speed: float = math.nan
    first_range_m: float = math.nan
    carriers: tuple[float, ...] = ()  # one for all channels, or one for each
    band_hz: tuple[float, ...] = ()  # likewise, in pairs
    is_raw: bool | None = None
    pulse: np.ndarray | None = None
    pulse_rate: float = math.nan
    objects: np.ndarray | None = None
    channels: tuple[str, ...] = ()  # their names
    names_pings: bool = False  # its echo's array is named so


class Channel(NamedTuple):
    pings: Variable  # (pings, samples), real or complex
    sonar: Sonar


def is_sonars(name: str, stated: Stated, hints: Hints) -> bool:
    """Whether complex samples, or a cube, are a sonar's and not a radar's.

    The file is believed first, and then the user. The model that is named has no say, nor has a sample rate alone.
    """
    if hints.wants_pulse:
        return True
    carrier = max(stated.carriers, default=math.nan)
    if carrier > SONAR_CARRIER_LIMITS_HZ[1]:
        return False
    if (
        stated.names_pings
        or stated.ping_rate > 0
        or SOUND_SPEED_LIMITS[0] <= stated.sound_speed <= SOUND_SPEED_LIMITS[1]
    ):
        return True
    if stated.prf >= PRF_LIMITS_HZ[0] or (hints.carrier and not is_sonar_carrier(hints.carrier)):
        return False
    if is_sonar_carrier(carrier) and stated.sample_rate < _MOST_SAMPLES_A_CYCLE * carrier:
        if hints.prf:
            raise UsageError(
                f"{name}: its carrier, {carrier:g} Hz, is a sonar's, and --prf is for a radar. "
                "Leave out --prf; or if it is a radar's, give its carrier with --carrier HZ."
            )
        return True
    has_carrier_and_rate = bool(hints.sonar_carriers) and stated.sample_rate > 0
    return not hints.prf and bool(hints.sample_rate or hints.pulse or has_carrier_and_rate)


def ping_recording(
    name: str, format: str, variable: Variable, hints: Hints, stated: Stated, **fields: Any
) -> Recording:
    """The recording of the channel that `hints.variable` names, or else of all. `fields` go to the `Recording`."""
    notes = list(fields.pop("notes", ()))
    assumed = fields.pop("assumed", {})
    site = hints.site or Site()
    rate = believed(stated.sample_rate, hints.sample_rate, SAMPLE_RATE_LIMITS_HZ, "--sample-rate", notes)
    if rate is None:
        raise UsageError(f"{name}: it doesn't say its sample rate. Give it with --sample-rate HZ.")
    details = fields.pop("details", {}) | {"samples": variable.dtype.name}
    carriers = _carriers(stated, hints, notes) if variable.dtype.kind == "c" or has_pairs(variable) else None
    if has_pairs(variable):
        if not (carriers or hints.wants_pulse):
            raise UsageError(
                f"{name}: its last axis has two values. If they are I and Q, give --carrier HZ; "
                "if they are channels or pings, transpose it."
            )
        variable = complex_of(variable)
    names = site.channels or stated.channels
    arrays = pings_by_channel(name, variable, site.ping_samples, len(names or carriers or ()), notes)
    if (samples := arrays[0].shape[1]) > MOST_SAMPLES:
        raise TooLargeError(
            f"{name}: a ping has {samples:,} samples, and the limit is {MOST_SAMPLES:,}. "
            "If it holds many pings, give `ping_samples` in a --sonar file."
        )
    pulse = _pulse_to_use(name, hints.pulse, stated, notes)
    first_m, speed = _range_axis(name, stated, site, rate, pulse is not None, assumed)
    shared = Sonar(float(rate), samples, (0, rate / 2), None, first_m, speed, _sightings(name, stated.objects))
    if carriers == ():
        assumed["carrier_hz"] = CARRIER_ASSUMED
    count = len(arrays)
    own_carriers = [None] * count if carriers is None else _for_each(name, "carrier", carriers or [math.nan], count)
    own_pulses = _pulses_by_channel(name, pulse, count, is_complex=carriers is not None)
    own_bands = _stated_bands(name, stated.band_hz, count)
    rows = {channel: row for row, channel in enumerate(_channel_names(name, names, count))}
    channels = {}
    for channel, row in chosen_channels(name, rows, hints.variable).items():
        sonar = shared
        if not hints.wants_pulse:
            sonar = _described(name, arrays[row], shared, own_carriers[row], own_pulses[row], own_bands[row])
        channels[channel] = Channel(arrays[row], sonar)
    in_file = stated.ping_rate if stated.ping_rate > 0 else stated.prf
    ping_rate = believed(in_file, site.ping_rate, PING_RATE_LIMITS_HZ, "ping_rate", notes)
    if not ping_rate and site.ping_samples:
        ping_rate = rate / site.ping_samples
    return sonar_recording(name, format, channels, ping_rate, details=details, assumed=assumed, notes=notes, **fields)


def sonar_recording(
    name: str,
    format: str,
    channels: Mapping[Polarisation, Channel],
    ping_rate: float | None,
    *,
    details: dict[str, str],
    assumed: dict[str, str],
    notes: Sequence[str],
    **fields: Any,
) -> Recording:
    """The recording of channels that have the same pings and first range. `fields` go to the `Recording`."""
    pings, first = next(iter(channels.values()))
    unlike = {key: own.sonar for key, own in channels.items() if not _are_alike(own.sonar, first)}
    if len(channels) == 1 and (only := next(iter(channels))):  # so that runs on two channels of a file differ
        details = details | {"variable": f"{details.get('variable', '')}/{only}".lstrip("/")}

    def read_parts(channel: Polarisation, samples: slice, pings: slice) -> Parts:
        values = channels[channel].pings.take((pings, samples))
        return (values.real, values.imag) if np.iscomplexobj(values) else (values, values[:, :0])

    return Recording(
        name=name,
        format=format,
        pulses=pings.shape[0],
        cells=1,
        prf=float(ping_rate or 1),
        carrier=first.baseband_hz or sum(first.band_hz) / 2,
        polarisations=tuple(channels),
        read_parts=read_parts,
        range_m=np.array([first.first_range_m]) if np.isfinite(first.first_range_m) else None,
        details=details,
        assumed=assumed if ping_rate else {"prf_hz": PING_RATE_ASSUMED} | assumed,
        notes=tuple(dict.fromkeys(notes)),
        sonar=replace(first, unlike_channels=unlike),
        **fields,
    )


def chosen_channels(name: str, channels: dict[Any, Any], asked: str | None) -> dict[Any, Any]:
    """The channel that `--variable` asks for, or else all. Of several names, parted by commas, the first that fits."""
    if not asked or None in channels:
        return channels
    by_name = {channel.lower(): channel for channel in channels}
    for one in asked.split(","):
        if channel := by_name.get(one.strip().lower()):
            return {channel: channels[channel]}
    raise UsageError(
        f"{name}: it has no channel named {asked}, only {', '.join(channels)}. Choose one with --variable NAME."
    )


def numbered_channels(count: int) -> tuple[str, ...]:
    return tuple(f"ch{row}" for row in range(count))


def _channel_names(name: str, told: tuple[str, ...], count: int) -> tuple[Polarisation, ...]:
    if told and len(told) != count:
        raise UsageError(f"{name}: it has {count} channel(s), and {len(told)} are named. Correct `channels`.")
    return told or (numbered_channels(count) if count > 1 else (None,))


def _are_alike(one: Sonar, other: Sonar) -> bool:
    facts = ("sample_rate", "samples", "band_hz", "pulse", "sound_speed", "baseband_hz", "is_envelope")
    return all(np.array_equal(getattr(one, fact), getattr(other, fact)) for fact in facts)


def _for_each(name: str, what: str, values: Sequence[Any], channels: int) -> Sequence[Any]:
    if len(set(values)) == 1:
        return [values[0]] * channels
    if len(values) != channels:
        raise RecordingError(
            f"{name}: it has {len(values)} values of its {what}, for {channels} channel(s). Give one, or one for each."
        )
    return values


def _carriers(stated: Stated, hints: Hints, notes: list[str]) -> tuple[float, ...]:
    """Of complex pings; empty if nothing says."""
    if not (stated.carriers and all(map(is_sonar_carrier, stated.carriers))):
        return hints.sonar_carriers
    believed(stated.carriers[0], hints.carrier, SONAR_CARRIER_LIMITS_HZ, "--carrier", notes)
    return stated.carriers


def _pulse_to_use(name: str, given: Pulse | None, stated: Stated, notes: list[str]) -> tuple[np.ndarray, float] | None:
    """The transmitted waveform and its own sample rate, if it has one. None if the pings are already filtered."""
    if given and stated.is_raw is False:
        notes.append("The file says that it is already matched-filtered, so --pulse was not used.")
        return None
    if given:
        return np.array(given.samples), given.sample_rate or math.nan
    if stated.pulse is not None and stated.is_raw is None:
        notes.append("The file holds a pulse, but is taken as matched-filtered. If it is raw, name it in --pulse too.")
    if not stated.is_raw:
        return None
    if stated.pulse is None:
        raise UsageError(f"{name}: it says that it is raw, and holds no pulse. Give one with --pulse FILE.")
    return stated.pulse, stated.pulse_rate


def _pulses_by_channel(
    name: str, pulse: tuple[np.ndarray, float] | None, channels: int, *, is_complex: bool
) -> Sequence[tuple[np.ndarray, float] | None]:
    if not pulse:
        return [None] * channels
    return [(own, pulse[1]) for own in waveforms_by_channel(name, pulse[0], channels, is_complex=is_complex)]


def _stated_bands(name: str, band_hz: tuple[float, ...], channels: int) -> Sequence[Band | None]:
    if not band_hz or len(band_hz) % 2:
        return [None] * channels
    bands = [(min(pair), max(pair)) for pair in zip(band_hz[::2], band_hz[1::2], strict=True)]
    return _for_each(name, "band_hz", bands, channels)


def _range_axis(
    name: str, stated: Stated, site: Site, rate: float, is_raw: bool, assumed: dict[str, str]
) -> tuple[float, float]:
    """The range of a ping's first sample, which is NaN if it is not known, and the speed of sound."""
    if site.range and not math.isfinite(stated.first_range_m):
        return site.range.first_m, 2 * rate * site.range.step_m
    speed = stated.sound_speed if math.isfinite(stated.sound_speed) else site.sound_speed
    if speed is not None and not SOUND_SPEED_LIMITS[0] <= speed <= SOUND_SPEED_LIMITS[1] and not site.range:
        raise RecordingError(f"{name}: its sound_speed is {speed:g}. Give it in m/s.")
    first_m = stated.first_range_m if math.isfinite(stated.first_range_m) else site.first_range_m
    if first_m is None:
        if not (is_raw or speed):
            return math.nan, SOUND_SPEED
        assumed["range_m"] = RANGE_ASSUMED
    if not speed:
        assumed["sound_speed"] = SOUND_SPEED_ASSUMED
    return first_m or 0.0, speed or SOUND_SPEED


def _described(
    name: str,
    pings: Variable,
    sonar: Sonar,
    carrier: float | None,
    pulse: tuple[np.ndarray, float] | None,
    stated_band: Band | None,
) -> Sonar:
    """`sonar` with one channel's pulse and band. `carrier` is None for real pings, and NaN if it is not known."""
    rate = sonar.sample_rate
    replica = None if pulse is None else replica_of(name, pulse[0], pulse[1] if pulse[1] > 0 else rate, rate, carrier)
    if carrier is not None and math.isnan(carrier):  # any will do that keeps the band above 0 Hz
        carrier = sum(stated_band) / 2 if stated_band and stated_band[0] > 0 else rate
    zero_hz = carrier or 0.0
    if replica is not None:
        low, high = band_of_pulse(replica, rate)
    elif stated_band:
        low, high = _as_sampled(name, stated_band, rate, carrier)
    else:
        low, high = band_of_pings(name, pings, rate, zero_hz)
    return replace(sonar, band_hz=(zero_hz + low, zero_hz + high), pulse=replica, baseband_hz=carrier)


def _as_sampled(name: str, band: Band, rate: float, carrier: float | None) -> Band:
    """A stated band about the carrier of complex pings, which may state it so themselves."""
    low, high = band
    if not low < high:
        raise RecordingError(f"{name}: its band_hz is {low:g} to {high:g}. Give the lowest and highest frequency.")
    if carrier is None or low < 0:
        return band
    if abs((low + high) / 2 - carrier) > rate / 2:
        raise RecordingError(
            f"{name}: its band_hz, {low:g} to {high:g}, is not about its carrier, {carrier:g} Hz. Correct one of them."
        )
    return low - carrier, high - carrier


def _sightings(name: str, truth: np.ndarray | None) -> tuple[Sighting, ...] | None:
    if truth is None:
        return None
    try:
        return tuple(Sighting(*row) for row in np.reshape(truth, (-1, len(Sighting._fields))).astype(int).tolist())
    except ValueError as error:
        raise RecordingError(
            f"{name}: its `{OBJECTS}` is not rows of {', '.join(Sighting._fields)}. Rename it."
        ) from error
