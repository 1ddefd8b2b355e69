"""Estimators of what a receiver adds to its echoes: drifting DC, hum and I/Q imbalance."""

import numpy as np
from scipy import fft, ndimage

from clutterlib.recordings.blocks import even_edges

KNOT_S = 0.25
# Of the kernel that smooths DC. A median across cells is less noisy, and so can follow faster drift.
OWN_SIGMA_S, SHARED_SIGMA_S = 2.0, 0.6
LINE_OVER_FLOOR = 20.0  # noise alone reaches this in one bin of a million
LINE_HALF_WIDTH_HZ = 4.0
MOST_LINES = 24
MAINS_HZ = np.outer([50.0, 60.0], np.arange(1, 8)).ravel()
MAINS_TOLERANCE = 0.005
OWN_HUM_S = 3.0  # in less time a line is so wide that a boat could pass for one
WEAKER_SIDE = 0.03  # of the stronger; a boat's mirror image is fainter than this
LARGEST_IMBALANCE = 0.5  # as |E z²| / E |z|²; beyond it the cause is the echo, not the receiver


def complex_median(values: np.ndarray) -> np.ndarray:
    """Of the real and the imaginary parts, along the first axis."""
    return np.median(values.real, axis=0) + 1j * np.median(values.imag, axis=0)


def knot_edges(pulses: int, prf: float) -> np.ndarray:
    return even_edges(pulses, pulses / prf / KNOT_S)


def line_at(hz: float, knots: np.ndarray, pulses: int, prf: float, wanted: np.ndarray) -> np.ndarray:
    """A line whose size and phase follow `knots` over a block of `pulses`, at the `wanted` ones."""
    edges = knot_edges(pulses, prf)
    return np.interp(wanted, (edges[:-1] + edges[1:] - 1) / 2, knots) * np.exp(2j * np.pi * hz / prf * wanted)


def slow_mean(iq: np.ndarray, valid: np.ndarray, prf: float, sigma_s: float) -> np.ndarray:
    """Each cell's slowly changing mean, (cells, knots), from `iq`, (cells, pulses), zero where not valid.

    It is a local quadratic fit in which loud stretches count for little. A plain running mean would
    smear a sea spike into a line at zero Doppler, in the quiet seconds around it.
    """
    edges = knot_edges(iq.shape[1], prf)
    counts = np.add.reduceat(valid, edges[:-1], axis=1, dtype=float)
    means = np.add.reduceat(iq, edges[:-1], axis=1) / np.maximum(counts, 1)
    powers = np.add.reduceat(np.abs(iq) ** 2, edges[:-1], axis=1) / np.maximum(counts, 1)
    variances = np.maximum(powers - np.abs(means) ** 2, 1e-9 * powers.mean())
    times = (edges[:-1] + edges[1:]) / 2 / prf / sigma_s
    lags = times - times[:, None]
    kernel = np.maximum(np.exp(-0.5 * lags**2), 1e-12)  # the floor carries a value across a long gap
    terms = lags[..., None] ** np.arange(5) * kernel[..., None]  # (knots, knots, powers of the lag)
    drift = np.zeros_like(means)
    for _ in range(2):
        weights = counts**2 / (variances + np.abs(means - drift) ** 2)
        moments = np.einsum("cj,ijp->cip", weights, terms)
        normal = moments[..., np.add.outer(np.arange(3), np.arange(3))]
        # The ridge turns the fit into a plain mean where there are too few seconds for a curve.
        normal += moments[..., :1, None] * np.diag([0, 0.02, 0.05])
        sums = np.einsum("cj,ijp->cip", weights * means, terms[..., :3])
        drift = np.linalg.solve(normal, sums[..., None])[..., 0, 0]
    return drift


def _smooth(power: np.ndarray) -> np.ndarray:
    return ndimage.uniform_filter1d(power, 5, mode="wrap")


def _line_bins(bin_hz: float) -> int:
    """The width of a line's skirts: one that lies between two bins leaks into many."""
    return 2 * round(LINE_HALF_WIDTH_HZ / bin_hz) + 1


def _floor(power: np.ndarray, bin_hz: float) -> np.ndarray:
    return ndimage.median_filter(power, max(_line_bins(bin_hz), 17), mode="wrap")


