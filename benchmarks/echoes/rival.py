"""The matched filter and CFAR, as an engineer would write them. It shares no code with the product."""

import numpy as np
from scipy import ndimage, signal

TRAINING, GUARD = 32, 6  # resolutions on each side, of cell-averaging along range
SMOOTHING = (1, 6.4)  # resolutions that power is averaged over; the better one is reported


def filtered_power(pings, pulse):
    replica = pulse if np.iscomplexobj(pulse) else signal.hilbert(pulse)
    return np.abs(signal.fftconvolve(pings, replica[None, ::-1].conj(), axes=1)[:, len(pulse) - 1 :]) ** 2


def along_range(power, step, smoothing):
    """Cell-averaging CFAR. `step` is the samples in a resolution."""
    outer, inner = (2 * round(reach * step) + 1 for reach in (TRAINING + GUARD, GUARD))
    sums = [ndimage.uniform_filter1d(power, size) * size for size in (outer, inner)]
    return ndimage.uniform_filter1d(power, round(smoothing * step)) / ((sums[0] - sums[1]) / (outer - inner))


def by_range(power, empty_power, step, smoothing):
    """A clutter map: the power over that of empty pings at the same range."""
    smooth, usual = (
        ndimage.uniform_filter1d(own, round(smoothing * step)) for own in (power, empty_power.mean(axis=0))
    )
    return smooth / usual


def by_gate(statistic, middles):
    """Its highest value in each of the product's gates, (pings, gates), so that false alarms count alike."""
    half = (middles[1] - middles[0]) / 2
    edges = np.rint(np.append(middles - half, middles[-1] + half)).astype(int)
    return np.maximum.reduceat(statistic[:, : edges[-1]], edges[:-1], axis=1)
