"""What a radar sees that is neither sea nor target: land, rain and its own noise."""

import numpy as np
from scipy import fft

from clutterlib.simulate.radar.processes import Radar, coloured, fading, log_uniform, speckle, wander, white


def land_echo(rng: np.random.Generator, radar: Radar, cells: int) -> np.ndarray:
    """Fixed ground with a little wind-blown vegetation, (cells, pulses), of about unit power."""
    ground = fading(rng.normal(0, 4, (cells, 1)), 4) * np.exp(2j * np.pi * rng.random((cells, 1)))
    return (ground * (1 + 0.15 * speckle(rng, radar, cells, 0.03, skirt=1.0))).astype(np.complex64)


def draw_rain_velocity(rng: np.random.Generator) -> tuple[float, float]:
    """Centre and width in m/s of a shower's spectrum: the wind along the beam, and its turbulence."""
    return rng.normal(0, 2.5), log_uniform(rng, 0.3, 1.5)


def rain_echo(rng: np.random.Generator, radar: Radar, cells: int, centre_mps: float, width_mps: float) -> np.ndarray:
    """Rain, (cells, pulses), of unit power: Gaussian, with slow gusts."""
    level, gusts = wander(rng, radar, 2 * cells, 4.0).reshape(2, cells, -1)
    motion = radar.echo_phasor(centre_mps + 0.3 * width_mps * gusts)
    return radar.at_pulses(fading(1.5 * level, 1.5)) * motion * speckle(rng, radar, cells, width_mps)


def ac_coupled(rng: np.random.Generator, radar: Radar, echo: np.ndarray) -> np.ndarray:
    """`echo`, (pulses,), through an amplifier that blocks DC. It may roll off at the top, and add 1/f noise."""
    length = fft.next_fast_len(radar.pulses)
    hz = np.maximum(np.abs(fft.fftfreq(length, 1 / radar.prf)), 1e-3)
    corner_hz = log_uniform(rng, 1.5, radar.prf / 4)
    gain = 1 / (1 + (corner_hz / hz) ** (2 * rng.choice([1, 2, 4])))
    if rng.random() < 0.5:
        gain /= 1 + (hz / (radar.prf * rng.uniform(0.1, 0.5))) ** (2 * rng.choice([1, 2, 4]))
    if rng.random() < 0.4:
        gain *= 1 + log_uniform(rng, 10, 1000) / hz
    return coloured(fft.fft(echo, length, norm="ortho"), gain)[: radar.pulses]


def receiver_noise(rng: np.random.Generator, radar: Radar) -> np.ndarray:
    """Unit-power noise, (cells, pulses), whose floor ripples by a dB or so, as real receivers' do."""
    harmonics = np.arange(1, 6)[:, None]
    length = fft.next_fast_len(radar.pulses)
    angle = 2 * np.pi * (harmonics * fft.fftfreq(length) + rng.random(harmonics.shape))
    ripple_db = rng.normal(0, rng.uniform(0, 0.9), len(harmonics)) @ np.cos(angle.astype(np.float32))
    return coloured(white(rng, (radar.cells, length)), 10 ** (ripple_db / 10))[:, : radar.pulses]
