"""From a radar's raw counts to a tile, on the device that will score it."""

import numpy as np
import torch

from clutterlib.sensors.area import Area
from clutterlib.sensors.interface import TileRead, Unscored
from clutterlib.sensors.pointing import turning
from clutterlib.sensors.radar.corrections.correcting import read_corrected
from clutterlib.sensors.radar.corrections.survey import Survey
from clutterlib.sensors.radar.faults import check_windows
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.tile import RadarTile, Windows


def read_tile(
    recording: Recording, survey: Survey, windows: Windows, area: Area, cells: slice, ahead: int, device: str
) -> TileRead:
    """See `Sensor.read_tile`."""
    pulses = windows.pulses_of(area.windows.start, area.windows.stop)
    own = slice(area.cells.start - cells.start, area.cells.stop - cells.start)
    stretches = [read_corrected(recording, survey, pol, cells, pulses, device) for pol in area.channel]
    iq = torch.empty(len(stretches), *stretches[0].stuck.shape, dtype=torch.complex64, device=device)
    for stretch, row in zip(stretches, iq, strict=True):
        torch.complex(*stretch.echo.float(), out=row)
    checks = [check_windows(stretch, windows) for stretch in stretches]
    unscored = np.max([check.unscored[own] for check in checks], axis=0)
    unscored[(unscored == Unscored.NO) & turning(recording, windows, pulses)] = Unscored.TURNING
    # Tiles overlap, so each counts only the pulses before the next one starts.
    is_last = area.windows.stop - ahead == windows.count(recording.pulses)
    counted = own, slice(None if is_last else (len(area.windows) - ahead) * windows.hop)
    return TileRead(
        tile=RadarTile(iq.numpy() if iq.is_cpu else iq, own, recording.prf, recording.carrier),
        power=np.mean([check.power[own] for check in checks], axis=0),
        unscored=unscored,
        dropped=sum(int(stretch.dropped[counted].count_nonzero()) for stretch in stretches),
        interference=sum(int(stretch.interference[counted].count_nonzero()) for stretch in stretches),
    )
