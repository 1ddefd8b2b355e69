"""Boats, floats and ships, and the paths that they and the radar's own platform follow."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clutterlib.simulate.sweeps.sea import unit

MAX_SPEED_MPS = 15.0
# The gamma shape of an echo's power from sweep to sweep.
STEADY, SWERLING_3, SWERLING_1 = 30.0, 2.0, 1.0


class Path(NamedTuple):
    """A line or a circle at a steady speed, from the radar's first position. Arrays of each hold many paths."""

    east_m: float = 0.0  # at time 0, as are the next three
    north_m: float = 0.0
    speed_mps: float = 0.0
    course_deg: float = 0.0  # also where the bow points
    turn_deg_s: float = 0.0  # positive to starboard

    def course_at(self, time_s: np.ndarray) -> np.ndarray:
        return self.course_deg + self.turn_deg_s * time_s

    def at(self, time_s: np.ndarray) -> np.ndarray:
        """East + j north, in metres."""
        chord_m = self.speed_mps * time_s * np.sinc(self.turn_deg_s * time_s / 360)
        return np.asarray(self.east_m + 1j * self.north_m + chord_m * unit(self.course_at(time_s / 2)))


@dataclass(frozen=True)
class Vessel:
    path: Path
    scr_db: float  # its mean peak power over the mean sea and noise, wherever it is
    fading: float = STEADY
    length_m: float = 0.0  # 0 for a point


class Points(NamedTuple):
    """The scatterers of many vessels. One with a length is a row of them, half a pulse apart."""

    paths: Path  # each field is (points, 1), as is the next
    forward_m: np.ndarray  # of its vessel's middle
    vessel: np.ndarray  # (points,), as is the next
    scr: np.ndarray  # a ratio of powers
    fading: np.ndarray  # (vessels,)

    @classmethod
    def of(cls, vessels: Sequence[Vessel], resolution_m: float) -> "Points":
        each_side = np.array([round(vessel.length_m / resolution_m) for vessel in vessels], int)
        owner = np.repeat(np.arange(len(vessels)), 2 * each_side + 1)
        middle = (2 * each_side + 1).cumsum() - each_side - 1
        paths = np.array([vessel.path for vessel in vessels], float).reshape(-1, len(Path._fields))
        scr = 10 ** (np.array([vessel.scr_db for vessel in vessels]) / 10)
        return cls(
            Path(*paths[owner].T[..., None]),
            (np.arange(len(owner)) - middle[owner])[:, None] * resolution_m / 2,
            owner,
            np.where(each_side, scr / 2, scr)[owner],  # two points of a row share a resolution cell
            np.array([vessel.fading for vessel in vessels]),
        )

    def at(self, time_s: np.ndarray) -> np.ndarray:
        """East + j north, (points, times)."""
        return np.asarray(self.paths.at(time_s) + self.forward_m * unit(self.paths.course_at(time_s)))


def draw_small_vessel(rng: np.random.Generator, place_m: complex, scr_db: float) -> Vessel:
    """A float that drifts, one time in four, or else a boat. A third of the boats turn, at up to 1 m/s²."""
    floats = rng.random() < 0.25
    speed_mps = rng.uniform(0, 0.5) if floats else rng.uniform(0.5, MAX_SPEED_MPS)
    turn_deg_s = rng.uniform(-1, 1) * min(6.0, math.degrees(1 / speed_mps)) * (rng.random() < 1 / 3)
    path = Path(place_m.real, place_m.imag, speed_mps, rng.uniform(0, 360), turn_deg_s)
    return Vessel(path, scr_db, (STEADY, STEADY, SWERLING_3, SWERLING_1)[rng.integers(4)])
