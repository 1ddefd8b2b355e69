"""Joining the tracks that are one object's: the parts of a ship, and the pieces of a track that broke."""


import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from clutterlib.tracking.joining import Candidate
from clutterlib.tracking.pairs import best_of_each
from clutterlib.tracking.plane.breaks import mended_breaks
from clutterlib.tracking.plane.pieces import OVERHANG_LOOKS, SURE, Piece, apart, near_pairs
from clutterlib.tracking.plane.plots import BORROWED

BESIDE_SHARE = 0.75  # of its plots, in which a part touches the rest
FEWEST_LENDING = 8  # plots of a track that is followed into another object's echo


def objects_among(candidates: list[Candidate], look_s: float) -> list[Candidate]:
    """One candidate for each object."""
    pieces = [Piece(candidate, look_s) for candidate in sorted(candidates, key=lambda own: -own.merit)]
    groups = DisjointSet(range(len(pieces)))
    pairs = list(near_pairs(pieces))
    parts = set[int]()
    for host, other in pairs:
        if other not in parts and host not in parts and _is_part(pieces[other], pieces[host]):
            groups.merge(host, other)
            parts.add(other)
    pieces = sorted((_joined([pieces[index] for index in group]) for group in groups.subsets()), key=_rank)
    groups = DisjointSet(range(len(pieces)))
    for mend in list(mended_breaks(pieces)):
        groups.merge(mend.before, mend.after)
        before, after = pieces[mend.before], pieces[mend.after]
        before.plots = before.plots[before.plots["look"] <= mend.last_look]
        after.plots = after.plots[after.plots["look"] >= mend.first_look]
    pieces = sorted((_joined([pieces[index] for index in group]) for group in groups.subsets()), key=_rank)
    objects = [Candidate(piece.plots, piece.merit) for piece in pieces]
    for pair in near_pairs(pieces):
        for own, host in (pair, pair[::-1]):
            objects[own] = objects[own]._replace(plots=_with_borrowed(objects[own].plots, pieces[own], pieces[host]))
    return objects


def _rank(piece: Piece) -> float:
    return -piece.merit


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
    away = apart(plots["place"] - host.path.at(plots["clock_s"]), plots["sight"], host.reach_m + size_m / 2)
    return bool(np.mean(away < 1) >= BESIDE_SHARE)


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
