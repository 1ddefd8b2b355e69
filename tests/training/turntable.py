"""Raw pings of a turntable, made without our simulator: a direct path, fixed structure and perhaps an object."""

from dataclasses import dataclass

import numpy as np
from scipy import signal


@dataclass(frozen=True)
class Turntable:
    """Delays are shares of the ping. The object has three highlights, whose delays turn with it."""

    band_hz: tuple[float, float] = (15e3, 20e3)
    ping_s: float = 0.01
    sample_rate: float = 100e3
    carrier: float | None = None  # of complex pings
    sound_speed: float = 343.0

    def echoes(self, hz, delays, amplitudes):
        """Spectra (pings, frequencies), from (pings, highlights)."""
        return np.einsum("ph,phf->pf", amplitudes, np.exp(-2j * np.pi * delays[..., None] * self.ping_s * hz))

    def save(self, path, *, seed, object_at=None, shown=slice(None), pings=120, gain=1.0, warmer=1.0, channels=1):
        samples = round(self.ping_s * self.sample_rate)
        hz = (self.carrier or 0) + np.fft.fftfreq(samples, 1 / self.sample_rate)
        low, high = self.band_hz
        time_s = np.arange(samples // 12) / self.sample_rate
        sweep = (low - (self.carrier or 0) + (high - low) * time_s / time_s[-1] / 2) * time_s
        pulse = np.exp(2j * np.pi * sweep) * signal.windows.tukey(len(time_s), 0.3)
        room = np.random.default_rng(0)
        fixed = np.append(0.02, room.uniform(0.2, 0.9, 30)) / warmer, np.append(300, room.normal(size=30))
        spectra = self.echoes(hz, *(own[None] for own in fixed)).repeat(pings, axis=0)
        if object_at:
            aspect = np.linspace(0, 2 * np.pi, pings, endpoint=False)[:, None] + np.array([0, 2.0, 4.5])
            echo = self.echoes(hz, object_at + 0.012 * np.cos(aspect), np.tile([14.0, 6.0, 3.0], (pings, 1)))
            spectra[shown] += (echo * np.clip((hz - low) / (high - low), 0.2, 1))[shown]
        clean = np.fft.ifft(spectra * np.fft.fft(pulse, samples))
        noise = np.random.default_rng(seed).normal(size=(channels, *clean.shape, 2)) @ [1, 1j]
        recorded = gain * (clean + 0.5 * noise)[slice(None) if channels > 1 else 0]
        stated = {"sample_rate": self.sample_rate, "sound_speed": self.sound_speed, "raw": 1}
        if self.carrier:
            np.savez(path, pings=recorded, pulse=pulse, carrier=self.carrier, **stated)
        else:
            np.savez(path, pings=recorded.real, pulse=pulse.real, **stated)
        return str(path)

    def range_m(self, share):
        return share * self.ping_s * self.sound_speed / 2


IN_AIR = Turntable()
IN_WATER = Turntable((160e3, 180e3), 0.016, 31_250.0, 170e3, 1500.0)
