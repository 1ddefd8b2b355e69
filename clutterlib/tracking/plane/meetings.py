"""Objects that meet. Two that are close give one plot, so their tracks may swap, or one may begin or end there."""

import numpy as np

from clutterlib.sensors.blocks import runs
from clutterlib.tracking.joining import Candidate
from clutterlib.tracking.plane.paths import Path
from clutterlib.tracking.plane.pieces import OVERHANG_LOOKS, SURE, Piece
from clutterlib.tracking.plane.plots import BORROWED

FEWEST_PLOTS = 8  # of a track that is followed into another object's echo
LEG_LOOKS = (3, 10)  # the fewest and the most on each side of a meeting, that say how an object came and went
SMOOTHER = 0.6  # that a swap must leave of the change of velocities


def can_meet(one: Piece, other: Piece) -> bool:
    return all(own.moves and own.merit >= SURE and len(own.plots) >= FEWEST_PLOTS for own in (one, other))


def untangled(one: Piece, other: Piece) -> tuple[Piece, Piece]:
    """With their later plots swapped at each meeting after which that lets both keep their velocities better."""
    looks = np.intersect1d(one.path.look, other.path.look)
    places = (own.path.place[looks - own.path.look[0]] for own in (one, other))
    is_close = np.abs(np.subtract(*places)) < max(np.median(own.plots["shadow_m"]) for own in (one, other))
    for start, stop in zip(*runs(is_close[None])[1:], strict=True):
        first, last = looks[[start, stop - 1]].tolist()
        came, went = (
            np.array([_velocity(own.path, look, way) for own in (one, other)]) for look, way in ((first, -1), (last, 1))
        )
        if np.abs(went[::-1] - came).sum() < SMOOTHER * np.abs(went - came).sum():  # never with NaN
            one, other = _spliced(one, other, (first + last) // 2), _spliced(other, one, (first + last) // 2)
    return one, other


def _velocity(path: Path, look: int, way: int) -> complex:
    """Over the looks before this one, or after it. NaN if there are too few."""
    near, far = np.clip(look - path.look[0] + way * np.array([1, 1 + LEG_LOOKS[1]]), 0, len(path.look) - 1)
    if abs(far - near) < LEG_LOOKS[0]:
        return complex(np.nan)
    return complex((path.place[far] - path.place[near]) / (path.clock_s[far] - path.clock_s[near]))


def _spliced(before: Piece, after: Piece, look: int) -> Piece:
    plots = np.concatenate([before.plots[before.plots["look"] <= look], after.plots[after.plots["look"] > look]])
    return Piece(Candidate(plots, before.merit), before.look_s)


def with_borrowed(plots: np.ndarray, piece: Piece, host: Piece) -> np.ndarray:
    """A track that begins or ends at the host's side is followed on, for as long as its course would keep it there."""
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
