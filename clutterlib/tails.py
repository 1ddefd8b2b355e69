"""How often a sample's law gives a value beyond the largest that the sample has shown."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

TAIL_VALUES = 30
_SHAPES = np.linspace(0.025, 0.975, 20)[:, None]
_SCALES = np.geomspace(0.03, 30, 40)  # as multiples of the mean excess


@dataclass(frozen=True)
class ParetoTail:
    """Among the largest values, and beyond them, the excess x over the next largest follows a generalised Pareto law.

    That is (1 + ξ x / σ)^(−1/ξ), where a shape ξ of 0 is exponential. A few values leave ξ and σ in doubt, so a share
    is averaged over their posterior. That doubt, and not the best fit, decides the share far beyond the sample.
    """

    values: np.ndarray  # largest first
    shape_mean: float  # what is believed of ξ before the sample is seen
    shape_deviation: float

    def share_above(self, value: float) -> float:
        if value <= self.values[self._fitted]:
            return 1 - float(self.values[::-1].searchsorted(value)) / len(self.values)
        scales, weights = self._posterior
        survival = (1 + _SHAPES * (value - self.values[self._fitted]) / scales) ** (-1 / _SHAPES)
        return float((self._fitted + 1) / len(self.values) * np.sum(weights * survival))

    @property
    def _fitted(self) -> int:
        return min(TAIL_VALUES, len(self.values) // 2)

    @cached_property
    def _posterior(self) -> tuple[np.ndarray, np.ndarray]:
        """The scales σ, and the weight of each shape and scale: (shapes, scales)."""
        excesses = self.values[: self._fitted] - self.values[self._fitted]
        if not excesses.any():  # a single value, or equal ones
            excesses = np.array([max(self.values[0], 1e-6)])
        scales = _SCALES * excesses.mean()
        terms = np.log1p((_SHAPES / scales)[..., None] * excesses).sum(axis=-1)
        log_likelihood = -len(excesses) * np.log(scales) - (1 + 1 / _SHAPES) * terms
        log_prior = -0.5 * ((_SHAPES - self.shape_mean) / self.shape_deviation) ** 2
        return scales, special.softmax(log_likelihood + log_prior)
