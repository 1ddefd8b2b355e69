"""Linking plots into tracks, one look after another. It knows no sensor: a plot is a point in any number of dimensions.

A path's merit is the log-likelihood ratio of an object on it, against clutter. Evidence is gathered before anything is
detected: each free plot extends the best tentative path that leads to it, as in the Viterbi algorithm. A path whose
merit reaches CONFIRMING becomes a track, and from then on the tracks share out each look's plots by assignment.
"""

import math
from array import array
from bisect import bisect_left
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import logit

from clutterlib.tracking.motion import Motion
from clutterlib.tracking.pairs import best_of_each, pairs_within

SEEN_SHARE = 0.3  # of the looks, in which the faintest object of interest gives a plot
MOST_SEEN_SHARE = 0.9
SEEN_MEMORY = 0.85
CONFIRMING = 2.5  # so low that clutter forms tracks too, which say how rare a merit is
ESTABLISHED = 12.0  # a track that is surely an object's
ABANDONING = -1.5  # a tentative path's merit, or a track's
HIDDEN_COST = 0.1  # of a missed look, while another object hides a track
MOST_MISMATCH = 5.0  # that unlike traits can count against a plot
# A bold plot may as well be a new object's. So only this much of its boldness counts towards a track's claim on it,
# from one that was just seen, and from one that has long been missed.
NEW_OBJECT = (4.0, 0.5)
SENIORITY = 2.4  # that being established adds to a claim
TRAIT_MEMORY, SIGNATURE_MEMORY = 0.6, 0.3
FIRST_WANDER, LEAST_WANDER = 0.6, 0.08
PATIENT_PLOTS = 5  # a path with fewer lasts through a shorter fade, or it would wait for any object that passes
TENTATIVE_PLOTS = 24  # that a tentative path remembers
_TENTATIVE = -1


class Plots(NamedTuple):
    """Each array's last axis is that of the plots, which are in the order of time."""

    number: np.ndarray  # int64, the caller's own
    time: np.ndarray  # in looks; the plots of one look have the same
    position: np.ndarray  # (dimensions, plots), and then any rows that the motion asks for
    variance: np.ndarray  # of the position: (plots,) if it is the same along each axis, or else (dimensions, plots)
    radius: np.ndarray
    shadow: np.ndarray  # the distance within which it hides other objects
    evidence: np.ndarray  # the log-likelihood ratio of its strength, and less the log of the density of clutter's plots
    boldness: np.ndarray  # that ratio alone
    traits: np.ndarray  # (traits, plots), in which one object's plots differ by about 1
    signature: np.ndarray  # complex, or NaN. Unlike a trait, it doesn't change as an object fades

    def take(self, index: np.ndarray) -> "Plots":
        return Plots(*[field.take(index, -1) for field in self])


class Track(NamedTuple):
    plots: np.ndarray  # their numbers, in the order of time
    merit: float


class _Paths(NamedTuple):
    """Tracks and tentative paths. Each array's last axis is that of the paths."""

    state: np.ndarray  # the filter's
    merit: np.ndarray
    peak: np.ndarray  # of the merit
    seen: np.ndarray  # the share of its latest looks that gave it a plot
    radius: np.ndarray
    traits: np.ndarray
    signature: np.ndarray
    wander: np.ndarray  # the mean square by which its signature changes
    track: np.ndarray  # its key in `Linker._tracks`, or _TENTATIVE
    root: np.ndarray  # its first plot. Tentative paths that share any plot share this one
    recent: np.ndarray  # (TENTATIVE_PLOTS, paths): its plots, the latest last, after as many -1 as are needed

    def take(self, index: np.ndarray) -> "_Paths":
        return _Paths(*[field.take(index, -1) for field in self])


class _Pairs(NamedTuple):
    """Each path with each plot in its gate, and what it would become with that plot."""

    path: np.ndarray
    plot: np.ndarray
    state: np.ndarray
    merit: np.ndarray
    mismatch: np.ndarray  # of their traits, as a loss of log-likelihood
    change: np.ndarray  # the squared distance between their signatures, or NaN
    discord: np.ndarray  # the loss for that


