"""The band that a sonar's samples hold, where the file doesn't state it."""

import math

import numpy as np

from clutterlib.errors import RecordingError
from clutterlib.readers.variable import Variable

# A band is where the smoothed spectrum comes this near its top. A pulse's skirts fall more slowly than filtered pings'.
PULSE_DB, PINGS_DB = 15.0, 30.0
_PINGS, _SPANS, _SAMPLES = 8, 16, 2**15  # that are looked at: pings, spans in each, and samples in a span
_SHORTEST_FRAME, _LONGEST_FRAME = 256, 4096
_ENVELOPE_SYMMETRY = 0.7  # a Rayleigh envelope has 0.56, and a waveform 1


def band_of_pulse(pulse: np.ndarray, rate: float) -> tuple[float, float]:
    return _occupied(np.pad(pulse, max(len(pulse), _SHORTEST_FRAME))[None], rate, PULSE_DB)


def band_of_pings(name: str, pings: Variable, rate: float) -> tuple[float, float]:
    """Refuses what is no waveform along the last axis: an envelope, or pings that are stored as columns."""
    count, length = pings.shape
    if not count * length:
        return 0.0, rate / 2
    sample, least = _loudest_spans(pings)
    low, middle, high = np.quantile(sample, [0.01, 0.5, 0.99])
    if least >= 0 and 0 < middle - low < _ENVELOPE_SYMMETRY * (high - middle):
        raise RecordingError(f"{name}: its samples are an envelope, never under zero. Give the waveforms.")
    band = _occupied(sample, rate, PINGS_DB)
    if not band[0] and count >= _SHORTEST_FRAME:
        columns = _finite(pings.take((slice(_LONGEST_FRAME), slice(length // 2, length // 2 + _PINGS))))
        if _occupied(columns.T, rate, PINGS_DB)[0]:
            raise RecordingError(
                f"{name}: its columns hold a band, and its rows don't. Transpose it to pings × samples."
            )
    return band


def _loudest_spans(pings: Variable) -> tuple[np.ndarray, float]:
    """Of spans from all along a few pings: the loudest, (spans, samples), and the least value in any.

    A long recording may open with silence, or with a click.
    """
    count, length = pings.shape
    chosen = slice(None, None, math.ceil(count / _PINGS))
    starts = np.linspace(0, max(length - _SAMPLES, 0), min(math.ceil(length / _SAMPLES), _SPANS)).astype(int)
    spans = np.concatenate([_finite(pings.take((chosen, slice(start, start + _SAMPLES)))) for start in starts.tolist()])
    loudness = spans.var(axis=1)
    loudest = np.argsort(loudness)[-_PINGS:]
    return spans[loudest[loudness[loudest] >= 0.01 * loudness.max()]], float(spans.min())


def _finite(samples: np.ndarray) -> np.ndarray:
    return np.nan_to_num(samples.astype(float), nan=0, posinf=0, neginf=0).clip(-1e100, 1e100)


def _occupied(samples: np.ndarray, rate: float, within_db: float) -> tuple[float, float]:
    """From (pings, samples). With nothing to go by, all up to the Nyquist frequency."""
    length = samples.shape[1]
    frame = min(length, int(np.clip(length // 16 * 2, _SHORTEST_FRAME, _LONGEST_FRAME)))
    centred = samples - samples.mean(axis=1, keepdims=True)
    frames = np.lib.stride_tricks.sliding_window_view(centred, frame, axis=1)[:, :: frame // 4]
    power = np.sum(np.abs(np.fft.rfft(frames * np.blackman(frame))) ** 2, axis=(0, 1))
    # The top is that of a dozen bins, so that a tone doesn't set it.
    top = np.sort(power)[-min(12, len(power))]
    held = np.flatnonzero(power >= top * 10 ** (-within_db / 10)) * rate / frame
    return float(held[0]), float(held[-1])
