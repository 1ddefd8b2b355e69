"""Pings of any band, at baseband in range gates: reverberation, noise, fixed structure and echoes.

All lengths are in resolutions, so nothing here knows a frequency or a sound speed.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from clutterlib.sensors.sonar.gates import GATE_RESOLUTIONS, GATE_SAMPLES

SAMPLES_A_RESOLUTION = GATE_SAMPLES // GATE_RESOLUTIONS


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


@dataclass(frozen=True)
class Place:
    """A sonar at one site. Arrays are (samples,)."""

    response: np.ndarray  # of the filter and the transducer by frequency; twice as long, so that no echo wraps
    k_shape: float
    patch_samples: int  # that share one texture
    level: np.ndarray  # the reverberation's power, over the noise's
    structure: np.ndarray  # the echo that is the same in every ping
    jitter: float  # by which that echo's amplitude and phase change from ping to ping

    @classmethod
    def drawn(cls, rng: np.random.Generator, gates: int) -> "Place":
        samples = gates * GATE_SAMPLES
        # The band that is stated is often wider than the one that comes back.
        offsets = np.fft.fftfreq(2 * samples, 1 / SAMPLES_A_RESOLUTION) / (rng.triangular(0.3, 1, 1.2) / 2)
        response = np.exp(-(np.abs(offsets) ** rng.choice([2, 4, 20])))
        response /= np.sqrt(np.mean(response**2))
        level_db = rng.uniform(0, 40) - rng.uniform(0, 40) * np.linspace(0, 1, samples) ** rng.uniform(0.4, 1)
        level = 10 ** (level_db / 10)
        structure = np.zeros(samples, complex)
        if rng.random() < 0.3:
            lumps = scipy.ndimage.gaussian_filter1d(rng.standard_normal(samples), rng.uniform(4, 40))
            over_db = rng.uniform(0, 25) + rng.uniform(2, 8) * lumps / lumps.std()
            structure = _speckle(rng, (samples,)) * np.sqrt((level + 1) * 10 ** (over_db / 10))
        patch_samples = round(SAMPLES_A_RESOLUTION * log_uniform(rng, 0.5, 6))
        return cls(response, log_uniform(rng, 0.3, 100), patch_samples, level, structure, log_uniform(rng, 0.003, 0.1))

    def pings(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Complex (count, samples)."""
        samples = len(self.level)
        texture = rng.gamma(self.k_shape, 1 / self.k_shape, (count, samples // self.patch_samples + 1))
        power = self.level * texture.repeat(self.patch_samples, axis=1)[:, :samples] + 1
        structure = self.structure * (1 + self.jitter * _speckle(rng, (count, 1)))
        return self._received(np.sqrt(power) * _speckle(rng, (count, samples)) + structure)

    def echoes(self, rng: np.random.Generator, count: int, a_ping: int) -> np.ndarray:
        """(count, samples): points, clusters of highlights and rough objects, from under the clutter to far over it."""
        samples = len(self.level)
        scatterers = np.zeros((count, samples), complex)
        for ping in np.repeat(range(count), a_ping):
            length = 1 if rng.random() < 0.5 else round(SAMPLES_A_RESOLUTION * log_uniform(rng, 1, 44))
            shape = _speckle(rng, (length,)) * (rng.random(length) < rng.choice([1, 4 / length]))
            shape[0] += not shape.any()
            first = rng.integers(samples - length)
            # A longer echo can be found at less power in each resolution.
            strength_db = rng.uniform(4, 20) if rng.random() < 0.9 else rng.uniform(20, 45)
            energy = 10 ** (strength_db / 10) * (self.level[first] + 1) * SAMPLES_A_RESOLUTION * length**0.4
            scatterers[ping, first : first + length] += shape * np.sqrt(energy) / np.linalg.norm(shape)
        return self._received(scatterers)

    def _received(self, scatterers: np.ndarray) -> np.ndarray:
        spectrum = scipy.fft.fft(scatterers.astype(np.complex64), len(self.response))
        return scipy.fft.ifft(spectrum * self.response.astype(np.float32))[:, : len(self.level)]


def _speckle(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    return rng.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0] / np.sqrt(np.float32(2))
