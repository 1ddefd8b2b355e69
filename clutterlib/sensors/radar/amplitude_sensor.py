"""The sensor of a staring radar that records no phase, or a random one."""

from collections.abc import Sequence

import numpy as np

from clutterlib.sensors.area import Area
from clutterlib.sensors.interface import Echo, Measurement, TileRead
from clutterlib.sensors.radar.corrections.survey import Survey
from clutterlib.sensors.radar.sensor import StaringRadar
from clutterlib.sensors.recording import Polarisation, Recording
from clutterlib.sensors.tile import Windows

COMPARED_CELLS = 8  # on each side, that tell a strong echo at the video's limit from a fault


class AmplitudeRadar(StaringRadar):
    """Its windows, blocks and looks are a coherent radar's. Nothing is surveyed, and no Doppler is measured."""

    name = "amplitude"
    measures_doppler = False

    def survey_spans(self, recording: Recording, pulses: slice) -> list[tuple[int, int]]:
        return []

    def load_slab(
        self, recording: Recording, windows: Windows, slab: Area, neighbour_cells: int
    ) -> tuple[Recording, tuple[int, int]]:
        return super().load_slab(recording, windows, slab, max(neighbour_cells, COMPARED_CELLS))

    def read_tile(
        self, recording: Recording, survey: Survey, windows: Windows, area: Area, cells: slice, ahead: int, device: str
    ) -> TileRead:
        from clutterlib.sensors.radar.amplitude_tiles import read_tile  # it needs torch, which reading a header doesn't

        return read_tile(recording, windows, area, cells, ahead, COMPARED_CELLS)

    def measure(
        self, recording: Recording, survey: Survey, windows: Windows, span: range, echoes: Sequence[Echo], excerpts: int
    ) -> list[Measurement]:
        from clutterlib.sensors.radar.amplitude_tiles import measure_echoes  # as in `read_tile`

        return measure_echoes(recording, windows, span, echoes, excerpts)

    def spectra(  # type: ignore[override]
        self,
        recording: Recording,
        survey: Survey,
        pols: Sequence[Polarisation],
        scanned: slice,
        cells: np.ndarray,
        pulses: np.ndarray,
    ) -> None:
        return None

    def edges(self, recording: Recording, pol: Polarisation) -> None:  # type: ignore[override]
        return None