@dataclass(slots=True)
class _Growing:
    plots: array
    plots_at_peak: int  # those after them are dropped when it ends
    peak: float

    @property
    def so_far(self) -> Track:
        return Track(np.array(self.plots[: self.plots_at_peak]), self.peak)


class Linker:
    """It holds the numbers of the plots of its live paths, and nothing else of the past."""

    def __init__(
        self, motion: Motion, longest_fade: float, seen_share: float = SEEN_SHARE, confirming: float = CONFIRMING
    ) -> None:
        """A track ends once it has lost as much merit as `longest_fade` looks without a plot would cost."""
        self.motion = motion
        self._seen_share = seen_share
        self._confirming = confirming
        self._miss = math.log(1 - seen_share)
        self._most_loss = -self._miss * longest_fade
        self._paths: _Paths | None = None
        self._time = -math.inf
        self._tracks = dict[int, _Growing]()
        self._ended = list[Track]()

    def push(self, plots: Plots) -> list[Track]:
        """Takes whole looks, all later than the last. Returns the tracks that have ended."""
        if not len(plots.time):
            return []
        plots = plots.take(np.lexsort((plots.position[0], plots.time)))
        born = self._born(plots)
        edges = np.flatnonzero(np.diff(plots.time, prepend=-np.inf, append=np.inf)).tolist()
        for start, stop in pairwise(edges):
            self._look(Plots(*[field[..., start:stop] for field in plots]), born, start)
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

    def claimed_plots(self) -> np.ndarray:
        """The number of the latest plot of each track that is established, and is seldom missed."""
        if not (paths := self._paths):
            return np.empty(0, np.int64)
        return paths.recent[-1, (paths.merit > ESTABLISHED) & (paths.seen > self._seen_share)]

    def live_tracks(self) -> list[Track]:
        """As they would be if they ended now."""
        return [track.so_far for track in self._tracks.values()]

    def forget_before(self, number: int) -> None:
        """Lets go of the tracks' plots that have lower numbers, but for each one's latest."""
        for track in self._tracks.values():
            old = min(bisect_left(track.plots, number), track.plots_at_peak - 1)
            del track.plots[:old]
            track.plots_at_peak -= old

    def _born(self, plots: Plots) -> _Paths:
        """The path that each plot would start."""
        recent = np.full((TENTATIVE_PLOTS, len(plots.time)), -1)
        recent[-1] = plots.number
        state = self.motion.born(plots.position, plots.variance)
        tentative = np.full(len(plots.time), _TENTATIVE)
        same = np.ones(len(plots.time))
        return _Paths(
            state=state,
            merit=plots.boldness,
            peak=plots.boldness,
            seen=self._seen_share * same,
            radius=plots.radius,
            traits=plots.traits,
            signature=plots.signature,
            wander=FIRST_WANDER * same,
            track=tentative,
            root=plots.number,
            recent=recent,
        )

    def _look(self, plots: Plots, born: _Paths, first: int) -> None:
        """`born` has the path that each of `plots` would start, from its index `first` on."""
        looks = float(plots.time[0]) - self._time
        self._time = float(plots.time[0])
        is_free = np.ones(len(plots.time), bool)
        parts = list[_Paths]()
        if self._paths:
            parts += self._advanced(self._paths, looks, plots, is_free)
        parts.append(born.take(first + is_free.nonzero()[0]))
        self._paths = self._confirmed(_Paths(*[np.concatenate(fields, -1) for fields in zip(*parts, strict=True)]))

    def _advanced(self, paths: _Paths, looks: float, plots: Plots, is_free: np.ndarray) -> list[_Paths]:
        """The paths that take no plot in this look, and those that do. It clears `is_free` for the plots they take."""
        if looks > 1.5:  # those between had no plot at all
            paths = self._living(paths._replace(merit=paths.merit + self._miss * (looks - 1)))
        paths = paths._replace(state=self.motion.predicted(paths.state, looks))
        pairs = self._pairs(paths, plots)
        is_track = paths.track[pairs.path] != _TENTATIVE
        assigned = self._assigned(paths, plots, pairs, is_track)
        is_free[pairs.plot[assigned]] = False
        worth = pairs.merit - pairs.mismatch - pairs.discord
        offers = (~is_track & is_free[pairs.plot] & (worth > plots.boldness[pairs.plot])).nonzero()[0]
        chosen = np.concatenate([assigned, offers[best_of_each(pairs.plot[offers], worth[offers])]])
        is_free[pairs.plot[chosen]] = False
        grown = _grown(paths, plots, pairs, chosen)
        self._record(grown, len(assigned))
        takers = pairs.path[assigned]
        merit = paths.merit + self._miss
        merit[self._hidden(paths, plots, takers, pairs.plot[assigned])] -= self._miss * (1 - HIDDEN_COST)
        # A track goes on with its plot alone. A tentative path may also go on without it.
        merit[takers] = np.nan
        return [self._living(paths._replace(merit=merit, seen=SEEN_MEMORY * paths.seen)), grown]

    def _pairs(self, paths: _Paths, plots: Plots) -> _Pairs:
        path, plot = self.motion.gated(paths.state, paths.radius, plots.position, plots.variance, plots.radius)
        # Where a part of a long object fades, its middle moves by as much as its radius changes.
        variance = plots.variance.take(plot, -1) + (plots.radius[plot] - paths.radius[path]) ** 2
        state, log_density = self.motion.updated(paths.state.take(path, -1), plots.position.take(plot, -1), variance)
        merit = paths.merit[path] + math.log(self._seen_share) + log_density + plots.evidence[plot]
        differences = plots.traits.take(plot, -1) - paths.traits.take(path, -1)
        mismatch = np.minimum(0.5 * (differences * differences).sum(axis=0), MOST_MISMATCH)
        change = np.abs(plots.signature[plot] - paths.signature[path]) ** 2
        discord = 2 * np.log1p(np.fmax(change, 0) / (3 * paths.wander[path]))  # Student's t, of 3 degrees of freedom
        return _Pairs(path, plot, state, merit, mismatch, change, discord)

    def _assigned(self, paths: _Paths, plots: Plots, pairs: _Pairs, is_track: np.ndarray) -> np.ndarray:
        """The pairs in which a track gets its plot."""
        merit = paths.merit[pairs.path]
        counted = np.maximum(NEW_OBJECT[0] - (paths.peak[pairs.path] - merit), NEW_OBJECT[1])
        gain = pairs.merit - merit - self._miss - np.maximum(plots.boldness[pairs.plot] - counted, 0)  # over a miss
        # A miss is less likely for a track that is nearly always seen.
        gain += logit(np.clip(paths.seen[pairs.path], self._seen_share, MOST_SEEN_SHARE)) - logit(self._seen_share)
        gain -= pairs.discord
        # One that stays can't be led astray, so it takes a plot whatever its traits.
        doubt = pairs.mismatch * self.motion.chance_of_moving(paths.state)[pairs.path]
        wanted = (is_track & (gain > doubt)).nonzero()[0]
        if len(wanted) < 2:
            return wanted
        claim = gain + MOST_MISMATCH - pairs.mismatch + SENIORITY * np.clip(merit / ESTABLISHED, 0, 2)
        return wanted[_assignment(pairs.path[wanted], pairs.plot[wanted], claim[wanted])]

    def _living(self, paths: _Paths) -> _Paths:
        """Ends the tracks that have lost too much. Paths whose merit is NaN are left out, and don't end."""
        patience = (paths.recent[-PATIENT_PLOTS:] >= 0).sum(axis=0) / PATIENT_PLOTS
        least = np.maximum(paths.peak - patience * self._most_loss, ABANDONING)
        self._end(paths.track[(paths.merit <= least) & (paths.track != _TENTATIVE)].tolist())
        return paths.take((paths.merit > least).nonzero()[0])

    def _hidden(self, paths: _Paths, plots: Plots, takers: np.ndarray, taken: np.ndarray) -> np.ndarray:
        """The established tracks that lie in the shadow of another one's plot."""
        is_established = (paths.peak > ESTABLISHED) & (paths.recent[-PATIENT_PLOTS] >= 0)
        casting = taken[is_established[takers]]
        is_established[takers] = False
        waiting = is_established.nonzero()[0]
        if not (len(waiting) and len(casting)):
            return waiting[:0]
        casting.sort()
        position = self.motion.position(paths.state[..., waiting])
        reach = plots.shadow[casting].max()
        path, plot = pairs_within(position[0] - reach, position[0] + reach, plots.position[0, casting])
        distance = np.linalg.norm(position[:, path] - plots.position[: len(position), casting[plot]], axis=0)
        return np.unique(waiting[path[distance <= plots.shadow[casting[plot]]]])

    def _record(self, grown: _Paths, tracks: int) -> None:
        """The first `tracks` of the paths that have grown are tracks."""
        columns = (values[:tracks].tolist() for values in (grown.track, grown.recent[-1], grown.merit))
        for key, number, merit in zip(*columns, strict=True):
            track = self._tracks[key]
            track.plots.append(number)
            if merit > track.peak:
                track.plots_at_peak, track.peak = len(track.plots), merit

    def _confirmed(self, paths: _Paths) -> _Paths:
        """The best path from each root becomes a track if it has the merit. The others from that root are dropped."""
        is_tentative = paths.track == _TENTATIVE
        ready = (is_tentative & (paths.merit >= self._confirming)).nonzero()[0]
        if not len(ready):
            return paths
        best = ready[best_of_each(paths.root[ready], paths.merit[ready])]
        for index in best.tolist():
            recent = paths.recent[:, index]
            plots = array("q", recent[recent >= 0].tolist())
            paths.track[index] = key = int(paths.root[index])
            self._tracks[key] = _Growing(plots, len(plots), float(paths.merit[index]))
        return paths.take(np.flatnonzero((paths.track != _TENTATIVE) | ~np.isin(paths.root, paths.root[best])))

    def _end(self, keys: list[int]) -> None:
        self._ended += [self._tracks.pop(key).so_far for key in keys]


