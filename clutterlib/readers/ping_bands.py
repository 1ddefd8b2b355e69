"""The band of a sonar's pulse, or of pings that are already matched-filtered.

Frequencies are in Hz, as sampled: from 0 for real samples, and on both sides of 0 for complex ones.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from clutterlib.errors import RecordingError
from clutterlib.readers.variables import Variable

Band = tuple[float, float]

# A band is where the smoothed spectrum comes this near its top. A pulse's skirts fall more slowly than filtered pings'.
PULSE_DB, PINGS_DB = 15.0, 30.0
_JUDGED_PINGS, _JUDGED_SPANS = 8, 8  # from which the band is judged: pings, and spans in each
_SPAN_SAMPLES = 2**16
_FEWEST_IN_COLUMN, _MOST_IN_COLUMN = 256, 4096
_SHORTEST_FRAME = 16
_LINE_BINS = 13  # a median over so many bins takes out a tone
_TONE_BINS = 3  # within 10 dB of its peak
_NOISE_FLATNESS = 0.3  # a frame's geometric mean power over its mean; white noise has 0.56
_OVER_FLOOR = 8.0  # what is less than this above the noise floor is noise
_SLIGHT_SHARE = 0.02  # of the strongest run's energy
_DIP_DB = 20.0  # under the top
_SHOULDER_DB, _SKIRT_SHARE = 10.0, 0.25  # a side is steep if it comes this near the top within this share of the band
_NARROW_SHARE = 0.15  # of its own frequency
_UNSWEPT_CYCLES = 3.0  # a pulse's length times its bandwidth, under which it is taken for CW
_ENVELOPE_SYMMETRY = 0.7  # a Rayleigh envelope has 0.56, and a waveform 1


def band_of_pulse(pulse: np.ndarray, rate: float) -> Band:
    """A sweep's band, or about one over the length of a CW pulse or of a phase code's chip."""
    hz, power = _spectra(pulse, rate, max(8 * len(pulse), 1024))
    core = _core(hz, power)
    edges = _edges(hz, power, _under(power.max(), PULSE_DB))
    duration_s = np.sum(np.abs(pulse) ** 2) / np.max(np.abs(pulse) ** 2) / rate
    is_unswept = _width(core) * duration_s < _UNSWEPT_CYCLES
    return core if is_unswept or _is_mostly_sidelobes(edges, core) else edges


def band_of_pings(name: str, pings: Variable, rate: float, baseband_hz: float = 0.0) -> Band:
    """The band that (pings, samples) hold. It refuses an envelope, and real pings that are stored as columns."""
    count, length = pings.shape
    if not count * length:
        return 0.0, rate / 2
    sample, least = _loudest_spans(pings)
    if np.iscomplexobj(sample):
        return _occupied(sample, rate, baseband_hz)
    low, middle, high = np.quantile(sample, [0.01, 0.5, 0.99])
    if least >= 0 and 0 < middle - low < _ENVELOPE_SYMMETRY * (high - middle):
        raise RecordingError(f"{name}: its samples are an envelope, never under zero. Give the waveforms.")
    band = _occupied(sample, rate)
    if not band[0] and count >= _FEWEST_IN_COLUMN:
        columns = _finite(pings.take((slice(_MOST_IN_COLUMN), slice(length // 2, length // 2 + _JUDGED_PINGS))))
        if _occupied(columns.T, rate)[0] > rate / _FEWEST_IN_COLUMN:
            raise RecordingError(
                f"{name}: its columns hold a band, and its rows don't. Transpose it to pings × samples."
            )
    return band


def _loudest_spans(pings: Variable) -> tuple[np.ndarray, float]:
    """The loudest spans, (spans, samples), from all along a few pings, and the least value in any span.

    The start alone would not do: a long recording may open with silence, or with a click.
    """
    count, length = pings.shape
    chosen = slice(None, None, math.ceil(count / _JUDGED_PINGS))
    starts = np.linspace(0, max(length - _SPAN_SAMPLES, 0), min(math.ceil(length / _SPAN_SAMPLES), _JUDGED_SPANS))
    spans = np.concatenate(
        [_finite(pings.take((chosen, slice(start, start + _SPAN_SAMPLES)))) for start in map(int, starts)]
    )
    return spans[np.argsort(spans.var(axis=1))[-_JUDGED_PINGS:]], float(spans.real.min())


def _finite(samples: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore", over="ignore"):
        wide = samples.astype(np.result_type(samples, float))
        return np.where(np.abs(wide) < 1e100, wide, 0)


def _occupied(samples: np.ndarray, rate: float, baseband_hz: float = 0.0) -> Band:
    """The band of (spans, samples): where the spectrum is near its top, and clear of the noise."""
    hz, power = _typical_spectrum(samples, rate)
    smooth = np.median(sliding_window_view(np.pad(power, _LINE_BINS // 2, "reflect"), _LINE_BINS), axis=1)
    floor = np.quantile(smooth, 0.1)
    is_tone = np.count_nonzero(power > _under(power.max(), _SHOULDER_DB)) <= _TONE_BINS
    if not is_tone and smooth.max() < min(_OVER_FLOOR * floor, power.max() / _OVER_FLOOR):  # the median took the band
        smooth = power
    top = smooth.max()
    least = max(_under(top, PINGS_DB), min(_OVER_FLOOR * floor, top / _OVER_FLOOR))
    edges = _edges(hz, _without_slight_runs(smooth, least), least)
    if not edges[0]:  # rumble, which even a matched filter lets through, if a dip parts it from the band
        dips = hz[(hz < hz[smooth.argmax()]) & (smooth < _under(top, _DIP_DB))]
        edges = float(dips.max(initial=0)), edges[1]
    inside = (edges[0] <= hz) & (hz <= edges[1])
    if top and _width(_core(hz, smooth * inside)) < _NARROW_SHARE * (baseband_hz + sum(edges) / 2):
        core = _core(hz, power * inside)  # a wide band may slope, which would pass for sidelobes
        if _is_mostly_sidelobes(edges, core):
            return core
    return _without_skirts(hz, smooth * inside, edges, least)


def _without_skirts(hz: np.ndarray, power: np.ndarray, edges: Band, least: float) -> Band:
    """A steep side of the band ends where a pulse's would. A gentle one is a slope within the band, and stays."""
    shoulders = _edges(hz, power, max(_under(power.max(), _SHOULDER_DB), least))
    as_pulse = _edges(hz, power, max(_under(power.max(), PULSE_DB), least))
    is_steep = np.abs(np.subtract(shoulders, edges)) < _SKIRT_SHARE * _width(edges)
    low, high = np.where(is_steep, as_pulse, edges).tolist()
    return low, high


