"""The sensor of an active sonar. A cell is one record of a ping, and a window is one ping."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from clutterlib.sensors import interface
from clutterlib.sensors.area import Area
from clutterlib.sensors.interface import MOST_CLIPPED, MOST_FILLED, Echo, Measurement, Sensor, TileRead, Unscored
from clutterlib.sensors.radar.corrections.survey import Survey
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.sonar.pings import cut_into_records, read_baseband, read_records, records_of, sonar_of
from clutterlib.sensors.sonar.records import Records
from clutterlib.sensors.tile import SonarTile, Tile, Windows, WindowSpec
from clutterlib.storage.schemas import Row, Summary

THRESHOLD_BLOCK_PINGS = 1024
SLAB_RECORDS = 4096
ECHOGRAM_PIXELS = (480, 192)  # in range, and pings
ECHOGRAM_RECORDS = 2**14  # that are read for it, or one ping's if that is more
ECHOGRAM_DB = 45.0
_RECORDS_AT_ONCE = 512


class ActiveSonar(Sensor):
    kind = "sonar"
    default_integrate_s = 0.0  # it moves on between pings
    dwells = False
    measures_doppler = False
    longest_fade_looks = 8

    def prepare(self, recording: Recording, records: Records | None) -> Recording:
        return cut_into_records(recording, records) if records else recording

    def windows(self, recording: Recording, window: WindowSpec) -> Windows:
        return Windows(1, 1, recording.prf)

    def slab_shape(self, cells: int, windows: Windows) -> tuple[int, int]:
        return min(cells, SLAB_RECORDS), max(SLAB_RECORDS // cells, 1)

    def block_windows(self, windows: Windows) -> int:
        return THRESHOLD_BLOCK_PINGS

    def look_windows(self, windows: Windows) -> int:
        return 1

    def duration_text(self, windows: Windows, count: int, times: int = 1) -> str:
        return f"{times * count} pings"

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
        read = read_records(recording, cells, slice(area.windows.start, area.windows.stop))
        causes = {
            Unscored.NOT_FINITE: read.not_finite,
            Unscored.DEAD: read.flat_share > MOST_FILLED,
            Unscored.SATURATED: read.clipped_share > MOST_CLIPPED,
        }
        return TileRead(
            tile=SonarTile.of_records(records, read.baseband, own),
            power=np.mean(np.abs(read.baseband[own]).astype(float) ** 2, axis=-1) * records.power_ratio,
            unscored=np.select(list(causes.values()), list(causes)).astype(np.uint8)[own],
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

    def summary(self, recording: Recording, scanned: Area) -> Summary:
        sonar = sonar_of(recording)
        records = records_of(recording)
        return {
            "sonar": {
                "sample_rate_hz": sonar.sample_rate,
                "ping_samples": sonar.samples,
                "was_raw": sonar.pulse is not None,
                "record_s": records.duration_s,
                "lowest_hz": records.lowest_hz,
                **echogram(recording, scanned),
            }
        }

    def header(self, recording: Recording) -> dict[str, Any]:
        sonar = sonar_of(recording)
        has_range = np.isfinite(sonar.first_range_m)
        return {
            "samples": sonar.samples,
            "sample_rate_hz": sonar.sample_rate,
            "band_hz": list(sonar.band_hz),
            "raw": sonar.pulse is not None,
            "range_m": sonar.range_m(np.array([0, sonar.samples])).tolist() if has_range else None,
            "objects": None if sonar.objects is None else [seen._asdict() for seen in sonar.objects],
        }


def _clearest_record(recording: Recording, echo: Echo) -> Row:
    """The echo's excerpt, at baseband."""
    ping = echo.clear_window
    iq = read_baseband(recording, slice(echo.cell, echo.cell + 1), slice(ping, ping + 1))[0, 0]
    return {"start_s": ping / recording.prf, "i": iq.real.copy(), "q": iq.imag.copy()}


def echogram(recording: Recording, scanned: Area) -> Row:
    """The peak envelope over each pixel's range, in evenly spread pings, as one byte a pixel from the nearest up."""
    cells = scanned.cells
    rows, columns = ECHOGRAM_PIXELS
    count = min(columns, len(scanned.windows), max(ECHOGRAM_RECORDS // len(cells), 1))
    pings = scanned.windows[:: math.ceil(len(scanned.windows) / count)]
    step = max(_RECORDS_AT_ONCE // len(pings), 1)
    profiles = []
    for first in range(cells.start, cells.stop, step):
        own = slice(first, min(first + step, cells.stop))
        envelope = np.abs(read_baseband(recording, own, slice(pings.start, pings.stop, pings.step)))
        if recording.cells > 1:  # a cell stands for the middle half of its record
            envelope = envelope[..., envelope.shape[2] // 4 : -(envelope.shape[2] // 4)]
        profiles.append(_peaks(envelope, max(rows // len(cells), 1), axis=2).swapaxes(1, 2).reshape(-1, len(pings)))
    level_db = 20 * np.log10(_peaks(np.concatenate(profiles), rows, axis=0).astype(float) + 1e-300)
    shades = np.clip((level_db - level_db.max()) / ECHOGRAM_DB + 1, 0, 1)
    return {
        "echogram": np.rint(255 * shades).astype(np.uint8).tobytes(),
        "echogram_pings": len(pings),
        "echogram_db": ECHOGRAM_DB,
    }


def _peaks(values: np.ndarray, most: int, axis: int) -> np.ndarray:
    edges = np.linspace(0, values.shape[axis], min(most, values.shape[axis]), endpoint=False).astype(int)
    return np.maximum.reduceat(values, edges, axis=axis)