def _grown(paths: _Paths, plots: Plots, pairs: _Pairs, chosen: np.ndarray) -> _Paths:
    """The path of each chosen pair, with its plot."""
    path, plot, merit = pairs.path[chosen], pairs.plot[chosen], pairs.merit[chosen]
    wander = _blended(paths.wander[path], pairs.change[chosen], TRAIT_MEMORY)
    return _Paths(
        state=pairs.state.take(chosen, -1),
        merit=merit,
        peak=np.maximum(paths.peak[path], merit),
        seen=1 - SEEN_MEMORY * (1 - paths.seen[path]),
        radius=TRAIT_MEMORY * paths.radius[path] + (1 - TRAIT_MEMORY) * plots.radius[plot],
        traits=TRAIT_MEMORY * paths.traits.take(path, -1) + (1 - TRAIT_MEMORY) * plots.traits.take(plot, -1),
        signature=_blended(paths.signature[path], plots.signature[plot], SIGNATURE_MEMORY),
        wander=np.clip(wander, LEAST_WANDER, FIRST_WANDER),
        track=paths.track[path],
        root=paths.root[path],
        recent=np.concatenate([paths.recent[1:].take(path, -1), plots.number[None, plot]]),
    )


def _blended(earlier: np.ndarray, latest: np.ndarray, memory: float) -> np.ndarray:
    """Where one is NaN, it is the other."""
    blend = latest + memory * (earlier - latest)
    return np.where(np.isnan(blend), np.fmax(earlier, latest), blend)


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
