"""The random processes that simulated echoes are built from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from clutterlib.units import IPIX_CARRIER_HZ, hz_per_mps

# Levels and velocities change slowly, so they are made at this rate and interpolated.
SLOW_RATE_HZ = 64.0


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

    @cached_property
    def _pulse_in_slow_steps(self) -> tuple[np.ndarray, np.ndarray]:
        fraction, step = np.modf(np.arange(self.pulses) * SLOW_RATE_HZ / self.prf)
        return step.astype(np.intp), fraction.astype(np.float32)

    def at_pulses(self, slow: np.ndarray) -> np.ndarray:
        """Interpolates a real series from (..., slow steps) to float32 (..., pulses)."""
        step, fraction = self._pulse_in_slow_steps
        slow = slow.astype(np.float32)
        return slow[..., step] + np.diff(slow)[..., step] * fraction

    def echo_phasor(self, velocity_mps: np.ndarray) -> np.ndarray:
        """exp(jφ), (..., pulses), of a scatterer that closes at `velocity_mps`, (..., slow steps)."""
        cycles_a_pulse = self.at_pulses(velocity_mps * (hz_per_mps(self.carrier) / self.prf))
        cycles = np.cumsum(cycles_a_pulse, axis=-1, dtype=np.float64)
        phase = (cycles - np.rint(cycles)).astype(np.float32) * np.float32(2 * np.pi)
        return np.cos(phase) + np.complex64(1j) * np.sin(phase)


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def white(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Circular Gaussian noise of unit power, complex64."""
    pairs = rng.standard_normal((*shape, 2), dtype=np.float32) * np.float32(np.sqrt(0.5))
    return pairs.view(np.complex64)[..., 0]


def coloured(drive: np.ndarray, density: np.ndarray) -> np.ndarray:
    """Unit-power noise with a spectral `density` (FFT order), from white bins `drive`, (..., pulses)."""
    return scipy.fft.ifft(drive * np.sqrt(density / density.mean()).astype(np.float32), norm="ortho")


def line_shape(widths_away: np.ndarray, skirt: float, falloff: float | None) -> np.ndarray:
    """The spectrum exp(−u), with u = |widths_away / √2|^skirt. `skirt` 2 is Gaussian and 1 exponential.

    With a `falloff`, its far skirts sink only as that power of the velocity.
    """
    u = np.abs(widths_away / np.sqrt(2)) ** skirt
    return np.asarray(np.exp(-u) if falloff is None else (1 + u * skirt / falloff) ** (-falloff / skirt))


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
    velocity = scipy.fft.fftfreq(length, 1 / radar.prf) / hz_per_mps(radar.carrier)
    drive = white(rng, (rows + 1, length))
    density = line_shape(velocity / width_mps, skirt, falloff)
    return coloured((drive[1:] + drive[:-1]) * np.float32(np.sqrt(0.5)), density)[:, : radar.pulses]


def wander(rng: np.random.Generator, radar: Radar, rows: int, time_constant_s: float) -> np.ndarray:
    """A smooth Gaussian process of unit variance, (rows, slow steps)."""
    steps = len(radar.slow_time_s)
    length = scipy.fft.next_fast_len(steps + int(3 * time_constant_s * SLOW_RATE_HZ))
    density = np.exp(-((np.pi * time_constant_s * scipy.fft.fftfreq(length, 1 / SLOW_RATE_HZ)) ** 2))
    return np.sqrt(2) * coloured(white(rng, (rows, length)), density).real[:, :steps]


def fading(sway_db: np.ndarray, spread_db: float) -> np.ndarray:
    """Log-normal amplitudes of unit mean power, from Gaussian levels of deviation `spread_db`."""
    return 10 ** ((sway_db - spread_db**2 * np.log(10) / 20) / 20)
