"""Tiles and excerpts of a radar without phase. It has no DC, hum or imbalance that could be told from an echo."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from clutterlib.quantiles import row_quantiles
from clutterlib.sensors.area import Area
from clutterlib.sensors.interface import MOST_CLIPPED, MOST_FILLED, Echo, Measurement, TileRead, Unscored, cells_read
from clutterlib.sensors.pointing import azimuth_at, turning
from clutterlib.sensors.radar.corrections import repair
from clutterlib.sensors.radar.corrections.held_values import find_stuck
from clutterlib.sensors.radar.corrections.raw_cells import LARGEST_SAMPLE
from clutterlib.sensors.radar.corrections.reach import stuck_pulses
from clutterlib.sensors.radar.corrections.survey import with_margin
from clutterlib.sensors.radar.doppler import excerpt_pulses
from clutterlib.sensors.radar.window_statistics import share_set
from clutterlib.sensors.recording import Polarisation, Recording
from clutterlib.sensors.tile import RadarTile, Windows

LOUD_OVER_AROUND = 1.5  # in amplitude, for a held or clipped window to be a strong echo's


class Amplitudes(NamedTuple):
    """Arrays are (cells, pulses)."""

    values: np.ndarray  # float32, with short gaps and impulses filled in, and zero in long gaps
    lost: torch.Tensor
    held: torch.Tensor
    interference: torch.Tensor


@torch.inference_mode()
def read_amplitudes(recording: Recording, pol: Polarisation, cells: slice, pulses: slice) -> Amplitudes:
    wide = with_margin(recording, pulses)
    stored = torch.from_numpy(np.array(recording.read_parts(pol, cells, wide)[0].T, np.float32, order="C"))
    lost = ~(stored < LARGEST_SAMPLE)
    stored.masked_fill_(lost, 0)
    held = find_stuck(stored.expand(2, -1, -1), recording.prf) & ~lost
    # So that float32 holds the powers. A power of two changes no digit.
    scale = 2.0 ** int(stored.amax().frexp().exponent)
    echo = torch.stack([stored / scale, torch.zeros_like(stored)])
    # Where most of the video is zero, as under a threshold, an echo has nothing to stand out from.
    interference = repair.find_impulses(echo, lost | (stored == 0), echo.new_zeros(stored.shape[1]))
    repair.blank(echo, interference)
    repair.fill(echo, lost | interference, recording.prf)
    asked = slice(pulses.start - wide.start, pulses.stop - wide.start)
    return Amplitudes((echo[0, :, asked] * scale).numpy(), *(mask[:, asked] for mask in (lost, held, interference)))


def read_tile(
    recording: Recording, windows: Windows, area: Area, cells: slice, ahead: int, compared_cells: int
) -> TileRead:
    """See `Sensor.read_tile`. A window's faults are judged against `compared_cells` on each side."""
    pulses = windows.pulses_of(area.windows.start, area.windows.stop)
    compared = cells_read(recording, area, compared_cells)
    read = slice(min(cells.start, compared.start), max(cells.stop, compared.stop))
    channel = [read_amplitudes(recording, pol, read, pulses) for pol in area.channel]
    own = slice(area.cells.start - read.start, area.cells.stop - read.start)
    unscored = np.max([_faults(amplitudes, windows, compared_cells)[own] for amplitudes in channel], axis=0)
    unscored[(unscored == Unscored.NO) & turning(recording, windows, pulses)] = Unscored.TURNING
    values = np.stack([amplitudes.values for amplitudes in channel])
    iq = values[:, cells.start - read.start : cells.stop - read.start].astype(np.complex64)
    to_score = slice(area.cells.start - cells.start, area.cells.stop - cells.start)
    is_last = area.windows.stop - ahead == windows.count(recording.pulses)
    counted = own, slice(None if is_last else (len(area.windows) - ahead) * windows.hop)
    return TileRead(
        tile=RadarTile(iq, to_score, recording.prf, recording.carrier),
        power=windows.cut(np.square(values[:, own], dtype=float).mean(axis=0)).mean(axis=-1),
        unscored=unscored,
        dropped=sum(int(amplitudes.lost[counted].count_nonzero()) for amplitudes in channel),
        interference=sum(int(amplitudes.interference[counted].count_nonzero()) for amplitudes in channel),
    )


def _faults(amplitudes: Amplitudes, windows: Windows, compared_cells: int) -> np.ndarray:
    """The `Unscored` codes, (cells, windows). A strong echo clips or holds the video too, but it is loud."""
    cut = windows.cut(amplitudes.values)
    level, top = cut.mean(axis=-1), cut.max(axis=-1)
    padded = np.pad(np.where(top > 0, level, np.nan), ((compared_cells,) * 2, (0, 0)), constant_values=np.nan)
    around = np.lib.stride_tricks.sliding_window_view(padded, 2 * compared_cells + 1, axis=0)
    quiet = row_quantiles(around.reshape(-1, around.shape[-1]), 0.25).reshape(level.shape)
    is_loud = level > LOUD_OVER_AROUND * quiet
    at_top = np.count_nonzero(cut == top[..., None], axis=-1) / windows.length
    lost = share_set(amplitudes.lost, windows)
    causes = {
        Unscored.NOT_FINITE: lost > min(MOST_FILLED, stuck_pulses(windows.prf) / windows.length),
        Unscored.DEAD: (share_set(amplitudes.held, windows) > 0) & ~is_loud,
        Unscored.SATURATED: (at_top > MOST_CLIPPED) & ~is_loud,
        Unscored.DROPPED: lost + share_set(amplitudes.interference, windows) > MOST_FILLED,
    }
    return np.select(list(causes.values()), list(causes)).astype(np.uint8)


def measure_echoes(
    recording: Recording, windows: Windows, span: range, echoes: Sequence[Echo], excerpts: int
) -> list[Measurement]:
    """See `Sensor.measure`. An excerpt's I is the amplitude, and it has no Doppler track."""
    measured = []
    for index, echo in enumerate(echoes):
        clear = windows.pulses_of(echo.clear_window, echo.clear_window + 1)
        (azimuth,) = azimuth_at(recording, np.array([(clear.start + clear.stop) // 2]))
        excerpt = None
        if index < excerpts:
            pulses = excerpt_pulses(echo, windows, span)
            (values,) = read_amplitudes(recording, echo.pol, slice(echo.cell, echo.cell + 1), pulses).values
            excerpt = {"start_s": pulses.start / recording.prf, "i": values, "q": np.zeros_like(values)}
            excerpt |= {"track_s": [], "track_hz": []}
        measured.append(
            Measurement({"azimuth_deg": None if np.isnan(azimuth) else azimuth, "doppler_hz": None}, excerpt)
        )
    return measured
