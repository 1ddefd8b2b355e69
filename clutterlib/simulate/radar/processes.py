"""The random processes that simulated echoes are built from."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import scipy

from clutterlib.units import IPIX_CARRIER_HZ, hz_per_mps

# Levels and velocities change slowly, so they are made at this rate and interpolated.
SLOW_RATE_HZ = 64.0
NEPERS_A_DB = math.log(10) / 20


@dataclass(frozen=True)
class Radar:
    """A simulated radar's pulses in time and cells in range. The defaults are those of a Dartmouth IPIX file."""

    pulses: int = 131_072
    cells: int = 14
    prf: float = 1000.0
    carrier: float = IPIX_CARRIER_HZ
    first_range_m: float = 2574.0
    cell_m: float = 15.0

    @property
    def duration_s(self) -> float:
        return self.pulses / self.prf

    @cached_property
    def range_m(self) -> np.ndarray:
        return self.first_range_m + self.cell_m * np.arange(self.cells)

    @cached_property
    def slow_time_s(self) -> np.ndarray:
        return np.arange(int(self.duration_s * SLOW_RATE_HZ) + 2) / SLOW_RATE_HZ

    def at_pulses(self, slow: np.ndarray) -> np.ndarray:
        """Interpolates a real series from (..., slow steps) to float32 (..., pulses)."""
        steps = _slow_steps(self.pulses, self.prf)
        series = steps.held(slow[..., 1:] - slow[..., :-1])
        series *= steps.fraction
        series += steps.held(slow)
        return series

    def echo_phasor(self, velocity_mps: np.ndarray) -> np.ndarray:
        """exp(jφ), (..., pulses), of a scatterer that closes at `velocity_mps`, (..., slow steps).

        The velocity is linear within a slow step, so the phase is summed over steps and not over pulses.
        """
        steps = _slow_steps(self.pulses, self.prf)
        turn = np.asarray(velocity_mps, float) * (2 * np.pi * hz_per_mps(self.carrier) / self.prf)  # rad a pulse
        start = turn[..., : len(steps.pulses)]
        rise = turn[..., 1 : len(steps.pulses) + 1] - start
        gained = start * steps.pulses + rise * steps.fraction_sum
        phase = steps.held((gained.cumsum(axis=-1) - gained) % (2 * np.pi))
        phase += steps.held(start) * steps.pulses_so_far
        phase += steps.held(rise) * steps.fraction_so_far
        phasor = np.empty(phase.shape, np.complex64)
        phasor.real = np.cos(phase)
        phasor.imag = np.sin(phase)
        return phasor


class _SlowSteps:
    """Where pulses lie among the slow steps."""

    def __init__(self, pulses: int, prf: float) -> None:
        position = np.arange(pulses) * SLOW_RATE_HZ / prf
        step = position.astype(np.intp)
        fraction = position - step
        # For each step that a pulse reaches:
        self.pulses = np.bincount(step)
        self.fraction_sum = np.bincount(step, fraction)
        # For each pulse, counted from the start of its step:
        self.fraction = fraction.astype(np.float32)
        self.pulses_so_far = (np.arange(1, pulses + 1) - (self.pulses.cumsum() - self.pulses)[step]).astype(np.float32)
        sum_before = (self.fraction_sum.cumsum() - self.fraction_sum)[step]
        self.fraction_so_far = (fraction.cumsum() - sum_before).astype(np.float32)

    def held(self, slow: np.ndarray) -> np.ndarray:
        """Repeats each of (..., slow steps) for the pulses of its step, as float32 (..., pulses)."""
        return slow[..., : len(self.pulses)].astype(np.float32).repeat(self.pulses, axis=-1)


_slow_steps = lru_cache(maxsize=16)(_SlowSteps)


@lru_cache(maxsize=64)
def bins_from_zero(length: int) -> np.ndarray:
    """The magnitude of each frequency of an FFT, in cycles a sample: float32 (length,), not to be changed."""
    return np.abs(np.fft.fftfreq(length)).astype(np.float32)


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def white(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Circular Gaussian noise of unit power, complex64."""
    pairs = rng.standard_normal((*shape, 2), dtype=np.float32)
    pairs *= 0.5**0.5
    return pairs.view(np.complex64)[..., 0]


def coloured(drive: np.ndarray, density: np.ndarray) -> np.ndarray:
    """Unit-power noise with a spectral `density` (FFT order), from white bins `drive`, (..., pulses)."""
    gain = np.sqrt(density / density.sum()).astype(np.complex64)
    return scipy.fft.ifft(drive * gain, norm="forward", overwrite_x=True)


def line_shape(widths_away: np.ndarray, skirt: float, falloff: float | None) -> np.ndarray:
    """The spectrum exp(−u), with u = |widths_away / √2|^skirt. `skirt` 2 is Gaussian and 1 exponential.

    With a `falloff`, its far skirts sink only as that power of the velocity.
    """
    u = np.exp(skirt * np.log(np.abs(widths_away) * 0.5**0.5 + 1e-30))  # several times as fast as a power
    return np.asarray(np.exp(-u) if falloff is None else np.exp(-falloff / skirt * np.log(1 + u * (skirt / falloff))))


def speckle(
    rng: np.random.Generator,
    radar: Radar,
    rows: int,
    width_mps: float,
    skirt: float = 2.0,
    falloff: float | None = None,
) -> np.ndarray:
    """Unit-power speckle, (rows, pulses), whose spectrum is `line_shape`.

    Adjacent rows correlate by 0.5, as cells do when the pulse is two cells long.
    """
    length = scipy.fft.next_fast_len(radar.pulses)
    widths_away = bins_from_zero(length) * float(radar.prf / hz_per_mps(radar.carrier) / width_mps)
    drive = white(rng, (rows + 1, length))
    mixed = drive[1:] + drive[:-1]
    mixed *= 0.5**0.5
    return coloured(mixed, line_shape(widths_away, skirt, falloff))[:, : radar.pulses]


def wander(rng: np.random.Generator, radar: Radar, rows: int, time_constant_s: float) -> np.ndarray:
    """A smooth Gaussian process of unit variance, (rows, slow steps)."""
    steps = len(radar.slow_time_s)
    length = scipy.fft.next_fast_len(steps + int(3 * time_constant_s * SLOW_RATE_HZ))
    density = np.exp(-np.square(np.pi * time_constant_s * SLOW_RATE_HZ * bins_from_zero(length)))
    return np.sqrt(2) * coloured(white(rng, (rows, length)), density).real[:, :steps]


def fading(sway_db: np.ndarray, spread_db: float) -> np.ndarray:
    """Log-normal amplitudes of unit mean power, from Gaussian levels of deviation `spread_db`."""
    return np.exp((sway_db - spread_db**2 * NEPERS_A_DB) * NEPERS_A_DB)
