"""A track with its smoothed path, as a piece of an object's."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from clutterlib.tracking.joining import Candidate
from clutterlib.tracking.plane.paths import Path, moves, smoothed, standing
from clutterlib.tracking.plane.plots import by_sight

SURE = 12.0  # the merit of a track that others may be joined to
LONGEST_BREAK = 30  # looks
LONGEST_ABSENCE = 1000  # of an object that stays
OVERHANG_LOOKS = 6  # for which both halves of a broken track may show


class Piece:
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


def near_pairs(pieces: list[Piece]) -> Iterator[tuple[int, int]]:
    """Each sure piece with each weaker one that comes near it. The pieces are in the order of their ranks."""
    low, high = np.zeros((2, 3, len(pieces)))
    for index, piece in enumerate(pieces):
        path = piece.path
        slack_m = (
            abs(piece.reach_m)
            + piece.plots["shadow_m"].max()
            + abs(path.velocity).max() * piece.look_s * LONGEST_BREAK / 2
        )
        slack = np.array([slack_m, slack_m, (LONGEST_BREAK if piece.moves else LONGEST_ABSENCE) / 2])
        corners = np.array([path.place.real, path.place.imag, path.look])
        low[:, index], high[:, index] = corners.min(axis=1) - slack, corners.max(axis=1) + slack
    for host in range(sum(piece.merit >= SURE for piece in pieces)):
        meets = ((low[:, host + 1 :] <= high[:, host, None]) & (low[:, host, None] <= high[:, host + 1 :])).all(axis=0)
        yield from ((host, host + 1 + other) for other in np.flatnonzero(meets).tolist())


def apart(offset: np.ndarray, sight: np.ndarray, reach_m: complex | np.ndarray) -> np.ndarray:
    """Under 1 within the ellipse of a reach."""
    offset = by_sight(offset, sight)
    return np.asarray(np.hypot(offset.real / reach_m.real, offset.imag / reach_m.imag))
