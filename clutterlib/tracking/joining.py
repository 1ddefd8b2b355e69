"""Joining the tracks that are one object's: the parts of a ship, and the pieces of a track that broke."""

from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from clutterlib.tracking.beam import LEAST_STRENGTH, Beam
from clutterlib.tracking.breaks import mended_breaks
from clutterlib.tracking.linking import CONFIRMING, ESTABLISHED
from clutterlib.tracking.neighbours import OUTSIDE_LOOKS, SAME_HULL_M, beside_of, is_ghost, is_part, is_second_line
from clutterlib.tracking.pairs import best_of_each

LEAST_MENDED = 8.0  # the merit of a piece that is joined to another; clutter seldom reaches it
LEAST_OWN_SHARE = 0.5  # of a sparse track's evidence, that has not split from other tracks


class Candidate(NamedTuple):
    """A track that may be an object's."""

    plots: np.ndarray  # of PLOT, one for each look in which it was seen
    merit: float


def objects_among(candidates: list[Candidate], beam: Beam) -> list[Candidate]:
    """One candidate for each object. A ghost is left with no more merit than clutter's weakest tracks."""
    if not candidates:
        return []
    candidates = sorted(candidates, key=lambda own: (is_second_line(own.plots), -len(own.plots)))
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
            host, host_merit = candidates[other]
            if host_merit <= ESTABLISHED:  # it has turned out to be a ghost
                continue
            beside = beside_of(plots, host, beam)
            if is_ghost(plots, beside, host, beam):
                candidates[index] = Candidate(plots, CONFIRMING)
                break
            if is_part(beside, host, beam):
                groups.merge(index, other)
                break
            is_splinter |= beside.is_splinter
        else:
            # Strong objects now and then give a second plot, and a track may string those of several together.
            own_share = np.average(~is_splinter, weights=plots["strength"] - LEAST_STRENGTH + 1e-3)
            is_sparse = len(plots) < (end[index] - start[index]) / 2
            if is_sparse and own_share < LEAST_OWN_SHARE:
                candidates[index] = Candidate(plots, CONFIRMING + own_share * (merit - CONFIRMING))
            if candidates[index].merit > LEAST_MENDED:
                wholes.append(index)  # a part is not mended, or it might be a bridge between two objects
    for before, after in mended_breaks([candidates[index].plots for index in wholes], beam):
        groups.merge(wholes[before], wholes[after])
    return [_joined([candidates[index] for index in group], beam) for group in groups.subsets()]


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
