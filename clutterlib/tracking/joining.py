"""Joining the tracks that are one object's: the parts of a ship, and the pieces of a track that broke."""

from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from clutterlib.tracking.beam import Beam
from clutterlib.tracking.kinematics import fit_line
from clutterlib.tracking.linking import ESTABLISHED
from clutterlib.tracking.pairs import best_of_each

OVERHANG_LOOKS = 4  # for which a part may show before or after the rest
TOUCHING_CELLS = 1.0
SAME_HULL_M = 40.0  # between two parts that move as one
SAME_DOPPLER_MPS = 0.15
UNDER_WAY_MPS = 0.5
LONGEST_BREAK = 2  # times the longest fade that the linker follows a track through
SPEED_CHANGE = 0.4  # of its speed, that an object may gain or lose in a break
END_PLOTS = 12  # that say where a track was going


class Candidate(NamedTuple):
    """A track that may be an object's."""

    plots: np.ndarray  # of PLOT, one for each look in which it was seen
    merit: float


def groups_of(candidates: list[Candidate], beam: Beam) -> list[list[int]]:
    """The indices of the candidates of each object."""
    groups = DisjointSet(range(len(candidates)))
    if not candidates:
        return []
    merit = np.array([candidate.merit for candidate in candidates])
    start, end = np.array([candidate.plots["clock_s"][[0, -1]] for candidate in candidates]).T / beam.look_s
    near, far = np.array(
        [(own.plots["near_skirt_cell"].min(), own.plots["far_skirt_cell"].max()) for own in candidates]
    ).T
    rank = np.argsort(np.argsort([len(candidate.plots) for candidate in candidates]))
    established = np.flatnonzero(merit > ESTABLISHED)
    reach = SAME_HULL_M * beam.cells_a_metre
    is_whole = merit > ESTABLISHED
    for index, candidate in enumerate(candidates):
        is_longer = rank[established] > rank[index]
        meets = (start[established] < end[index] + OVERHANG_LOOKS) & (start[index] < end[established] + OVERHANG_LOOKS)
        is_near = (near[established] < far[index] + reach) & (near[index] < far[established] + reach)
        for other in established[is_longer & meets & is_near].tolist():
            if _is_part(candidate.plots, candidates[other].plots, beam):
                groups.merge(index, other)
                is_whole[index] = False  # or it might be a bridge between two objects
                break
    wholes = np.flatnonzero(is_whole)
    breaks = list[tuple[float, int, int]]()
    for index in wholes.tolist():
        pause = start[index] - end[wholes]
        follows = (pause > -OVERHANG_LOOKS) & (pause < LONGEST_BREAK * beam.longest_fade)
        for other in wholes[follows & (start[wholes] < start[index]) & (end[wholes] < end[index])].tolist():
            breaks.append((_misfit(candidates[other].plots, candidates[index].plots, beam), other, index))
    continued, continuing = set[int](), set[int]()
    for misfit, before, after in sorted(breaks):
        if misfit < 1 and before not in continued and after not in continuing:
            groups.merge(before, after)
            continued.add(before)
            continuing.add(after)
    return [sorted(group) for group in groups.subsets()]


def joined(parts: list[Candidate], beam: Beam) -> Candidate:
    """It has the strongest plot of each look, widened to cover the other parts' plots of that look."""
    if len(parts) == 1:
        return parts[0]
    plots = np.sort(np.concatenate([part.plots for part in parts]), order="number")
    _, firsts, look = np.unique(plots["clock_s"], return_index=True, return_inverse=True)
    near = np.minimum.reduceat(plots["cell"] - plots["width_cells"] / 2, firsts)
    far = np.maximum.reduceat(plots["cell"] + plots["width_cells"] / 2, firsts)
    whole = plots[best_of_each(look, plots["strength"] + np.fmax(plots["scr_db"], 0))]
    whole["range_m"] += ((near + far) / 2 - whole["cell"]) * (beam.cell_m or 0)
    whole["cell"] = (near + far) / 2
    whole["width_cells"] = far - near
    return Candidate(whole, max(part.merit for part in parts))


def _is_part(part: np.ndarray, whole: np.ndarray, beam: Beam) -> bool:
    """Whether it keeps to the side of the longer track. Across open water it must share its Doppler too."""
    clock_s = part["clock_s"]
    overhang_s = OVERHANG_LOOKS * beam.look_s
    inside = part[(whole["clock_s"][0] - overhang_s <= clock_s) & (clock_s <= whole["clock_s"][-1] + overhang_s)]
    if len(inside) < min(len(part) / 2, END_PLOTS):
        return False
    nearest = whole[np.rint(np.interp(inside["clock_s"], whole["clock_s"], np.arange(len(whole)))).astype(int)]
    offset = inside["cell"] - np.interp(inside["clock_s"], whole["clock_s"], whole["cell"])
    gap = (
        np.abs(offset)
        - (inside["width_cells"] + np.maximum(nearest["width_cells"], np.median(whole["width_cells"]))) / 2
    )
    own_hz, other_hz = beam.clear_doppler_hz(inside), beam.clear_doppler_hz(nearest)
    apart_mps = beam.doppler_apart_mps(own_hz, other_hz)
    apart_mps = apart_mps[np.isfinite(apart_mps)]
    is_measured = len(apart_mps) >= len(inside) / 3
    is_alike = is_measured and np.median(apart_mps) < SAME_DOPPLER_MPS
    # Two tracks that take turns at one place have no common look in which to compare their Dopplers.
    takes_turns = np.mean(nearest["clock_s"] == inside["clock_s"]) < 0.25
    is_unlike = is_measured and np.median(apart_mps) > SAME_DOPPLER_MPS * (6 if takes_turns else 1)
    if np.quantile(gap, 0.8) <= TOUCHING_CELLS:
        return not is_unlike
    line = fit_line(whole, beam)
    is_under_way = abs(line.slope) - 3 * line.slope_error > UNDER_WAY_MPS * beam.cells_a_metre
    return bool(is_alike and is_under_way and np.quantile(gap, 0.8) <= SAME_HULL_M * beam.cells_a_metre)


def _misfit(before: np.ndarray, after: np.ndarray, beam: Beam) -> float:
    """Under 1 if the line of one track's end runs into that of the other's start."""
    ends = before[-END_PLOTS:], after[:END_PLOTS]
    one, other = (fit_line(end, beam) for end in ends)
    apart_s = other.clock_s - one.clock_s
    slope_error = np.hypot(one.slope_error, other.slope_error)
    # The better known of the two speeds bridges the break, or their mean does if the object changed speed in it.
    surer = min(one, other, key=lambda line: line.slope_error)
    slopes = np.array([surer.slope, (one.slope + other.slope) / 2])
    slack = 1 + max(np.median(end["width_cells"]) for end in ends) / 2 + min(2 * surer.slope_error * apart_s, 3)
    place = np.abs(other.cell - one.cell - slopes * apart_s).min() / slack
    change = UNDER_WAY_MPS * beam.cells_a_metre + SPEED_CHANGE * max(abs(one.slope), abs(other.slope))
    speed = abs(other.slope - one.slope) / (change + 3 * slope_error)
    return float(max(place, speed))
