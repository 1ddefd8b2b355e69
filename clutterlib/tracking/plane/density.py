"""The clutter around each plot, from its nearest neighbours in the latest looks."""

from collections import deque

import numpy as np
from scipy.spatial import KDTree

from clutterlib.tracking.plane.plots import as_points

NEIGHBOURS = 24
MOST_LOOKS = 40
ENOUGH_PLOTS = 6000
LEAST_RADIUS_M = 300.0  # that is taken to have been searched where there are too few plots


class ClutterMap:
    """With `ranks`, strengths are not calibrated, as those of blobs aren't. Each is ranked among its neighbours."""

    def __init__(self, *, ranks: bool) -> None:
        self._ranks = ranks
        self._looks = deque[np.ndarray]()  # the plots of each
        self._first_look: int | None = None

    def judge(self, plots: np.ndarray) -> None:
        """Fills in the `log_density` of the next look's plots, and with `ranks` their `excess`."""
        look = int(plots["look"][0])
        if self._first_look is None:
            self._first_look = look
        while self._looks and (
            self._looks[0]["look"][0] <= look - MOST_LOOKS
            or sum(map(len, self._looks)) - len(self._looks[0]) > ENOUGH_PLOTS
        ):
            self._first_look = int(self._looks.popleft()["look"][0]) + 1
        looks = min(look - self._first_look + 1, MOST_LOOKS)
        around = as_points(np.concatenate([own["place"] for own in (plots, *self._looks)]))
        others = min(NEIGHBOURS, len(around) - 1)
        wanted = range(1 if self._ranks else others + 1, others + 2)
        apart_m, nearest = KDTree(around, balanced_tree=False).query(around[: len(plots)], wanted)
        radius_m = np.maximum(apart_m[:, -1], LEAST_RADIUS_M if others < NEIGHBOURS else 1.0)
        plots["log_density"] = np.log(max(others, 1) / (np.pi * radius_m**2 * looks))
        if self._ranks:
            theirs = np.concatenate([own["strength"] for own in (plots, *self._looks)])[nearest]
            plots["excess"] = -np.log(0.5 + 0.5 * np.sign(theirs - plots["strength"][:, None]).mean(axis=1))

    def add(self, plots: np.ndarray) -> None:
        """Those of that look that are no object's, as far as is known."""
        if len(plots):
            self._looks.append(plots)
