"""The Kalman filter for a rotating radar, whose plots are surer along range than across it, and each have own times."""

from dataclasses import dataclass
from itertools import chain
from typing import ClassVar

import numpy as np
from scipy.spatial import KDTree

from clutterlib.tracking.motion import WEIGHT, Motion

GATE_DEVIATIONS = 3.5
SCATTER_MEMORY = 0.88
SCATTERS = (0.5, 16.0)  # the least and the most by which a path multiplies its plots' variances
MOST_SURPRISE = 6.0  # squared deviations, that one plot counts for in that
_ANGLE, _TIME, _VARIANCE, _SCATTER = 10, 11, 12, slice(13, 15)


@dataclass(frozen=True)
class PlaneMotion(Motion):
    """A plot's `position` has four rows: east, north, the angle from east to its line of sight, and its time in looks.

    Its two variances are along that line and across it. A state is held in the axes, and at the time, of its latest
    plot. Each path also learns how much its own plots scatter, as a ship's do far more than a buoy's.
    """

    own_fields: ClassVar = 5

    def born(self, position: np.ndarray, variance: np.ndarray) -> np.ndarray:
        state = super().born(_turned(position[:2], position[2]), variance)
        state[_ANGLE], state[_TIME], state[_VARIANCE], state[_SCATTER] = *position[2:], variance.max(axis=0), 1
        return state

    def predicted(self, state: np.ndarray, looks: float) -> np.ndarray:
        state = super().predicted(state, looks)
        state[_TIME] += looks
        return state

    def updated(self, state: np.ndarray, position: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self._carry(state, position[2] - state[_ANGLE, 0], position[3] - state[_TIME, 0])
        measured = _turned(position[:2], position[2])
        scatter = state[_SCATTER, 0].copy()
        place, _, place_variance, _, _ = self.parts(state)
        surprises = (measured[:, None] - place) ** 2 / (place_variance + (scatter * variance)[:, None])
        state, log_density = super().updated(state, measured, scatter * variance)
        surprise = np.minimum((surprises * state[WEIGHT]).sum(axis=1), MOST_SURPRISE)
        state[_SCATTER] = np.clip(scatter * (SCATTER_MEMORY + (1 - SCATTER_MEMORY) * surprise), *SCATTERS)[:, None]
        state[_ANGLE], state[_TIME], state[_VARIANCE] = *position[2:], (scatter * variance).max(axis=0)
        return state, log_density

    def position(self, state: np.ndarray) -> np.ndarray:
        return _turned(super().position(state), -state[_ANGLE, 0])

    def gated(
        self, state: np.ndarray, radius: np.ndarray, position: np.ndarray, variance: np.ndarray, plot_radius: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        _, velocity, place_variance, _, _ = self.parts(state)
        reach = GATE_DEVIATIONS * np.sqrt(place_variance.max(axis=(0, 1)) + state[_VARIANCE, 0])
        # An object that crosses the bearing at which turns begin is seen a whole look sooner or later.
        reach += radius + np.hypot(*(velocity * state[WEIGHT]).sum(axis=1))
        near = KDTree(position[:2].T).query_ball_point(self.position(state).T, reach, return_sorted=False)
        path = np.arange(len(near)).repeat(np.fromiter(map(len, near), int, len(near)))
        return path, np.fromiter(chain.from_iterable(near), int, len(path))

    def _carry(self, state: np.ndarray, angle: np.ndarray, looks: np.ndarray) -> None:
        """Turns each state's axes by its `angle`, and moves it on by its `looks`, which may be negative."""
        place, velocity, place_variance, covariance, velocity_variance = self.parts(state)
        place[:], velocity[:] = _turned(place, angle), _turned(velocity, angle)
        exchanged = np.sin(angle) ** 2
        for term in (place_variance, covariance, velocity_variance):
            term += exchanged * (term[::-1] - term)
        place += looks * velocity
        place_variance += looks * (2 * covariance + looks * velocity_variance)
        covariance += looks * velocity_variance


def _turned(vectors: np.ndarray, angle: np.ndarray) -> np.ndarray:
    """(2, …, paths), in axes that are turned anticlockwise by `angle`, in radians."""
    cosine, sine = np.cos(angle), np.sin(angle)
    return np.array([cosine * vectors[0] + sine * vectors[1], cosine * vectors[1] - sine * vectors[0]])
