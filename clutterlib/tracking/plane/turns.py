"""Finding an antenna's turns in a list of plots that has only their times and places."""

import numpy as np
from scipy.spatial import KDTree

USUAL_TURN_S = 2.5
SPEED_MPS = 10.0  # that makes a distance of a time
NEIGHBOURS = 6
MOST_PLOTS = 30_000  # that the period is found from
SHORTEST_LAG_S = 0.05  # no antenna turns as fast
LONGEST_LAG = 4  # turns
PAUSE = 0.6  # of a turn; with no plot for so long, the next begins another turn
CLEARANCE = 0.08  # of a turn, that its end keeps from any plot if it can
_SHIFTS = np.linspace(-0.12, 0.12, 13)  # of a turn's end, in turns


def turn_s_of(time_s: np.ndarray, place: np.ndarray) -> float:
    """The beam comes back to a place once a turn, so plots that are near each other are whole turns apart.

    The plots are in the order of time.
    """
    time_s, place = time_s[:MOST_PLOTS], place[:MOST_PLOTS]
    points = np.unique(np.column_stack([SPEED_MPS * time_s, place.real, place.imag]), axis=0)
    nearest = KDTree(points).query(points, range(1, min(NEIGHBOURS + 1, len(points)) + 1))[1]
    lags_s = np.abs(points[nearest, 0] - points[:, :1]).ravel() / SPEED_MPS
    lags_s = np.sort(lags_s[lags_s > SHORTEST_LAG_S])
    if not len(lags_s):
        return USUAL_TURN_S
    lags_s = lags_s[:: len(lags_s) // 4000 + 1]
    periods_s = np.unique(np.quantile(lags_s, np.linspace(0, 1, 200), method="nearest"))
    turns = lags_s / periods_s[:, None]
    fits = np.cos(2 * np.pi * turns) * ((turns > 0.25) & (turns < LONGEST_LAG + 0.25))
    best = turns[np.argmax(fits.sum(axis=1))]
    return float(np.median(lags_s[np.abs(best - 1) < 0.2]))


def looks_of(time_s: np.ndarray, turn_s: float) -> np.ndarray:
    """The turn of each plot, from 0.

    A turn ends in a pause, or else a period after the last. Its end then shifts a little to keep clear of plots, or an
    object at that bearing would have two plots in one turn and none in the next.
    """
    turns = np.concatenate([time_s / turn_s, [np.inf]])
    pauses = np.flatnonzero(np.diff(turns) > PAUSE) + 1
    steps = np.zeros(len(turns), np.int64)
    start, began = 0, turns[0] - CLEARANCE
    while True:
        ends = began + 1 + _SHIFTS
        after = np.maximum(turns.searchsorted(ends), start + 1)
        clearance = np.minimum(np.minimum(turns[after] - ends, ends - turns[after - 1]), CLEARANCE)
        best = np.argmax(clearance - np.abs(_SHIFTS) / 3)
        pause = pauses[pauses.searchsorted(start, "right")]
        stop = min(after[best], pause)
        if stop == len(time_s):
            return steps[:-1].cumsum()
        begins = turns[stop] - CLEARANCE if stop == pause else ends[best]
        steps[stop] = max(round(begins - began), 1)
        start, began = stop, begins
