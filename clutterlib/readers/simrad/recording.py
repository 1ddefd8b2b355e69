"""From echopype's arrays to a sonar's recording, with a channel for each series of like pings."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

import numpy as np

from clutterlib.errors import RecordingError
from clutterlib.readers.ping_arrays import (
    SOUND_SPEED,
    SOUND_SPEED_ASSUMED,
    Channel,
    chosen_channels,
    sonar_recording,
)
from clutterlib.readers.simrad.beam_groups import FIRST_GROUP, Series, Variables, groups_in, series_in
from clutterlib.readers.simrad.ping_times import on_one_clock, rate_of
from clutterlib.readers.simrad.replica import exact_rate, received_pulse, to_baseband
from clutterlib.readers.simrad.samples import longest_ping, placed, stored_samples
from clutterlib.readers.variables import Variable, named_failures
from clutterlib.sensors.recording import SOUND_SPEED_LIMITS, Polarisation, Recording, Sonar
from clutterlib.sensors.site import Hints, Site
from clutterlib.storage.locations import Place

_STEADY_SPEED = 1e-3  # a sound speed that changes by a smaller share is not remarked on


def simrad_recording(
    name: str, format: str, variables: Variables, path: Place, hints: Hints, notes: Sequence[str] = (), **fields: Any
) -> Recording:
    """`path` is a file that changes when the samples do. `fields` go to the `Recording`."""
    if not {f"{FIRST_GROUP}/transmit_power", "Vendor_specific/sa_correction"} <= variables.keys():
        raise RecordingError(
            f"{name}: it is an echosounder's, but not a Simrad EK60's or EK80's. Save its pings alone."
        )
    site = hints.site or Site()
    notes = [*notes, *_lost_groups(variables)]
    assumed: dict[str, str] = {}
    with named_failures(name):
        found = series_in(variables, notes)
    if not found:
        raise RecordingError(f"{name}: it holds no ping that was transmitted. Choose another file.")
    chosen = chosen_channels(name, _by_name(found, notes), hints.variable)
    with named_failures(name):
        speed = _sound_speed(variables, site, notes, assumed)
        clock, numbers = on_one_clock([series.times_s for series in chosen.values()])
        first_s = min(series.settings.delay_s for series in chosen.values())
        channels: dict[Polarisation, Channel] = {}
        for (channel, series), own in zip(chosen.items(), numbers, strict=True):
            rows = np.full(len(clock), -1)
            rows[own] = series.pings
            channels[channel] = _channel(series, stored_samples(variables, series, path), rows, first_s, speed)
            if len(clock) - len(own) > 1:
                notes.append(
                    f"{channel} has {len(own):,} of the {len(clock):,} pings; --variable {channel} reads it alone."
                )
        start = datetime.fromtimestamp(round(float(clock[0]), 6), UTC)
    ping_rate = rate_of(clock, notes) or site.ping_rate
    details = {"sounder": "Simrad EK80" if f"{FIRST_GROUP}/slope" in variables else "Simrad EK60"}
    return sonar_recording(
        name, format, channels, ping_rate, assumed=assumed, notes=notes, start_utc=start, details=details, **fields
    )


def _lost_groups(variables: Variables) -> list[str]:
    """echopype 0.11 lists a third beam group, and doesn't save it."""
    listed = variables.get("Sonar/beam_group")
    if listed and math.prod(listed.shape) > len(groups_in(variables)):
        return ["It lists a beam group that it doesn't hold, so channels are missing. Its .raw file has them all."]
    return []


def _by_name(found: list[Series], notes: list[str]) -> dict[str, Series]:
    """Such as 38kHz; with its form if that frequency has several, as 38kHz-FM; and then with a count, as 38kHz.2."""
    named: dict[str, Series] = {}
    seen = Counter[str]()
    for series in found:
        has_other_form = any(other.nominal_hz == series.nominal_hz and other.form != series.form for other in found)
        stem = f"{round(series.nominal_hz / 1e3, 1):g}kHz" + f"-{series.form}" * has_other_form
        seen[stem] += 1
        channel = stem if seen[stem] == 1 else f"{stem}.{seen[stem]}"
        if earlier := next(
            (key for key, own in named.items() if (own.group, own.row) == (series.group, series.row)), None
        ):
            notes.append(
                f"The settings of {earlier} change, so its pings with other settings are the channel {channel}."
            )
        named[channel] = series
    return named


def _sound_speed(variables: Variables, site: Site, notes: list[str], assumed: dict[str, str]) -> float:
    stated = variables.get("Environment/sound_speed_indicative")
    speeds = stated.whole().ravel() if stated else np.zeros(0)
    speeds = speeds[(SOUND_SPEED_LIMITS[0] <= speeds) & (speeds <= SOUND_SPEED_LIMITS[1])]
    if not len(speeds):
        assumed |= {} if site.sound_speed else {"sound_speed": SOUND_SPEED_ASSUMED}
        return site.sound_speed or SOUND_SPEED
    speed = float(np.median(speeds))
    if (error := np.abs(speeds / speed - 1).max()) > _STEADY_SPEED:
        notes.append(
            f"Its sound speed changes, from {speeds.min():g} to {speeds.max():g} m/s. Ranges are for {speed:g} m/s, "
            f"and so are off by up to {error:.1%}."
        )
    return speed


def _channel(series: Series, stored: Variable, rows: np.ndarray, first_s: float, speed: float) -> Channel:
    """A series on the recording's pings, `rows`, and from its first sample, `first_s` after the transmission."""
    settings = series.settings
    rate = exact_rate(settings.interval_s, series.stages)
    lead = round((settings.delay_s - first_s) * rate)
    length = longest_ping(stored, series.pings)
    sweep_hz = (settings.start_hz, settings.stop_hz)
    carrier = sum(sweep_hz) / 2
    reach_hz = max(abs(settings.stop_hz - settings.start_hz), 1 / settings.pulse_s) / 2
    sonar = Sonar(rate, lead + length, (carrier - reach_hz, carrier + reach_hz), None, first_s * speed / 2, speed, None)
    if series.form == "power":
        return Channel(placed(stored, rows, lead, length, None), replace(sonar, is_envelope=True))
    shift = partial(to_baseband, carrier=carrier, rate=rate)
    pulse = received_pulse(settings.pulse_s, sweep_hz, settings.slope, series.stages, rate)
    replica = shift(pulse / np.linalg.norm(pulse), np.arange(len(pulse)))
    return Channel(placed(stored, rows, lead, length, shift), replace(sonar, pulse=replica, baseband_hz=carrier))
