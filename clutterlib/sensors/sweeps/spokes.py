"""What a recording of sweeps holds beside its video: the time, bearing and place of each spoke."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np


class Spokes(NamedTuple):
    """Each is float64 (spokes,)."""

    time_s: np.ndarray  # from the first spoke; it never falls, and jumps where spokes are missing
    azimuth_deg: np.ndarray  # clockwise from true north, with any heading added; it may come in steps
    latitude: np.ndarray  # of the antenna; NaN where it is not known, as is the next
    longitude: np.ndarray

    def part(self, spokes: slice) -> "Spokes":
        return Spokes(*(column[spokes] for column in self))


class TrueTrack(NamedTuple):
    """Where a simulated object was. Each is (times,); east and north are from the radar's first position."""

    time_s: np.ndarray
    east_m: np.ndarray
    north_m: np.ndarray


@dataclass(frozen=True, eq=False)
class Sweeps:
    read_spokes: Callable[[slice], Spokes] = field(repr=False)
    objects: tuple[TrueTrack, ...] | None = None  # of a simulated scene
    turns: object = field(default=None, repr=False)  # its `Turns`, once it is prepared for a scan
