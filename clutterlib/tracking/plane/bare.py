"""Linking bare plots, which have only a time, a place and perhaps a strength. All else is found from them."""

import numpy as np
import pyarrow as pa
from scipy.spatial import KDTree
from scipy.stats import rankdata

from clutterlib.errors import UsageError
from clutterlib.storage.schemas import CONTACTS, TRACKS, table_of
from clutterlib.tracking.following import listed
from clutterlib.tracking.joining import Candidate
from clutterlib.tracking.plane.false_contacts import PlaneClutter, least_merit_listed
from clutterlib.tracking.plane.following import PlaneKeeper
from clutterlib.tracking.plane.pieces import SURE, Piece
from clutterlib.tracking.plane.plots import BORROWED, PLOT, PLOT_SHARES, as_points
from clutterlib.tracking.plane.tables import contact_row, track_columns
from clutterlib.tracking.plane.turns import looks_of, turn_s_of
from clutterlib.tracking.tables import Contact, Linked

TRIED_SCATTERS_M = (4.0, 12.0, 36.0)
USUAL_SCATTER_M = 8.0
LEAST_SCATTER_M = 2.0
TRIED_LOOKS = (12, 150)  # the fewest and the most from which the scatter is found,
TRIED_PLOTS = 6000  # and between those, as many as hold so many plots
LONGEST_TURN_S, FEWEST_TIMED = 300.0, 20  # so many different times say how long a turn is
LARGEST_CROWD, CROWD_M = 100, 30.0
SHADOW_SCATTERS = 5.0
SHADOWS_M = (20.0, 45.0)  # the least and the most distance within which two objects give one plot, if plots are exact


class _BareKeeper(PlaneKeeper):
    def __init__(self, plots: np.ndarray, look_s: float, scatter_m: float) -> None:
        super().__init__(look_s, PLOT_SHARES[1])
        self._least_merits.append(least_merit_listed(len(plots)))
        plots["along_m"] = plots["across_m"] = scatter_m
        plots["shadow_m"] = np.maximum(plots["shadow_m"], SHADOW_SCATTERS * scatter_m)
        self.push(plots)
        self.finish()


def link_bare(time_s: np.ndarray, place: np.ndarray, strength: np.ndarray, rows: np.ndarray) -> Linked:
    """Each array is (plots,), in any order. Only a strength may be NaN. `rows` are what `plot` is to say."""
    if not len(time_s):
        return Linked(CONTACTS.empty_table(), TRACKS.empty_table())
    order = np.lexsort((-strength, place.imag, place.real, time_s))
    order = order[np.append(True, (np.diff(time_s[order]) != 0) | (np.diff(place[order]) != 0))]  # without copies
    first_s, middle = time_s[order[0]], np.median(place.real) + 1j * np.median(place.imag)
    plots = np.zeros(len(order), PLOT)
    plots["plot"], plots["clock_s"], plots["place"] = rows[order], time_s[order] - first_s, place[order] - middle
    plots["sight"], plots["score"], plots["strength"] = 1, np.nan, strength[order]
    plots["excess"] = _excess(strength[order])
    look_s = turn_s_of(plots["clock_s"], plots["place"])
    if look_s > LONGEST_TURN_S and len(np.unique(time_s)) > FEWEST_TIMED:
        raise UsageError(
            f"plots: their turns seem to be {look_s:,.0f} s apart, which is no radar's. Give time_s in seconds."
        )
    plots["look"] = looks_of(plots["clock_s"], look_s)
    _check_density(plots)
    plots["shadow_m"] = _shadow_m(plots)
    keeper = _BareKeeper(plots, look_s, _scatter_m(plots, look_s))
    clutter = PlaneClutter(np.array(keeper.merits[0] + [own.merit for own in keeper.objects]), len(plots))
    contacts = listed([Contact(own.plots, clutter.expected_false(own.merit), len(plots)) for own in keeper.objects])
    return _tables(contacts, look_s, first_s, middle)