def _under(power: float, decibels: float) -> float:
    return power * 10 ** (-decibels / 10)


def _without_slight_runs(power: np.ndarray, least: float) -> np.ndarray:
    """Zero in each run of bins over `least` that has little of the energy, as the skirt of a strong tone has."""
    runs = np.cumsum(power < least / 3)  # a chance dip doesn't end one
    energy = np.bincount(runs, power)
    return np.where(energy[runs] >= _SLIGHT_SHARE * energy.max(), power, 0)


def _typical_spectrum(samples: np.ndarray, rate: float) -> tuple[np.ndarray, np.ndarray]:
    """The median spectrum of the frames along (spans, samples), each at unit power.

    So neither the near ranges nor the transmit pulse outweighs the rest. Frames of white noise don't count.
    """
    spans, length = samples.shape
    frame = min(length, max(_fast_length(length // 3), _SHORTEST_FRAME))
    offset = np.median(samples.real, axis=1, keepdims=True)
    if np.iscomplexobj(samples):
        offset = offset + 1j * np.median(samples.imag, axis=1, keepdims=True)
    hop = max(frame // (2 if spans > 3 else 4), 1)
    frames = sliding_window_view(samples - offset, frame, axis=1)[:, ::hop] * np.blackman(frame)
    hz, power = _spectra(frames.reshape(-1, frame), rate, frame + frame % 2)
    power = power[power.any(axis=1)]
    if not len(power):
        return hz, np.zeros(len(hz))
    power /= power.mean(axis=1, keepdims=True)
    has_band = np.log(power + 1e-30).mean(axis=1) < math.log(_NOISE_FLATNESS)
    return hz, np.median(power[has_band] if has_band.sum() > 2 else power, axis=0)


def _fast_length(most: int) -> int:
    """Up to `most`, with only its first three binary digits, so that its DFT is quick."""
    dropped = max(most.bit_length() - 3, 0)
    return most >> dropped << dropped


def _spectra(samples: np.ndarray, rate: float, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Rising frequencies, and the power at each along the last axis."""
    if not np.iscomplexobj(samples):
        return np.fft.rfftfreq(length, 1 / rate), np.abs(np.fft.rfft(samples, length)) ** 2
    power = np.abs(np.fft.fft(samples, length)) ** 2
    return np.fft.fftshift(np.fft.fftfreq(length, 1 / rate)), np.fft.fftshift(power, axes=-1)


def _edges(hz: np.ndarray, power: np.ndarray, least: float) -> Band:
    """The span of the bins that reach `least`, each with its own width."""
    held = hz[power >= least]
    half_bin = (hz[1] - hz[0]) / 2
    return float(max(held[0] - half_bin, hz[0])), float(min(held[-1] + half_bin, hz[-1]))


def _core(hz: np.ndarray, power: np.ndarray) -> Band:
    """The flat band that has the same quartiles of energy. For a plain pulse of length T it is 1.08 / T wide."""
    lower, upper = np.interp([0.25, 0.75], (np.cumsum(power) - power / 2) / power.sum(), hz)
    reach = (upper - lower) / 2
    return float(max(lower - reach, hz[0])), float(min(upper + reach, hz[-1]))


def _is_mostly_sidelobes(edges: Band, core: Band) -> bool:
    return _width(edges) > 2 * _width(core)


def _width(band: Band) -> float:
    return band[1] - band[0]
