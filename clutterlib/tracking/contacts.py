"""The link stage: from the plots of a chain of recordings to its contacts and their tracks."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache

import numpy as np
import pyarrow as pa

from clutterlib.sensors.recording import Position
from clutterlib.storage.schemas import Summary
from clutterlib.tracking.beam import PLOT, Beam, plots_in, wrapped
from clutterlib.tracking.chains import SAME_BEAM_DEG, Chain
from clutterlib.tracking.false_contacts import ClutterTracks, least_merit_listed, tempered
from clutterlib.tracking.joining import Candidate, objects_among
from clutterlib.tracking.linking import Linker, Track
from clutterlib.tracking.tables import Contact, Linked, tables_of

LINKING_VERSION = 1  # raise it whenever the same plots would give other contacts
MOST_EXPECTED_FALSE = 1.0  # of a contact that is listed
WRONG_CARRIER = 0.1  # the chance that a narrow echo is the sea at a lower carrier than was assumed
PASSING_CELLS = 8
EDGE_CELLS = 1.0
MISSED_AT_END = 0.1
FAINT_END = 0.4  # of a track's median strength; weaker plots at its ends are clutter's


def link(chain: Chain, plots_of: Callable[[Summary], Iterable[pa.Table]], position: Position | None) -> Linked:
    """`plots_of` gives a recording's plots in the order of time, in tables of whole looks. One is held at a time."""
    beam = Beam.of(chain.rows[0])
    collector = _Collector(chain, beam)
    for index, (row, start_s) in enumerate(zip(chain.rows, chain.starts_s(), strict=True)):
        first = 0
        for table in plots_of(row):
            plots = plots_in(table)
            plots["recording"] = index
            plots["plot"] = first + np.arange(len(plots))
            plots["clock_s"] = start_s + plots["time_s"]
            first += len(plots)
            collector.push(plots)
    collector.finish()
    return tables_of(_judged(collector, chain), chain, beam, position)


class _Collector:
    """Feeds the linker, and keeps the plots of the tracks that may be listed. Of the others it keeps the merits."""

    def __init__(self, chain: Chain, beam: Beam) -> None:
        self.objects = list[Candidate]()
        self._tracks = list[Candidate]()
        self.merits = defaultdict[int, list[float]](list)  # by the recording in which the track begins
        self._least_merits = [least_merit_listed(row["looks"]) for row in chain.rows]
        self._beam = beam
        self._cells = chain.rows[0]["first_cell"], chain.rows[0]["last_cell"]
        self._linker = Linker(beam.motion, beam.longest_fade)
        self._held = np.empty(0, PLOT)
        self._pushed = 0
        self._azimuth_deg = np.nan

    def push(self, plots: np.ndarray) -> None:
        if not len(plots):
            return
        plots["number"] = self._pushed + np.arange(len(plots))
        self._pushed += len(plots)
        self._held = np.concatenate([self._held, plots])
        turns = np.abs(wrapped(np.diff(plots["azimuth_deg"], prepend=self._azimuth_deg), 360)) > SAME_BEAM_DEG
        self._azimuth_deg = plots["azimuth_deg"][-1]
        for index, dwell in enumerate(np.split(plots, np.flatnonzero(turns))):
            if index:
                self.finish()
            self._keep(self._linker.push(self._beam.points(dwell)))
        self._held = self._rows(np.unique(self._linker.held_plots()))

    def finish(self) -> None:
        """Ends the tracks of one azimuth."""
        self._keep(self._linker.finish())
        self.objects += objects_among(self._tracks, self._beam)
        self._tracks = []

    def _rows(self, numbers: np.ndarray) -> np.ndarray:
        return self._held[self._held["number"].searchsorted(numbers)]

    def _keep(self, tracks: list[Track]) -> None:
        numbers = np.ascontiguousarray(self._held["number"])
        for track in tracks:
            plots = self._held[numbers.searchsorted(track.plots)]
            recording = int(plots["recording"][0])
            looks = 1 + np.ptp(plots["clock_s"]) / self._beam.look_s
            merit = tempered(track.merit, min(looks, 2 * len(plots)))  # two spikes are brief, however far apart
            if merit < self._least_merits[recording]:
                self.merits[recording].append(merit)
            else:
                self._tracks.append(Candidate(self._trimmed(plots), merit))

    def _trimmed(self, plots: np.ndarray) -> np.ndarray:
        """Without the clutter at its ends, or the echoes of a moving object from beyond the first or last cell."""
        boldness = np.minimum(plots["strength"] / np.median(plots["strength"]), 1) - FAINT_END
        missed = np.zeros(len(plots))
        if np.ptp(plots["cell"]) > PASSING_CELLS:
            first, last = self._cells
            boldness[(plots["cell"] <= first + EDGE_CELLS) | (plots["cell"] >= last - EDGE_CELLS)] = -FAINT_END
            # A path that has lost its boat soon meets a plot of clutter. A boat that is seldom seen loses little.
            steps = np.diff(plots["clock_s"], prepend=plots["clock_s"][0]) / self._beam.look_s
            missed = MISSED_AT_END * np.maximum(steps - 1, 0) / np.median(steps[1:]) ** 2
        gains = np.cumsum(boldness - missed)
        before = gains - boldness
        end = int(np.argmax(gains - np.minimum.accumulate(before)))  # of its best stretch
        return plots[np.argmin(before[: end + 1]) : end + 1]


def _judged(collector: _Collector, chain: Chain) -> list[Contact]:
    """The objects that are rare enough to list, in the order in which they begin."""
    objects = collector.objects
    merits = collector.merits
    for plots, merit in objects:
        merits[int(plots["recording"][0])].append(merit)

    @cache
    def clutter_of(first: int, last: int) -> tuple[ClutterTracks, int]:
        looks = Chain(chain.rows[first : last + 1]).looks
        return ClutterTracks(np.concatenate([merits[index] for index in range(first, last + 1)]), looks), looks

    contacts = []
    for plots, merit in sorted(objects, key=lambda candidate: candidate.plots["number"][0]):
        clutter, looks = clutter_of(*plots["recording"][[0, -1]].tolist())
        expected_false = clutter.expected_false(merit) + WRONG_CARRIER * (plots["may_be_sea"].mean() > 0.7)
        if expected_false < MOST_EXPECTED_FALSE:
            contacts.append(Contact(plots, float(expected_false), looks))
    return contacts
