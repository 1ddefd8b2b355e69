"""A Kalman filter for many paths at once, in any number of dimensions, with three interacting models of motion.

An object stays where it is, cruises, or manoeuvres. Its uncertainty is the same along every axis, so one 2 × 2
covariance serves them all. Time is counted in looks, and distance in the plots' own unit.
"""

from dataclasses import dataclass

import numpy as np

STAYS, CRUISES, MANOEUVRES = range(3)
AT_BIRTH = np.array([0.48, 0.32, 0.2])
SPEEDS_AT_BIRTH = np.array([0, 1, 2.2])  # a few objects are much faster than most
# The chance that an object goes from the row's model to the column's, in one look.
SWITCHES = np.array([[0.996, 0.002, 0.002], [0.002, 0.983, 0.015], [0.015, 0.095, 0.89]])
GATE_DEVIATIONS = 4.0
# The last fields of a state. Its first ones are the position and then the velocity, along each axis.
_POSITION_VARIANCE, _COVARIANCE, _VELOCITY_VARIANCE, _WEIGHT = range(-4, 0)


@dataclass(frozen=True)
class Motion:
    """How objects move, as standard deviations. A state is (fields, models, paths)."""

    dimensions: int
    speed: float  # of an object that has been seen once
    drift: float  # of one that stays, in a look
    cruising: float  # the change of speed in a look
    manoeuvring: float

    def born(self, position: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """The states of objects that have been seen once, at `position`, (dimensions, paths)."""
        state = np.zeros((2 * self.dimensions + 4, 3, len(variance)))
        state[: self.dimensions] = position[:, None]
        state[_POSITION_VARIANCE] = variance
        state[_VELOCITY_VARIANCE] = (self.speed * SPEEDS_AT_BIRTH[:, None]) ** 2
        state[_WEIGHT] = AT_BIRTH[:, None]
        return state

    def predicted(self, state: np.ndarray, looks: float) -> np.ndarray:
        state = self._mixed(state)
        position, velocity = self._means(state)
        velocity[:, STAYS] = 0
        state[_COVARIANCE:_WEIGHT, STAYS] = 0
        position += looks * velocity
        change = np.array([[0], [self.cruising**2], [self.manoeuvring**2]]) * looks
        state[_POSITION_VARIANCE] += looks * (2 * state[_COVARIANCE] + looks * (state[_VELOCITY_VARIANCE] + change / 3))
        state[_POSITION_VARIANCE, STAYS] += looks * self.drift**2
        state[_COVARIANCE] += looks * (state[_VELOCITY_VARIANCE] + change / 2)
        state[_VELOCITY_VARIANCE] += change
        return state

    def updated(self, state: np.ndarray, position: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Updates each state in place with a plot of its own. Also gives the log of the density of that plot."""
        expected, velocity = self._means(state)
        error = position[:, None] - expected
        spread = state[_POSITION_VARIANCE] + variance
        density = np.exp(-0.5 * (error**2).sum(axis=0) / spread) / (2 * np.pi * spread) ** (self.dimensions / 2)
        weights = state[_WEIGHT] * density + 1e-30
        total = weights.sum(axis=0)
        state[_WEIGHT] = weights / total
        position_gain, velocity_gain = state[_POSITION_VARIANCE:_VELOCITY_VARIANCE] / spread
        expected += position_gain * error
        velocity += velocity_gain * error
        state[_VELOCITY_VARIANCE] -= velocity_gain * state[_COVARIANCE]
        state[_POSITION_VARIANCE:_VELOCITY_VARIANCE] *= 1 - position_gain
        return state, np.log(total)

    def position(self, state: np.ndarray) -> np.ndarray:
        """(dimensions, paths)."""
        return (state[: self.dimensions] * state[_WEIGHT]).sum(axis=1)

    def gate(self, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest place on the first axis at which each object may be."""
        reach = GATE_DEVIATIONS * np.sqrt(state[_POSITION_VARIANCE])
        return (state[0] - reach).min(axis=0), (state[0] + reach).max(axis=0)

    def chance_of_moving(self, state: np.ndarray) -> np.ndarray:
        return 1 - state[_WEIGHT, STAYS]

    def _means(self, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Views of the position and the velocity, each (dimensions, models, paths)."""
        return state[: self.dimensions], state[self.dimensions : 2 * self.dimensions]

    def _mixed(self, state: np.ndarray) -> np.ndarray:
        """Each model starts from the mean and the spread of all those that may have switched to it."""
        moments = state.copy()
        moments[_POSITION_VARIANCE:_WEIGHT] += self._products(state)
        moments[:_WEIGHT] *= state[_WEIGHT]
        mixed = SWITCHES.T @ moments
        mixed[:_WEIGHT] /= mixed[_WEIGHT]
        mixed[_POSITION_VARIANCE:_WEIGHT] -= self._products(mixed)
        return mixed

    def _products(self, state: np.ndarray) -> np.ndarray:
        """Position², position × velocity and velocity², as their means over the axes."""
        means = state[: 2 * self.dimensions].reshape(2, self.dimensions, *state.shape[1:])
        return np.add.reduce(means.take([0, 0, 1], 0) * means.take([0, 1, 1], 0), axis=1) / self.dimensions
