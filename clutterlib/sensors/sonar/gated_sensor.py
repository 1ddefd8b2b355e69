"""The sensor of the `echo` model, for a sonar of any band. A cell is a range gate, and a window is one ping."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from clutterlib.sensors.area import Area, overlap
from clutterlib.sensors.interface import Echo, Measurement, ReferenceArrays, TileRead, Unscored
from clutterlib.sensors.radar.corrections.survey import Survey
from clutterlib.sensors.recording import Polarisation, Recording, Sonar
from clutterlib.sensors.sonar import reference_pings
from clutterlib.sensors.sonar.baseband import (
    bandwidth_hz,
    channel_of,
    cut_into_gates,
    gates_of,
    of_like_bands,
    power_db,
    read_gates,
)
from clutterlib.sensors.sonar.echogram import CellLayout, most_rows, sonar_columns
from clutterlib.sensors.sonar.gates import GATE_RESOLUTIONS, GATE_SAMPLES, MOST_GATES, ReferencePings, excerpt_gates
from clutterlib.sensors.sonar.ping_blocks import block_pings, read_block
from clutterlib.sensors.sonar.pinging import PingingSensor
from clutterlib.sensors.sonar.pings import cell_delays_ms
from clutterlib.sensors.sonar.records import Records
from clutterlib.sensors.sonar.transmit import pulse_gates, sidelobe_db
from clutterlib.sensors.tile import GateTile, Tile, Windows
from clutterlib.sensors.truth import Label, Truth
from clutterlib.storage.schemas import Row, Summary

FEWEST_BLOCK_PINGS = 64  # a shorter slab is judged with the pings before it, or after


class _EqualisedPings(NamedTuple):
    """The first two axes of each are (pings, gates)."""

    level: np.ndarray
    change: np.ndarray
    power_db: np.ndarray
    peak: np.ndarray
    unscored: np.ndarray


class GatedSonar(PingingSensor):
    name = "echo"
    resolves_echoes = True
    window_work = 1 / 16
    deciding_share = 1.0

    def prepare(self, recording: Recording, records: Records | None) -> Recording:
        return _with_truth(cut_into_gates(of_like_bands(recording)))

    def as_reference(self, recording: Recording) -> Recording:
        return reference_pings.against_other_half(recording)

    def reference_arrays(self, recording: Recording) -> ReferenceArrays:
        return reference_pings.arrays_of(recording)

    def against(self, recording: Recording, reference: str, arrays: ReferenceArrays) -> Recording:
        return _with_truth(reference_pings.against(recording, reference, arrays))

    def slab_shape(self, cells: int, windows: Windows) -> tuple[int, int]:
        return cells, block_pings(cells)

    def load_slab(
        self, recording: Recording, windows: Windows, slab: Area, neighbour_cells: int
    ) -> tuple[Recording, tuple[int, int]]:
        return recording, (len(slab.cells), block_pings(recording.cells))

    def read_tile(
        self, recording: Recording, survey: Survey, windows: Windows, area: Area, cells: slice, ahead: int, device: str
    ) -> TileRead:
        """Whole pings are read, whichever cells are asked for, as each gate is judged by the ranges around it."""
        (channel,) = area.channel
        references = gates_of(recording).references or (ReferencePings(area.windows, {}),)
        parts = [
            _equalised(recording, channel, pings, reference)
            for reference in references
            if (pings := overlap(reference.pings, area.windows))
        ]
        read = _EqualisedPings(*map(np.vstack, zip(*parts, strict=True))) if parts[1:] else parts[0]
        own = slice(area.cells.start, area.cells.stop)
        iq = np.stack([layer[:, cells].swapaxes(0, 1) for layer in (read.level, read.change)])
        sonar = channel_of(recording, channel)
        peak_samples = (read.peak[:, own] + np.array(area.cells)) * gates_of(recording).duration_s * sonar.sample_rate
        return TileRead(
            tile=GateTile(iq.reshape(*iq.shape[:2], -1), slice(own.start - cells.start, own.stop - cells.start)),
            power=10 ** (read.power_db[:, own].T.astype(float) / 10),
            unscored=read.unscored[:, own].T.copy(),
            peak_range_m=sonar.range_m(peak_samples.T),
        )

    def make_tile(self, iq: np.ndarray, to_score: slice, prf: float, carrier: float, records: Records | None) -> Tile:
        return GateTile(iq, to_score)

    def measure(
        self, recording: Recording, survey: Survey, windows: Windows, span: range, echoes: Sequence[Echo], excerpts: int
    ) -> list[Measurement]:
        return [Measurement({}, _excerpt(recording, echo) if n < excerpts else None) for n, echo in enumerate(echoes)]

    def trial_array(
        self, windows: Windows, records: Records | None, cells: int, count: int
    ) -> tuple[tuple[int, ...], dict[str, Any]]:
        return (count, 16 * cells * 2 * GATE_RESOLUTIONS), {"sample_rate": 1e5}

    def summary(self, recording: Recording, scanned: Sequence[Area]) -> Summary:
        duration_s = gates_of(recording).duration_s
        length = duration_s * channel_of(recording, None).sample_rate
        # Where gates are few, each is read in parts, so that an echo is still placed to a pixel.
        wanted = math.ceil(most_rows(len(scanned[0].windows)) / len(scanned[0].cells) / GATE_SAMPLES)
        fewest_samples = duration_s * min(channel_of(recording, area.channel[0]).sample_rate for area in scanned)
        parts = max(min(wanted, int(fewest_samples / 2), MOST_GATES // recording.cells), 1)
        finer = cut_into_gates(recording, duration_s / parts) if parts > 1 else recording

        def envelope(channel: Polarisation, cells: range, pings: range) -> np.ndarray:
            iq = read_gates(finer, channel, pings, range(parts * cells.start, parts * cells.stop)).iq
            return np.abs(iq).reshape(len(pings), len(cells), -1).swapaxes(0, 1)

        layout = CellLayout(np.arange(recording.cells) * length, length, parts * GATE_SAMPLES)
        of_excerpts = {
            "record_s": len(excerpt_gates(0, recording.cells)) * duration_s,
            "channels_lowest_hz": [_lowest_hz(channel_of(recording, area.channel[0]), duration_s) for area in scanned],
        }
        return {
            "sidelobe_db": sidelobe_db(recording),
            "pulse_cells": max(pulse_gates(recording, own) for own in recording.polarisations) or None,
            "cell_delays_ms": cell_delays_ms(recording),
            "sonar": sonar_columns(recording, scanned, layout, envelope) | of_excerpts,
        }


def _lowest_hz(sonar: Sonar, gate_s: float) -> float | None:
    """The frequency that is zero in an excerpt. None if that holds only amplitudes, or the highest of many samples."""
    if sonar.is_envelope or round(gate_s * bandwidth_hz(sonar) / GATE_RESOLUTIONS) > 1:
        return None
    return sum(sonar.band_hz) / 2 - GATE_SAMPLES / gate_s / 2


def _equalised(recording: Recording, channel: Polarisation, pings: range, reference: ReferencePings) -> _EqualisedPings:
    fewest = min(FEWEST_BLOCK_PINGS, block_pings(recording.cells))
    available = overlap(reference.pings, range(recording.pulses)) if reference.backgrounds else range(recording.pulses)
    first = max(min(pings.start, pings.stop - fewest), available.start)
    read_pings = overlap(range(first, max(pings.stop, first + fewest)), available)
    read, block = read_block(recording, channel, read_pings)
    background = reference.backgrounds.get(channel)
    layers, change_peak = block.equalised(background)
    if background:  # the reference's own transmit pulse may ring for longer
        is_unknown = np.isnan(background.level.level_db)
        is_early = np.arange(len(is_unknown)) < is_unknown.argmin()
        cause = np.where(is_early, Unscored.TRANSMIT, Unscored.NO_REFERENCE)
        read.unscored[:] = np.where(is_unknown & (read.unscored == Unscored.NO), cause, read.unscored)
    peak = np.where(np.isnan(change_peak), read.peak, change_peak)
    rows = slice(pings.start - first, pings.stop - first)
    return _EqualisedPings(*(array[rows] for array in (*layers, power_db(read.iq), peak, read.unscored)))


def _excerpt(recording: Recording, echo: Echo) -> Row:
    """The gates about the echo, shifted so that their lowest frequency is zero."""
    ping = echo.clear_window
    cells = excerpt_gates(echo.cell, recording.cells)
    iq = read_gates(recording, echo.pol, range(ping, ping + 1), cells).iq.ravel()
    iq[1::2] *= -1
    return {"start_s": ping / recording.prf, "i": iq.real.copy(), "q": iq.imag.copy()}


def _with_truth(recording: Recording) -> Recording:
    """Every simulated object is an echo. It is spread over gates that its highlights may miss, so none is a target."""
    sonar = channel_of(recording, None)
    if sonar.objects is None:
        return recording
    gate_samples = gates_of(recording).duration_s * sonar.sample_rate
    labels = (
        Label(cell, seen.first_ping / recording.prf, seen.stop_ping / recording.prf, "ignore", f"object {number}")
        for number, seen in enumerate(sonar.objects)
        for cell in range(recording.cells)[
            max(int(seen.first_sample / gate_samples), 0) : math.ceil(seen.stop_sample / gate_samples)
        ]
    )
    return replace(recording, truth=Truth("simulated", tuple(labels)))
