"""The sensor of a staring, coherent radar."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from clutterlib.sensors import interface
from clutterlib.sensors.area import Area
from clutterlib.sensors.blocks import fixed_blocks
from clutterlib.sensors.interface import Echo, Measurement, Sensor, Spectra, TileRead, cells_read
from clutterlib.sensors.radar.corrections.survey import Survey, with_margin
from clutterlib.sensors.radar.staring_check import check_staring_iq
from clutterlib.sensors.recording import Polarisation, Recording
from clutterlib.sensors.sonar.records import Records
from clutterlib.sensors.tile import RadarTile, Tile, Windows, WindowSpec

THRESHOLD_BLOCK_S = 131.072
LOOK_S = 1.024
SURVEY_BLOCK_S = 32.768
MOST_SURVEY_PULSES = 2**17  # in a block
SLAB_WINDOWS = 2**13  # in all its cells, where those are few
FEWEST_SLAB_WINDOWS = 256  # of each cell, where memory allows
MOST_SLAB_PULSES = 2**20
SLAB_SAMPLES = 2**24
MOST_PULSES_WITH_NEIGHBOURS = 2**16  # in a tile


class StaringRadar(Sensor):
    name = kind = "radar"
    default_integrate_s = 2.0
    dwells = True
    measures_doppler = True
    longest_fade_looks = 40
    longest_days = 7

    def prepare(self, recording: Recording, records: Records | None) -> Recording:
        check_staring_iq(recording)
        return recording

    def windows(self, recording: Recording, window: WindowSpec) -> Windows:
        return window.at(recording.prf)

    def slab_shape(self, cells: int, windows: Windows) -> tuple[int, int]:
        # Each slab is read with margins and with a long head's look-ahead, some 28 windows in all, so it is long.
        count = min(max(SLAB_WINDOWS // max(cells, 4), FEWEST_SLAB_WINDOWS), max(MOST_SLAB_PULSES // windows.hop, 4))
        most_cells = min(max(SLAB_SAMPLES // windows.pulses_of(0, count).stop, 16), 512)
        return _even_share(cells, most_cells), count

    def block_windows(self, windows: Windows) -> int:
        return round(THRESHOLD_BLOCK_S / windows.hop_s)

    def look_windows(self, windows: Windows) -> int:
        return max(round(LOOK_S / windows.hop_s), 1)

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
        # Cutting in time keeps a tile with neighbours small. No network wants any, so no long head is cut short.
        count = max(MOST_PULSES_WITH_NEIGHBOURS // windows.hop, 4) if neighbour_cells else len(slab.windows)
        count = _even_share(len(slab.windows), count)
        most_cells = max(interface.TILE_SAMPLES // windows.pulses_of(0, count).stop, neighbour_cells, 1)
        return recording.holding(parts, cells.start, pulses.start), (_even_share(len(slab.cells), most_cells), count)

    def read_tile(
        self, recording: Recording, survey: Survey, windows: Windows, area: Area, cells: slice, ahead: int, device: str
    ) -> TileRead:
        from clutterlib.sensors.radar.tiles import read_tile  # it needs torch, which reading a header doesn't

        return read_tile(recording, survey, windows, area, cells, ahead, device)

    def make_tile(self, iq: np.ndarray, to_score: slice, prf: float, carrier: float, records: Records | None) -> Tile:
        return RadarTile(iq, to_score, prf, carrier)

    def measure(
        self, recording: Recording, survey: Survey, windows: Windows, span: range, echoes: Sequence[Echo], excerpts: int
    ) -> list[Measurement]:
        from clutterlib.sensors.radar.doppler import measure_echoes  # as in `read_tile`

        return measure_echoes(recording, survey, windows, span, echoes, excerpts)

    def spectra(
        self,
        recording: Recording,
        survey: Survey,
        pols: Sequence[Polarisation],
        scanned: slice,
        cells: np.ndarray,
        pulses: np.ndarray,
    ) -> Spectra:
        from clutterlib.sensors.radar.look_spectra import look_spectra  # as in `read_tile`

        return look_spectra(recording, survey, pols, scanned, cells, pulses)

    def edges(self, recording: Recording, pol: Polarisation) -> bytes:
        from clutterlib.sensors.radar.look_spectra import edge_pulses  # as in `read_tile`

        return edge_pulses(recording, pol)

    def trial_array(
        self, windows: Windows, records: Records | None, cells: int, count: int
    ) -> tuple[tuple[int, ...], dict[str, Any]]:
        pulses = min(windows.pulses_of(0, count).stop, max(2**16, 2 * windows.length))
        return (pulses, cells, 2), {"prf": windows.prf}


def _even_share(total: int, most: int) -> int:
    """The size of the fewest equal parts of `total` that are no larger than `most`."""
    return math.ceil(total / math.ceil(total / most))
