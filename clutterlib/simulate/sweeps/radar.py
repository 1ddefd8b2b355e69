"""A simulated rotating radar: its beam, its pulse, and the receiver that turns echoes into video."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clutterlib.simulate.radar.processes import log_uniform

INTERFERENCE_DB = 90.0  # over the noise, which saturates any receiver


@dataclass(frozen=True)
class TurningRadar:
    """Powers are in units of the receiver's noise. The defaults are those of a ship's X-band radar on a short pulse."""

    beamwidth_deg: float = 1.3  # one way, at half power
    sidelobe_db: float = -26.0  # the nearest ones, one way
    spokes: int = 1024  # in a turn, on average
    spokes_spread: float = 0.0  # the deviation of a turn's length, as a share of it
    turn_s: float = 2.5
    cells: int = 400
    cell_m: float = 7.5
    first_range_m: float = 60.0
    resolution_m: float = 15.0  # the compressed pulse's length at half power
    height_m: float = 20.0
    looks: int = 1  # pulses that are averaged into a spoke, which smooths the noise
    blank_deg: tuple[float, float] | None = None  # clockwise from the bow: where it doesn't transmit
    interference: float = 0.0  # how many spokes of a turn another radar's pulse falls into, on average
    bits: int = 8  # 1 is thresholded video
    logarithmic: bool = True
    knee_db: float = 0.0  # under this, logarithmic video is linear
    full_scale_db: float = 60.0
    stc: float = 0.0  # sensitivity time control: the share, in dB, of the sea's mean level that is taken out
    threshold_db: float = 11.0  # of 1-bit video, over the sea's mean level and the noise

    @classmethod
    def drawn(cls, rng: np.random.Generator, cells: int) -> "TurningRadar":
        beamwidth_deg, resolution_m = log_uniform(rng, 0.7, 4), log_uniform(rng, 7, 40)
        logarithmic, bits = bool(rng.random() < 0.6), int(rng.choice([4, 6, 8, 8, 12, 12, 16]))
        blank_from = rng.uniform(0, 360)
        blank_deg = (blank_from, (blank_from + rng.uniform(10, 90)) % 360)
        return cls(
            beamwidth_deg=beamwidth_deg,
            sidelobe_db=rng.uniform(-32, -20),
            spokes=round(360 / beamwidth_deg * log_uniform(rng, 2, 8)),
            spokes_spread=rng.uniform(0, 0.015) * (rng.random() < 0.5),
            turn_s=rng.uniform(1, 3),
            cells=cells,
            cell_m=resolution_m / log_uniform(rng, 1, 5),
            first_range_m=log_uniform(rng, 60, 1000),
            resolution_m=resolution_m,
            height_m=log_uniform(rng, 5, 50),
            looks=int(rng.choice([1, 1, 2, 4])),
            blank_deg=blank_deg if rng.random() < 0.2 else None,
            interference=log_uniform(rng, 1, 20) * (rng.random() < 0.3),
            bits=bits,
            logarithmic=logarithmic,
            knee_db=rng.uniform(-15, 10),
            # Linear video has little room: the noise must keep a count or two, and the near sea must be turned down.
            full_scale_db=rng.uniform(50, 80) if logarithmic else min(rng.uniform(28, 45), 6 * bits - 3),
            stc=rng.uniform(0, 1) * (rng.random() < 0.3) if logarithmic else rng.uniform(0.7, 1),
        )

    @cached_property
    def range_m(self) -> np.ndarray:
        return self.first_range_m + self.cell_m * np.arange(self.cells)

    @property
    def spokes_a_second(self) -> float:
        return self.spokes / self.turn_s

    @property
    def spokes_a_beam(self) -> float:
        return self.spokes * self.beamwidth_deg / 360

    @property
    def video_type(self) -> type[np.unsignedinteger]:
        return np.uint8 if self.bits <= 8 else np.uint16

    def beam(self, off_deg: np.ndarray) -> np.ndarray:
        """The one-way gain in power, which is the two-way gain in amplitude: a Gaussian lobe, and falling sidelobes."""
        widths = np.abs(off_deg) / self.beamwidth_deg
        main = np.exp(-4 * math.log(2) * np.square(np.minimum(widths, 5)))
        lobes = np.square(np.sin(np.pi * (widths - 1.3))) * (widths > 1.3) * 1.8 / np.maximum(widths, 1.8)
        return np.asarray(main + 10 ** (self.sidelobe_db / 10) * lobes)

    def pulse(self, off_m: np.ndarray) -> np.ndarray:
        """The amplitude of a point's echo, this far from it in range."""
        return np.exp(-2 * math.log(2) * np.square(off_m / self.resolution_m))

    @cached_property
    def pulse_cells(self) -> np.ndarray:
        """The steps from a point's own cell to each cell that its echo reaches."""
        reach = math.ceil(2 * self.resolution_m / self.cell_m)
        return np.arange(-reach, reach + 1)

    def transmits(self, bow_deg: np.ndarray) -> np.ndarray:
        if self.blank_deg is None:
            return np.ones(np.shape(bow_deg), bool)
        first, last = self.blank_deg
        return (bow_deg - first) % 360 >= (last - first) % 360

    def interfere(self, rng: np.random.Generator, power: np.ndarray) -> None:
        """Adds other radars' pulses to `power`, (spokes, cells): each fills part of a spoke, and leaves a tail."""
        for spoke in rng.integers(len(power), size=rng.poisson(self.interference)):
            length_m = log_uniform(rng, 50, 600)
            behind_m = self.range_m - rng.uniform(self.range_m[0] - length_m, self.range_m[-1])
            tail = 30 * np.exp(-np.abs(behind_m / length_m - 1))
            power[spoke] += np.where(behind_m < length_m, 10 ** (INTERFERENCE_DB / 10), tail) * (behind_m > 0)

    def video(self, power: np.ndarray, mean_sea: np.ndarray) -> np.ndarray:
        """Counts, (spokes, cells), from the received `power` and the sea's mean power, both of that shape."""
        if self.bits == 1:
            return np.asarray(power > (1 + mean_sea) * 10 ** (self.threshold_db / 10), np.uint8)
        level = np.sqrt(power * (1 + mean_sea.mean(axis=0)) ** -self.stc)
        full_scale = 10 ** (self.full_scale_db / 20)
        if self.logarithmic:
            knee = 10 ** (self.knee_db / 20)
            level, full_scale = np.log1p(level / knee), math.log1p(full_scale / knee)
        top = 2**self.bits - 1
        return np.asarray(np.minimum(level * (top / full_scale) + 0.5, top), self.video_type)
