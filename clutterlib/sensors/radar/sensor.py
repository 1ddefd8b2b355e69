"""The sensor of a staring, coherent radar."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from clutterlib.sensors import interface
from clutterlib.sensors.area import Area
from clutterlib.sensors.blocks import fixed_blocks
from clutterlib.sensors.interface import Echo, Measurement, Sensor, TileRead, Unscored, cells_read
from clutterlib.sensors.pointing import turning
from clutterlib.sensors.radar.corrections.survey import Survey, read_corrected, with_margin
from clutterlib.sensors.radar.doppler import measure_echoes
from clutterlib.sensors.radar.faults import sample_faults
from clutterlib.sensors.radar.staring_check import check_staring_iq
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.sonar.records import Records
from clutterlib.sensors.tile import RadarTile, Tile, Windows, WindowSpec

THRESHOLD_BLOCK_S = 131.072
SURVEY_BLOCK_S = 32.768
MOST_SURVEY_PULSES = 2**17  # in a block


class StaringRadar(Sensor):
    kind = "radar"
    default_integrate_s = 2.0
    dwells = True
    measures_doppler = True
    longest_days = 7

    def prepare(self, recording: Recording, records: Records | None) -> Recording:
        check_staring_iq(recording)
        return recording

    def windows(self, recording: Recording, window: WindowSpec) -> Windows:
        return window.at(recording.prf)

    def slab_shape(self, cells: int, windows: Windows) -> tuple[int, int]:
        # Most files store pulse after pulse, so a slab of many cells is wide and brief.
        count = min(max(2**15 // cells, 64), 256, max(2**16 // windows.hop, 4))
        pulses = windows.pulses_of(0, count).stop
        return min(max(2**23 // pulses, 16), 512), count

    def block_windows(self, windows: Windows) -> int:
        return round(THRESHOLD_BLOCK_S / windows.hop_s)

    def duration_text(self, windows: Windows, count: int, times: int = 1) -> str:
        return f"{times * windows.span_s(count):.0f} s"

    def survey_spans(self, recording: Recording, pulses: slice) -> list[tuple[int, int]]:
        length = min(round(SURVEY_BLOCK_S * recording.prf), MOST_SURVEY_PULSES)
        wanted = with_margin(recording, pulses)
        # A short last block is measured together with the pulses before it.
        return [
            (max(min(block.start, block.stop - length // 2), stretch.start), block.stop)
            for stretch in recording.recorded
            for block in fixed_blocks(stretch, length, touching=range(wanted.start, wanted.stop))
        ]

    def load_slab(
        self, recording: Recording, windows: Windows, slab: Area, neighbour_cells: int
    ) -> tuple[Recording, tuple[int, int]]:
        cells = cells_read(recording, slab, neighbour_cells)
        pulses = with_margin(recording, windows.pulses_of(slab.windows.start, slab.windows.stop))
        parts = {pol: recording.read_parts(pol, cells, pulses) for pol in slab.channel}
        most_cells = max(interface.TILE_SAMPLES // (pulses.stop - pulses.start), neighbour_cells, 1)
        tiles = math.ceil(len(slab.cells) / most_cells)
        tile_shape = math.ceil(len(slab.cells) / tiles), len(slab.windows)
        return recording.holding(parts, cells.start, pulses.start), tile_shape

    def read_tile(
        self, recording: Recording, survey: Survey, windows: Windows, area: Area, cells: slice, ahead: int
    ) -> TileRead:
        pulses = windows.pulses_of(area.windows.start, area.windows.stop)
        own = slice(area.cells.start - cells.start, area.cells.stop - cells.start)
        stretches = [read_corrected(recording, survey, pol, cells, pulses) for pol in area.channel]
        iq = np.stack([stretch.iq for stretch in stretches])
        unscored = np.max([sample_faults(stretch, windows)[own] for stretch in stretches], axis=0)
        unscored[(unscored == Unscored.NO) & turning(recording, windows, pulses)] = Unscored.TURNING
        # Tiles overlap, so each counts only the pulses before the next one starts.
        is_last = area.windows.stop - ahead == windows.count(recording.pulses)
        counted = own, slice(None if is_last else (len(area.windows) - ahead) * windows.hop)
        return TileRead(
            tile=RadarTile(iq, own, recording.prf, recording.carrier),
            power=windows.cut(np.mean(np.abs(iq[:, own]).astype(float) ** 2, axis=0)).mean(axis=-1),
            unscored=unscored,
            dropped=sum(int(stretch.dropped[counted].sum()) for stretch in stretches),
            interference=sum(int(stretch.interference[counted].sum()) for stretch in stretches),
        )

    def make_tile(self, iq: np.ndarray, to_score: slice, prf: float, carrier: float, records: Records | None) -> Tile:
        return RadarTile(iq, to_score, prf, carrier)

    def measure(
        self, recording: Recording, survey: Survey, windows: Windows, span: range, echoes: Sequence[Echo], excerpts: int
    ) -> list[Measurement]:
        return measure_echoes(recording, survey, windows, span, echoes, excerpts)

    def trial_array(
        self, windows: Windows, records: Records | None, cells: int, count: int
    ) -> tuple[tuple[int, ...], dict[str, Any]]:
        pulses = min(windows.pulses_of(0, count).stop, max(2**16, 2 * windows.length))
        return (pulses, cells, 2), {"prf": windows.prf}
