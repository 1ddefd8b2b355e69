"""Land. It gives a few fixed contacts, and no other.

In thresholded video it is the echoes that are larger than any ship and stay. Raw video is levelled, so there it shows
as a crowd of standing tracks within a wide echo.
"""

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
FEWEST_HIGHLIGHTS, HIGHLIGHTS_APART_M = 4, 400.0  # standing tracks within a wide echo, that show it to be land
AMONG_HIGHLIGHTS_M = 200.0  # a ship is a wide echo too, so only one that is this near is taken for land
FEWEST_HIGHLIGHT_PLOTS = 3  # rain and spikes give briefer tracks
MOST_ASHORE = 0.5  # of a track's plots, unless it passes behind the land:
PASSING_M, PASSING_BREADTHS, PASSING_SEEN = 400.0, 3.0, 0.7  # it goes so far, and is seen in this share of its looks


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

    def coasts(self, highlights: list[Candidate]) -> list[Candidate]:
        """Each has a plot for each look in which it showed, all at one place.

        A coast that is known only by `highlights` is no surer than the best of those.
        """
        peaks = np.concatenate([np.empty(0, PLOT), *(own.plots for own in highlights)])
        merit = max((own.merit for own in highlights), default=LAND_MERIT)
        least = max(min(LEAST_LOOKS, 0.7 * self._looks), FEWEST_HIGHLIGHT_PLOTS)
        tiles = np.array([tile for tile, looks in self._tiles.items() if looks >= least], complex)
        tiles = np.union1d(tiles, np.round(peaks["place"] / TILE_M)) * TILE_M
        if not len(tiles):
            return []
        kept = np.concatenate([peaks, *self._kept])
        apart_m, nearest = KDTree(as_points(tiles)).query(as_points(kept["place"]))
        kept, coast = kept[apart_m < TILE_M], _groups(tiles, ONE_COAST_M)[nearest[apart_m < TILE_M]]
        coasts = (kept[coast == own] for own in np.unique(coast))
        return [
            Candidate(_at_one_place(own), LAND_MERIT if own["is_extended"].sum() >= least else merit) for own in coasts
        ]


def with_shores(tracks: list[Candidate]) -> tuple[list[Candidate], list[Candidate]]:
    """The tracks with the plots marked that lie among the land's highlights, and those highlights."""
    lasting = (own for own in tracks if len(own.plots) >= FEWEST_HIGHLIGHT_PLOTS)
    raised = [own for own in lasting if own.plots["is_raised"].mean() > MOST_ASHORE and not _passes(own.plots)]
    place = np.array([own.plots["place"].mean() for own in raised], complex)
    group = _groups(place, HIGHLIGHTS_APART_M)
    highlights = np.flatnonzero(np.bincount(group)[group] >= FEWEST_HIGHLIGHTS)
    if not len(highlights):
        return tracks, []
    tree = KDTree(as_points(place[highlights]))
    marked = [own._replace(plots=own.plots.copy()) for own in tracks]
    for plots, _ in marked:
        plots["is_ashore"] |= plots["is_raised"] & (tree.query(as_points(plots["place"]))[0] < AMONG_HIGHLIGHTS_M)
    return marked, [raised[index] for index in highlights]


def is_land(plots: np.ndarray) -> bool:
    """Of a track."""
    return bool(plots["is_ashore"].mean() > MOST_ASHORE and not _passes(plots))


def _passes(plots: np.ndarray) -> bool:
    ends = [np.median(end.real) + 1j * np.median(end.imag) for end in (plots["place"][:5], plots["place"][-5:])]
    goes_far = abs(ends[1] - ends[0]) > max(PASSING_M, PASSING_BREADTHS * np.median(plots["breadth_m"]))
    return bool(goes_far and len(plots) > PASSING_SEEN * np.ptp(plots["look"]))


def _groups(place: np.ndarray, apart_m: float) -> np.ndarray:
    """A number for each place, which it shares with those that are nearer than `apart_m`."""
    pairs = KDTree(as_points(place)).query_pairs(apart_m, output_type="ndarray")
    links = coo_array((np.ones(len(pairs)), pairs.T), (len(place), len(place)))
    return np.asarray(connected_components(links, directed=False)[1])


def _polar(sight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    steps = np.log(np.maximum(np.abs(sight) / 20, 1)) / RANGE_STEP
    return np.rint(np.angle(sight, deg=True)).astype(int) % 360, steps.astype(int)


def _at_one_place(plots: np.ndarray) -> np.ndarray:
    """It is the nearest of those where the land shows often."""
    _, tile, counts = np.unique(np.round(plots["place"] / TILE_M), return_inverse=True, return_counts=True)
    nearest = np.where(counts[tile] > counts.max() / 2, np.abs(plots["sight"]), np.inf).argmin()
    usual = plots["place"][tile == tile[nearest]]
    place = usual[np.abs(usual - usual.mean()).argmin()]
    plots = plots[best_of_each(plots["look"], -np.abs(plots["place"] - place))]
    shift = place - plots["place"]
    plots["place"] = place
    plots["sight"] += shift
    return plots
