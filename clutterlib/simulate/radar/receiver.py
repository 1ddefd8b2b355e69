"""A simulated 8-bit I/Q receiver."""

from collections.abc import Collection

import numpy as np

from clutterlib.simulate.radar.faults import Fault, add_faults
from clutterlib.simulate.radar.processes import white

DC_COUNTS = 136.5 + 137.2j  # as in the Dartmouth files
LARGEST_COUNT = 254
CONVERTER_NOISE_COUNTS = 0.8  # without it, rounding a faint echo would leave a false DC


def digitise(rng: np.random.Generator, echo: np.ndarray, prf: float, faults: Collection[Fault]) -> np.ndarray:
    """ADC counts, uint8 (cells, pulses, 2), with DC, I/Q imbalance and the gain set so that little clips."""
    echo = echo * (110 / np.quantile(np.abs(echo[:, ::7]), 0.9995))
    echo = echo + CONVERTER_NOISE_COUNTS * white(rng, echo.shape)
    gain, phase = rng.uniform(0.95, 1.05), np.radians(rng.uniform(-7, -3))
    skewed = gain * (echo.real * np.cos(phase) + echo.imag * np.sin(phase)) + 1j * echo.imag
    counts = add_faults(rng, skewed + DC_COUNTS, prf, faults)
    return np.stack([counts.real, counts.imag], axis=-1).round().clip(0, LARGEST_COUNT).astype(np.uint8)
