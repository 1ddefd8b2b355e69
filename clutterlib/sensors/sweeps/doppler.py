"""Video from the I/Q of a coherent radar that turns.

While the beam passes, each cell's pulses go through a bank of Doppler filters. Each filter's power is divided by its
usual power in the cells and bearings around, and the greatest is kept. So an echo off the sea's Doppler competes with
noise alone. One inside it has nothing to gain, and keeps its plain amplitude, which the filters' must exceed to count.
"""

import math

import numpy as np
import scipy

FEWEST_DWELL_SPOKES = 6.0
LONGEST_FRAME = 128  # spokes; a frame is otherwise two beamwidths, whose Hann window is about the beam's shape
HOPS_A_FRAME = 4
# Frames and cells about each one: those that give the clutter's spectrum, less those that its own echo may fill.
TRAINING, GUARD = (65, 33), (9, 5)
FILTER_WEIGHT = 0.18  # in power. With more, waves that break at an odd Doppler would top the sea's highest amplitudes.
_ROUNDING = 1e-6
MOST_WHITENING = 1e5  # in power, so that a notch in the spectrum doesn't magnify what leaks into it
INTERFERENCE = 25.0  # times the power of both neighbouring pulses
_COHERENCE_SPOKES = 128
_SURPRISE, _COHERENT_SHARE = 12.0, 2e-3  # random phases pass the first once in e¹² blocks
_SAMPLES_AT_ONCE = 2**19


def video_of_iq(iq: np.ndarray, dwell_spokes: float) -> np.ndarray:
    """Float32 amplitudes, (spokes, cells) like `iq`. They are plain where Doppler can't be measured."""
    video = np.abs(iq).astype(np.float32)
    frame = HOPS_A_FRAME * round(min(2 * dwell_spokes, LONGEST_FRAME) / HOPS_A_FRAME)
    if dwell_spokes < FEWEST_DWELL_SPOKES or len(iq) < 2 * frame:
        return video
    is_lost = ~np.isfinite(video)
    scale = video[~is_lost].max(initial=0)
    samples = (np.where(is_lost, 0, iq) / (scale or 1)).astype(np.complex64)
    if not is_coherent(samples):
        return video
    margin, step = TRAINING[1] // 2, max(_SAMPLES_AT_ONCE // len(iq), 4 * TRAINING[1])
    for start in range(0, iq.shape[1], step):
        first = max(start - margin, 0)
        filtered = _filtered(_without_interference(samples[:, first : start + step + margin]), frame)
        own = video[:, start : start + step]
        np.maximum(own, scale * filtered[:, start - first :][:, :step], out=own, where=own > 0)  # blank stays blank
    return video


def is_coherent(iq: np.ndarray) -> bool:
    """Whether the phase carries on from pulse to pulse anywhere, as a magnetron's doesn't."""
    thinned = iq[:, :: max(iq.size // _SAMPLES_AT_ONCE, 1)]
    steps = np.sign(thinned[1:] * thinned[:-1].conj())
    blocks = np.add.reduceat(steps, np.arange(0, len(steps), _COHERENCE_SPOKES))
    return bool(np.mean(np.abs(blocks) ** 2 > _SURPRISE * _COHERENCE_SPOKES) > _COHERENT_SHARE)


def _without_interference(iq: np.ndarray) -> np.ndarray:
    """Another radar's pulse would otherwise fill every filter for a whole frame."""
    padded = np.pad(iq, ((1, 1), (0, 0)), "reflect")
    power = padded.real**2 + padded.imag**2
    return np.where(power[1:-1] > INTERFERENCE * np.maximum(power[:-2], power[2:]), (padded[:-2] + padded[2:]) / 2, iq)


def _filtered(iq: np.ndarray, frame: int) -> np.ndarray:
    """The amplitude of each cell's most unusual filter, brought back to the level of the clutter around it."""
    hop = frame // HOPS_A_FRAME
    window = np.hanning(frame + 2)[1:-1].astype(np.float32)
    frames = np.lib.stride_tricks.sliding_window_view(iq, frame, axis=0)[::hop]  # (frames, cells, spokes)
    spectra = scipy.fft.fft(frames * (window / np.linalg.norm(window)), overwrite_x=True)
    power = spectra.real**2 + spectra.imag**2
    usual = _usual_power(power)
    level = usual.mean(axis=-1, keepdims=True)
    ratio = (power / np.maximum(usual, level / MOST_WHITENING + 1e-30)).max(axis=-1)
    amplitude = np.sqrt(FILTER_WEIGHT * ratio * level[..., 0])
    places = np.clip((np.arange(len(iq)) - (frame - 1) / 2) / hop, 0, len(frames) - 1)
    before = np.minimum(places.astype(int), len(frames) - 2)
    share = (places - before).astype(np.float32)[:, None]
    return np.asarray(amplitude[before] * (1 - share) + amplitude[before + 1] * share)


def _usual_power(power: np.ndarray) -> np.ndarray:
    """The mean of the training frames and cells about each of (frames, cells, filters). Blank ones don't count."""

    def summed(values: np.ndarray) -> np.ndarray:
        outer, inner = (math.prod(box) * scipy.ndimage.uniform_filter(values, (*box, 1)) for box in (TRAINING, GUARD))
        return np.asarray(np.maximum(outer - inner, _ROUNDING * outer))

    return summed(power) / np.maximum(summed(np.sign(power.max(axis=-1, keepdims=True))), 1)
