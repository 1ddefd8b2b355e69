"""The plots of some looks, as columns: where each is, how strong, and its Doppler."""

from collections.abc import Callable

import numpy as np

from clutterlib.scanning.events.carrier_doubt import SEA_CELLS, reaches_high_doppler
from clutterlib.scanning.plots.lines import Lines
from clutterlib.scanning.plots.looks import Looks
from clutterlib.scanning.plots.peaks import Peaks, place_of
from clutterlib.scanning.plots.second_lines import second_lines
from clutterlib.sensors.interface import Spectra
from clutterlib.tracking.beam import LEAST_STRENGTH

LOUD_DB = 8.0  # over the clutter; such a cell may hide a weaker object
MOST_SECOND_EXCESS = 12.0
SEA_LOOKS = 12

Columns = dict[str, np.ndarray]


def plots_of(
    looks: Looks,
    may_be_object: np.ndarray,
    floor_db: np.ndarray,
    spectra_at: Callable[[np.ndarray, np.ndarray], Spectra | None],
    assumes_carrier: bool,
) -> list[Columns]:
    """Cells and looks count from the first of `looks`, in `spectra_at(cells, looks)` and in the column `look` too.

    Doppler is measured where `may_be_object`, (cells, looks). `floor_db` is the clutter's power, (cells,).
    """
    # Where no cell holds clutter alone, the weakest one stands in for it, but gives no SCR.
    over_db = looks.power_db - np.nan_to_num(floor_db, nan=np.nanmin(looks.power_db))[:, None]
    peaks = Peaks(looks.excess, over_db)
    measured = np.flatnonzero(may_be_object[peaks.cell, peaks.look])
    loud_look, loud_cell = np.nonzero((may_be_object & (over_db > LOUD_DB) & (looks.excess > 0)).T)
    sea_cell, sea_look = _sea_sample(looks)
    cells, in_looks = (peaks.cell[measured], loud_cell, sea_cell), (peaks.look[measured], loud_look, sea_look)
    lines = loud = None
    if len(measured) and (spectra := spectra_at(np.concatenate(cells), np.concatenate(in_looks))):
        of_peaks, of_loud, sea = spectra.split([len(own) for own in cells])
        lines, loud = Lines(of_peaks, sea), Lines(of_loud, sea)
    bodies = peaks.bodies(measured, lines)
    at = peaks.cell[bodies.peak], peaks.look[bodies.peak]
    is_wide = bodies.far_skirt - bodies.near_skirt + 1 >= SEA_CELLS
    ratio = 10 ** ((looks.power_db[at] - floor_db[at[0]]) / 10) - 1
    plots = {
        "look": at[1],
        "cell": bodies.cell,
        "width_cells": bodies.width,
        "near_skirt_cell": bodies.near_skirt,
        "far_skirt_cell": bodies.far_skirt,
        "score": looks.score[at],
        "strength": LEAST_STRENGTH + bodies.excess,
        "scr_db": 10 * np.log10(np.where(ratio > 0, ratio, np.nan)),
        "may_be_sea": assumes_carrier & (looks.by_model[at] | is_wide),
        "is_second_line": np.zeros(len(ratio), bool),
    }
    if not (lines and loud):
        return [_with_doppler(plots)]
    _, own, line = np.intersect1d(bodies.peak, measured, assume_unique=True, return_indices=True)
    plots = _with_doppler(plots, (own, lines, line, floor_db[at[0][own]]))
    if not len(loud_cell):
        return [plots]
    known_place = place_of(peaks.cell, peaks.look)[measured[bodies.parts]]
    second, offset = second_lines(loud, place_of(loud_cell, loud_look), lines, bodies.parts, known_place)
    at = loud_cell[second], loud_look[second]
    hidden = {
        "look": at[1],
        **dict.fromkeys(("cell", "near_skirt_cell", "far_skirt_cell"), at[0] + offset),
        "width_cells": np.ones(len(second)),
        "score": looks.score[at],
        "strength": LEAST_STRENGTH + np.minimum(loud.excess(second), MOST_SECOND_EXCESS),
        "scr_db": np.full(len(second), np.nan),
        "may_be_sea": np.full(len(second), assumes_carrier),
        "is_second_line": np.ones(len(second), bool),
    }
    return [plots, _with_doppler(hidden, (np.arange(len(second)), loud, second, floor_db[at[0]]))]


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
