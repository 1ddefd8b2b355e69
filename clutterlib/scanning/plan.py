"""The plan stage: which windows of a recording are scored, for a detector and what the user asked."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from operator import attrgetter
from typing import Any

from clutterlib.detectors.interface import LONG_WINDOWS, Needs
from clutterlib.errors import RecordingError, UsageError
from clutterlib.scanning.settings import Settings
from clutterlib.sensors.area import Area, Channel, channel_name, channel_named, overlap, polarisations_of
from clutterlib.sensors.interface import Sensor
from clutterlib.sensors.kinds import sensor_in, sensor_of
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.tile import Windows
from clutterlib.storage.schemas import Summary

MOST_WINDOWS_IN_MEMORY = 20_000_000
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Extent:
    """All that is scored of one recording: the same cells and windows in each channel."""

    sensor: Sensor
    channels: tuple[Channel, ...]
    windows: Windows
    cells: range
    span: range  # of windows
    stretches: tuple[range, ...] = ()  # of pulses, where the recording has gaps between them

    @classmethod
    def of_columns(cls, row: Mapping[str, Any]) -> "Extent":
        """The inverse of `columns`."""
        return cls(
            sensor_in(row),
            tuple(map(channel_named, row["pols"])),
            Windows.of_columns(row),
            range(row["first_cell"], row["last_cell"] + 1),
            range(row["first_window"], row["last_window"] + 1),
            tuple(range(run["first_pulse"], run["first_pulse"] + run["pulses"]) for run in row.get("stretches") or ()),
        )

    def columns(self) -> Summary:
        """As the recording's row has it."""
        return {
            "kind": self.sensor.kind,
            "sensor": self.sensor.name,
            "pols": [channel_name(channel) for channel in self.channels],
            "prf_hz": self.windows.prf,
            "window_s": self.windows.length_s,
            "hop_s": self.windows.hop_s,
            "turn_windows": self.windows.turn or None,
            "first_cell": self.cells.start,
            "last_cell": self.cells.stop - 1,
            "first_window": self.span.start,
            "last_window": self.span.stop - 1,
            "stretches": [{"first_pulse": run.start, "pulses": len(run)} for run in self.stretches] or None,
        }

    @cached_property
    def recorded(self) -> list[range]:
        """The runs of windows in `span` that touch no gap. No other window is scored, or counted."""
        inside = [overlap(self.windows.inside(pulses), self.span) for pulses in self.stretches]
        return [windows for windows in inside if windows] if self.stretches else [self.span]

    @property
    def size(self) -> int:
        return len(self.channels) * len(self.cells) * sum(map(len, self.recorded))

    def sessions(self, pause_windows: float) -> list[range]:
        """`recorded`, joined across gaps that are shorter than `pause_windows`."""
        joined = self.recorded[:1]
        for windows in self.recorded[1:]:
            is_near = windows.start - joined[-1].stop < pause_windows
            joined.append(range(joined.pop().start, windows.stop) if is_near else windows)
        return joined

    @property
    def pulses(self) -> slice:
        return self.windows.pulses_of(self.span.start, self.span.stop)

    @property
    def slab_shape(self) -> tuple[int, int]:
        """The cells and windows that are read and scored at once."""
        return self.sensor.slab_shape(len(self.cells), self.windows)

    def slabs(self) -> Iterator[Area]:
        return self.cut(self.slab_shape)

    def with_lookahead(self, slab: Area, has_long_head: bool) -> Area:
        """The slab, with the windows after it that a long head sees, as far as they are scanned."""
        if not has_long_head:
            return slab
        recorded = self.recorded[bisect_right(self.recorded, slab.windows.start, key=attrgetter("start")) - 1]
        stop = min(slab.windows.stop + LONG_WINDOWS - 1, recorded.stop)
        return replace(slab, windows=range(slab.windows.start, stop))

    def whole(self, channel: Channel) -> Area:
        return Area(channel, self.cells, self.span)

    def cut(self, shape: tuple[int, int], over: Area | None = None) -> Iterator[Area]:
        """What was recorded, in pieces of at most `shape`; with `over`, only those that it touches."""
        for channel, windows in product([over.channel] if over else self.channels, self.recorded):
            stretch = Area(channel, self.cells, windows)
            if (wanted := stretch & (over or stretch)).size:
                yield from stretch.cut(shape, over=wanted)


def windows_of(recording: Recording, detector: Needs) -> Windows:
    return sensor_of(recording).windows(recording, detector.window)


def whole_extent(recording: Recording, detector: Needs, channels: Sequence[Channel]) -> Extent:
    """Every cell and window of these channels."""
    if detector.needs_phase and not recording.is_coherent:
        raise UsageError(
            f"{recording.name}: it has no phase to use, and this model needs one. "
            "Give the shipped `amplitude`, or train amplitude-net, ca-cfar, os-cfar or hurst."
        )
    windows = windows_of(recording, detector)
    span = range(windows.count(recording.pulses))
    return Extent(sensor_of(recording), tuple(channels), windows, range(recording.cells), span, recording.stretches)


def plan(recording: Recording, detector: Needs, settings: Settings) -> Extent:
    """The polarisations, cells and time that `settings` ask for, or all. Refuses a recording that has none of them."""
    days = sum(map(len, recording.recorded)) / recording.prf / 86_400
    if days > (limit := sensor_of(recording).longest_days):
        raise RecordingError(f"{recording.name}: too long, at {days:,.0f} days where the limit is {limit}. Split it.")
    whole = whole_extent(recording, detector, _channels(recording, detector, settings.pols))
    windows = whole.windows
    start_s, end_s = settings.time_s
    last_pulse = min(math.inf if end_s is None else end_s * recording.prf + _ROUNDING, recording.pulses)
    first = math.ceil((start_s or 0) / windows.hop_s - _ROUNDING)
    first -= first % (windows.turn or 1)  # sweeps begin with the turn that holds that time
    span = range(first, windows.count(int(last_pulse)))
    extent = replace(whole, cells=whole.cells[slice(*settings.cells)], span=span)
    if not extent.cells:
        raise UsageError(f"{recording.name}: it has none of --cells, only 0:{recording.cells}. Choose among those.")
    if not span:
        raise UsageError(
            f"{recording.name}: no window lies within --time, as it lasts {recording.duration_s:g} s and a window "
            f"{windows.length_s:g} s. Choose another time."
        )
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
