"""Two-sided wavelet filter banks, as frequency responses."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from clutterlib.units import IPIX_CARRIER_HZ, hz_per_mps

MORSE_GAMMA = 3
MORSE_BETA = 20  # a time-bandwidth product P² = βγ of 60
MORSE_PEAK = (MORSE_BETA / MORSE_GAMMA) ** (1 / MORSE_GAMMA)  # rad a sample, at scale 1
PAPER_SMALLEST_SCALE = 0.68999


@dataclass(frozen=True)
class Bank:
    """Rows ordered from the most negative Doppler to the most positive."""

    centres_hz: np.ndarray  # (rows,)
    response: Callable[[np.ndarray], np.ndarray]  # Hz (bins,) to gains (rows, bins)
    mirror_edges: bool  # pad a window with its mirror image, or else with zeros


def morse(relative_frequency: np.ndarray) -> np.ndarray:
    """The generalised Morse wavelet Ψ(ω) ∝ ω^β exp(−ω^γ) at ω / ω_peak; 1 at the peak, 0 for ω ≤ 0."""
    x = np.maximum(relative_frequency, 1e-30)
    return np.exp(MORSE_BETA * np.log(x) + MORSE_BETA / MORSE_GAMMA * (1 - x**MORSE_GAMMA))


def paper_bank(pulses: int, prf: float) -> Bank:
    """The bank of Ni et al. (arXiv 2311.07912), once for each sign of Doppler.

    Ten voices an octave, a peak gain of 2, and scales up to the largest that fits the window:
    61 rows a side for 512 pulses.
    """
    largest_scale = pulses / np.sqrt(2 * MORSE_BETA * MORSE_GAMMA)
    voices = np.arange(int(10 * np.log2(largest_scale / PAPER_SMALLEST_SCALE)) + 1)
    if largest_scale < PAPER_SMALLEST_SCALE:
        raise ValueError(f"the Morse rows need 8 pulses, and window.length_s gives {pulses}")
    falling = MORSE_PEAK / (PAPER_SMALLEST_SCALE * 2 ** (voices / 10)) / (2 * np.pi) * prf
    centres = np.concatenate([-falling, falling[::-1]])
    return Bank(centres, lambda hz: 2 * morse(hz / centres[:, None]), mirror_edges=True)


def velocity_bank(carrier: float) -> Bank:
    """61 rows at fixed radial velocities, which stand for the same speeds at any pulse rate or carrier.

    At 9.39 GHz: 21 Morse rows a side from 25 to 400 Hz, and between them 19 Gaussian rows (σ 3 Hz)
    across ±22.5 Hz, where floating targets live. Gains are scaled so that squared coefficients
    estimate power per m/s. The outermost rows stay flat beyond their peaks, so that no boat is too
    fast to be seen.
    """
    stretch = carrier / IPIX_CARRIER_HZ
    fast = 25.0 * 2 ** (np.arange(21) / 5)
    slow, slow_sigma = np.linspace(-22.5, 22.5, 19), 3.0
    centres = np.concatenate([-fast[::-1], slow, fast])
    is_slow = np.abs(centres) < fast[0]
    sigma = np.where(is_slow, slow_sigma, np.abs(centres) / np.sqrt(MORSE_BETA * MORSE_GAMMA))
    bandwidth_mps = np.sqrt(np.pi) * sigma / hz_per_mps(IPIX_CARRIER_HZ)

    def response(hz: np.ndarray) -> np.ndarray:
        hz = hz / stretch
        relative = hz / centres[~is_slow, None]
        relative[[0, -1]] = np.minimum(relative[[0, -1]], 1)
        gains = np.empty((len(centres), len(hz)))
        gains[~is_slow] = morse(relative)
        gains[is_slow] = np.exp(-0.5 * ((hz - slow[:, None]) / slow_sigma) ** 2)
        return gains / np.sqrt(bandwidth_mps)[:, None]

    return Bank(centres * stretch, response, mirror_edges=False)
