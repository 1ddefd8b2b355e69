"""Linking plots into tracks, one look after another. It knows no sensor: a plot is a point in any number of dimensions.

A path's merit is the log-likelihood ratio of an object on it, against clutter. Evidence is gathered before anything is
detected: each free plot extends the best tentative path that leads to it, as in the Viterbi algorithm. A path whose
merit reaches CONFIRMING becomes a track, and from then on the tracks share out each look's plots by assignment.
"""

import math
from array import array
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from clutterlib.tracking.motion import Motion
from clutterlib.tracking.pairs import best_of_each, pairs_within

SEEN_SHARE = 0.4  # of the looks, in which the faintest object of interest gives a plot
CONFIRMING = 2.5  # so low that clutter forms tracks too, which say how rare a merit is
ESTABLISHED = 12.0  # a track that is surely an object's
ABANDONING = -1.5  # a tentative path's merit, or a track's
HIDDEN_COST = 0.1  # of a missed look, while another object hides a track
MOST_MISMATCH = 5.0  # that unlike traits can count against a plot
# A bold plot may as well be a new object's. So only this much of its boldness counts towards a track's claim on it,
# from one that was just seen, and from one that has long been missed.
NEW_OBJECT = (3.0, 0.5)
TRAIT_MEMORY = 0.6
TENTATIVE_PLOTS = 24  # that a tentative path remembers
_MISS = math.log(1 - SEEN_SHARE)
_TENTATIVE = -1


class Plots(NamedTuple):
    """Each array's last axis is that of the plots, which are in the order of time."""

    number: np.ndarray  # int64, the caller's own
    time: np.ndarray  # in looks; the plots of one look have the same
    position: np.ndarray  # (dimensions, plots)
    variance: np.ndarray  # of the position along an axis
    radius: np.ndarray
    shadow: np.ndarray  # the distance within which it hides other objects
    evidence: np.ndarray  # the log-likelihood ratio of its strength, and less the log of the density of clutter's plots
    boldness: np.ndarray  # that ratio alone
    traits: np.ndarray  # (traits, plots), in which one object's plots differ by about 1; NaN where not known

    def take(self, index: np.ndarray) -> "Plots":
        return Plots(*(field[..., index] for field in self))


class Track(NamedTuple):
    plots: np.ndarray  # their numbers, in the order of time
    merit: float


class _Paths(NamedTuple):
    """Tracks and tentative paths. Each array's last axis is that of the paths."""

    state: np.ndarray  # the filter's
    merit: np.ndarray
    peak: np.ndarray  # of the merit
    radius: np.ndarray
    traits: np.ndarray
    track: np.ndarray  # its key in `Linker._tracks`, or _TENTATIVE
    root: np.ndarray  # its first plot. Tentative paths that share any plot share this one
    recent: np.ndarray  # (TENTATIVE_PLOTS, paths): its plots, the latest last, after as many -1 as are needed

    def take(self, index: np.ndarray) -> "_Paths":
        return _Paths(*(field[..., index] for field in self))


@dataclass(slots=True)
class _Growing:
    plots: array
    plots_at_peak: int  # those after them are dropped when it ends
    peak: float


