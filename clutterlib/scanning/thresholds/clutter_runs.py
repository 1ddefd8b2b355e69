"""How often clutter forms a run of a given area."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clutterlib.tails import ParetoTail

# What is believed of the tail's Pareto shape before a pool is seen. Simulated seas give 0.02 to 0.14; 0 is exponential.
SHAPE_MEAN = 0.15
SHAPE_DEVIATION = 0.2


@dataclass(frozen=True)
class ClutterRuns:
    """How clutter forms runs of scores above `level`. A run's area is its sum of excesses."""

    level: float
    areas: np.ndarray  # largest first
    per_window: float
    longest: int  # windows; the pool's series are no longer, so it says nothing of longer runs

    def share_above(self, area: float, windows: int = 0) -> float:
        """The share of clutter's runs that are as large as one of this area, which lasts for `windows`."""
        return self._tail.share_above(area * self.longest / max(windows, self.longest))

    @cached_property
    def _tail(self) -> ParetoTail:
        return ParetoTail(self.areas, SHAPE_MEAN, SHAPE_DEVIATION)
