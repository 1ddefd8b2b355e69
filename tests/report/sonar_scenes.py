"""Raw pings whose echoes lie at known samples, and so at known ranges."""

import numpy as np
from scipy import signal

import clutterlib

RATE_HZ, CARRIER_HZ, SOUND_SPEED = 40e3, 120e3, 1500.0
SAMPLE_M = SOUND_SPEED / 2 / RATE_HZ
_TIMES_S = np.linspace(-1e-3, 1e-3, 81)
PULSE = np.exp(1j * np.pi * 1e7 * _TIMES_S**2) * signal.windows.tukey(len(_TIMES_S), 0.4)  # it sweeps 20 kHz


def raw_pings(count, samples, echoes, seed=0):
    """Complex (count, samples). An echo is (its pings, its sample, its dB over the filtered noise of 0 dB).

    The transmit pulse is at 90 dB.
    """
    scatterers = np.zeros((count, samples))
    for pings, sample, level_db in [(slice(None), 0, 90), *echoes]:
        scatterers[pings, sample] = 10 ** (level_db / 20)
    noise = np.random.default_rng(seed).normal(scale=0.5**0.5, size=(count, samples, 2)) @ [1, 1j]
    heard = signal.oaconvolve(scatterers, PULSE[None] / np.linalg.norm(PULSE), axes=1)[:, :samples]
    return (heard + noise).astype(np.complex64)


def recording_of_pings(pings, **options):
    known = {"sample_rate": RATE_HZ, "carrier": CARRIER_HZ, "pulse": PULSE, "sound_speed": SOUND_SPEED}
    return clutterlib.from_array(pings, **known | options)
