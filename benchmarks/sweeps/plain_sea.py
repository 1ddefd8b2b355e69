"""Sweeps of K-distributed clutter with steady boats, made without the simulator."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from clutterlib.sensors.sweeps.spokes import TrueTrack


@dataclass(frozen=True)
class PlainSea:
    seed: int = 0
    sweeps: int = 8
    spokes: int = 720
    cells: int = 160
    cell_m: float = 7.5
    turn_s: float = 2.5
    beamwidth_deg: float = 1.5
    shape: float = 2.0  # of the K law
    boats: tuple[tuple[complex, complex], ...] = ()  # each one's first place and its velocity, as east + j north
    scr_db: float = 20.0
    own_velocity: complex = 0j

    @property
    def range_m(self) -> np.ndarray:
        return 100 + self.cell_m * np.arange(self.cells)

    @property
    def truth(self) -> tuple[TrueTrack, ...]:
        time_s = np.array([0, self.sweeps * self.turn_s])
        places = (start + velocity * time_s for start, velocity in self.boats)
        return tuple(TrueTrack(time_s, place.real, place.imag) for place in places)

    def turns(self) -> Iterator[dict[str, np.ndarray]]:
        """Each one's arrays, with linear amplitudes over a noise of 1."""
        rng = np.random.default_rng(self.seed)
        beam_spokes = self.beamwidth_deg * self.spokes / 360
        size = self.spokes, self.cells
        for sweep in range(self.sweeps):
            turned = np.arange(self.spokes) / self.spokes
            azimuth_deg, time_s = (40 + 360 * turned) % 360, (sweep + turned) * self.turn_s
            level = 300 * (self.range_m / 100) ** -2 * (1.2 + np.cos(np.radians(azimuth_deg)))[:, None]
            texture = rng.gamma(self.shape, 1 / self.shape, (int(self.spokes / beam_spokes) + 1, self.cells // 2 + 1))
            texture = texture[(np.arange(self.spokes) / beam_spokes).astype(int)][:, np.arange(self.cells) // 2]
            power = (level * ndimage.uniform_filter(texture, 2) + 1).astype(np.float32)
            echo = np.sqrt(power / 2) * rng.standard_normal((2, *size), np.float32)
            own = self.own_velocity * time_s
            for start, velocity in self.boats:
                place = start + velocity * time_s - own
                off_deg = (azimuth_deg - np.degrees(np.arctan2(place.real, place.imag)) + 180) % 360 - 180
                near = np.abs(off_deg) < 2 * self.beamwidth_deg
                off_cells = (self.range_m - np.abs(place[near, None])) / self.cell_m
                gain = 0.5 ** (2 * (off_deg[near, None] / self.beamwidth_deg) ** 2 + off_cells**2 / 2)
                echo[0, near] += gain * np.sqrt((level[near] + 1) * 10 ** (self.scr_db / 10))
            yield {
                "video": np.hypot(*echo),
                "azimuth_deg": azimuth_deg,
                "time_s": time_s,
                "latitude": 45 + own.imag / 111_132,
                "longitude": 10 + own.real / 78_847,
            }

    def arrays(self) -> dict[str, np.ndarray]:
        """The arguments of `clutterlib.from_sweeps`."""
        turns = list(self.turns())
        return {name: np.concatenate([turn[name] for turn in turns]) for name in turns[0]} | {"range_m": self.range_m}


def logarithmic(video: np.ndarray) -> np.ndarray:
    """8 bits, at 3 counts a decibel."""
    return np.clip(60 * np.log10(video + 1e-3) + 45, 0, 255).astype(np.uint8)
