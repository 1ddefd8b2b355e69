"""Joining the tracks that are one object's: the parts of a ship, and the pieces of a track that broke."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from clutterlib.tracking.beam import LEAST_STRENGTH, Beam
from clutterlib.tracking.kinematics import fit_line
from clutterlib.tracking.linking import CONFIRMING, ESTABLISHED
from clutterlib.tracking.pairs import best_of_each, pairs_within

OVERHANG_LOOKS = 4  # for which a part may show before or after the rest
TOUCHING_CELLS = 1.0
PASSING_CELLS = 2.0  # that a second line moves through a stronger echo, if it is another object
OUTSIDE_LOOKS, OUTSIDE_CELLS, OUTSIDE_DB = 15, 12, 10.0
SAME_HULL_M = 40.0  # between two parts that move as one
SAME_DOPPLER_MPS = 0.15
SPLINTER_MPS = 0.9  # an object's Doppler changes by less from one look to the next
LEAST_MENDED = 8.0  # the merit of a piece that is joined to another; clutter seldom reaches it
LEAST_OWN_SHARE = 0.5
UNDER_WAY_MPS = 0.5
LONGEST_BREAK = 1.5  # times the longest fade that the linker follows a track through
SPEED_CHANGE = 0.4  # of its speed, that an object may gain or lose in a break
END_PLOTS = 12  # that say where a track was going


class Candidate(NamedTuple):
    """A track that may be an object's."""

    plots: np.ndarray  # of PLOT, one for each look in which it was seen
    merit: float


class _Beside(NamedTuple):
    """Each plot of one track beside a longer track. NaN where that one had not begun, or had ended."""

    offset: np.ndarray  # cells from its middle
    gap: np.ndarray  # cells of open water between them
    apart_mps: np.ndarray  # between their Dopplers; NaN also where either has none
    is_same_look: np.ndarray


def objects_among(candidates: list[Candidate], beam: Beam) -> list[Candidate]:
    """One candidate for each object."""
    if not candidates:
        return []
    candidates = sorted(candidates, key=lambda own: (_is_second_line(own.plots), -len(own.plots)))
    groups = DisjointSet(range(len(candidates)))
    start, end = np.array([own.plots["clock_s"][[0, -1]] for own in candidates]).T / beam.look_s
    reach = SAME_HULL_M * beam.cells_a_metre
    near = np.array([own.plots["near_skirt_cell"].min() for own in candidates]) - reach
    far = np.array([own.plots["far_skirt_cell"].max() for own in candidates])
    established = np.flatnonzero([own.merit > ESTABLISHED for own in candidates])
    wholes = list[int]()
    for index, (plots, merit) in enumerate(candidates):
        longer = established[established < index]
        meets = (start[longer] < end[index] + OUTSIDE_LOOKS) & (start[index] < end[longer] + OUTSIDE_LOOKS)
        is_splinter = np.zeros(len(plots), bool)
        for other in longer[meets & (near[longer] < far[index]) & (near[index] < far[longer])].tolist():
            host = candidates[other].plots
            beside = _beside(plots, host, beam)
            if _rides_on(plots, beside, host, beam) or _is_from_outside(plots, host, beam):
                is_splinter[:] = True
            elif _is_part(beside, host, beam):
                groups.merge(index, other)
                break
            is_splinter |= (beside.gap <= TOUCHING_CELLS) & ~(beside.apart_mps > SPLINTER_MPS)
        else:
            # Strong objects now and then give a second plot, and a track may string those of several together.
            own_share = np.average(~is_splinter, weights=plots["strength"] - LEAST_STRENGTH + 1e-3)
            is_sparse = len(plots) < (end[index] - start[index]) / 2
            if is_splinter.all() or (is_sparse and own_share < LEAST_OWN_SHARE):
                candidates[index] = Candidate(plots, CONFIRMING + own_share * (merit - CONFIRMING))
            if candidates[index].merit > LEAST_MENDED:
                wholes.append(index)  # a part is not mended, or it might be a bridge between two objects
    for before, after in _mended_breaks([candidates[index].plots for index in wholes], beam):
        groups.merge(wholes[before], wholes[after])
    return [_joined([candidates[index] for index in group], beam) for group in groups.subsets()]


