"""The plots of some looks, as columns: where each is, how strong, and its Doppler."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from clutterlib.scanning.events.carrier_doubt import SEA_CELLS, reaches_high_doppler
from clutterlib.scanning.plots.close_look import SPILL_CELLS, line_peaks, second_lines
from clutterlib.scanning.plots.lines import Lines
from clutterlib.scanning.plots.looks import Looks
from clutterlib.scanning.plots.peaks import WIDEST_POINT_CELLS, Bodies, Peaks, place_of
from clutterlib.sensors.interface import Spectra
from clutterlib.tracking.beam import LEAST_STRENGTH

LOUD_DB = 8.0  # over the clutter; such a cell may hide a weaker object
MOST_SECOND_EXCESS = 12.0
BOAT_HZ = 50.0  # beyond it, the cells around a line are measured too. A float's place is averaged along its track
SEA_LOOKS = 12

Columns = dict[str, np.ndarray]


class Attention(NamedTuple):
    """Where the samples are worth reading again. Each is (cells, looks)."""

    may_be_object: np.ndarray  # a peak's Doppler is measured here
    is_bold: np.ndarray
    may_be_two: np.ndarray  # bold over more cells than one object fills


def plots_of(
    looks: Looks,
    attention: Attention,
    floor_db: np.ndarray,
    spectra_at: Callable[[np.ndarray, np.ndarray], Spectra | None],
    assumes_carrier: bool,
) -> list[Columns]:
    """Cells and looks count from the first of `looks`, in `spectra_at(cells, looks)` and in the column `look` too.

    `floor_db` is the clutter's power, (cells,).
    """
    # Where no cell holds clutter alone, the weakest one stands in for it, but gives no SCR.
    over_db = looks.power_db - np.nan_to_num(floor_db, nan=np.nanmin(looks.power_db))[:, None]
    peaks = Peaks(looks.excess, over_db)
    measured = np.flatnonzero(attention.may_be_object[peaks.cell, peaks.look])
    sea_cell, sea_look = _sea_sample(looks)
    wanted = np.append(peaks.cell[measured], sea_cell), np.append(peaks.look[measured], sea_look)
    if not (len(measured) and (spectra := spectra_at(*wanted))):
        return [_with_doppler(_of_bodies(peaks, peaks.bodies(measured, None), looks, floor_db, assumes_carrier))]
    of_peaks, sea = spectra.split([len(measured), len(sea_cell)])
    lines = Lines(of_peaks, sea)
    bodies = peaks.bodies(measured, lines)
    plots = _of_bodies(peaks, bodies, looks, floor_db, assumes_carrier)
    _, own, line = np.intersect1d(bodies.peak, measured, assume_unique=True, return_indices=True)
    cell, look = peaks.cell[measured[line]], peaks.look[measured[line]]
    plots = _with_doppler(plots, (own, lines, line, floor_db[cell]))

    is_boat = (lines.clarity[line] > 0) & (np.abs(plots["doppler_hz"][own]) > BOAT_HZ)
    near_boats = np.zeros_like(attention.is_bold)
    near_boats[cell[is_boat], look[is_boat]] = True
    near_boats = ndimage.maximum_filter1d(near_boats, 2 * SPILL_CELLS + 1, axis=0) & attention.is_bold
    is_loud = attention.may_be_object & (over_db > LOUD_DB) & (looks.excess > 0)
    close_look, close_cell = np.nonzero((near_boats | is_loud | attention.may_be_two).T)
    if not (len(close_cell) and (spectra := spectra_at(close_cell, close_look))):
        return [plots]
    close = Lines(spectra, sea)
    close_place = place_of(close_cell, close_look)
    is_point = is_boat & (bodies.width[own] <= WIDEST_POINT_CELLS)
    offset, level_db = line_peaks(close, close_place, lines.bins[line[is_point]], place_of(cell, look)[is_point])
    points = own[is_point]
    plots["cell"][points] = np.where(np.isnan(offset), plots["cell"][points], cell[is_point] + offset)
    plots["scr_db"][points] = np.fmax(plots["scr_db"][points], level_db - floor_db[cell[is_point]])

    known_place = place_of(peaks.cell, peaks.look)[measured[bodies.parts]]
    second, offset = second_lines(close, close_place, lines, bodies.parts, known_place)
    at = close_cell[second], close_look[second]
    hidden = {
        "look": at[1],
        **dict.fromkeys(("cell", "near_skirt_cell", "far_skirt_cell"), at[0] + offset),
        "width_cells": np.ones(len(second)),
        "score": looks.score[at],
        "peak_range_m": looks.peak_range_m[at],
        "strength": LEAST_STRENGTH + np.minimum(close.excess(second), MOST_SECOND_EXCESS),
        "scr_db": np.full(len(second), np.nan),
        "may_be_sea": np.full(len(second), assumes_carrier),
        "is_second_line": np.ones(len(second), bool),
    }
    return [plots, _with_doppler(hidden, (np.arange(len(second)), close, second, floor_db[at[0]]))]


def _of_bodies(peaks: Peaks, bodies: Bodies, looks: Looks, floor_db: np.ndarray, assumes_carrier: bool) -> Columns:
    at = peaks.cell[bodies.peak], peaks.look[bodies.peak]
    is_wide = bodies.far_skirt - bodies.near_skirt + 1 >= SEA_CELLS
    ratio = 10 ** ((looks.power_db[at] - floor_db[at[0]]) / 10) - 1
    return {
        "look": at[1],
        "cell": bodies.cell,
        "width_cells": bodies.width,
        "near_skirt_cell": bodies.near_skirt,
        "far_skirt_cell": bodies.far_skirt,
        "score": looks.score[at],
        "peak_range_m": looks.peak_range_m[at],
        "strength": LEAST_STRENGTH + bodies.excess,
        "scr_db": 10 * np.log10(np.where(ratio > 0, ratio, np.nan)),
        "may_be_sea": assumes_carrier & (looks.by_model[at] | is_wide),
        "is_second_line": np.zeros(len(ratio), bool),
    }


def _sea_sample(looks: Looks) -> tuple[np.ndarray, np.ndarray]:
    """The cells and looks of a few low looks, in the cell that has the most."""
    is_low = looks.excess <= 0
    cell = is_low.sum(axis=1).argmax()
    look = np.flatnonzero(is_low[cell])[:SEA_LOOKS]
    return np.full(len(look), cell), look


def _with_doppler(plots: Columns, measured: tuple[np.ndarray, Lines, np.ndarray, np.ndarray] | None = None) -> Columns:
    """`measured` is some of the plots, the lines, each one's index among those, and the clutter's power at each."""
    doppler_hz, spread_hz = np.full((2, len(plots["cell"])), np.nan)
    spectrum = np.full(len(doppler_hz), None)
    if measured:
        own, lines, line, floor_db = measured
        doppler_hz[own], spread_hz[own] = lines.doppler_hz(line)
        spectrum[own] = [picture.tobytes() for picture in lines.pictures(line, doppler_hz[own])]
        # A faint object adds nothing that shows to its cell's power, but its line does show.
        plots["scr_db"][own] = np.fmax(plots["scr_db"][own], lines.level_db(line, lines.bins[line]) - floor_db)
        if plots["may_be_sea"][own].any():
            plots["may_be_sea"][own] &= ~reaches_high_doppler(lines.spectra.hz, lines.spectra.mean_power(line))
    return plots | {"doppler_hz": doppler_hz, "doppler_spread_hz": spread_hz, "spectrum": spectrum}