class Linker:
    """It holds the numbers of the plots of its live paths, and nothing else of the past."""

    def __init__(self, motion: Motion, longest_fade: float) -> None:
        """A track ends once it has lost as much merit as `longest_fade` looks without a plot would cost."""
        self.motion = motion
        self._most_loss = -_MISS * longest_fade
        self._paths: _Paths | None = None
        self._time = -math.inf
        self._tracks = dict[int, _Growing]()
        self._ended = list[Track]()

    def push(self, plots: Plots) -> list[Track]:
        """Takes whole looks, all later than the last. Returns the tracks that have ended."""
        plots = plots.take(np.lexsort((plots.position[0], plots.time)))
        born = self._born(plots)
        edges = np.flatnonzero(np.diff(plots.time, prepend=-np.inf, append=np.inf)).tolist()
        for look in (slice(*ends) for ends in pairwise(edges) if len(plots.time)):
            self._look(plots.take(look), born.take(look))  # type: ignore[arg-type]
        ended, self._ended = self._ended, []
        return ended

    def finish(self) -> list[Track]:
        """Ends every track. Plots that are pushed later start afresh."""
        self._end(list(self._tracks))
        self._paths = None
        ended, self._ended = self._ended, []
        return ended

    def held_plots(self) -> np.ndarray:
        """The numbers of all the plots that may still be returned in a track."""
        recent = self._paths.recent.ravel() if self._paths else np.empty(0, np.int64)
        return np.concatenate([recent[recent >= 0], *(np.array(track.plots) for track in self._tracks.values())])

    def _born(self, plots: Plots) -> _Paths:
        """The path that each plot would start."""
        recent = np.full((TENTATIVE_PLOTS, len(plots.time)), -1)
        recent[-1] = plots.number
        state = self.motion.born(plots.position, plots.variance)
        tentative = np.full(len(plots.time), _TENTATIVE)
        return _Paths(
            state, plots.boldness, plots.boldness, plots.radius, plots.traits, tentative, plots.number, recent
        )

    def _look(self, plots: Plots, born: _Paths) -> None:
        looks = plots.time[0] - self._time
        self._time = plots.time[0]
        if self._paths is None:
            paths = born.take(np.arange(len(born.merit)))
        elif looks * -_MISS > self._most_loss / HIDDEN_COST:
            self._end(list(self._tracks))
            paths = born.take(np.arange(len(born.merit)))
        else:
            paths = self._advanced(self._paths, looks, plots, born)
        self._paths = self._confirmed(paths)

    def _advanced(self, paths: _Paths, looks: float, plots: Plots, born: _Paths) -> _Paths:
        """The paths after this look: those that take no plot, those that do, and those that the other plots start."""
        motion = self.motion
        unseen = paths.merit + _MISS * max(looks - 1, 0)  # after the looks that had no plot at all
        paths = paths._replace(state=motion.predicted(paths.state, looks), merit=unseen)
        low, high = motion.gate(paths.state)
        slack = paths.radius + (3 * np.sqrt(plots.variance) + plots.radius).max()
        path, plot = pairs_within(low - slack, high + slack, plots.position[0])
        # Where a part of a long object fades, its middle moves by as much as its radius changes.
        variance = plots.variance[plot] + (plots.radius[plot] - paths.radius[path]) ** 2
        state, log_density = motion.updated(paths.state[..., path], plots.position[:, plot], variance)
        merit = paths.merit[path] + math.log(SEEN_SHARE) + log_density + plots.evidence[plot]
        differences = plots.traits[:, plot] - paths.traits[:, path]
        mismatch = np.minimum(0.5 * np.fmax(differences**2, 0).sum(axis=0), MOST_MISMATCH)
        is_usable = self._is_alive(paths.merit, paths.peak)[path]
        is_track = paths.track[path] != _TENTATIVE

        # What a track gains by the plot, over a miss. One that stays can't be led astray, so it takes any plot.
        counted = np.maximum(NEW_OBJECT[0] - (paths.peak - paths.merit)[path], NEW_OBJECT[1])
        gain = merit - paths.merit[path] - _MISS - np.maximum(plots.boldness[plot] - counted, 0)
        wanted = np.flatnonzero(is_usable & is_track & (gain > mismatch * motion.chance_of_moving(paths.state)[path]))
        claim = gain - mismatch + MOST_MISMATCH + 0.2 * np.minimum(paths.merit[path], 2 * ESTABLISHED)
        assigned = wanted[_assignment(path[wanted], plot[wanted], claim[wanted])]

        is_free = np.ones(len(plots.time), bool)
        is_free[plot[assigned]] = False
        offers = np.flatnonzero(is_usable & ~is_track & is_free[plot] & (merit - mismatch > plots.boldness[plot]))
        extended = offers[best_of_each(plot[offers], (merit - mismatch)[offers])]
        is_free[plot[extended]] = False

        chosen = np.concatenate([assigned, extended])
        grown = _grown(paths.take(path[chosen]), plots.take(plot[chosen]), state[..., chosen], merit[chosen])
        self._record(grown.take(slice(len(assigned))))  # type: ignore[arg-type]
        cost = np.full(len(paths.merit), _MISS)
        cost[self._hidden(paths, plots, path[assigned], plot[assigned])] *= HIDDEN_COST
        coasts = self._is_alive(paths.merit + cost, paths.peak)
        ends = ~coasts & (paths.track != _TENTATIVE)
        coasts[path[assigned]] = ends[path[assigned]] = False
        self._end(paths.track[ends].tolist())
        parts = paths._replace(merit=paths.merit + cost).take(coasts), grown, born.take(is_free)
        return _Paths(*(np.concatenate(fields, axis=-1) for fields in zip(*parts, strict=True)))

    def _is_alive(self, merit: np.ndarray, peak: np.ndarray) -> np.ndarray:
        return merit > np.maximum(peak - self._most_loss, ABANDONING)

    def _hidden(self, paths: _Paths, plots: Plots, takers: np.ndarray, taken: np.ndarray) -> np.ndarray:
        """The established tracks that lie in the shadow of another one's plot."""
        is_established = (paths.peak > ESTABLISHED) & (paths.track != _TENTATIVE)
        casting = np.sort(taken[is_established[takers]])
        is_established[takers] = False
        waiting = np.flatnonzero(is_established)
        if not (len(waiting) and len(casting)):
            return waiting[:0]
        position = self.motion.position(paths.state[..., waiting])
        reach = plots.shadow[casting].max()
        path, plot = pairs_within(position[0] - reach, position[0] + reach, plots.position[0, casting])
        distance = np.linalg.norm(position[:, path] - plots.position[:, casting[plot]], axis=0)
        return np.unique(waiting[path[distance <= plots.shadow[casting[plot]]]])

    def _record(self, grown: _Paths) -> None:
        for key, number, merit in zip(
            grown.track.tolist(), grown.recent[-1].tolist(), grown.merit.tolist(), strict=True
        ):
            track = self._tracks[key]
            track.plots.append(number)
            if merit > track.peak:
                track.plots_at_peak, track.peak = len(track.plots), merit

    def _confirmed(self, paths: _Paths) -> _Paths:
        """The best path from each root becomes a track if it has the merit. The others from that root are dropped."""
        is_tentative = paths.track == _TENTATIVE
        ready = np.flatnonzero(is_tentative & (paths.merit >= CONFIRMING))
        if not len(ready):
            return paths
        best = ready[best_of_each(paths.root[ready], paths.merit[ready])]
        for index in best.tolist():
            recent = paths.recent[:, index]
            plots = array("q", recent[recent >= 0].tolist())
            paths.track[index] = key = int(paths.root[index])
            self._tracks[key] = _Growing(plots, len(plots), float(paths.merit[index]))
        return paths.take((paths.track != _TENTATIVE) | ~np.isin(paths.root, paths.root[best]))

    def _end(self, keys: list[int]) -> None:
        for track in map(self._tracks.pop, keys):
            self._ended.append(Track(np.array(track.plots[: track.plots_at_peak]), track.peak))


