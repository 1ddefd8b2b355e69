"""The sensor of an active sonar. A cell is one record of a ping, and a window is one ping."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from clutterlib.sensors import interface
from clutterlib.sensors.area import Area
from clutterlib.sensors.interface import Echo, Measurement, TileRead
from clutterlib.sensors.radar.corrections.survey import Survey
from clutterlib.sensors.recording import Polarisation, Recording
from clutterlib.sensors.sonar.echogram import CellLayout, sonar_columns
from clutterlib.sensors.sonar.pinging import PingingSensor
from clutterlib.sensors.sonar.pings import (
    cell_delays_ms,
    cut_into_records,
    read_baseband,
    read_records,
    record_starts,
    records_of,
    sonar_of,
)
from clutterlib.sensors.sonar.records import Records
from clutterlib.sensors.tile import SonarTile, Tile, Windows
from clutterlib.storage.schemas import Row, Summary

SLAB_RECORDS = 4096


class ActiveSonar(PingingSensor):
    name = "sonar"

    def prepare(self, recording: Recording, records: Records | None) -> Recording:
        assert records is not None
        return cut_into_records(recording, records)

    def slab_shape(self, cells: int, windows: Windows) -> tuple[int, int]:
        return min(cells, SLAB_RECORDS), max(SLAB_RECORDS // cells, 1)

    def load_slab(
        self, recording: Recording, windows: Windows, slab: Area, neighbour_cells: int
    ) -> tuple[Recording, tuple[int, int]]:
        records = max(interface.TILE_SAMPLES // records_of(recording).samples, 1)
        return recording, (records, max(records // len(slab.cells), 1))

    def read_tile(
        self, recording: Recording, survey: Survey, windows: Windows, area: Area, cells: slice, ahead: int, device: str
    ) -> TileRead:
        records = records_of(recording)
        own = slice(area.cells.start - cells.start, area.cells.stop - cells.start)
        read = read_records(recording, cells, slice(area.windows.start, area.windows.stop), area.channel[0])
        return TileRead(
            tile=SonarTile.of_records(records, read.baseband, own),
            power=np.mean(np.abs(read.baseband[own]).astype(float) ** 2, axis=-1) * records.power_ratio,
            unscored=read.unscored[own],
            peak_range_m=_peak_range_m(recording, area.cells, read.baseband[own]),
        )

    def make_tile(self, iq: np.ndarray, to_score: slice, prf: float, carrier: float, records: Records | None) -> Tile:
        assert records is not None
        return SonarTile(iq, to_score, records)

    def measure(
        self, recording: Recording, survey: Survey, windows: Windows, span: range, echoes: Sequence[Echo], excerpts: int
    ) -> list[Measurement]:
        return [
            Measurement({}, _clearest_record(recording, echo) if index < excerpts else None)
            for index, echo in enumerate(echoes)
        ]

    def trial_array(
        self, windows: Windows, records: Records | None, cells: int, count: int
    ) -> tuple[tuple[int, ...], dict[str, Any]]:
        assert records is not None
        return (count // 4, cells * records.samples), {"sample_rate": records.sample_rate}

    def summary(self, recording: Recording, scanned: Sequence[Area]) -> Summary:
        records = records_of(recording)

        def envelope(channel: Polarisation, cells: range, pings: range) -> np.ndarray:
            place = slice(cells.start, cells.stop), slice(pings.start, pings.stop, pings.step)
            return np.abs(read_baseband(recording, *place, channel)) * records.power_ratio**0.5

        length = records.samples_at(sonar_of(recording).sample_rate)
        layout = CellLayout(record_starts(recording), length, len(records.bins))
        of_excerpts = {"record_s": records.duration_s, "lowest_hz": records.lowest_hz}
        return {
            "cell_delays_ms": cell_delays_ms(recording),
            "sonar": sonar_columns(recording, scanned, layout, envelope) | of_excerpts,
        }


def _peak_range_m(recording: Recording, cells: range, baseband: np.ndarray) -> np.ndarray:
    """Of each record of (cells, pings, bins). Two samples on a sinc's main lobe share its place by their heights."""
    sonar = sonar_of(recording)
    records = records_of(recording)
    envelope = np.abs(baseband)
    bins = envelope.shape[-1]
    highest = envelope.argmax(axis=-1)
    before, top, after = np.moveaxis(np.take_along_axis(envelope, (highest[..., None] + [-1, 0, 1]) % bins, -1), -1, 0)
    beside = np.maximum(before, after)
    place = highest + np.sign(after - before) * beside / (top + beside + 1e-30)
    starts = records.starts(sonar.samples, sonar.sample_rate)[cells.start : cells.stop]
    return sonar.range_m(starts[:, None] + place / bins * records.samples_at(sonar.sample_rate))


def _clearest_record(recording: Recording, echo: Echo) -> Row:
    """The echo's excerpt, at baseband."""
    ping = echo.clear_window
    iq = read_baseband(recording, slice(echo.cell, echo.cell + 1), slice(ping, ping + 1), echo.pol)[0, 0]
    return {"start_s": ping / recording.prf, "i": iq.real.copy(), "q": iq.imag.copy()}
