"""The density of clutter's plots around each plot, from its nearest neighbours in the latest looks."""

from collections import deque

import numpy as np
from scipy.spatial import KDTree

from clutterlib.tracking.plane.plots import as_points

NEIGHBOURS = 24
MOST_LOOKS = 12  # fewer than NEIGHBOURS, so that an object's own trail can't make it seem to lie in dense clutter
ENOUGH_PLOTS = 6000
LEAST_RADIUS_M = 300.0  # that is taken to have been searched where there are too few plots


class ClutterMap:
    def __init__(self) -> None:
        self._looks = deque[tuple[int, np.ndarray]]()  # each with the places of its plots
        self._first_look: int | None = None

    def log_density(self, look: int, place: np.ndarray) -> np.ndarray:
        """Around each of the plots of the next look, in a square metre and a look."""
        if self._first_look is None:
            self._first_look = look
        while self._looks and (
            self._looks[0][0] <= look - MOST_LOOKS or sum(len(own) for _, own in self._looks) > ENOUGH_PLOTS
        ):
            self._first_look = self._looks.popleft()[0] + 1
        looks = min(look - self._first_look + 1, MOST_LOOKS)
        around = as_points(np.concatenate([place, *(own for _, own in self._looks)]))
        others = min(NEIGHBOURS, len(around) - 1)
        radius_m = KDTree(around, balanced_tree=False).query(around[: len(place)], [others + 1])[0][:, 0]
        radius_m = np.maximum(radius_m, LEAST_RADIUS_M if others < NEIGHBOURS else 1.0)
        return np.log(max(others, 1) / (np.pi * radius_m**2 * looks))

    def add(self, look: int, place: np.ndarray) -> None:
        """The plots of that look that no established track has taken."""
        self._looks.append((look, place))
