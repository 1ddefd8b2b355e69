"""Mending a track that broke in the plane: finding the later track that it runs into."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from clutterlib.tracking.plane.paths import Path
from clutterlib.tracking.plane.pieces import LONGEST_BREAK, OVERHANG_LOOKS, Piece, apart, near_pairs

LEAST_MENDED = 6.0  # the merit of a track that is joined to a sure one
TURNING_MPS2 = 0.3  # that an object may keep up through a break
SPEED_CHANGE = 0.4  # of its speed, that it may gain or lose
SPEED_ERROR_MPS = 0.6
CORNER_LOOKS = 8  # for which an object may be lost in a sharp turn
CORNER_S = 4.0  # by which a track may run on past one
SHARPEST_DEG = 135.0
# A track that has lost its object goes astray before it ends. So many plots may be cut from each side of a break.
CUTS = ((0, 3, 6), (0, 3))
CUT_MISFIT = 0.03  # for each plot


class Mend(NamedTuple):
    misfit: float
    before: int  # the index of a piece, as is the next
    after: int
    last_look: int  # that is kept of the one before
    first_look: int  # and of the one after


def mended_breaks(pieces: list[Piece]) -> Iterator[Mend]:
    """The best fit first. The pieces are in the order of their ranks."""
    in_order = (sorted(pair, key=lambda index: pieces[index].path.look[0]) for pair in near_pairs(pieces))
    continued, continuing = set[int](), set[int]()
    for mend in sorted(mend for one, other in in_order for mend in _mends(pieces, one, other) if mend.misfit < 1):
        if mend.before not in continued and mend.after not in continuing:
            continued.add(mend.before)
            continuing.add(mend.after)
            yield mend


def _mends(pieces: list[Piece], one: int, other: int) -> Iterator[Mend]:
    before, after = pieces[one], pieces[other]
    looks = after.path.look[0] - before.path.look[-1]
    is_in_order = -OVERHANG_LOOKS <= looks <= LONGEST_BREAK and after.path.look[-1] > before.path.look[-1]
    if not is_in_order or min(before.merit, after.merit) < LEAST_MENDED:
        return
    both_move = before.moves and after.moves
    for last, first in product(*CUTS) if both_move else [(0, 0)]:
        if 2 * last < len(before.plots) and 2 * first < len(after.plots):
            ends = _point(before.path, before.path.seen[-1 - last]), _point(after.path, after.path.seen[first])
            misfit = _misfit(before, after, *ends)
            if both_move and not last + first:
                misfit = min(
                    misfit, _corner_misfit(before.path, after.path, max(before.reach_m, after.reach_m, key=abs))
                )
            yield Mend(misfit + CUT_MISFIT * (last + first), one, other, int(ends[0].look), int(ends[1].look))


def _point(path: Path, index: int) -> Path:
    return Path._make([*(values[index] for values in path[:-1]), path.seen[:0]])


def _misfit(before: Piece, after: Piece, one: Path, other: Path) -> float:
    """Under 1 if an object could go from one point to the other, turning or changing speed evenly."""
    apart_s = other.clock_s - one.clock_s
    # A short track's velocity is unsure, and one that was taken to stand may only have been too short to tell.
    errors_mps = np.array([abs(own.reach_m) / (np.ptp(own.path.clock_s) + own.look_s) for own in (before, after)])
    errors_mps += SPEED_ERROR_MPS
    velocities = np.array([one.velocity, other.velocity])
    change_mps = abs(other.velocity - one.velocity)
    slack_m = (errors_mps.min() + change_mps / 4) * abs(apart_s)
    offset = other.place - one.place - np.average(velocities, weights=errors_mps**-2.0) * apart_s
    reach_m = max(before.reach_m, after.reach_m, key=abs) + slack_m * (1 + 1j)
    fastest_mps = abs(velocities).max()
    turning = change_mps / (errors_mps.sum() + min(TURNING_MPS2 * abs(apart_s), 1.2 * fastest_mps))
    speeding = np.ptp(abs(velocities)) / (errors_mps.sum() + SPEED_CHANGE * fastest_mps)
    return float(max(apart(offset, after.plots["sight"][0], reach_m), turning, speeding))


def _corner_misfit(one: Path, other: Path, reach_m: complex) -> float:
    """The same for a sharp turn: the object keeps its speed, and is where the two tracks' lines meet at one time."""
    last, first = one.velocity[-1], other.velocity[0]
    if other.look[0] - one.look[-1] > CORNER_LOOKS or not abs(last) * abs(first):
        return np.inf
    around_s = np.linspace(other.clock_s[0] - CORNER_S, one.clock_s[-1] + CORNER_S, 16)
    misses = np.abs(one.at(around_s) - other.at(around_s)).min() / (abs(reach_m) + abs(last - first) * CORNER_S)
    return float(
        max(misses, abs(np.angle(first / last, deg=True)) / SHARPEST_DEG, abs(np.log2(abs(first / last))), 0.5)
    )
