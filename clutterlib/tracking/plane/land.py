"""Land: the echoes that are larger than any ship and stay. It gives a few fixed contacts, and no other."""

from collections import deque

import numpy as np
from scipy.ndimage import maximum_filter1d
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from clutterlib.tracking.joining import Candidate
from clutterlib.tracking.pairs import best_of_each
from clutterlib.tracking.plane.plots import PLOT, as_points

REMEMBERED_LOOKS = 4  # whose extended echoes say where the shore is
SHORE_DEG = 3  # by which a bearing may wander, or land reach beyond its echo
RANGE_STEP = 0.01  # of the log of range
SHORE_STEPS, INLAND_STEPS = 2, 60  # before an extended echo and behind it, where hills and houses show
TILE_M = 400.0  # one plot of each tile and look is counted
ONE_COAST_M = 1100.0  # tiles that are nearer are one contact
LEAST_LOOKS = 20  # for which a tile must show, or else in most of the looks that there were
KEPT_TILES = 5  # one plot is kept for each look and each square of so many tiles a side
LAND_MERIT = 100.0


class Land:
    def __init__(self) -> None:
        self._recent = deque[np.ndarray](maxlen=REMEMBERED_LOOKS)
        self._kept = deque[np.ndarray]()
        self._tiles = dict[complex, int]()  # in how many looks each has shown
        self._looks = 0

    def add(self, pieces: np.ndarray) -> None:
        """The extended plots of the next look, if any."""
        self._looks += 1
        self._recent.append(pieces)
        if len(pieces):
            for tile in np.unique(np.round(pieces["place"] / TILE_M)).tolist():
                self._tiles[tile] = self._tiles.get(tile, 0) + 1
            squares = np.unique(np.round(pieces["place"] / (TILE_M * KEPT_TILES)), return_inverse=True)[1]
            self._kept.append(pieces[best_of_each(squares, pieces["length_m"] * pieces["breadth_m"])])

    def is_ashore(self, plots: np.ndarray) -> np.ndarray:
        """Whether each plot of the latest look lies at the shore, or a little behind it."""
        pieces = np.concatenate(self._recent)
        if not (len(pieces) and len(plots)):
            return np.zeros(len(plots), bool)
        corners = np.outer([-0.5, 0, 0.5], pieces["length_m"])[:, None] + 1j * np.outer(
            [-0.5, 0, 0.5], pieces["breadth_m"]
        )
        sight = (pieces["sight"] + corners * np.exp(1j * np.angle(pieces["sight"]))).ravel()
        (degree, step), (own_degree, own_step) = _polar(sight), _polar(plots["sight"])
        land = np.zeros((360, max(step.max(), own_step.max()) + 1), np.uint8)
        land[degree, step] = 1
        land = maximum_filter1d(land, 2 * SHORE_DEG + 1, 0, mode="wrap")
        steps = SHORE_STEPS + INLAND_STEPS + 1
        land = maximum_filter1d(land, steps, 1, mode="constant", origin=INLAND_STEPS - steps // 2)
        return np.asarray(land[own_degree, own_step] > 0)

    def forget_before(self, clock_s: float) -> None:
        while self._kept and self._kept[0]["clock_s"][0] < clock_s:
            self._kept.popleft()

    def coasts(self) -> list[Candidate]:
        """Each has a plot for each look in which it showed, all at the place where it shows most."""
        least = max(min(LEAST_LOOKS, 0.7 * self._looks), 2)
        tiles = np.array([tile for tile, looks in self._tiles.items() if looks >= least]) * TILE_M
        if not (len(tiles) and self._kept):
            return []
        tree = KDTree(as_points(tiles))
        pairs = tree.query_pairs(ONE_COAST_M, output_type="ndarray")
        coast = connected_components(coo_array((np.ones(len(pairs)), pairs.T), (len(tiles),) * 2), directed=False)[1]
        kept = np.concatenate([np.empty(0, PLOT), *self._kept])
        apart_m, nearest = tree.query(as_points(kept["place"]))
        kept, coast = kept[apart_m < TILE_M], coast[nearest[apart_m < TILE_M]]
        return [Candidate(_at_one_place(kept[coast == own]), LAND_MERIT) for own in np.unique(coast)]


def _polar(sight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    steps = np.log(np.maximum(np.abs(sight) / 20, 1)) / RANGE_STEP
    return np.rint(np.angle(sight, deg=True)).astype(int) % 360, steps.astype(int)


def _at_one_place(plots: np.ndarray) -> np.ndarray:
    _, tile, counts = np.unique(np.round(plots["place"] / TILE_M), return_inverse=True, return_counts=True)
    usual = plots["place"][tile == counts.argmax()]
    place = usual[np.abs(usual - usual.mean()).argmin()]
    plots = plots[best_of_each(plots["look"], -np.abs(plots["place"] - place))]
    shift = place - plots["place"]
    plots["place"] = place
    plots["sight"] += shift
    return plots
