"""Finding the transmit pulse, or the direct path from a separate transmitter, at the start of the pings."""

import math

import numpy as np
import scipy

from clutterlib.quantiles import row_medians
from clutterlib.sensors.interface import Unscored
from clutterlib.sensors.recording import Polarisation, Recording
from clutterlib.sensors.sonar.baseband import (
    GatedPings,
    channel_of,
    cut_into_gates,
    gates_of,
    power_db,
    pulse_span,
    read_gates,
)

OVER_PING_DB = 20.0  # the transmit pulse is this much louder than most of the ping,
OVER_NEXT_DB = 12.0  # and it rings for as long as it is this much louder than what follows
PROMPT_PULSES = 1.25  # it arrives within so many lengths of the pulse from range 0,
EARLY_PULSES = 3.0  # or so many from a start that is not known,
EARLY_SHARE = 0.1  # or within this share of such a ping,
QUIET_DB = 6.0  # if the ping is this much quieter before it than after
LATEST_SHARE = 1 / 3
RINGING_PULSES = 2.0  # it rings for at most so long,
RINGING_GATES, RINGING_SHARE = 16, 0.15  # or after a short pulse for the lesser of these
FOLLOWING_GATES = 8
SIDELOBE_MARGIN_DB = 4.0
JUDGED_PINGS = 9


def pulse_gates(recording: Recording, channel: Polarisation) -> float:
    """The pulse's length; 0 if the pings are already filtered."""
    sonar = channel_of(recording, channel)
    return len(pulse_span(sonar)) / sonar.sample_rate / gates_of(recording).duration_s


def sidelobe_db(recording: Recording) -> float | None:
    """How far a gate's power in the replicas' highest far sidelobe lies under the peak's. A code's are high."""
    levels_db = []
    for sonar in (channel_of(recording, channel) for channel in recording.polarisations):
        gate = max(round(gates_of(recording).duration_s * sonar.sample_rate), 1)
        if sonar.pulse is not None and (far := max(3 * gate, len(pulse_span(sonar)) // 3)) < len(sonar.pulse):
            power = np.abs(scipy.fft.ifft(np.abs(scipy.fft.fft(sonar.pulse, 2 * len(sonar.pulse))) ** 2)) ** 2
            power = scipy.ndimage.uniform_filter1d(power, gate, mode="wrap")
            levels_db.append(10 * math.log10(power[0] / max(power[far:-far].max(), 1e-12)) - SIDELOBE_MARGIN_DB)
    return min(levels_db, default=None)


def transmit_gates(recording: Recording, channel: Polarisation, read: GatedPings) -> int:
    """How many of the first gates it fills, judged by some pings' gates; 0 if they hold none."""
    typical_db = row_medians(np.where(read.unscored == Unscored.NO, power_db(read.iq), np.nan).T)
    gates = len(typical_db)
    pulse = max(pulse_gates(recording, channel), 1)
    sonar = channel_of(recording, channel)
    early = EARLY_PULSES * pulse if sonar.pulse is not None else min(RINGING_GATES, EARLY_SHARE * gates)
    if "range_m" in recording.assumed or np.isnan(sonar.first_range_m):
        latest = max(early, EARLY_SHARE * gates)
    else:
        latest = early * (1 if sonar.pulse is None else PROMPT_PULSES / EARLY_PULSES)
        latest -= 2 * sonar.first_range_m / sonar.sound_speed / gates_of(recording).duration_s
    head_db = typical_db[: max(math.ceil(min(latest, LATEST_SHARE * gates)), 0)]
    if not np.isfinite(head_db).any():
        return 0
    # Under a gain that grows with range, it stands out only from what follows it.
    if sonar.pulse is not None and np.nanargmax(head_db) > pulse and _stands_at_start(head_db):
        return math.ceil(pulse) + 1
    peak = int(np.nanargmax(head_db))
    limit = peak + math.ceil(max(RINGING_PULSES * pulse, min(RINGING_GATES, RINGING_SHARE * gates)))
    next_db = row_medians(typical_db[None, min(limit, gates - 2) :][:, :FOLLOWING_GATES])[0]
    # A receiver may be turned down while it transmits, so the seabed can be louder.
    is_first = peak <= pulse or head_db[peak] == np.nanmax(typical_db)
    if not (is_first and head_db[peak] > max(np.nanmedian(typical_db) + OVER_PING_DB, next_db + OVER_NEXT_DB)):
        return 0
    if peak > early and not row_medians(head_db[None, :peak])[0] < next_db - QUIET_DB:
        return 0
    stop = peak + 1 + math.ceil(pulse)
    while stop < min(limit + 1, gates) and typical_db[stop] > next_db + OVER_NEXT_DB:
        stop += 1
    return min(stop, gates)


def _stands_at_start(level_db: np.ndarray) -> bool:
    return bool(level_db[0] > np.fmin.reduce(level_db[1 : FOLLOWING_GATES // 2], initial=np.inf) + OVER_NEXT_DB)


def scorable_samples(recording: Recording, channel: Polarisation = None) -> range:
    """The samples of the matched filter's output that lie between the transmit pulse and the filter's roll-off."""
    gated = cut_into_gates(recording)
    sonar = channel_of(gated, channel)
    read = read_gates(gated, channel, range(gated.pulses)[:: math.ceil(gated.pulses / JUDGED_PINGS)])
    gate_samples = gates_of(gated).duration_s * sonar.sample_rate
    is_recorded = read.unscored[0] != Unscored.ROLL_OFF
    stop = sonar.samples if is_recorded.all() else round(is_recorded.sum() * gate_samples)
    return range(round(transmit_gates(gated, channel, read) * gate_samples), stop)
