"""Joining the tracks that are one object's, and leaving out those that are a stronger object's ghosts."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from clutterlib.tracking.joining import Candidate
from clutterlib.tracking.pairs import best_of_each
from clutterlib.tracking.plane.paths import Path, moves, smoothed, standing
from clutterlib.tracking.plane.plots import BORROWED, by_sight

SURE = 14.0  # the merit of a track that others may be joined to
LEAST_MENDED = 7.0  # the merit of those others
LONGEST_BREAK = 30  # looks
OVERHANG_LOOKS = 6  # for which both halves of a broken track may show
TURNING_MPS2 = 0.25  # that an object may keep up through a break
CORNER_LOOKS = 8  # for which an object may be lost in a sharp turn
CORNER_S = 4.0  # by which a track may run on past one
SHARPEST_DEG = 135.0
SPEED_ERROR_MPS = 0.7
BESIDE_SHARE = 0.75  # of its plots, in which a part touches the rest
FEWEST_LENDING = 8  # plots of a track that is followed into another object's echo


class Piece:
    """A track with its path."""

    def __init__(self, candidate: Candidate, look_s: float) -> None:
        self.plots, self.merit = candidate
        self.look_s = look_s
        self._smoothed = smoothed(self.plots, look_s)
        self.moves = moves(self.plots, self._smoothed)

    @cached_property
    def path(self) -> Path:
        return self._smoothed if self.moves else standing(self.plots, self._smoothed)

    @cached_property
    def reach_m(self) -> complex:
        """How far from its path its plots may lie: along the line of sight, and as the imaginary part across it."""
        along, across = (
            np.quantile(2.5 * self.plots[error] + self.plots[size] / 2, 0.75)
            for error, size in (("along_m", "length_m"), ("across_m", "breadth_m"))
        )
        return complex(along, across)


def objects_among(candidates: list[Candidate], look_s: float) -> list[Candidate]:
    """One candidate for each object."""
    pieces = [Piece(candidate, look_s) for candidate in sorted(candidates, key=lambda own: -own.merit)]
    groups = DisjointSet(range(len(pieces)))
    pairs = list(_near_pairs(pieces))
    parts = set[int]()
    for host, other in pairs:
        if other not in parts and host not in parts and _is_part(pieces[other], pieces[host]):
            groups.merge(host, other)
            parts.add(other)
    pieces = sorted((_joined([pieces[index] for index in group]) for group in groups.subsets()), key=_rank)
    groups = DisjointSet(range(len(pieces)))
    for one, other in _mended_breaks(pieces):
        groups.merge(one, other)
    pieces = sorted((_joined([pieces[index] for index in group]) for group in groups.subsets()), key=_rank)
    objects = [Candidate(piece.plots, piece.merit) for piece in pieces]
    for pair in _near_pairs(pieces):
        for own, host in (pair, pair[::-1]):
            objects[own] = objects[own]._replace(plots=_with_borrowed(objects[own].plots, pieces[own], pieces[host]))
    return objects


def _rank(piece: Piece) -> float:
    return -piece.merit


def _near_pairs(pieces: list[Piece]) -> Iterator[tuple[int, int]]:
    """Each sure piece with each weaker one that comes near it. The pieces are in the order of their ranks."""
    low, high = np.zeros((2, 3, len(pieces)))
    for index, piece in enumerate(pieces):
        path = piece.path
        slack_m = abs(piece.reach_m) + piece.plots["shadow_m"].max() + abs(path.velocity).max() * piece.look_s * 15
        slack = np.array([slack_m, slack_m, LONGEST_BREAK / 2 if piece.moves else np.inf])
        corners = np.array([path.place.real, path.place.imag, path.look])
        low[:, index], high[:, index] = corners.min(axis=1) - slack, corners.max(axis=1) + slack
    for host in range(sum(piece.merit >= SURE for piece in pieces)):
        meets = ((low[:, host + 1 :] <= high[:, host, None]) & (low[:, host, None] <= high[:, host + 1 :])).all(axis=0)
        yield from ((host, host + 1 + other) for other in np.flatnonzero(meets).tolist())


def _apart(offset: np.ndarray, sight: np.ndarray, reach_m: complex | np.ndarray) -> np.ndarray:
    """Under 1 within the ellipse of a reach."""
    offset = by_sight(offset, sight)
    return np.asarray(np.hypot(offset.real / reach_m.real, offset.imag / reach_m.imag))


def _is_part(piece: Piece, host: Piece) -> bool:
    """Whether it keeps within the host's echo. Points that each have a plot in the same looks are two objects."""
    look = piece.plots["look"]
    is_during = (look >= host.path.look[0] - 1) & (look <= host.path.look[-1] + 1)
    if piece.moves or host.moves:
        if is_during.mean() < 0.5:
            return False
        plots = piece.plots[is_during]
    else:
        plots = piece.plots
    if not host.plots["length_m"].any():
        edges = host.plots["clock_s"].searchsorted(plots["clock_s"] + np.array([[-0.4], [0.4]]) * host.look_s)
        if np.mean(edges[0] < edges[1]) > 0.4:
            return False
    size_m = np.median(plots["length_m"]) + 1j * np.median(plots["breadth_m"])
    apart = _apart(plots["place"] - host.path.at(plots["clock_s"]), plots["sight"], host.reach_m + size_m / 2)
    return bool(np.mean(apart < 1) >= BESIDE_SHARE)


