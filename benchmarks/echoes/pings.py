"""Raw pings in hertz and seconds, made another way than those that the `echo` model was trained on.

Scatterers at every sample are convolved with a sweep, so the product's own matched filter and gates are tested too.
"""

from dataclasses import dataclass

import numpy as np
from scipy import signal

import clutterlib

BANDS = {  # the carrier, bandwidth and sample rate in Hz, the pulse in s, the sound speed in m/s, and if it is complex
    "2 kHz": (2e3, 1e3, 12e3, 40e-3, 1500.0, False),
    "5 kHz in air": (5e3, 4e3, 48e3, 5e-3, 343.0, False),
    "38 kHz, complex": (38e3, 10e3, 16e3, 2e-3, 1490.0, True),
    "120 kHz": (120e3, 20e3, 400e3, 2e-3, 1500.0, False),
    "400 kHz, complex": (400e3, 80e3, 125e3, 1e-3, 1480.0, True),
}


@dataclass
class Water:
    """Reverberation of one K shape that falls by `fall_db` along the ping, to noise, after a transmit pulse."""

    carrier: float
    bandwidth: float
    sample_rate: float
    pulse_s: float
    sound_speed: float
    is_complex: bool
    resolutions: int = 1200
    pings: int = 100
    k_shape: float = 50.0
    patch: float = 1.0  # resolutions that share one texture
    fall_db: float = 30.0
    transmit_db: float | None = 80.0
    seed: int = 0

    def __post_init__(self):
        self.rng = np.random.default_rng(self.seed)
        self.step = self.sample_rate / self.bandwidth  # samples in a resolution
        self.samples = round(self.resolutions * self.step)
        time_s = np.arange(round(self.pulse_s * self.sample_rate)) / self.sample_rate
        start_hz = self.carrier * (not self.is_complex) - self.bandwidth / 2
        self.sweep = np.exp(2j * np.pi * (start_hz + self.bandwidth * time_s / self.pulse_s / 2) * time_s)
        self.sweep *= signal.windows.tukey(len(time_s), 0.1)
        self.level = 10 ** (self.fall_db * np.linspace(1, 0, self.samples) / 10)  # of a resolution's echo
        patches = (np.arange(self.samples) / self.step / self.patch).astype(int)
        texture = self.rng.gamma(self.k_shape, 1 / self.k_shape, (self.pings, patches[-1] + 1))[:, patches]
        self.scatterers = self.speckle(self.pings, self.samples) * np.sqrt(self.level * texture / self.step)
        if self.transmit_db is not None:
            self.scatterers[:, 0] += np.sqrt(self.level[0]) * 10 ** (self.transmit_db / 20)

    def speckle(self, *shape):
        return self.rng.standard_normal((*shape, 2)) @ [1, 1j] / np.sqrt(2)

    def range_m(self, resolution):
        return np.rint(np.multiply(resolution, self.step)) / self.sample_rate * self.sound_speed / 2

    def add(self, pings, resolution, scr_db, shape=(1.0,)):
        """An echo in these pings, at one range or one for each. `shape` is its amplitude at each further resolution."""
        pings = np.atleast_1d(pings)
        first = np.rint(np.broadcast_to(resolution, pings.shape) * self.step).astype(int)
        amplitudes = self.speckle(len(pings), len(shape)) * shape
        if len(shape) == 1:
            amplitudes /= np.abs(amplitudes)
        places = first[:, None] + np.rint(np.arange(len(shape)) * self.step).astype(int)
        amplitudes *= np.sqrt(self.level[first])[:, None] * 10 ** (scr_db / 20)
        rows, columns = np.nonzero(places < self.samples)
        self.scatterers[pings[rows], places[rows, columns]] += amplitudes[rows, columns]

    def arrays(self):
        """The raw pings, with noise 10 dB under the weakest reverberation, and the pulse."""
        raw = signal.fftconvolve(self.scatterers, self.sweep[None], axes=1)[:, : self.samples]
        raw += self.speckle(*raw.shape) * np.sqrt(0.1 * len(self.sweep))
        return (raw.astype(np.complex64), self.sweep) if self.is_complex else (raw.real.astype("f4"), self.sweep.real)

    def recording(self, **options):
        raw, pulse = self.arrays()
        carrier = self.carrier if self.is_complex else None
        described = {"sample_rate": self.sample_rate, "sound_speed": self.sound_speed, "carrier": carrier}
        return clutterlib.from_array(raw, pulse=pulse, **described | options)
