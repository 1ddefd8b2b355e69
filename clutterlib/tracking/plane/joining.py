"""Joining the tracks that are one object's: the parts of a ship, and the pieces of a track that broke."""

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from clutterlib.tracking.joining import Candidate
from clutterlib.tracking.pairs import best_of_each
from clutterlib.tracking.plane.breaks import mended_breaks
from clutterlib.tracking.plane.meetings import can_meet, untangled, with_borrowed
from clutterlib.tracking.plane.pieces import Piece, apart, near_pairs

BESIDE_SHARE = 0.75  # of its plots, in which a part touches the rest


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
    pairs = [(one, other) for one, other in near_pairs(pieces) if can_meet(pieces[one], pieces[other])]
    for one, other in pairs:
        pieces[one], pieces[other] = untangled(pieces[one], pieces[other])
    plots = [piece.plots for piece in pieces]
    for own, host in pairs + [pair[::-1] for pair in pairs]:
        plots[own] = with_borrowed(plots[own], pieces[own], pieces[host])
    return [Candidate(own, piece.merit) for own, piece in zip(plots, pieces, strict=True)]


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