def _mended_breaks(tracks: list[np.ndarray], beam: Beam) -> Iterator[tuple[int, int]]:
    """Each track that ends and the one that goes on from it, the best fit first."""
    start, end = np.reshape([plots["clock_s"][[0, -1]] for plots in tracks], (-1, 2)).T / beam.look_s
    by_start = np.argsort(start)
    ending, starting = pairs_within(end - OVERHANG_LOOKS, end + LONGEST_BREAK * beam.longest_fade, start[by_start])
    pairs = zip(ending.tolist(), by_start[starting].tolist(), strict=True)
    in_order = ((one, other) for one, other in pairs if start[one] < start[other] and end[one] < end[other])
    continued, continuing = set[int](), set[int]()
    for misfit, one, other in sorted((_misfit(tracks[a], tracks[b], beam), a, b) for a, b in in_order):
        if misfit < 1 and one not in continued and other not in continuing:
            continued.add(one)
            continuing.add(other)
            yield one, other


def _joined(parts: list[Candidate], beam: Beam) -> Candidate:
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


def _beside(plots: np.ndarray, longer: np.ndarray, beam: Beam) -> _Beside:
    clock_s = plots["clock_s"]
    nearest = longer[np.rint(np.interp(clock_s, longer["clock_s"], np.arange(len(longer)))).astype(int)]
    offset = plots["cell"] - np.interp(clock_s, longer["clock_s"], longer["cell"])
    widths = plots["width_cells"] + np.maximum(nearest["width_cells"], np.median(longer["width_cells"]))
    apart_mps = beam.doppler_apart_mps(beam.clear_doppler_hz(plots), beam.clear_doppler_hz(nearest))
    beyond_s = np.abs(clock_s - np.clip(clock_s, *longer["clock_s"][[0, -1]]))
    known = np.where(beyond_s <= OVERHANG_LOOKS * beam.look_s, 1, np.nan)
    return _Beside(
        known * offset, known * (np.abs(offset) - widths / 2), known * apart_mps, nearest["clock_s"] == clock_s
    )


def _is_second_line(plots: np.ndarray) -> bool:
    return bool(plots["is_second_line"].mean() > 0.5)


def _is_under_way(plots: np.ndarray, beam: Beam) -> bool:
    line = fit_line(plots, beam)
    return abs(line.slope) - 3 * line.slope_error > UNDER_WAY_MPS * beam.cells_a_metre


def _rides_on(plots: np.ndarray, beside: _Beside, longer: np.ndarray, beam: Beam) -> bool:
    """Whether it keeps its place on the longer track's echo with another Doppler, as a wake or a rotor does."""
    if np.mean(beside.gap <= TOUCHING_CELLS) < 0.8:
        return False
    # With that Doppler, an object of its own would have moved on.
    would_pass = np.nan_to_num(beside.apart_mps) * np.ptp(plots["clock_s"]) * beam.cells_a_metre > 3 * PASSING_CELLS
    if not (_is_second_line(plots) or (would_pass.mean() > 0.5 and _is_under_way(longer, beam))):
        return False
    offset = beside.offset[np.isfinite(beside.offset)]
    third = -(-len(offset) // 3)
    return bool(abs(np.median(offset[:third]) - np.median(offset[-third:])) < PASSING_CELLS)


def _is_from_outside(plots: np.ndarray, longer: np.ndarray, beam: Beam) -> bool:
    """Whether it is the sidelobes of the longer track's object, before that enters the cells or after it leaves."""
    is_before = np.median(plots["clock_s"]) < np.median(longer["clock_s"])
    end = longer[:END_PLOTS] if is_before else longer[::-1][:END_PLOTS]
    is_close = np.abs(plots["clock_s"] - end["clock_s"][0]) < OUTSIDE_LOOKS * beam.look_s
    is_close &= np.abs(plots["cell"] - end["cell"][0]) < OUTSIDE_CELLS
    apart_mps = beam.doppler_apart_mps(beam.clear_doppler_hz(plots)[:, None], beam.clear_doppler_hz(end))
    is_weak = plots["scr_db"] < np.fmax.reduce(end["scr_db"]) - OUTSIDE_DB
    is_copy = is_close & is_weak & (apart_mps < SPLINTER_MPS / 2).any(axis=1)
    return bool(is_copy.mean() > 0.5 and np.ptp(end["cell"]) > PASSING_CELLS)


def _is_part(beside: _Beside, longer: np.ndarray, beam: Beam) -> bool:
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
        return not apart_mps > (SPLINTER_MPS if takes_turns else SAME_DOPPLER_MPS)
    return bool(
        apart_mps < SAME_DOPPLER_MPS and gap <= SAME_HULL_M * beam.cells_a_metre and _is_under_way(longer, beam)
    )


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
