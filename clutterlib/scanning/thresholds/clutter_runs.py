"""How often clutter forms a run of a given area, beyond the largest that a pool has shown."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

TAIL_RUNS = 30
# What is believed of the tail's Pareto shape before a pool is seen. Simulated seas give 0.02 to 0.14; 0 is exponential.
SHAPE_MEAN = 0.15
SHAPE_DEVIATION = 0.2
_SHAPES = np.linspace(0.025, 0.975, 20)[:, None]
_SCALES = np.geomspace(0.03, 30, 40)  # as multiples of the mean excess


@dataclass(frozen=True)
class ClutterRuns:
    """How clutter forms runs of scores above `level`. A run's area is its sum of excesses."""

    level: float
    areas: np.ndarray  # largest first
    per_window: float
    longest: int  # windows; the pool's series are no longer, so it says nothing of longer runs

    def share_above(self, area: float, windows: int = 0) -> float:
        """The share of clutter's runs that are as large as one of this area, which lasts for `windows`.

        Among the largest runs, and beyond them, the excess x over the next largest follows a generalised Pareto law,
        (1 + ξ x / σ)^(−1/ξ). A few runs leave ξ and σ in doubt, so the share is averaged over their posterior.
        That doubt, and not the best fit, decides the share of a run far beyond those seen.
        """
        area *= self.longest / max(windows, self.longest)
        if area <= self.areas[self._tail_runs]:
            return float(np.mean(self.areas >= area))
        scales, weights = self._posterior
        survival = (1 + _SHAPES * (area - self.areas[self._tail_runs]) / scales) ** (-1 / _SHAPES)
        return float((self._tail_runs + 1) / len(self.areas) * np.sum(weights * survival))

    @property
    def _tail_runs(self) -> int:
        return min(TAIL_RUNS, len(self.areas) // 2)

    @cached_property
    def _posterior(self) -> tuple[np.ndarray, np.ndarray]:
        """The scales σ, and the weight of each shape and scale: (shapes, scales)."""
        excesses = self.areas[: self._tail_runs] - self.areas[self._tail_runs]
        if not excesses.any():  # a single run, or equal ones
            excesses = np.array([max(self.areas[0], 1e-6)])
        scales = _SCALES * excesses.mean()
        terms = np.log1p((_SHAPES / scales)[..., None] * excesses).sum(axis=-1)
        log_likelihood = -len(excesses) * np.log(scales) - (1 + 1 / _SHAPES) * terms
        log_prior = -0.5 * ((_SHAPES - SHAPE_MEAN) / SHAPE_DEVIATION) ** 2
        return scales, special.softmax(log_likelihood + log_prior)
