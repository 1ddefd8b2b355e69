"""A sea and targets that share no code with the product's simulator, for checking what was trained on that one.

The sea is K-distributed: autoregressive speckle under a gamma texture. Arrays are (pulses, cells), at 1 kHz.
"""

import numpy as np
from scipy import signal

PRF = 1000.0
CARRIER = 9.45e9
WAVELENGTH_M = 299_792_458 / CARRIER
SEA_POWER = 100.0  # over that of the receiver's noise
_SETTLING = 2000  # pulses that a filter runs before its output is used
_TEXTURE_HZ = 20


def noise(rng, pulses, cells):
    return (rng.normal(size=(pulses, cells)) + 1j * rng.normal(size=(pulses, cells))) / np.sqrt(2)


def speckle(rng, pulses, cells, centre_hz, width_hz):
    """Unit-power noise through a Bessel low-pass filter, whose spectrum is nearly Gaussian, of deviation `width_hz`."""
    sections = signal.bessel(4, 1.18 * width_hz, norm="mag", fs=PRF, output="sos")
    gain = np.linalg.norm(signal.sosfilt(sections, signal.unit_impulse(_SETTLING)))
    filtered = signal.sosfilt(sections, noise(rng, pulses + _SETTLING, cells), axis=0)[_SETTLING:]
    return filtered / gain * np.exp(2j * np.pi * centre_hz * np.arange(pulses) / PRF)[:, None]


def _slow(rng, time_s, cells, cutoff_hz):
    """A smooth Gaussian process of unit variance, (pulses, cells)."""
    steps = int(time_s[-1] * _TEXTURE_HZ) + 2
    sections = signal.butter(2, cutoff_hz, fs=_TEXTURE_HZ, output="sos")
    gain = np.linalg.norm(signal.sosfilt(sections, signal.unit_impulse(400)))
    series = signal.sosfilt(sections, rng.normal(size=(cells, steps + 400)))[:, 400:] / gain
    return np.transpose([np.interp(time_s * _TEXTURE_HZ, np.arange(steps), row) for row in series])


def sea(seed, seconds, cells):
    """The I/Q of a sea that `seed` chooses, and each pulse's time."""
    rng = np.random.default_rng(seed)
    time_s = np.arange(int(seconds * PRF)) / PRF
    degrees = rng.integers(2, 7)  # twice the K shape
    texture = np.mean([_slow(rng, time_s, cells, 0.3) ** 2 for _ in range(degrees)], axis=0)
    sway_hz = rng.uniform(3, 20) * _slow(rng, time_s, cells, 0.2)
    echo = speckle(rng, len(time_s), cells, rng.uniform(-80, 80), rng.uniform(18, 55))
    echo *= np.sqrt(SEA_POWER * texture) * np.exp(2j * np.pi * np.cumsum(sway_hz, axis=0) / PRF)
    return echo + noise(rng, len(time_s), cells), time_s


def calm_sea(seed, seconds, cells, centre_hz, width_hz, over_noise_db=30.0):
    rng = np.random.default_rng(seed)
    pulses = int(seconds * PRF)
    return 10 ** (over_noise_db / 20) * speckle(rng, pulses, cells, centre_hz, width_hz) + noise(rng, pulses, cells)


def echo_at(range_m, scr_db, cells, cell_m=7.5):
    """A point at `range_m`, (pulses,), beyond the first cell. Its power is halved at the edge of a cell."""
    away = np.arange(cells) - range_m[:, None] / cell_m
    response = np.cos(np.clip(0.364 * np.pi * away, -np.pi / 2, np.pi / 2)) ** 2
    phase = np.exp(-4j * np.pi * range_m / WAVELENGTH_M)[:, None]
    return np.sqrt(SEA_POWER) * 10 ** (scr_db / 20) * response * phase


def surge(time_s, metres, period_s):
    return metres * np.cos(2 * np.pi * time_s / period_s)


def share_detected(result, time_s, range_m, cell_m=7.5):
    """Pd: the share of detections among the windows at whose middle the target is in the window's cell."""
    scores = result.scores.to_pandas()
    place = np.interp(scores.time_s + result.summary["window_s"] / 2, time_s, range_m) / cell_m
    return scores.detected[(scores.cell - place).abs() <= 0.5].mean()
