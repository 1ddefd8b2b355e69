"""A Kalman filter for many paths at once, in any number of dimensions, with three interacting models of motion.

An object stays where it is, cruises, or manoeuvres. Errors along different axes are independent, so each axis has its
own 2 × 2 covariance. Time is counted in looks, and distance in the plots' own unit.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from clutterlib.tracking.pairs import pairs_within

STAYS, CRUISES, MANOEUVRES = range(3)
AT_BIRTH = np.array([0.48, 0.32, 0.2])
SPEEDS_AT_BIRTH = np.array([0, 1, 2.2])  # a few objects are much faster than most
# The chance that an object goes from the row's model to the column's, in one look.
SWITCHES = np.array([[0.996, 0.002, 0.002], [0.002, 0.983, 0.015], [0.015, 0.095, 0.89]])
GATE_DEVIATIONS = 4.0
WEIGHT = -1  # the last field of a state. Its first ones are those of `Motion.parts`


@dataclass(frozen=True)
class Motion:
    """How objects move, as standard deviations. A state is (fields, models, paths)."""

    dimensions: int
    speed: float  # of an object that has been seen once
    drift: float  # of one that stays, in a look
    cruising: float  # the change of speed in a look
    manoeuvring: float

    own_fields: ClassVar = 0  # that a subclass keeps before the weight

    def parts(self, state: np.ndarray) -> list[np.ndarray]:
        """Views of the position, the velocity, and the three terms of their covariance: (dimensions, models, paths)."""
        return [state[part * self.dimensions : (part + 1) * self.dimensions] for part in range(5)]

    def born(self, position: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """The states of objects that have been seen once, at `position`, (dimensions, paths)."""
        state = np.zeros((5 * self.dimensions + self.own_fields + 1, 3, position.shape[-1]))
        place, _, place_variance, _, velocity_variance = self.parts(state)
        place[:] = position[:, None]
        place_variance[:] = variance[..., None, :]
        velocity_variance[:] = (self.speed * SPEEDS_AT_BIRTH[:, None]) ** 2
        state[WEIGHT] = AT_BIRTH[:, None]
        return state

    def predicted(self, state: np.ndarray, looks: float) -> np.ndarray:
        state = self._mixed(state)
        place, velocity, place_variance, covariance, velocity_variance = self.parts(state)
        velocity[:, STAYS] = covariance[:, STAYS] = velocity_variance[:, STAYS] = 0
        place += looks * velocity
        change = np.array([[0], [self.cruising**2], [self.manoeuvring**2]]) * looks
        place_variance += looks * (2 * covariance + looks * (velocity_variance + change / 3))
        place_variance[:, STAYS] += looks * self.drift**2
        covariance += looks * (velocity_variance + change / 2)
        velocity_variance += change
        return state

    def updated(self, state: np.ndarray, position: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Updates each state in place with a plot of its own. Also gives the log of the density of that plot."""
        place, velocity, place_variance, covariance, velocity_variance = self.parts(state)
        error = position[:, None] - place
        spread = place_variance + variance[..., None, :]
        density = np.exp((-0.5 * error**2 / spread).sum(axis=0)) / np.sqrt((2 * np.pi * spread).prod(axis=0))
        weights = state[WEIGHT] * density + 1e-30
        total = weights.sum(axis=0)
        state[WEIGHT] = weights / total
        place_gain, velocity_gain = place_variance / spread, covariance / spread
        place += place_gain * error
        velocity += velocity_gain * error
        velocity_variance -= velocity_gain * covariance
        place_variance *= 1 - place_gain
        covariance *= 1 - place_gain
        return state, np.log(total)

    def position(self, state: np.ndarray) -> np.ndarray:
        """(dimensions, paths)."""
        return (state[: self.dimensions] * state[WEIGHT]).sum(axis=1)

    def gated(
        self, state: np.ndarray, radius: np.ndarray, position: np.ndarray, variance: np.ndarray, plot_radius: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each path with each plot that may be its own, as their indices. The plots rise along the first axis."""
        reach = GATE_DEVIATIONS * np.sqrt(state[2 * self.dimensions])
        slack = radius + (3 * np.sqrt(variance) + plot_radius).max()
        return pairs_within((state[0] - reach).min(axis=0) - slack, (state[0] + reach).max(axis=0) + slack, position[0])

    def chance_of_moving(self, state: np.ndarray) -> np.ndarray:
        return 1 - state[WEIGHT, STAYS]

    def _mixed(self, state: np.ndarray) -> np.ndarray:
        """Each model starts from the mean and the spread of all those that may have switched to it."""
        covariances = slice(2 * self.dimensions, 5 * self.dimensions)
        moments = state.copy()
        moments[covariances] += self._products(state)
        moments[:WEIGHT] *= state[WEIGHT]
        mixed = SWITCHES.T @ moments
        mixed[:WEIGHT] /= mixed[WEIGHT]
        mixed[covariances] -= self._products(mixed)
        return mixed

    def _products(self, state: np.ndarray) -> np.ndarray:
        """Position², position × velocity and velocity²."""
        place, velocity = self.parts(state)[:2]
        return np.concatenate([place * place, place * velocity, velocity * velocity])