def _excess(strength: np.ndarray) -> np.ndarray:
    """A strength has no known unit, so only its rank counts. One that is missing is taken to be middling."""
    is_known = np.isfinite(strength)
    if not is_known.any() or not np.ptp(strength[is_known]):
        return np.full(len(strength), np.nan)
    share = np.full(len(strength), 0.5)
    share[is_known] = (rankdata(-strength[is_known]) - 0.5) / is_known.sum()
    return -np.log(share)


def _check_density(plots: np.ndarray) -> None:
    """Each would be tried with all the others, which no memory holds."""
    points = np.column_stack([as_points(plots["place"]), 2 * CROWD_M * plots["look"]])
    crowds = KDTree(points).query_ball_point(points[:: len(points) // 500 + 1], CROWD_M, return_length=True)
    if (crowd := np.quantile(crowds, 0.8)) > LARGEST_CROWD:
        raise UsageError(
            f"plots: many have {crowd:,.0f} others of their turn within {CROWD_M:g} m, which is over {LARGEST_CROWD}. "
            "Give east_m and north_m in metres, time_s in seconds, and one plot for each echo."
        )


def _shadow_m(plots: np.ndarray) -> float:
    """The radar parts no two objects that are much closer than the closest plots of one look."""
    first = plots[:TRIED_PLOTS]
    points = np.column_stack([as_points(first["place"]), 2 * SHADOWS_M[1] * first["look"]])
    apart_m = KDTree(points).query(points, [2])[0]
    return float(np.clip(1.5 * np.quantile(apart_m, 0.05, method="nearest"), *SHADOWS_M))


def _scatter_m(plots: np.ndarray, look_s: float) -> float:
    """The deviation of plots about the sure tracks of the first looks, as linked with the scatter that suits best."""
    looks = np.unique(plots["look"])
    count = np.clip(looks.searchsorted(plots["look"][:TRIED_PLOTS][-1]) + 1, *TRIED_LOOKS)
    first = plots[plots["look"] <= looks[:count][-1]]
    trials = (_BareKeeper(first.copy(), look_s, scatter_m).objects for scatter_m in TRIED_SCATTERS_M)
    sure = max(([own for own in objects if own.merit > SURE] for objects in trials), key=_total_merit)
    if not sure:
        return USUAL_SCATTER_M
    errors_m = np.concatenate([_errors_m(own, look_s) for own in sure])
    return max(float(np.quantile(errors_m, 0.75) / np.sqrt(-2 * np.log(0.25))), LEAST_SCATTER_M)  # by Rayleigh's law


def _total_merit(objects: list[Candidate]) -> float:
    return sum(own.merit - SURE for own in objects)


def _errors_m(candidate: Candidate, look_s: float) -> np.ndarray:
    path = Piece(candidate, look_s).path
    return np.asarray(np.abs(candidate.plots["place"] - path.place[path.seen])[candidate.plots["plot"] != BORROWED])


def _tables(contacts: list[Contact], look_s: float, first_s: float, middle: complex) -> Linked:
    rows, tracks = [], [TRACKS.empty_table()]
    for number, contact in enumerate(contacts, start=1):
        piece = Piece(Candidate(contact.plots, 0), look_s)
        track = track_columns(piece)
        time_s, place = track["clock_s"] + first_s, track["place"] + middle
        track |= {"contact": np.full(len(place), number), "time_s": time_s, "east_m": place.real, "north_m": place.imag}
        tracks.append(table_of(track, TRACKS))
        rarity = dict.fromkeys(("expected_false", "expected_false_in_archive"), contact.expected_false)
        times = {"start_s": time_s[0], "end_s": time_s[-1], "duration_s": np.ptp(time_s)}
        rows.append(contact_row(piece) | rarity | times | {"contact": number, "time_s": time_s[len(time_s) // 2]})
    table = pa.Table.from_pylist(rows, CONTACTS).sort_by("expected_false")
    return Linked(table, pa.concat_tables(tracks).combine_chunks())
