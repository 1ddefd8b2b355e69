"""Following objects in the plane, whether its plots are from sweeps or are given bare."""

from itertools import pairwise

import numpy as np

from clutterlib.tracking.following import TrackKeeper
from clutterlib.tracking.joining import Candidate
from clutterlib.tracking.linking import Linker, Track
from clutterlib.tracking.plane.crests import Crests
from clutterlib.tracking.plane.density import ClutterMap
from clutterlib.tracking.plane.joining import objects_among
from clutterlib.tracking.plane.merits import CONFIRMING, SEEN_SHARE, merit_of
from clutterlib.tracking.plane.motion import PlaneMotion
from clutterlib.tracking.plane.plots import PLOT, points_of

SPEED_MPS = 4.5
DRIFT_MPS = 0.15
CRUISING_MPS2 = 0.05
MANOEUVRING_MPS2 = 1.0
GHOST_DENSITY = 0.03  # in the square of a plot's errors. A track then passes through ghosts, and gains nothing
LONGEST_FADE = 12  # looks


class PlaneKeeper(TrackKeeper):
    def __init__(self, look_s: float, plot_share: float, *, ranks: bool = False) -> None:
        speeds = np.array([SPEED_MPS, DRIFT_MPS]) * look_s
        changes = np.array([CRUISING_MPS2, MANOEUVRING_MPS2]) * look_s**1.5
        linker = Linker(PlaneMotion(2, *speeds.tolist(), *changes.tolist()), LONGEST_FADE, SEEN_SHARE, CONFIRMING)
        super().__init__(linker, PLOT, look_s, LONGEST_FADE)
        self._clutter_map = ClutterMap(ranks=ranks)
        self._crests = Crests(look_s)
        self._plot_share = plot_share
        self._now = 0  # the latest look

    def push(self, plots: np.ndarray) -> None:
        for start, stop in pairwise(np.flatnonzero(np.diff(plots["look"], prepend=-1, append=-1)).tolist()):
            self._take_look(plots[start:stop])

    def _take_look(self, plots: np.ndarray) -> None:
        self._number(plots)
        self._link(plots)

    def _link(self, plots: np.ndarray) -> None:
        """The plots of one look, once they are numbered."""
        self._now = int(plots["look"][0])
        self._clutter_map.judge(plots)
        ghosts = plots[plots["is_ghostly"]]
        among_ghosts = np.log(GHOST_DENSITY / (ghosts["along_m"] * ghosts["across_m"]))
        plots["log_density"][plots["is_ghostly"]] = np.maximum(ghosts["log_density"], among_ghosts)
        self._hold(plots)
        self._keep(self._linker.push(points_of(plots, self.look_s)))
        free = plots[~np.isin(plots["number"], self._linker.claimed_plots())]
        self._clutter_map.add(free)
        self._crests.add(self._now, free["place"])

    def _merit(self, track: Track, plots: np.ndarray) -> float:
        return merit_of(track.merit, plots, self._plot_share, self._crests.persistence(plots), self._now)

    def _objects_among(self, tracks: list[Candidate]) -> list[Candidate]:
        return objects_among(tracks, self.look_s)

    def _trimmed(self, plots: np.ndarray) -> np.ndarray:
        return plots
