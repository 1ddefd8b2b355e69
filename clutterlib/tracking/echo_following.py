"""Following a sonar's echoes. One ping can prove an object, so a track is judged by how rare it is in clutter."""

import math

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.special import betaln

from clutterlib.storage.schemas import Summary
from clutterlib.tracking.beam import Beam
from clutterlib.tracking.beam_following import BeamFollower
from clutterlib.tracking.chains import Chain
from clutterlib.tracking.following import listed
from clutterlib.tracking.joining import Candidate
from clutterlib.tracking.linking import Track
from clutterlib.tracking.pairs import best_of_each
from clutterlib.tracking.tables import Contact

LEAST_REACH_GATES = 3  # in which a track's next plot is sought
TOUCHING_GATES = 2
AROUND_PLOTS = 5  # whose skirts together are an object's outline at one time
LEAST_INSIDE_SHARE = 0.5


class EchoFollower(BeamFollower):
    """A track's merit is its rarity: −ln of how many as good clutter would give, for each window."""

    def __init__(self, beam: Beam) -> None:
        super().__init__(beam)
        self._persistences = list[float]()  # by recording

    def begin_recording(self, row: Summary) -> None:
        self._least_merits.append(math.log(max(row["looks"], 1)))
        self._persistences.append(row["persistence"] or 0.0)

    def contacts(self, chain: Chain) -> list[Contact]:
        contacts = []
        for plots, merit in self.objects:
            looks = Chain(chain.rows[plots["recording"][0] : plots["recording"][-1] + 1]).looks
            contacts.append(Contact(plots, looks * math.exp(-merit), looks))
        return listed(contacts)

    def _merit(self, track: Track, plots: np.ndarray) -> float:
        return rarity(plots, self._beam.look_s, self._persistences[plots["recording"][0]])

    def _objects_among(self, tracks: list[Candidate]) -> list[Candidate]:
        """A track is a part of a longer one in whose outline it lies, or goes on from one that ends where it begins."""
        if not tracks:
            return []
        tracks = sorted(tracks, key=lambda track: -len(track.plots))
        fade_s = (self._beam.longest_fade + 0.5) * self._beam.look_s
        start, end = np.array([track.plots["clock_s"][[0, -1]] for track in tracks]).T
        near = np.array([track.plots["near_skirt_cell"].min() for track in tracks]) - TOUCHING_GATES
        far = np.array([track.plots["far_skirt_cell"].max() for track in tracks]) + TOUCHING_GATES
        groups = DisjointSet(range(len(tracks)))
        for index, (plots, _) in enumerate(tracks):
            meets = (start[:index] < end[index] + fade_s) & (start[index] < end[:index] + fade_s)
            for other in np.flatnonzero(meets & (near[:index] < far[index]) & (near[index] < far[:index])).tolist():
                if not groups.connected(index, other) and _belongs_to(plots, tracks[other].plots, fade_s):
                    groups.merge(index, other)
        return [_joined([tracks[index] for index in group]) for group in groups.subsets()]


def rarity(plots: np.ndarray, look_s: float, persistence: float) -> float:
    """By whichever number k of its strongest plots is the least likely.

    Clutter gives a plot as strong as the k-th with the chance p. Another follows because clutter persists, or by
    chance in one of the gates and pings that were searched. The factor e counts the ways to space them.
    """
    strengths = np.sort(plots["strength"].astype(float))[::-1]
    if len(plots) == 1:
        return float(strengths[0] - math.log(2))
    pings = np.diff(plots["clock_s"]) / look_s
    speeds = np.diff(plots["cell"]) / pings
    reach = LEAST_REACH_GATES + 2 * np.median(np.abs(np.diff(speeds, prepend=speeds[0])))
    others = np.arange(len(plots))
    steps = np.maximum(others, 1)
    follows = _persisting(persistence, steps) + math.e * reach * pings.sum() / steps * np.exp(-strengths)
    choices = np.where(others > 0, 4 * (1 + 2 * abs(np.median(speeds))), 2)  # of k, and of a speed
    return float(np.max(strengths - others * np.log(np.minimum(follows, 1)) - np.log(choices)))


def _persisting(persistence: float, steps: np.ndarray) -> np.ndarray:
    """The chance for each step, in a run of so many. Some glints last far longer than most, so it has a beta law."""
    shapes = 1 / (1 - persistence), 1 / persistence
    return np.exp((betaln(shapes[0] + steps, shapes[1]) - betaln(*shapes)) / steps)


def _belongs_to(plots: np.ndarray, host: np.ndarray, fade_s: float) -> bool:
    """Only the plots that are near the host's time count. Objects that cross lie together in few of those."""
    clock_s = plots["clock_s"]
    plots = plots[(clock_s > host["clock_s"][0] - fade_s) & (clock_s < host["clock_s"][-1] + fade_s)]
    if not len(plots) or (plots["is_second_line"].mean() > 0.5 and not _is_glint_in_tail(plots, host)):
        return False
    around = host["clock_s"].searchsorted(plots["clock_s"])[:, None] + np.arange(AROUND_PLOTS) - AROUND_PLOTS // 2
    near = host["near_skirt_cell"].take(around, mode="clip").min(axis=1) - TOUCHING_GATES
    far = host["far_skirt_cell"].take(around, mode="clip").max(axis=1) + TOUCHING_GATES
    return bool(np.mean((plots["cell"] >= near) & (plots["cell"] <= far)) >= LEAST_INSIDE_SHARE)


def _is_glint_in_tail(plots: np.ndarray, host: np.ndarray) -> bool:
    is_behind = plots["cell"][0] > np.interp(plots["clock_s"][0], host["clock_s"], host["cell"])
    return bool(is_behind and len(plots) <= 2 and len(host) > AROUND_PLOTS)


def _joined(parts: list[Candidate]) -> Candidate:
    """It has the strongest plot of each ping, with the skirts of them all."""
    if len(parts) == 1:
        return parts[0]
    plots = np.sort(np.concatenate([part.plots for part in parts]), order="number")
    _, firsts, ping = np.unique(plots["clock_s"], return_index=True, return_inverse=True)
    whole = plots[best_of_each(ping, plots["score"])]
    whole["near_skirt_cell"] = np.minimum.reduceat(plots["near_skirt_cell"], firsts)
    whole["far_skirt_cell"] = np.maximum.reduceat(plots["far_skirt_cell"], firsts)
    return Candidate(whole, max(part.merit for part in parts))
