"""Following the phase of mains hum while the grid's frequency wanders."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from clutterlib.sensors.radar.corrections.following import (
    FEWEST_KNOTS,
    KNOT_S,
    OWN_SIGMA_S,
    SHARED_SIGMA_S,
    TINY,
    Demodulator,
    Tracks,
    complex_median,
)

REFINEMENTS, MOST_FINE_STEPS = 2, 6
MOST_FLUTTER = 0.4  # of a line's size, over its mean. Hum keeps its size, where the sea and a passing boat don't
LEAST_GAIN_OVER_NOISE = 4.0  # a phase that is fitted to noise gathers some power too


def mains_wander(demodulator: Demodulator, hz: float) -> list[float]:
    """The phase in radians, at each knot, that hum near `hz` has beside a steady tone's. Empty if it is steady.

    Hum's lines at the two signs wander as mirror images. The phase is read from the one of steadier size, so it
    follows no boat that crosses the other.
    """
    sides = {sign: _median_cell(demodulator.at(sign * hz)) for sign in (1, -1)}
    sign = min(sides, key=lambda sign: _flutter(sides[sign]))
    line = sides[sign]
    if line.values.shape[1] < FEWEST_KNOTS:
        return []
    # The turn from knot to knot gives the frequency, even where the line moves too fast to be smoothed.
    weighted = (line.values * line.weights)[0]
    turns = ndimage.gaussian_filter1d(weighted[1:] * weighted[:-1].conj(), OWN_SIGMA_S / KNOT_S)
    phase = np.append(0, np.cumsum(np.angle(turns)))
    for _ in range(REFINEMENTS):
        phase += _phase(_turned_back(line, phase))
    held = _turned_back(line, phase)
    gained = held.power(held.smoothed(OWN_SIGMA_S)) - line.power(line.smoothed(OWN_SIGMA_S))
    is_steady_in_size = _flutter(replace(held, values=held.smoothed(SHARED_SIGMA_S))) < MOST_FLUTTER
    if not is_steady_in_size or gained[0] <= LEAST_GAIN_OVER_NOISE * held.noise(SHARED_SIGMA_S)[0]:
        return []
    # Strong hum shows the little that smoothing lags by, most of all at the block's ends.
    for _ in range(MOST_FINE_STEPS):
        held = _median_cell(demodulator.at(sign * hz, phase.tolist()))
        left = held.less_means()
        if left.power(left.smoothed(SHARED_SIGMA_S))[0] < held.noise(SHARED_SIGMA_S)[0]:
            break
        phase += _phase(held)
    return list((sign * phase).tolist())


def _phase(line: Tracks) -> np.ndarray:
    return np.unwrap(np.angle(line.smoothed(SHARED_SIGMA_S)[0]))


def _median_cell(tracks: Tracks) -> Tracks:
    values, weights = complex_median(tracks.values)[None], tracks.weights.mean(axis=0, keepdims=True)
    return Tracks(values, weights, tracks.duration_s, np.zeros(1))


def _turned_back(line: Tracks, phase: np.ndarray) -> Tracks:
    return replace(line, values=line.values * np.exp(-1j * phase))


def _flutter(line: Tracks) -> float:
    sizes = np.abs(line.values)
    mean = np.sum(line.weights * sizes)
    return float(np.sqrt(line.power(sizes - mean)[0]) / (mean + TINY))
