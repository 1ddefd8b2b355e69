"""Where a strong echo has ghosts: its sidelobes on an arc at its own range, and its multiples on its own bearing."""

import numpy as np

from clutterlib.tracking.pairs import pairs_within
from clutterlib.tracking.plane.pieces import Piece
from clutterlib.tracking.plane.plots import by_sight, is_aboard

STRONG_EXCESS, LARGE_POINTS = 18.0, 5.0  # a plot that is so strong, or covers so many points' echoes, may have ghosts
WEAKER = 2.0  # in strength, than its cause, that a ghost is at least
NEAR_DEG = 30.0  # sidelobes reach so far,
RING_PLOTS, RING_RATIO = 4, 3.0  # or all round if that range has so many clear plots, and so many times its share
SIDELOBE_POINTS, FIRST_LOBES = 2.5, 3.0  # an echo that covers more is a sidelobe only within so many beamwidths
CLEAR_EXCESS = 4.0
MULTIPLES = (2, 3, 4)
FEWEST_SWUNG = 12  # plots. In less time, any fast boat that passes may keep its range
MOST_GHOSTLY = 0.6  # of a track's plots
ARC_SHARE = 0.2  # of the way that a mirrored echo goes across the line of sight, that it goes along it
SWUNG_MPS, SWUNG_BACK = 10.0, 1.5  # it is so fast, or its way is so many times the distance between its ends


def is_ghostly(plots: np.ndarray, beamwidth_deg: float, resolution_m: float) -> np.ndarray:
    """Of the plots of one look. An object may lie there too, but seldom for long."""
    order = np.argsort(np.abs(plots["sight"]))
    plots = plots[order]
    range_m = np.abs(plots["sight"])
    points = plots["breadth_m"] * plots["length_m"] / (resolution_m * np.radians(beamwidth_deg) * range_m)
    causes = plots[((plots["excess"] >= STRONG_EXCESS) | (points > LARGE_POINTS)) & ~plots["is_ashore"]]
    middle_m, reach_m = np.abs(causes["sight"]), causes["length_m"] / 2 + causes["along_m"]
    clear_m = range_m[plots["excess"] > CLEAR_EXCESS]
    before, ring, behind = np.diff(clear_m.searchsorted(middle_m + np.outer([-5, -1, 1, 5], reach_m)), axis=0)
    is_ringed = (ring > RING_PLOTS) & (ring > RING_RATIO * (before + behind) / 4)
    ghostly = np.zeros(len(plots), bool)
    for times in (1, *MULTIPLES):
        cause, plot = pairs_within(times * (middle_m - reach_m), times * (middle_m + reach_m), range_m)
        near_deg = np.where(points[plot] > SIDELOBE_POINTS, FIRST_LOBES * beamwidth_deg, NEAR_DEG)
        reach = np.radians(np.where(is_ringed[cause], 180, near_deg))
        if times > 1:
            reach = (causes["breadth_m"] / middle_m / 2)[cause]
        is_near = np.abs(np.angle(plots["sight"][plot] / causes["sight"][cause])) <= reach
        ghostly[order[plot[is_near & (plots["strength"][plot] < causes["strength"][cause] - WEAKER)]]] = True
    return ghostly


def is_ghost(plots: np.ndarray) -> bool:
    """Of a track."""
    return bool(plots["is_ghostly"].mean() > MOST_GHOSTLY)


def is_mirrored(piece: Piece) -> bool:
    """A ship's own mast or funnel mirrors strong echoes. They keep their range, and swing round as the ship turns."""
    if not (piece.moves and is_aboard(piece.plots)):
        return False
    steps = by_sight(np.diff(piece.path.place[piece.path.seen]), piece.plots["sight"][1:])
    across_m = np.abs(steps.imag).sum()
    is_swung = across_m > min(SWUNG_MPS * np.ptp(piece.plots["clock_s"]), SWUNG_BACK * abs(steps.imag.sum()))
    return bool(is_swung and np.ptp(steps.real.cumsum()) < ARC_SHARE * across_m and len(steps) >= FEWEST_SWUNG)
