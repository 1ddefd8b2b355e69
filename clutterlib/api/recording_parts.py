"""A part of a recording, as a recording of its own that reads from the whole."""

import math
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

import numpy as np

from clutterlib.api.selection import Bounds, Selection, no_ranges
from clutterlib.errors import UsageError
from clutterlib.sensors.area import overlap
from clutterlib.sensors.kinds import for_model
from clutterlib.sensors.recording import Parts, Polarisation, Recording, Sonar
from clutterlib.sensors.sonar.pings import cell_delays_ms
from clutterlib.sensors.sweeps.pictures import spoke_at
from clutterlib.sensors.sweeps.spokes import Spokes


@dataclass(frozen=True)
class Part:
    """Where a selection lies in `whole`, which has only the selected polarisations."""

    whole: Recording
    selection: Selection
    pulses: range
    columns: dict[Polarisation, range]  # a radar's cells, or the samples of each of a sonar's channels

    @classmethod
    def of(cls, whole: Recording, selection: Selection) -> "Part":
        whole = _with_only(whole, selection.pols) if selection.pols else whole
        pulses = selection.time.among(range(whole.pulses), 1 / whole.prf)
        if whole.sweeps and selection.time.is_set:  # spokes come unevenly
            ends_s = selection.time.low, math.nextafter(selection.time.high, math.inf)
            pulses = range(*(spoke_at(whole, whole.sweeps, seconds) for seconds in ends_s))
        if not any(overlap(pulses, recorded) for recorded in whole.recorded):
            raise UsageError(
                f"{whole.name}: nothing was recorded at time {selection.time}, as it runs from 0 to "
                f"{whole.duration_s:g}{', with gaps' * bool(whole.stretches)}. Select another time."
            )
        if whole.sonar:
            delays_s = _delays_s(whole, whole.sonar, selection)
            channels = {pol: whole.sonar.of_channel(pol) for pol in whole.polarisations}
            columns = {pol: delays_s.among(range(own.samples), 1 / own.sample_rate) for pol, own in channels.items()}
        else:
            columns = dict.fromkeys(whole.polarisations, selected_cells(whole, selection))
        if not all(columns.values()):
            raise UsageError(f"{whole.name}: it has no samples at {selection}. Select another range.")
        return cls(whole, selection, pulses, columns)

    @property
    def time_s(self) -> tuple[float, float]:
        """When it starts and ends, in the whole."""
        whole, pulses = self.whole, self.pulses
        if not whole.sweeps:
            return pulses.start / whole.prf, pulses.stop / whole.prf
        first, last = (whole.sweeps.read_spokes(slice(n, n + 1)).time_s[0] for n in (pulses[0], pulses[-1]))
        return float(first), float(last) + 1 / whole.prf

    def recording(self) -> Recording:
        """Its samples count from its own first pulse and cell. Its truth keeps the numbers of the whole."""
        whole = self.whole
        pulses = self.pulses
        columns = self.columns[whole.polarisations[0]]
        read_azimuth = whole.read_azimuth
        start_s = self.time_s[0]

        def read_parts(pol: Polarisation, cells: slice, some: slice) -> Parts:
            return whole.read_parts(pol, _as_slice(self.columns[pol][cells]), _as_slice(pulses[some]))

        recorded = filter(None, (overlap(stretch, pulses) for stretch in whole.stretches))
        changes: dict[str, Any] = {
            "pulses": len(pulses),
            "read_parts": read_parts,
            "read_azimuth": read_azimuth and (lambda some: read_azimuth(_as_slice(pulses[some]))),
            "start_utc": whole.start_utc and whole.start_utc + timedelta(seconds=start_s),
            "stretches": tuple(range(run.start - pulses.start, run.stop - pulses.start) for run in recorded),
        }
        if sonar := whole.sonar:
            unlike = {pol: _cut(own, self.columns[pol]) for pol, own in sonar.unlike_channels.items()}
            return replace(whole, **changes, sonar=replace(_cut(sonar, columns), unlike_channels=unlike))
        if sweeps := whole.sweeps:

            def read_spokes(some: slice) -> Spokes:
                spokes = sweeps.read_spokes(_as_slice(pulses[some]))
                return spokes._replace(time_s=spokes.time_s - start_s)

            changes["sweeps"] = replace(sweeps, read_spokes=read_spokes)
        range_m = None if whole.range_m is None else whole.range_m[_as_slice(columns)]
        return replace(whole, **changes, cells=len(columns), range_m=range_m)


def selected_cells(recording: Recording, selection: Selection) -> range:
    """Of a radar's recording, or of a sonar's that is cut for a model."""
    if not (cells := selection.cells_among(recording.name, range(recording.cells), recording.range_m)):
        range_m = recording.range_m
        reach = "" if range_m is None else f", at {range_m[0]:g} to {range_m[-1]:g} m"
        raise UsageError(
            f"{recording.name}: no cell lies in {selection}, as its cells are 0 to {recording.cells - 1}{reach}. "
            "Select among those."
        )
    return cells


def _as_slice(numbers: range) -> slice:
    if not numbers:
        return slice(0, 0)
    return slice(
        numbers.start, numbers.stop if numbers.stop >= 0 else None, numbers.step if numbers.step != 1 else None
    )


def _cut(sonar: Sonar, samples: range) -> Sonar:
    return replace(sonar, samples=len(samples), first_range_m=float(sonar.range_m(np.array(samples.start))))


def _with_only(recording: Recording, pols: tuple[str, ...]) -> Recording:
    if not (sonar := recording.sonar) or not sonar.unlike_channels:
        return replace(recording, polarisations=pols)
    first = sonar.of_channel(pols[0])
    others: dict[Polarisation, Sonar] = {pol: replace(sonar.of_channel(pol), unlike_channels={}) for pol in pols[1:]}
    return replace(
        recording, polarisations=pols, carrier=sum(first.band_hz) / 2, sonar=replace(first, unlike_channels=others)
    )


def _delays_s(recording: Recording, sonar: Sonar, selection: Selection) -> Bounds:
    """From a ping's first sample."""
    delays_s = _delays_in_shipped_model_s(recording, selection.cell) if selection.cell.is_set else Bounds()
    if not selection.range_m.is_set:
        return delays_s
    if not np.isfinite(sonar.first_range_m):
        raise no_ranges(recording.name)
    return delays_s & Bounds(*(2 * (end - sonar.first_range_m) / sonar.sound_speed for end in selection.range_m))


def _delays_in_shipped_model_s(recording: Recording, cells: Bounds) -> Bounds:
    """A sonar's cells are a model's. Until a scan names one, they are those of the shipped model that suits it."""
    from clutterlib.detectors.bundle import load_bundle  # it loads torch, which other selections do without
    from clutterlib.scanning.choice import model_for

    cut = for_model(recording, "sonar", load_bundle(model_for(recording)).manifest.records)
    return delays_of_cells_s(cut, selected_cells(cut, Selection(cell=cells)))


def delays_of_cells_s(recording: Recording, cells: range) -> Bounds:
    """From a ping's first sample to where these cells begin and end. The recording is cut for a model."""
    half_length_s, step_s = (ms / 1e3 for ms in cell_delays_ms(recording))
    return Bounds(cells[0] * step_s, cells[-1] * step_s + 2 * half_length_s)
