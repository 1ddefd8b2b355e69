"""What a track is to a longer one beside it: a part of the same object, a ghost of it, or another object."""

from typing import NamedTuple

import numpy as np

from clutterlib.tracking.beam import Beam
from clutterlib.tracking.kinematics import fit_line

OVERHANG_LOOKS = 4  # for which a part may show before or after the rest
TOUCHING_CELLS = 1.0
PASSING_CELLS = 2.0  # that a second line moves through a stronger echo, if it is another object
SAME_HULL_M = 40.0  # between two parts that move as one
SAME_DOPPLER_MPS = 0.15
SURGE_MPS = 0.9  # an object's Doppler changes by less from one look to the next
UNDER_WAY_MPS = 0.5
END_PLOTS = 12  # that say where a track was going
# An object beyond the cells shows by its sidelobes for this long, this far in, and this much weaker.
OUTSIDE_LOOKS, OUTSIDE_CELLS, OUTSIDE_DB = 15, 12, 10.0


class Beside(NamedTuple):
    """Each plot of one track beside a longer track. NaN where that one had not begun, or had ended."""

    offset: np.ndarray  # cells from its middle
    gap: np.ndarray  # cells of open water between them
    apart_mps: np.ndarray  # between their Dopplers; NaN also where either has none
    is_same_look: np.ndarray

    @property
    def is_splinter(self) -> np.ndarray:
        """The plots that may have split from the longer track's."""
        return (self.gap <= TOUCHING_CELLS) & ~(self.apart_mps > SURGE_MPS)


def beside_of(plots: np.ndarray, longer: np.ndarray, beam: Beam) -> Beside:
    clock_s = plots["clock_s"]
    nearest = longer[np.rint(np.interp(clock_s, longer["clock_s"], np.arange(len(longer)))).astype(int)]
    offset = plots["cell"] - np.interp(clock_s, longer["clock_s"], longer["cell"])
    widths = plots["width_cells"] + np.maximum(nearest["width_cells"], np.median(longer["width_cells"]))
    apart_mps = beam.doppler_apart_mps(beam.clear_doppler_hz(plots), beam.clear_doppler_hz(nearest))
    beyond_s = np.abs(clock_s - np.clip(clock_s, *longer["clock_s"][[0, -1]]))
    known = np.where(beyond_s <= OVERHANG_LOOKS * beam.look_s, 1, np.nan)
    return Beside(
        known * offset, known * (np.abs(offset) - widths / 2), known * apart_mps, nearest["clock_s"] == clock_s
    )


def is_second_line(plots: np.ndarray) -> bool:
    return bool(plots["is_second_line"].mean() > 0.5)


def _is_under_way(plots: np.ndarray, beam: Beam) -> bool:
    line = fit_line(plots, beam)
    return abs(line.slope) - 3 * line.slope_error > UNDER_WAY_MPS * beam.cells_a_metre


def is_ghost(plots: np.ndarray, beside: Beside, longer: np.ndarray, beam: Beam) -> bool:
    """Whether the longer track's object causes it, though it is no part of that object's body."""
    return _rides_on(plots, beside, longer, beam) or _is_from_outside(plots, longer, beam)


def _rides_on(plots: np.ndarray, beside: Beside, longer: np.ndarray, beam: Beam) -> bool:
    """Whether it keeps its place on the longer track's echo with another Doppler, as a wake or a rotor does."""
    if np.mean(beside.gap <= TOUCHING_CELLS) < 0.8:
        return False
    # With that Doppler, an object of its own would have moved on.
    would_pass = np.nan_to_num(beside.apart_mps) * np.ptp(plots["clock_s"]) * beam.cells_a_metre > 3 * PASSING_CELLS
    if not (is_second_line(plots) or (would_pass.mean() > 0.5 and _is_under_way(longer, beam))):
        return False
    offset = beside.offset[np.isfinite(beside.offset)]
    third = -(-len(offset) // 3)
    return bool(abs(np.median(offset[:third]) - np.median(offset[-third:])) < PASSING_CELLS)


def _is_from_outside(plots: np.ndarray, longer: np.ndarray, beam: Beam) -> bool:
    """Whether it is the sidelobes of the longer track's object, before that enters the cells or after it leaves."""
    is_before = np.median(plots["clock_s"]) < np.median(longer["clock_s"])
    end = longer[:END_PLOTS] if is_before else longer[::-1][:END_PLOTS]
    if min(end["cell"][0] - beam.cells[0], beam.cells[-1] - end["cell"][0]) > OUTSIDE_CELLS / 2:
        return False
    is_close = np.abs(plots["clock_s"] - end["clock_s"][0]) < OUTSIDE_LOOKS * beam.look_s
    is_close &= np.abs(plots["cell"] - end["cell"][0]) < OUTSIDE_CELLS
    is_close &= (plots["clock_s"] - end["clock_s"][0]) * (-1 if is_before else 1) > -OVERHANG_LOOKS * beam.look_s
    apart_mps = beam.doppler_apart_mps(beam.clear_doppler_hz(plots)[:, None], beam.clear_doppler_hz(end))
    is_weak = plots["scr_db"] < np.fmax.reduce(end["scr_db"]) - OUTSIDE_DB
    is_copy = is_close & is_weak & (apart_mps < SURGE_MPS / 2).any(axis=1)
    return bool(is_copy.mean() > 0.5 and np.ptp(end["cell"]) > PASSING_CELLS)


def is_part(beside: Beside, longer: np.ndarray, beam: Beam) -> bool:
    """Whether a track keeps to the side of the longer one. Across open water it must share its Doppler too."""
    is_during = np.isfinite(beside.gap)
    if is_during.sum() < min(len(is_during) / 2, END_PLOTS):
        return False
    gap = np.quantile(beside.gap[is_during], 0.8)
    measured_mps = beside.apart_mps[np.isfinite(beside.apart_mps)]
    apart_mps = np.median(measured_mps) if len(measured_mps) >= is_during.sum() / 3 else np.nan
    if gap <= TOUCHING_CELLS:
        # Two tracks that take turns at one place have no common look in which to compare their Dopplers.
        takes_turns = beside.is_same_look[is_during].mean() < 0.25
        # The parts of a ship that turns differ in Doppler.
        return not apart_mps > (SURGE_MPS if takes_turns or _is_under_way(longer, beam) else SAME_DOPPLER_MPS)
    return bool(
        apart_mps < SAME_DOPPLER_MPS and gap <= SAME_HULL_M * beam.cells_a_metre and _is_under_way(longer, beam)
    )
