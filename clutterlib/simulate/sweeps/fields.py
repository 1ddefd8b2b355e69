"""Random fields over the plane, each made on a square that repeats."""

from typing import NamedTuple

import numpy as np
import scipy

from clutterlib.simulate.radar.processes import white

SIDE = 256  # points; a power of two, so that an index wraps with a mask


def wavenumbers(step_m: float) -> tuple[np.ndarray, np.ndarray]:
    """East and north, in rad/m and in the FFT's order. They broadcast to (SIDE, SIDE)."""
    k = (2 * np.pi * np.fft.fftfreq(SIDE, step_m)).astype(np.float32)
    return k[None, :], k[:, None]


class Field(NamedTuple):
    values: np.ndarray  # (SIDE, SIDE), by north and then east
    step_m: float

    @classmethod
    def patches(cls, rng: np.random.Generator, size_m: float) -> "Field":
        """Gaussian with unit variance, in patches about `size_m` across that have finer detail."""
        step_m = size_m / 8
        gain = (1 + np.square(np.hypot(*wavenumbers(step_m)) * size_m / 2)) ** -1.25
        values = scipy.fft.ifft2(white(rng, (SIDE, SIDE)) * gain).real
        return cls((values - values.mean()) / values.std(), step_m)

    def at(self, east_m: np.ndarray, north_m: np.ndarray) -> np.ndarray:
        """Interpolated bilinearly."""
        x, y = east_m / self.step_m, north_m / self.step_m
        left, low = np.floor(x), np.floor(y)
        x -= left
        y -= low
        corner = (low.astype(np.intp) & (SIDE - 1)) * (SIDE + 1) + (left.astype(np.intp) & (SIDE - 1))
        flat = np.pad(self.values, (0, 1), mode="wrap").ravel()
        below, above = flat.take(corner), flat[SIDE + 1 :].take(corner)
        below += (flat[1:].take(corner) - below) * x
        above += (flat[SIDE + 2 :].take(corner) - above) * x
        return np.asarray(below + (above - below) * y)
