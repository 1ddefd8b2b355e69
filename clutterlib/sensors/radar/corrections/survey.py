"""What the receiver adds to the samples, in each polarisation and block of time."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from clutterlib.sensors.radar.corrections import line_tracking
from clutterlib.sensors.radar.corrections.range_profiles import Profile, SplineProfile
from clutterlib.sensors.radar.corrections.reach import reach
from clutterlib.sensors.recording import Polarisation, Recording


@dataclass
class Line:
    """DC, or one line of hum, over one block."""

    hz: float
    knots: list[complex]  # its size and phase in the file's own units, every quarter of a second
    # The phase in radians that the mains' changing frequency adds, at each knot.
    wander: list[float] = field(default_factory=list)
    gain: Profile | None = None  # by which each cell's differs from the knots
    mean: Profile | SplineProfile | None = None  # each cell's mean DC, which takes the place of the knots' own

    def steady(self, cells: np.ndarray) -> np.ndarray:
        """The part that never changes, (cells,). It may be far larger than the echo, so it is kept apart."""
        if self.mean:
            return self.mean.at(cells)
        return np.full(len(cells), 0 if self.hz else np.mean(self.knots), complex)

    def changing(self, block_pulses: int, prf: float, wanted: range) -> np.ndarray:
        """The rest, before its gain, at the `wanted` pulses of its block: (pulses,)."""
        knots = np.array(self.knots)
        if not self.hz:
            knots -= knots.mean()
        return line_tracking.line_at(self.hz, knots, block_pulses, prf, wanted, self.wander)


@dataclass
class Block:
    """One polarisation, measured from pulse `start` up to `stop`. Where two overlap, the earlier one holds."""

    pol: Polarisation
    start: int
    stop: int
    zeros_are_dropouts: bool
    shared: list[Line] = field(default_factory=list)
    own: dict[int, list[Line]] = field(default_factory=dict)  # by cell, where too few cells agree on a DC to share one
    gain: float = 1.0  # of I over Q
    sine: float = 0.0  # of the phase error
    echo_rms: float = 0.0  # of a typical cell, to judge the offsets by
    quiet_rms: float = 0.0  # of the quieter cells in their quiet moments
    count: float = 0.0  # one step of the converter

    @property
    def shares_dc(self) -> bool:
        return bool(self.shared) and not any(line.hz == 0 for lines in self.own.values() for line in lines)

    @property
    def lines(self) -> list[Line]:
        return [*self.shared, *(line for lines in self.own.values() for line in lines)]

    def steady(self, cells: np.ndarray) -> np.ndarray:
        """The mean DC of each of these cells, (cells,)."""
        total = sum((line.steady(cells) for line in self.shared), np.zeros(len(cells), complex))
        for row, cell in enumerate(cells.tolist()):
            for line in self.own.get(cell, ()):
                total[row : row + 1] += line.steady(cells[row : row + 1])
        return total

    def changing(self, lines: Sequence[Line], prf: float, pulses: slice) -> np.ndarray:
        """The drift and hum of some of its lines, (pulses,), at the recording's `pulses`, which lie in this block."""
        wanted = range(pulses.start - self.start, pulses.stop - self.start)
        first, *others = (line.changing(self.stop - self.start, prf, wanted) for line in lines)
        return sum(others, first)


@dataclass
class Survey:
    """Small enough to travel with every tile, so that no tile needs to see another."""

    blocks: list[Block]

    def covering(self, pols: Sequence[Polarisation], pulses: slice) -> "Survey":
        return Survey([b for b in self.blocks if b.pol in pols and b.start < pulses.stop and b.stop > pulses.start])


def with_margin(recording: Recording, pulses: slice) -> slice:
    """The pulses that must be read, and surveyed, to correct `pulses`."""
    margin = reach(recording.prf)
    return slice(max(pulses.start - margin, 0), min(pulses.stop + margin, recording.pulses))
