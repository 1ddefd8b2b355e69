"""Finding the frequencies of a receiver's hum, and measuring its I/Q imbalance."""

import numpy as np
import scipy
import torch

from clutterlib.sensors.radar.corrections.line_tracking import KNOT_S, KnotMoments
from clutterlib.sensors.radar.corrections.medians import complex_median, median_of_rows

LINE_OVER_FLOOR = 20.0  # noise alone reaches this in one bin of a million
LINE_HALF_WIDTH_HZ = 4.0
LEVEL_BINS = 5  # over which a line is compared with its mirror image, and with the scatter between cells
FEWEST_FLOOR_BINS = 17
MOST_LINES = 24
MAINS_HZ = np.outer([50.0, 60.0], np.arange(1, 8)).ravel()
MAINS_TOLERANCE = 0.005
OWN_HUM_S = 3.0  # in less time a line is so wide that a boat could pass for one
WEAKER_SIDE = 0.03  # of the stronger; a boat's mirror image is fainter than this
LARGEST_IMBALANCE = 0.5  # as |E z²| / E |z|²; beyond it the cause is the echo, not the receiver
SWAYING_SCATTER = 0.25  # of that ratio from second to second. A rough sea's is about 0.1


def _around(values: np.ndarray, bins: np.ndarray, width: int) -> np.ndarray:
    """The `width` values centred on each of `bins`, from (..., spectrum) to (..., bins, width)."""
    return np.take(values, bins[:, None] + np.arange(width) - width // 2, axis=-1, mode="wrap")


def _level(power: np.ndarray, bins: np.ndarray) -> np.ndarray:
    return np.asarray(_around(power, bins, LEVEL_BINS).mean(axis=-1))


def _line_bins(bin_hz: float) -> int:
    """The width of a line's skirts: one that lies between two bins leaks into many."""
    return 2 * round(LINE_HALF_WIDTH_HZ / bin_hz) + 1


def _floor(power: np.ndarray, bins: np.ndarray, bin_hz: float) -> np.ndarray:
    return np.asarray(np.median(_around(power, bins, max(_line_bins(bin_hz), FEWEST_FLOOR_BINS)), axis=-1))


def _local_maxima(power: np.ndarray, bin_hz: float) -> np.ndarray:
    """The only bins that can hold a line, and so the only ones for which the costlier tests are made."""
    most_nearby = scipy.ndimage.maximum_filter1d(power, _line_bins(bin_hz), mode="wrap")
    return np.flatnonzero((power == most_nearby) & (power > 0))


def _over_floor(power: np.ndarray, bins: np.ndarray, bin_hz: float) -> np.ndarray:
    return bins[power[bins] > LINE_OVER_FLOOR * _floor(power, bins, bin_hz)] if bins.size else bins


def _hz_of(bins: np.ndarray, count: int, bin_hz: float) -> np.ndarray:
    """The signed frequency of some of a spectrum's `count` bins."""
    return np.asarray(((bins + count // 2) % count - count // 2) * bin_hz)


def _look_like_mains(power: np.ndarray, bins: np.ndarray, bin_hz: float) -> np.ndarray:
    """For each of `bins`, whether it lies on a mains harmonic and has a like power at the other sign.

    Hum is a real signal in I and in Q, so it has a line at both signs. A boat with that Doppler has only one.
    """
    hz = np.abs(_hz_of(bins, len(power), bin_hz))
    on_mains = (np.abs(hz[:, None] - MAINS_HZ) < MAINS_TOLERANCE * MAINS_HZ + bin_hz).any(axis=1)
    level, mirrored = _level(power, bins), _level(power, -bins)
    return np.asarray(on_mains & (np.minimum(level, mirrored) > WEAKER_SIDE * np.maximum(level, mirrored)))


def _spectra(iq: np.ndarray) -> np.ndarray:
    """A few last pulses are left out if the length has a large prime factor, which slows an FFT tenfold."""
    return np.asarray(torch.fft.fft(torch.from_numpy(iq), scipy.fft.prev_fast_len(iq.shape[-1])).numpy())


def shared_lines(iq: np.ndarray, prf: float) -> dict[float, bool]:
    """The frequency in Hz of each line that most cells of `iq` share, and whether it looks like mains hum."""
    spectra = _spectra(iq)
    bin_hz = prf / spectra.shape[1]
    shared = complex_median(spectra)
    power = np.abs(shared) ** 2
    bins = _local_maxima(power, bin_hz)
    misfits = np.abs(_around(spectra, bins, LEVEL_BINS) - _around(shared, bins, LEVEL_BINS)) ** 2
    scatter = median_of_rows(misfits.reshape(len(iq), -1)).reshape(-1, LEVEL_BINS).mean(axis=1)
    is_shared = _level(power, bins) > max(1, 10 / len(iq)) * scatter  # few cells agree by chance more often
    bins = _over_floor(power, bins[is_shared], bin_hz)
    bins = bins[np.argsort(-power[bins])[:MOST_LINES]]
    frequencies = _hz_of(bins, len(power), bin_hz)
    lines = dict(zip(frequencies.tolist(), _look_like_mains(power, bins, bin_hz).tolist(), strict=True))
    # The other sign of a line may be hidden by the sea, or by a wide echo beside it.
    return lines | {-hz: lines[hz] for hz in lines if np.abs(frequencies + hz).min() > 1}


def _is_thin(power: np.ndarray, peak: int, bin_hz: float) -> bool:
    """Whether half of a line lies in a few bins, or in the band over which the mains may wander."""
    width = _line_bins(bin_hz)
    floor_width = max(width, FEWEST_FLOOR_BINS)
    bins = peak + np.arange(width) - width // 2
    nearby = _around(power, np.array([peak]), width + floor_width - 1)[0]
    floor = scipy.ndimage.median_filter(nearby, floor_width)[floor_width // 2 :][:width]
    excess = power.take(bins, mode="wrap") - floor
    level = _level(power, bins)
    hz = np.abs(_hz_of(bins, len(power), bin_hz))
    harmonic = MAINS_HZ[np.abs(MAINS_HZ - hz[width // 2]).argmin()]
    core = max(LEVEL_BINS * level[width // 2], excess[np.abs(hz - harmonic) < MAINS_TOLERANCE * harmonic].sum())
    return bool(core > excess[level > 4 * floor].sum() / 2)


def mains_lines(iq: np.ndarray, prf: float) -> list[float]:
    """Frequencies in Hz of the hum in one cell, `iq`, (pulses,)."""
    if len(iq) / prf < OWN_HUM_S:
        return []
    power = np.abs(_spectra(iq)) ** 2
    bin_hz = prf / len(power)
    bins = _local_maxima(power, bin_hz)
    peaks = _over_floor(power, bins[_look_like_mains(power, bins, bin_hz)], bin_hz)
    thin = np.array([peak for peak in peaks.tolist() if _is_thin(power, peak, bin_hz)], int)
    found = np.unique(np.abs(_hz_of(thin, len(power), bin_hz)))
    # Both signs, since one may lie under the sea's peak, where it shows only when the sea dips.
    return [sign * line for line in found[np.diff(found, prepend=0) > 1].tolist() for sign in (1, -1)]


def imbalance(moments: KnotMoments) -> tuple[float, float]:
    """The gain of I over Q, and the sine of their phase error, from samples that are free of DC.

    Both follow from E z² / E |z|², which is zero for a true receiver. Where the data can't tell it
    from zero nothing is corrected, since a wrong correction would itself add a mirror image.
    """
    starts = np.arange(0, moments.powers.shape[1], round(1 / KNOT_S))
    powers = np.add.reduceat(moments.powers, starts, axis=1)
    live = powers > 0
    ratios = np.add.reduceat(moments.squares, starts, axis=1) / np.where(live, powers, 1)  # for each second
    # A swaying echo is not circular, so cells whose ratio swings far more than others' are left out.
    scatter = np.full(len(ratios), np.inf)
    has_echo = live.any(axis=1)
    scatter[has_echo] = np.std(ratios[has_echo], axis=1, where=live[has_echo])
    circular = scatter <= max(SWAYING_SCATTER, 3 * scatter.min())
    powers, live, ratios = powers[circular], live[circular], ratios[circular]
    # Loud seconds show the mixer and quiet ones only noise, but no one spike should decide.
    weights = np.minimum(powers, np.quantile(powers, 0.9, axis=1, keepdims=True, method="higher"))
    ratio = complex(complex_median(np.average(ratios, axis=1, weights=weights + np.finfo(float).tiny)))
    if live.sum() < 6:
        return 1.0, 0.0
    # Cells that share an echo err together, which the scatter of their mean shows.
    error = max(values.std() / np.sqrt(values.size) for values in (ratios[live], ratios.mean(axis=0)))
    if not 3 * error < abs(ratio) < LARGEST_IMBALANCE:
        return 1.0, 0.0
    return float(np.sqrt((1 + ratio.real) / (1 - ratio.real))), ratio.imag / float(np.sqrt(1 - ratio.real**2))
