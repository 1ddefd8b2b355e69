"""Finding the frequencies of a receiver's hum, and measuring its I/Q imbalance."""

import numpy as np
import scipy  # which loads each submodule on first use, so that opening a file loads none

from clutterlib.sensors.radar.corrections.line_tracking import complex_median, knot_edges

LINE_OVER_FLOOR = 20.0  # noise alone reaches this in one bin of a million
LINE_HALF_WIDTH_HZ = 4.0
MOST_LINES = 24
MAINS_HZ = np.outer([50.0, 60.0], np.arange(1, 8)).ravel()
MAINS_TOLERANCE = 0.005
OWN_HUM_S = 3.0  # in less time a line is so wide that a boat could pass for one
WEAKER_SIDE = 0.03  # of the stronger; a boat's mirror image is fainter than this
LARGEST_IMBALANCE = 0.5  # as |E z²| / E |z|²; beyond it the cause is the echo, not the receiver
SWAYING_SCATTER = 0.25  # of that ratio from second to second. A rough sea's is about 0.1


def _smooth(power: np.ndarray) -> np.ndarray:
    return scipy.ndimage.uniform_filter1d(power, 5, mode="wrap")


def _line_bins(bin_hz: float) -> int:
    """The width of a line's skirts: one that lies between two bins leaks into many."""
    return 2 * round(LINE_HALF_WIDTH_HZ / bin_hz) + 1


def _floor(power: np.ndarray, bin_hz: float) -> np.ndarray:
    return scipy.ndimage.median_filter(power, max(_line_bins(bin_hz), 17), mode="wrap")


def _peaks(power: np.ndarray, floor: np.ndarray, bin_hz: float) -> np.ndarray:
    return (power == scipy.ndimage.maximum_filter1d(power, _line_bins(bin_hz), mode="wrap")) & (
        power > LINE_OVER_FLOOR * floor
    )


def _looks_like_mains(power: np.ndarray, prf: float) -> np.ndarray:
    """For each bin of a spectrum, whether it lies on a mains harmonic and has a like power at the other sign.

    Hum is a real signal in I and in Q, so it has a line at both signs. A boat with that Doppler has only one.
    """
    hz, bin_hz = np.abs(scipy.fft.fftfreq(len(power), 1 / prf)), prf / len(power)
    on_mains = (np.abs(hz[:, None] - MAINS_HZ) < MAINS_TOLERANCE * MAINS_HZ + bin_hz).any(axis=1)
    level = _smooth(power)
    mirrored = np.roll(level[::-1], 1)
    return np.asarray(on_mains & (np.minimum(level, mirrored) > WEAKER_SIDE * np.maximum(level, mirrored)))


def shared_lines(iq: np.ndarray, prf: float) -> dict[float, bool]:
    """The frequency in Hz of each line that most cells of `iq` share, and whether it looks like mains hum."""
    spectra = scipy.fft.fft(iq)
    bin_hz = prf / iq.shape[1]
    shared = complex_median(spectra)
    power = np.abs(shared) ** 2
    scatter = np.median(np.abs(spectra - shared) ** 2, axis=0)
    is_shared = _smooth(power) > max(1, 10 / len(iq)) * _smooth(scatter)  # few cells agree by chance more often
    bins = np.flatnonzero(is_shared & _peaks(power, _floor(power, bin_hz), bin_hz))
    bins = bins[np.argsort(-power[bins])[:MOST_LINES]]
    frequencies = scipy.fft.fftfreq(iq.shape[1], 1 / prf)[bins]
    lines = dict(zip(frequencies.tolist(), _looks_like_mains(power, prf)[bins].tolist(), strict=True))
    # The other sign of a line may be hidden by the sea, or by a wide echo beside it.
    return lines | {-hz: lines[hz] for hz in lines if np.abs(frequencies + hz).min() > 1}


def _wander_band(hz: np.ndarray, peak: np.intp) -> np.ndarray:
    """For each bin, at `hz`, whether it is on the mains harmonic that is nearest to the bin `peak`."""
    harmonic = MAINS_HZ[np.abs(MAINS_HZ - abs(hz[peak])).argmin()]
    return np.asarray(np.abs(hz - np.sign(hz[peak]) * harmonic) < MAINS_TOLERANCE * harmonic)


def mains_lines(iq: np.ndarray, prf: float) -> list[float]:
    """Frequencies in Hz of the hum in one cell, `iq`, (pulses,)."""
    if len(iq) / prf < OWN_HUM_S:
        return []
    power = np.abs(scipy.fft.fft(iq)) ** 2
    bin_hz = prf / len(iq)
    floor = _floor(power, bin_hz)
    level = _smooth(power)
    signed_hz = scipy.fft.fftfreq(len(iq), 1 / prf)
    skirts = scipy.ndimage.convolve1d(
        np.where(level > 4 * floor, power - floor, 0), np.ones(_line_bins(bin_hz)), mode="wrap"
    )
    peaks = np.flatnonzero(_looks_like_mains(power, prf) & _peaks(power, floor, bin_hz))
    # A line is thin if half of it lies in a few bins, or in the band over which the mains may wander.
    cores = [max(5 * level[peak], (power - floor)[_wander_band(signed_hz, peak)].sum()) for peak in peaks]
    found = np.unique(np.abs(signed_hz[peaks[cores > skirts[peaks] / 2]]))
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
    # A swaying echo is not circular, so cells whose ratio swings far more than others' are left out.
    scatter = np.ma.masked_array(ratios, ~live).std(axis=1).filled(np.inf)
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


def balance(iq: np.ndarray, gain: float, sine: float) -> np.ndarray:
    """Undoes the imbalance as McMaster's `auto` mode does, but keeps the level: cells stay comparable."""
    in_phase, quadrature = iq.real / np.sqrt(gain), iq.imag * np.sqrt(gain)
    return (in_phase - sine * quadrature) / np.sqrt(1 - sine**2) + 1j * quadrature