def _grown(paths: _Paths, plots: Plots, state: np.ndarray, merit: np.ndarray) -> _Paths:
    """Each path with one more plot."""
    blended = TRAIT_MEMORY * paths.traits + (1 - TRAIT_MEMORY) * plots.traits
    return paths._replace(
        state=state,
        merit=merit,
        peak=np.maximum(paths.peak, merit),
        radius=TRAIT_MEMORY * paths.radius + (1 - TRAIT_MEMORY) * plots.radius,
        traits=np.where(np.isnan(blended), np.fmax(paths.traits, plots.traits), blended),
        recent=np.concatenate([paths.recent[1:], plots.number[None]]),
    )


def _assignment(track: np.ndarray, plot: np.ndarray, claim: np.ndarray) -> np.ndarray:
    """The indices of the pairs that together claim the most, with no track or plot twice. Claims are positive."""
    is_contested = (np.bincount(track)[track] > 1) | (np.bincount(plot)[plot] > 1)
    contested = np.flatnonzero(is_contested)
    if not len(contested):
        return np.arange(len(track))
    row, column = (np.unique(values[contested], return_inverse=True)[1] for values in (track, plot))
    pairs = np.full((row.max() + 1, column.max() + 1), -1)
    pairs[row, column] = contested
    won = pairs[linear_sum_assignment(np.where(pairs < 0, 0, claim[pairs]), maximize=True)]
    return np.concatenate([np.flatnonzero(~is_contested), won[won >= 0]])
