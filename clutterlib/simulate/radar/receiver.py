"""A simulated 8-bit I/Q receiver, and the faults that real receivers have, for adding to any echo."""

import math
from collections.abc import Collection
from enum import StrEnum

import numpy as np

from clutterlib.simulate.radar.processes import white
from clutterlib.units import amplitude_of

DC_COUNTS = 136.5 + 137.2j  # as in the Dartmouth files
LARGEST_COUNT = 254
CONVERTER_NOISE_COUNTS = 0.8  # without it, rounding a faint echo would leave a false DC


class Fault(StrEnum):
    HUM = "hum"  # 60 Hz at −20 dB, and its third harmonic at −26 dB
    DRIFT = "drift"  # DC swinging by a tenth of the echo's amplitude, every 15 to 40 s
    INTERFERENCE = "interference"  # one pulse in 200, at +30 dB
    DROPPED = "dropped"  # one pulse in 100 lost, in runs of up to 5


def add_faults(rng: np.random.Generator, iq: np.ndarray, prf: float, faults: Collection[Fault]) -> np.ndarray:
    """A copy of `iq`, (cells, pulses), with the same faults in every cell. Dropped pulses become zero."""
    pulses = iq.shape[1]
    level = float(np.median(iq.std(axis=1)))
    time_s = np.arange(pulses) / prf
    iq = iq.astype(complex)
    if Fault.HUM in faults:
        mains_hz = 60 + rng.uniform(-0.05, 0.05)
        for harmonic, level_db in ((1, -20), (3, -26)):
            wave = np.cos(2 * np.pi * (harmonic * mains_hz * time_s + rng.random()))
            iq += level * amplitude_of(level_db) * np.sqrt(2) * np.exp(2j * np.pi * rng.random()) * wave
    if Fault.DRIFT in faults:
        in_phase, quadrature = np.sin(2 * np.pi * (time_s / rng.uniform(15, 40, (2, 1)) + rng.random((2, 1))))
        iq += 0.1 * level * (in_phase + 1j * quadrature)
    if Fault.INTERFERENCE in faults:
        hit = rng.random(pulses) < 1 / 200
        iq[:, hit] += level * amplitude_of(30) * np.exp(2j * np.pi * rng.random((len(iq), np.count_nonzero(hit))))
    if Fault.DROPPED in faults:
        for start in np.flatnonzero(rng.random(pulses) < 1 / 300):
            iq[:, start : start + rng.integers(1, 6)] = 0
    return iq


def digitise(rng: np.random.Generator, echo: np.ndarray, prf: float, faults: Collection[Fault]) -> np.ndarray:
    """ADC counts, uint8 (cells, pulses, 2), with DC, I/Q imbalance and the gain set so that little clips."""
    counts = white(rng, echo.shape)
    counts *= CONVERTER_NOISE_COUNTS
    counts += echo * float(110 / np.quantile(np.abs(echo[:, ::7]), 0.9995))
    gain, phase = rng.uniform(0.95, 1.05), math.radians(rng.uniform(-7, -3))
    counts.real *= gain * math.cos(phase)
    counts.real += gain * math.sin(phase) * counts.imag
    counts += DC_COUNTS
    if faults:
        counts = add_faults(rng, counts, prf, faults)
    parts = counts[..., None].view(counts.real.dtype)
    return np.rint(parts, out=parts).clip(0, LARGEST_COUNT, out=parts).astype(np.uint8)
