"""Following objects: a follower feeds the linker, and keeps the plots of the tracks that may be objects."""

from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Sequence
from functools import cache

import numpy as np
import pyarrow as pa

from clutterlib.sensors.recording import Position
from clutterlib.storage.schemas import Summary
from clutterlib.tracking.chains import Chain
from clutterlib.tracking.false_contacts import Clutter
from clutterlib.tracking.joining import Candidate
from clutterlib.tracking.linking import Linker, Track
from clutterlib.tracking.tables import Contact, Linked

MOST_EXPECTED_FALSE = 1.0  # of a contact that is listed


class TrackKeeper(ABC):
    """A subclass fits it to one geometry. Of the tracks that are too weak to be listed, it keeps only the merits.

    Plots are structured arrays that have at least `number`, `recording`, `plot`, `clock_s` and `time_s`.
    """

    def __init__(self, linker: Linker, plot_type: np.dtype, look_s: float, longest_fade: int) -> None:
        self.look_s = look_s
        self.longest_fade = longest_fade  # looks
        self.objects = list[Candidate]()
        self.merits = defaultdict[int, list[float]](list)  # by the recording in which the track begins
        self._tracks = list[Candidate]()
        self._least_merits = list[float]()  # by recording
        self._linker = linker
        self._store = self._held = np.empty(0, plot_type)  # `_held` is the part of `_store` that is filled
        self._pushed = 0
        self._firsts = deque[tuple[float, int]]()  # for a stream: the time of each step, and its first plot's number

    @abstractmethod
    def push(self, plots: np.ndarray) -> None:
        """Takes whole looks."""

    @abstractmethod
    def _merit(self, track: Track, plots: np.ndarray) -> float: ...

    @abstractmethod
    def _objects_among(self, tracks: list[Candidate]) -> list[Candidate]: ...

    @abstractmethod
    def _trimmed(self, plots: np.ndarray) -> np.ndarray:
        """A track's plots, without the clutter at its ends."""

    def finish(self) -> None:
        """Ends all tracks."""
        self._keep(self._linker.finish())
        self.objects += self._objects_among(self._tracks)
        self._tracks = []

    def _number(self, plots: np.ndarray) -> None:
        plots["number"] = self._pushed + np.arange(len(plots))
        self._pushed += len(plots)

    def _hold(self, plots: np.ndarray) -> None:
        """Plots that no path holds are let go only when the store is full, so a long track is seldom copied."""
        count = len(self._held) + len(plots)
        if count > len(self._store):
            kept = self._rows(np.unique(self._linker.held_plots()))
            count = len(kept) + len(plots)
            self._store = np.empty(2 * count, plots.dtype)
            self._store[: len(kept)] = kept
        self._held = self._store[:count]
        self._held[-len(plots) :] = plots

    def _rows(self, numbers: np.ndarray) -> np.ndarray:
        return self._held[self._held["number"].searchsorted(numbers)]

    def _keep(self, tracks: list[Track]) -> None:
        for track in tracks:
            plots = self._rows(track.plots)
            recording = int(plots["recording"][0])
            merit = self._merit(track, plots)
            if merit < self._least_merits[recording]:
                self.merits[recording].append(merit)
            else:
                self._tracks.append(Candidate(self._trimmed(plots), merit))


class Follower(TrackKeeper):
    """It follows a chain of recordings, or a stream, and makes contacts of the objects."""

    read_columns: Sequence[str]  # of the table of plots

    @abstractmethod
    def begin_recording(self, row: Summary) -> None:
        """Before the plots of each of the chain's recordings. It adds to `_least_merits`."""

    @abstractmethod
    def plots_in(self, table: pa.Table) -> np.ndarray:
        """From rows of the latest recording's plots. The caller fills in `recording`, `plot` and `clock_s`."""

    @abstractmethod
    def places(self, row: Summary) -> int:
        """What one look at the whole scene adds to a row's `looks`."""

    @abstractmethod
    def clutter(self, merits: np.ndarray, looks: float) -> Clutter:
        """From the merits of all the tracks that were formed in so many looks at a place."""

    @abstractmethod
    def tables(self, contacts: list[Contact], chain: Chain, position: Position | None) -> Linked: ...

    def expected_false(self, candidate: Candidate, clutter: Clutter, times: float = 1.0) -> float:
        """In so many `times` the looks that formed the clutter's tracks."""
        return float(times * clutter.expected_false(candidate.merit))

    def contacts(self, chain: Chain) -> list[Contact]:
        """After `finish`: the objects that are rare enough to list, in the order in which they begin."""
        for plots, merit in self.objects:
            self.merits[int(plots["recording"][0])].append(merit)

        @cache
        def clutter_of(first: int, last: int) -> tuple[Clutter, int]:
            looks = Chain(chain.rows[first : last + 1]).looks
            return self.clutter(np.concatenate([self.merits[index] for index in range(first, last + 1)]), looks), looks

        contacts = []
        for candidate in self.objects:
            clutter, looks = clutter_of(*candidate.plots["recording"][[0, -1]].tolist())
            contacts.append(Contact(candidate.plots, self.expected_false(candidate, clutter), looks))
        return listed(contacts)

    def forget_before(self, clock_s: float, now_s: float) -> None:
        """For a stream, before each step."""
        self._firsts.append((now_s, self._pushed))
        while self._firsts[0][0] < clock_s:
            self._linker.forget_before(self._firsts.popleft()[1])
        kept = (track._replace(plots=track.plots[track.plots["clock_s"] >= clock_s]) for track in self._tracks)
        self._tracks = [track for track in kept if len(track.plots)]

    def so_far(self) -> tuple[list[Candidate], np.ndarray]:
        """The objects as they would be if a stream ended now, and the plots of the tracks that may go on."""
        least = self._least_merits[0]
        live = [(track, self._rows(track.plots)) for track in self._linker.live_tracks() if track.merit >= least]
        merits = [self._merit(track, plots) for track, plots in live]
        tracks = [Candidate(self._trimmed(own[1]), merit) for own, merit in zip(live, merits, strict=True)]
        objects = self._objects_among(self._tracks + [track for track in tracks if track.merit >= least])
        return objects, np.concatenate([np.empty(0, int), *(track.plots for track, _ in live)])


def listed(contacts: list[Contact]) -> list[Contact]:
    """Those that are rare enough, in the order in which they begin."""
    rare = (contact for contact in contacts if contact.expected_false < MOST_EXPECTED_FALSE)
    return sorted(rare, key=lambda contact: contact.plots["number"][0])
