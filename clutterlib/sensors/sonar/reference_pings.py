"""A reference of empty pings, as the background of each gate in other recordings."""

import math
from dataclasses import replace

import numpy as np

from clutterlib.errors import RecordingError
from clutterlib.sensors.interface import ReferenceArrays
from clutterlib.sensors.recording import Polarisation, Recording
from clutterlib.sensors.sonar.baseband import channel_of, cut_into_gates, gates_of
from clutterlib.sensors.sonar.gates import Background, Profile, ReferencePings
from clutterlib.sensors.sonar.ping_blocks import block_pings, read_block

LEAST_SHARED_BAND = 0.6  # of the wider band; one that is judged from the pings is rough


def _first_block(recording: Recording) -> range:
    return range(min(recording.pulses, block_pings(recording.cells)))


def _backgrounds(recording: Recording, pings: range) -> dict[Polarisation, Background]:
    blocks = {channel: read_block(recording, channel, pings)[1] for channel in recording.polarisations}
    return {channel: block.background(is_reference=True) for channel, block in blocks.items()}


def _judged_by(recording: Recording, *references: ReferencePings) -> Recording:
    gates = replace(gates_of(recording), references=references)
    return replace(recording, sonar=replace(channel_of(recording, None), gates=gates))


def against_other_half(reference: Recording) -> Recording:
    """So that its scores are those of pings that the background has not seen, after some time has passed."""
    block = _first_block(reference)
    middle = len(block) // 2
    if not middle:
        return reference
    earlier = ReferencePings(block[:middle], _backgrounds(reference, block[middle:]))
    later = ReferencePings(range(middle, reference.pulses), _backgrounds(reference, block[:middle]))
    return _judged_by(reference, earlier, later)


def arrays_of(reference: Recording) -> ReferenceArrays:
    backgrounds = _backgrounds(reference, _first_block(reference))
    return {
        "gate_s": np.array(gates_of(reference).duration_s),
        "first_s": np.array(_first_s(reference)),
        "channels": np.array([channel or "" for channel in backgrounds]),
        "bands_hz": np.array([channel_of(reference, channel).band_hz for channel in backgrounds]),
        "profiles": np.array([[*own.level, *own.change, own.is_steady] for own in backgrounds.values()], np.float32),
    }


def _first_s(recording: Recording) -> float:
    """The delay of a ping's first sample; NaN if it isn't known."""
    sonar = channel_of(recording, None)
    return math.nan if "range_m" in recording.assumed else 2 * sonar.first_range_m / sonar.sound_speed


def against(recording: Recording, name: str, arrays: ReferenceArrays) -> Recording:
    """The recording in the gates of the reference `name`. Those beyond the reference's end can't be scored."""
    gate_s = float(arrays["gate_s"])
    unlike = f"{recording.name}: the reference {name}"
    remedy = "Give one that was recorded with the same settings, or none."
    if abs(_first_s(recording) - arrays["first_s"]) > gate_s / 2:
        raise RecordingError(f"{unlike} starts at another range. {remedy}")
    channels = arrays["channels"].tolist()
    backgrounds = {}
    for channel in recording.polarisations:
        is_only = len(channels) == 1 and (not channel or channels == [""])
        if not is_only and (channel or "") not in channels:
            raise RecordingError(f"{unlike} has no channel to match {channel or 'its unnamed one'}. {remedy}")
        index = 0 if is_only else channels.index(channel)
        bands_hz = np.array([arrays["bands_hz"][index], channel_of(recording, channel).band_hz])
        if bands_hz[:, 1].min() - bands_hz[:, 0].max() < LEAST_SHARED_BAND * np.diff(bands_hz).max():
            both = "{:.0f} to {:.0f} Hz, and this recording {:.0f} to {:.0f}".format(*bands_hz.ravel())
            raise RecordingError(f"{unlike} has the band {both}. {remedy}")
        backgrounds[channel] = arrays["profiles"][index]
    recording = cut_into_gates(recording, gate_s)
    fitted = {channel: _background_in(profiles, recording.cells) for channel, profiles in backgrounds.items()}
    return _judged_by(recording, ReferencePings(range(recording.pulses), fitted))


def _background_in(profiles: np.ndarray, gates: int) -> Background:
    rows = np.pad(profiles, ((0, 0), (0, gates)), constant_values=np.nan)[:, :gates]
    return Background(Profile(*rows[:2]), Profile(*rows[2:4]), rows[4] == 1)
