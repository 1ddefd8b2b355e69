"""An object's smoothed path, with a point for each look, and whether it moves."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solveh_banded
from scipy.ndimage import uniform_filter1d

from clutterlib.tracking.plane.plots import BORROWED, by_sight, is_aboard

TURNING_MPS2, CRUISING_MPS2 = 0.5, 0.04  # the acceleration that the first fit allows, and the least that any does
FITS = 4
TURN_LOOKS = 7  # over which the acceleration is averaged
SWAYING_MPS = 0.4  # a ship at anchor is slower,
SWING_M = 120.0  # and goes no farther than this
WANDER_DEG, WANDER_DEG_S = 4.0, 0.1  # how far and how fast the bearings of a radar on a ship may drift
MOVED_DEVIATIONS = 4.0
STEADY_PLOTS = 12


class Path(NamedTuple):
    """Each array has a value for each look from its first plot to its last."""

    look: np.ndarray
    clock_s: np.ndarray
    place: np.ndarray
    velocity: np.ndarray  # m/s
    seen: np.ndarray  # the index of each plot's look in those arrays

    def at(self, clock_s: np.ndarray) -> np.ndarray:
        """Beyond its ends it goes straight on."""
        within_s = np.clip(clock_s, self.clock_s[0], self.clock_s[-1])
        place, velocity = (np.interp(within_s, self.clock_s, values) for values in (self.place, self.velocity))
        return np.asarray(place + velocity * (clock_s - within_s))


def smoothed(plots: np.ndarray, look_s: float) -> Path:
    """A smoothing spline, which is what a Kalman smoother gives.

    It is fitted several times. A stray plot then counts for less, and the path may bend more where it has bent.
    """
    look = np.arange(plots["look"][0], plots["look"][-1] + 1)
    seen = plots["look"] - look[0]
    clock_s = np.interp(look, plots["look"], plots["clock_s"])
    if len(look) == 1:
        return Path(look, clock_s, plots["place"], np.zeros(1, complex), seen)
    steps_s = np.maximum(np.diff(clock_s), look_s / 4)
    bends = np.array([1 / steps_s[:-1], -1 / steps_s[:-1] - 1 / steps_s[1:], 1 / steps_s[1:]]) / look_s
    measured = plots["place"] - plots["place"][0]
    variance = np.array([plots["along_m"], plots["across_m"]], float) ** 2
    weights, allowed = 1 / variance, np.full(len(look) - 2, TURNING_MPS2**2)
    for _ in range(FITS):
        place = _fitted(measured, np.angle(plots["sight"]), weights, seen, bends / np.sqrt(allowed))
        error = by_sight(measured - place[seen], plots["sight"])
        surprises = np.array([error.real, error.imag]) ** 2 / variance
        scatter = np.maximum(2 * np.median(surprises, axis=1, keepdims=True), 1)
        weights = 6 / (4 + (surprises / scatter).sum(axis=0)) / (variance * scatter)  # Student's t
        if len(allowed):
            acceleration = np.diff(np.diff(place) / steps_s) / look_s
            steady = uniform_filter1d(acceleration, TURN_LOOKS, mode="nearest")
            allowed = CRUISING_MPS2**2 + 2 * np.abs(steady) ** 2
    velocity = np.gradient(place, np.append(0, steps_s.cumsum()))
    return Path(look, clock_s, place + plots["place"][0], velocity, seen)


def _fitted(
    measured: np.ndarray, angle: np.ndarray, weights: np.ndarray, seen: np.ndarray, bends: np.ndarray
) -> np.ndarray:
    """The places that minimise the weighted squares of the plots' errors, and of `bends`, (3, looks − 2), on them."""
    looks = bends.shape[1] + 2
    bands = np.zeros((5, looks, 2))  # the lower half of the normal equations, with east and north by turns
    for first in range(3):
        for second in range(first, 3):
            bands[2 * (second - first), first : first + looks - 2] += (bends[first] * bends[second])[:, None]
    cosine, sine = np.cos(angle), np.sin(angle)
    east, north = weights[0] * cosine**2 + weights[1] * sine**2, weights[0] * sine**2 + weights[1] * cosine**2
    mixed = (weights[0] - weights[1]) * cosine * sine
    bands[0, seen] += np.column_stack([east, north])
    bands[1, seen, 0] = mixed
    pulls = np.zeros(looks, complex)
    pulls[seen] = east * measured.real + mixed * measured.imag + 1j * (mixed * measured.real + north * measured.imag)
    solution = solveh_banded(bands.reshape(5, -1)[: 2 * looks], pulls.view(float), lower=True, check_finite=False)
    return np.ascontiguousarray(solution).view(complex)


def moves(plots: np.ndarray, path: Path) -> bool:
    """Whether over some stretch of time it goes farther than its plots' errors, its size and a mooring allow."""
    plots = plots[plots["plot"] != BORROWED]
    place = path.place[plots["look"] - path.look[0]]
    error = by_sight(plots["place"] - place, plots["sight"])
    if len(plots) >= STEADY_PLOTS:  # a stray plot at an end is no move
        plots, place = plots[2:-2], place[2:-2]
    along_m = max(np.median(plots["along_m"]), 1.5 * np.median(np.abs(error.real)))
    across_m = max(np.median(plots["across_m"]), 1.5 * np.median(np.abs(error.imag)))
    # Errors last for several looks, so many plots are not much surer than a few.
    deviations = MOVED_DEVIATIONS * np.sqrt(2 / min(len(plots), 3))
    length_m, breadth_m = (np.median(plots[name]) / 4 for name in ("length_m", "breadth_m"))
    metres_a_degree = is_aboard(plots) * np.radians(np.median(np.abs(plots["sight"])))
    for lag in np.unique(np.geomspace(1, max(len(plots) - 1, 1), 8).round().astype(int)).tolist():
        shift = by_sight(place[lag:] - place[:-lag], plots["sight"][lag:])
        apart_s = plots["clock_s"][lag:] - plots["clock_s"][:-lag]
        sway_m = np.minimum(SWAYING_MPS * apart_s, SWING_M)
        wander_m = np.minimum(WANDER_DEG_S * apart_s, WANDER_DEG) * metres_a_degree
        along = shift.real / (sway_m + np.hypot(deviations * along_m, length_m))
        across = shift.imag / (sway_m + np.hypot(np.hypot(deviations * across_m, breadth_m), wander_m))
        if (np.hypot(along, across) > 1).any():
            return True
    return False


def standing(plots: np.ndarray, path: Path) -> Path:
    """The same looks, at the median of the plots' places."""
    middle = np.median(plots["place"].real) + 1j * np.median(plots["place"].imag)
    return path._replace(place=np.full(len(path.look), middle), velocity=0 * path.velocity)