def _mended_breaks(pieces: list[Piece]) -> Iterator[tuple[int, int]]:
    """Each track that ends and the one that goes on from it, the best fit first."""
    in_order = (sorted(pair, key=lambda index: pieces[index].path.look[0]) for pair in _near_pairs(pieces))
    continued, continuing = set[int](), set[int]()
    for misfit, one, other in sorted((_misfit(pieces[a], pieces[b]), a, b) for a, b in in_order):
        if misfit < 1 and one not in continued and other not in continuing:
            continued.add(one)
            continuing.add(other)
            yield one, other


def _misfit(before: Piece, after: Piece) -> float:
    """Under 1 if one track runs into the other, as an object would that turns or changes speed evenly in the break."""
    one, other = before.path, after.path
    looks = other.look[0] - one.look[-1]
    is_in_order = -OVERHANG_LOOKS <= looks <= LONGEST_BREAK and other.look[-1] > one.look[-1]
    if not is_in_order or min(before.merit, after.merit) < LEAST_MENDED:
        return np.inf
    apart_s = other.clock_s[0] - one.clock_s[-1]
    reach_m = max(before.reach_m, after.reach_m, key=abs)
    # A short track's velocity is unsure, and one that was taken to stand may only have been too short to tell.
    errors_mps = np.array([abs(own.reach_m) / (np.ptp(own.path.clock_s) + own.look_s) for own in (before, after)])
    errors_mps += SPEED_ERROR_MPS
    velocities = np.array([one.velocity[-1], other.velocity[0]])
    bridging = np.average(velocities, weights=errors_mps**-2.0)
    slack_m = (errors_mps.min() + abs(np.diff(velocities)[0]) / 4) * abs(apart_s)
    offset = other.place[0] - one.place[-1] - bridging * apart_s
    place = _apart(offset, after.plots["sight"][0], reach_m + slack_m * (1 + 1j))
    allowed_mps = errors_mps.sum() + min(TURNING_MPS2 * abs(apart_s), 0.5 * abs(velocities).max())
    misfit = float(max(place, abs(np.diff(velocities)[0]) / allowed_mps))
    return min(misfit, _corner_misfit(one, other, reach_m)) if before.moves and after.moves else misfit


def _corner_misfit(one: Path, other: Path, reach_m: complex) -> float:
    """The same for a sharp turn: the object keeps its speed, and is where the two tracks' lines meet at one time."""
    last, first = one.velocity[-1], other.velocity[0]
    if other.look[0] - one.look[-1] > CORNER_LOOKS or not abs(last) * abs(first):
        return np.inf
    around_s = np.linspace(other.clock_s[0] - CORNER_S, one.clock_s[-1] + CORNER_S, 16)
    apart = np.abs(one.at(around_s) - other.at(around_s)).min() / (abs(reach_m) + abs(last - first) * CORNER_S)
    return float(max(apart, abs(np.angle(first / last, deg=True)) / SHARPEST_DEG, abs(np.log2(abs(first / last))), 0.5))


def _joined(parts: list[Piece]) -> Piece:
    """It has the strongest plot of each look."""
    if len(parts) == 1:
        return parts[0]
    plots = np.concatenate([part.plots for part in parts])
    worth = np.nan_to_num(plots["strength"]) + 1e-6 * np.repeat(
        [part.merit for part in parts], [len(part.plots) for part in parts]
    )
    merit = max(part.merit for part in parts)
    return Piece(Candidate(plots[best_of_each(plots["look"], worth)], merit), parts[0].look_s)


def _with_borrowed(plots: np.ndarray, piece: Piece, host: Piece) -> np.ndarray:
    """Two objects that are close give one plot. So a track that begins or ends at another's side is followed on, for
    as long as its course would keep it there."""
    if not (piece.moves and host.moves and min(len(piece.plots), len(host.plots)) >= FEWEST_LENDING):
        return plots
    if min(piece.merit, host.merit) < SURE:
        return plots
    lent = host.plots.copy()
    lent["plot"] = BORROWED
    lent["along_m"] = lent["across_m"] = lent["shadow_m"]
    is_covered = np.abs(piece.path.at(lent["clock_s"]) - host.path.place[host.path.seen]) < lent["shadow_m"]
    ends = []
    for outward, end in ((-1, plots["look"][0]), (1, plots["look"][-1])):
        beyond = np.flatnonzero((lent["look"] - end) * outward > 0)[::outward]
        goes_on = np.diff(lent["look"][beyond], prepend=end) * outward <= OVERHANG_LOOKS
        ends.append(lent[beyond[np.logical_and.accumulate(is_covered[beyond] & goes_on)][::outward]])
    ends[0]["number"], ends[1]["number"] = plots["number"][[0, -1]]  # as a number says whose a plot is
    return np.concatenate([ends[0], plots, ends[1]])