def _summits(power: np.ndarray, floor: np.ndarray, bin_hz: float) -> np.ndarray:
    return (power == ndimage.maximum_filter1d(power, _line_bins(bin_hz), mode="wrap")) & (
        power > LINE_OVER_FLOOR * floor
    )


def shared_lines(iq: np.ndarray, prf: float) -> list[float]:
    """Frequencies in Hz of the lines that the cells of `iq` share in size and phase, the strongest first."""
    spectra, bin_hz = fft.fft(iq), prf / iq.shape[1]
    shared = complex_median(spectra)
    power = np.abs(shared) ** 2
    scatter = np.median(np.abs(spectra - shared) ** 2, axis=0)
    is_shared = _smooth(power) > max(1, 10 / len(iq)) * _smooth(scatter)  # few cells agree by chance more often
    bins = np.flatnonzero(is_shared & _summits(power, _floor(power, bin_hz), bin_hz))
    return fft.fftfreq(iq.shape[1], 1 / prf)[bins[np.argsort(-power[bins])[:MOST_LINES]]].tolist()


def mains_lines(iq: np.ndarray, prf: float) -> list[float]:
    """Frequencies in Hz of the hum in one cell, `iq`, (pulses,).

    Hum is a real signal in I and in Q, so it has a thin line at both signs of a mains harmonic. A
    boat that happens to have that Doppler has only one, and stays.
    """
    if len(iq) / prf < OWN_HUM_S:
        return []
    power, bin_hz = np.abs(fft.fft(iq)) ** 2, prf / len(iq)
    floor, level = _floor(power, bin_hz), _smooth(power)
    hz = np.abs(fft.fftfreq(len(iq), 1 / prf))
    on_mains = (np.abs(hz[:, None] - MAINS_HZ) < MAINS_TOLERANCE * MAINS_HZ + bin_hz).any(axis=1)
    skirts = ndimage.convolve1d(np.where(level > 4 * floor, power - floor, 0), np.ones(_line_bins(bin_hz)), mode="wrap")
    mirrored = np.roll(level[::-1], 1)
    two_sided = np.minimum(level, mirrored) > WEAKER_SIDE * np.maximum(level, mirrored)
    found = np.unique(hz[on_mains & two_sided & (5 * level > skirts / 2) & _summits(power, floor, bin_hz)])
    # Both signs, since one may lie under the sea's peak, where it shows only when the sea dips.
    return [sign * line for line in found[np.diff(found, prepend=0) > 1].tolist() for sign in (1, -1)]


def imbalance(iq: np.ndarray, prf: float) -> tuple[float, float]:
    """The gain of I over Q, and the sine of their phase error, from `iq`, (cells, pulses), free of DC.

    Both follow from E z² / E |z|², which is zero for a true receiver. Where the data can't tell it
    from zero nothing is corrected, since a wrong correction would itself add a mirror image.
    """
    starts = knot_edges(iq.shape[1], prf)[:-1:4]
    powers = np.add.reduceat(np.abs(iq) ** 2, starts, axis=1)
    live = powers > 0
    ratios = np.add.reduceat(iq**2, starts, axis=1) / np.where(live, powers, 1)  # for each second
    # Loud seconds show the mixer and quiet ones only noise, but no one spike should decide.
    weights = np.minimum(powers, np.quantile(powers, 0.9, axis=1, keepdims=True, method="higher"))
    ratio = complex(complex_median(np.average(ratios, axis=1, weights=weights + np.finfo(float).tiny)))
    if live.sum() < 6 or not 3 * ratios[live].std() / np.sqrt(live.sum()) < abs(ratio) < LARGEST_IMBALANCE:
        return 1.0, 0.0
    return float(np.sqrt((1 + ratio.real) / (1 - ratio.real))), ratio.imag / float(np.sqrt(1 - ratio.real**2))


def balance(iq: np.ndarray, gain: float, sine: float) -> np.ndarray:
    """Undoes the imbalance as McMaster's `auto` mode does, but keeps the level: cells stay comparable."""
    in_phase, quadrature = iq.real / np.sqrt(gain), iq.imag * np.sqrt(gain)
    return (in_phase - sine * quadrature) / np.sqrt(1 - sine**2) + 1j * quadrature
