"""How many tracks of a given merit clutter alone would form, judged by the weaker tracks of the same recordings."""

from typing import Protocol

import numpy as np

from clutterlib.tails import ParetoTail
from clutterlib.tracking.linking import CONFIRMING

# What is believed before a recording is seen. It counts for as much as this many of the recording's own tracks.
PRIOR_TRACKS = 32
TRACKS_A_LOOK = 0.002  # for each cell
MEAN_EXCESS = 1.35  # of their merits over CONFIRMING
SHAPE_MEAN = 0.0
SHAPE_DEVIATION = 0.05
SPIKE_LOOKS = 1.9  # the merits of tracks that last for so long have a Pareto shape of 1
NOT_CLUTTER = 0.02  # expected false; from the weakest such track up, none is taken as a sample of the clutter
_PRIOR_EXCESSES = -MEAN_EXCESS * np.log((np.arange(PRIOR_TRACKS) + 0.5) / PRIOR_TRACKS)


def tempered(merit: float, looks: float) -> float:
    """A brief track may be a sea spike, whose merits have a heavy tail. This gives them the tail of longer ones."""
    shape = (SPIKE_LOOKS / looks) ** 2
    return CONFIRMING + MEAN_EXCESS / shape * float(np.log1p(shape * (merit - CONFIRMING) / MEAN_EXCESS))


def least_merit_listed(looks: float) -> float:
    """No track with less merit is rarer than one in this many looks at a cell, however mild the clutter is."""
    return CONFIRMING + float(np.log(max(looks * TRACKS_A_LOOK / 4, 1)))


class Clutter(Protocol):
    def expected_false(self, merit: float) -> float: ...


class ClutterTracks:
    """`merits` are those of all the tracks, objects' too, that were formed in `looks` looks at a cell."""

    def __init__(self, merits: np.ndarray, looks: float) -> None:
        self._looks = looks
        self._excesses = np.sort(merits) - CONFIRMING
        self._tails = dict[int, ParetoTail]()
        self._clutter_tracks = len(merits)
        # Only a merit that would be rare in mild clutter can be an object's.
        first = self._excesses.searchsorted(least_merit_listed(looks / NOT_CLUTTER) - CONFIRMING)
        for weaker in range(first, len(merits)):
            if self._expected(self._excesses[weaker], weaker) < NOT_CLUTTER:
                self._clutter_tracks = weaker
                break

    def expected_false(self, merit: float) -> float:
        excess = merit - CONFIRMING
        return self._expected(excess, min(int(self._excesses.searchsorted(excess)), self._clutter_tracks))

    def _expected(self, excess: float, weaker: int) -> float:
        """Judged by so many of the weakest tracks."""
        if weaker not in self._tails:
            sample = np.sort(np.concatenate([self._excesses[:weaker], _PRIOR_EXCESSES]))[::-1]
            self._tails[weaker] = ParetoTail(sample, SHAPE_MEAN, SHAPE_DEVIATION)
        tracks_a_look = (weaker + PRIOR_TRACKS) / (self._looks + PRIOR_TRACKS / TRACKS_A_LOOK)
        return self._looks * tracks_a_look * self._tails[weaker].share_above(excess)
