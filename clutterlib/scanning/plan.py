"""What to score of a recording, for a detector and what the user asked."""

import math
from collections.abc import Sequence

from clutterlib.detectors.interface import Needs
from clutterlib.errors import RecordingError, UsageError
from clutterlib.scanning.extent import Channel, Extent, polarisations_of, shared
from clutterlib.scanning.settings import Settings
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.windows import Windows

LONGEST_DAYS = 7
MOST_WINDOWS_IN_MEMORY = 20_000_000
_ROUNDING = 1e-9


def windows_of(recording: Recording, detector: Needs) -> Windows:
    """A sonar's window is one ping."""
    return Windows(1, 1, recording.prf) if recording.sonar else detector.window.at(recording.prf)


def choose_extent(recording: Recording, detector: Needs, settings: Settings) -> Extent:
    """What to score: the polarisations, cells and time asked for, or all. Refuses a recording that has none."""
    if (days := sum(map(len, recording.recorded)) / recording.prf / 86_400) > LONGEST_DAYS and not recording.sonar:
        raise RecordingError(
            f"{recording.name}: too long, at {days:,.0f} days where the limit is {LONGEST_DAYS}. Split it."
        )
    windows = windows_of(recording, detector)
    channels, cells = _channels(recording, detector, settings.pols), range(recording.cells)[slice(*settings.cells)]
    start_s, end_s = settings.time_s
    last_pulse = min(math.inf if end_s is None else end_s * recording.prf + _ROUNDING, recording.pulses)
    first = math.ceil((start_s or 0) / windows.hop_s - _ROUNDING)
    span = shared(range(first, windows.count(int(last_pulse))), range(windows.count(recording.pulses)))
    if not cells:
        raise UsageError(f"{recording.name}: it has none of --cells, only 0:{recording.cells}. Choose among those.")
    if not span:
        raise UsageError(
            f"{recording.name}: no window lies within --time, as it lasts {recording.duration_s:g} s and a window "
            f"{windows.length_s:g} s. Choose another time."
        )
    extent = Extent(tuple(channels), windows, cells, span, bool(recording.sonar), recording.stretches)
    if not extent.size:
        raise RecordingError(
            f"{recording.name}: no window of {windows.length_s:g} s fits between its gaps, in the time to be scanned. "
            "Give longer captures."
        )
    return extent


def in_memory(name: str, extent: Extent) -> Extent:
    """For a caller that holds all of a recording's scores."""
    if extent.size > MOST_WINDOWS_IN_MEMORY:
        raise RecordingError(
            f"{name}: it has {extent.size:,} windows, and the limit is {MOST_WINDOWS_IN_MEMORY:,} where scores are "
            "held in memory. Split the file; only `clutter scan` takes it whole."
        )
    return extent


def whole_extent(recording: Recording, detector: Needs, channels: Sequence[Channel]) -> Extent:
    windows = windows_of(recording, detector)
    span = range(windows.count(recording.pulses))
    return Extent(tuple(channels), windows, range(recording.cells), span, bool(recording.sonar), recording.stretches)


def _channels(recording: Recording, detector: Needs, pols: Sequence[str]) -> list[Channel]:
    length = windows_of(recording, detector).length
    if recording.pulses < length:
        swapped = " If its axes are swapped, transpose it." if recording.cells >= length else ""
        raise RecordingError(
            f"{recording.name}: too few pulses, {recording.pulses:,}, for one window of "
            f"{detector.window.length_s:g} s. Give a recording of {length:,} pulses or more.{swapped}"
        )
    if recording.cells < detector.fewest_cells:
        raise RecordingError(
            f"{recording.name}: this detector compares a cell with its neighbours, so it needs "
            f"{detector.fewest_cells} cells and the recording has {recording.cells}. Choose another detector."
        )
    channels: list[Channel]
    if detector.polarisations:
        channels = [detector.polarisations]
    elif pols and recording.polarisations != (None,):
        channels = [(pol,) for pol in dict.fromkeys(pols)]
    else:
        channels = [(pol,) for pol in recording.polarisations]
    for pol in polarisations_of(channels):
        if pol not in recording.polarisations:
            raise recording.lacks(pol)
    return channels
