"""Where a strong echo has ghosts: its sidelobes on an arc at its own range, and its multiples on its own bearing."""

import numpy as np

from clutterlib.tracking.pairs import pairs_within

STRONG_EXCESS = 12.0  # of a plot that may have ghosts
STRONG_DB = 20.0  # over the clutter, where that is known
WEAKER_DB = 8.0  # than its cause, that a ghost is at least
SMALLER = 0.6  # or, in video that has no levels, its area as a share of its cause's
MULTIPLES = (2, 3, 4)


def is_ghostly(plots: np.ndarray) -> np.ndarray:
    """Of the plots of one look. An object may lie there too, but seldom for long."""
    ghostly = np.zeros(len(plots), bool)
    causes = plots[(plots["excess"] >= STRONG_EXCESS) & ~(plots["scr_db"] < STRONG_DB) & ~plots["is_ashore"]]
    order = np.argsort(np.abs(plots["sight"]))
    range_m = np.abs(plots["sight"][order])
    for times in (1, *MULTIPLES):
        middle_m, reach_m = times * np.abs(causes["sight"]), times * (causes["length_m"] / 2 + causes["along_m"])
        cause, plot = pairs_within(middle_m - reach_m, middle_m + reach_m, range_m)
        one, other = causes[cause], plots[order[plot]]
        is_weaker = np.where(
            np.isfinite(one["scr_db"]),
            ~(other["scr_db"] > one["scr_db"] - WEAKER_DB),
            _area(other) < SMALLER * _area(one),
        )
        if times > 1:
            is_weaker &= np.abs(np.angle(other["sight"] / one["sight"]) * one["sight"]) < one["breadth_m"] / 2
        ghostly[order[plot[is_weaker]]] = True
    return ghostly


def _area(plots: np.ndarray) -> np.ndarray:
    """In metres × radians, which doesn't grow with range."""
    return np.asarray(plots["length_m"] * plots["breadth_m"] / np.abs(plots["sight"]))
