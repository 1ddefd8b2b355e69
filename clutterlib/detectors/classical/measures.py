"""Hand-made features of a window. Each maps I/Q (..., pulses) to (...), and is NaN for a window of zeros."""

from collections.abc import Callable

import numpy as np
from scipy import fft, ndimage, signal, special

from clutterlib.detectors.classical.cfar import dead_as_nan
from clutterlib.sensors.windows import Windows

SHORTEST_WINDOW = 16  # pulses
BESIDE_PEAK_HZ = (5.0, 50.0)
AMPLITUDE_BINS = 32
BRIGHT_SHARE = 0.02  # of a spectrogram's points


def per_window(iq: np.ndarray, windows: Windows, measure: Callable[[np.ndarray], list[np.ndarray]]) -> np.ndarray:
    """From (polarisations, cells, pulses), the values of `measure`: (cells, windows, values)."""
    if windows.length < SHORTEST_WINDOW:
        raise ValueError(f"a window of {windows.length} pulses is too short; it needs {SHORTEST_WINDOW}")
    cells = windows.cut(iq.astype(complex)).swapaxes(0, 1)  # one at a time, to stay in cache
    return np.stack([np.stack(measure(cell), axis=-1).mean(axis=0) for cell in cells])


def hurst_slope(iq: np.ndarray) -> np.ndarray:
    """The slope of log RMS(u[n + d] − u[n]) on log d, for u = |iq| and d = 4, 8, … up to half the window."""
    amplitude, lags = np.abs(iq), 2 ** np.arange(2, int(np.log2(iq.shape[-1])))
    spread = np.stack([np.mean((amplitude[..., lag:] - amplitude[..., :-lag]) ** 2, axis=-1) for lag in lags], -1)
    centred = np.log(lags) - np.log(lags).mean()
    return 0.5 * np.log(dead_as_nan(spread)) @ centred / (centred @ centred)


def amplitude_entropy(iq: np.ndarray) -> np.ndarray:
    """The entropy of the histogram of |iq|, in equal bins from zero to its largest value."""
    amplitude = np.abs(iq)
    largest = dead_as_nan(amplitude.max(axis=-1))
    bins = np.nan_to_num(amplitude / largest[..., None] * AMPLITUDE_BINS).astype(int).clip(max=AMPLITUDE_BINS - 1)
    offsets = AMPLITUDE_BINS * np.arange(largest.size).reshape(*largest.shape, 1)
    counts = np.bincount((bins + offsets).ravel(), minlength=AMPLITUDE_BINS * largest.size)
    entropy = special.entr(counts.reshape(*largest.shape, -1) / iq.shape[-1]).sum(axis=-1)
    return np.where(np.isnan(largest), np.nan, entropy)


def spectral_peak(iq: np.ndarray) -> np.ndarray:
    """The amplitude spectrum's peak over its mean."""
    spectrum = np.abs(fft.fft(iq))
    return spectrum.max(axis=-1) / spectrum.mean(axis=-1)


def tri_features(iq: np.ndarray, sample_rate: float) -> list[np.ndarray]:
    """Mean amplitude; the Doppler peak over the mean at 5 to 50 Hz either side of it; the spectrum's entropy."""
    spectrum, pulses = np.abs(fft.fft(iq)), iq.shape[-1]
    nearest, farthest = (min(max(round(hz * pulses / sample_rate), 1), pulses // 2) for hz in BESIDE_PEAK_HZ)
    beside = np.outer([-1, 1], np.arange(nearest, farthest + 1)).ravel()
    around = np.take_along_axis(spectrum, (spectrum.argmax(axis=-1)[..., None] + beside) % pulses, axis=-1)
    entropy = special.entr(spectrum / spectrum.sum(axis=-1, keepdims=True)).sum(axis=-1)
    return [dead_as_nan(np.abs(iq).mean(axis=-1)), spectrum.max(axis=-1) / around.mean(axis=-1), entropy]


def spectrogram_features(iq: np.ndarray) -> list[np.ndarray]:
    """The ridge's share of the power; how many regions the brightest points form; the size of the largest."""
    frame = iq.shape[-1] // 4
    frames = Windows(frame, max(frame // 4, 1), 1.0).cut(iq) * signal.get_window("hann", frame)
    power = fft.fftshift(np.abs(fft.fft(frames)) ** 2, axes=-1)
    ridge = power.max(axis=-1).sum(axis=-1) / power.sum(axis=(-2, -1))
    power = power.reshape(-1, *power.shape[-2:])
    bright = power >= np.quantile(power, 1 - BRIGHT_SHARE, axis=(1, 2), keepdims=True)
    regions, count = ndimage.label(bright, np.pad(np.ones((1, 3, 3)), ((1, 1), (0, 0), (0, 0))))
    owner, largest = np.zeros(count, int), np.zeros(len(power))
    owner[regions[bright] - 1] = np.nonzero(bright)[0]
    np.maximum.at(largest, owner, np.bincount(regions[bright] - 1))
    shapes = (np.bincount(owner, minlength=len(power)), largest)
    return [ridge, *(np.where(np.isnan(ridge), np.nan, value.reshape(ridge.shape)) for value in shapes)]
