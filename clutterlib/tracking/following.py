"""Following objects along a beam: it feeds the linker, and keeps the plots of the tracks that may be objects."""

from collections import defaultdict

import numpy as np

from clutterlib.storage.schemas import Summary
from clutterlib.tracking.beam import PLOT, Beam, wrapped
from clutterlib.tracking.chains import SAME_BEAM_DEG
from clutterlib.tracking.false_contacts import least_merit_listed, tempered
from clutterlib.tracking.joining import Candidate, objects_among
from clutterlib.tracking.linking import Linker, Track

FAINT_END = 0.4  # of a track's median strength; weaker plots at its ends are clutter's
MISSED_AT_END = 0.1  # what a look without a plot counts against a moving track's end, where a bold plot counts 0.6
PASSING_CELLS = 8  # that a track covers, to count as moving here


class Follower:
    """Of the tracks that are too weak to be listed, it keeps only the merits."""

    def __init__(self, beam: Beam) -> None:
        self.objects = list[Candidate]()
        self._tracks = list[Candidate]()
        self.merits = defaultdict[int, list[float]](list)  # by the recording in which the track begins
        self._least_merits = list[float]()  # by recording
        self._beam = beam
        self._linker = Linker(beam.motion, beam.longest_fade)
        self._store = self._held = np.empty(0, PLOT)  # `_held` is the part of `_store` that is filled
        self._pushed = 0
        self._azimuth_deg = np.nan

    def begin_recording(self, row: Summary) -> None:
        """Before the plots of each of the chain's recordings."""
        self._least_merits.append(least_merit_listed(row["looks"]))

    def push(self, plots: np.ndarray) -> None:
        if not len(plots):
            return
        plots["number"] = self._pushed + np.arange(len(plots))
        self._pushed += len(plots)
        self._hold(plots)
        turns = np.abs(wrapped(np.diff(plots["azimuth_deg"], prepend=self._azimuth_deg), 360)) > SAME_BEAM_DEG
        self._azimuth_deg = plots["azimuth_deg"][-1]
        for index, dwell in enumerate(np.split(plots, np.flatnonzero(turns))):
            if index:
                self.finish()
            self._keep(self._linker.push(self._beam.points(dwell)))

    def finish(self) -> None:
        """Ends the tracks of one azimuth."""
        self._keep(self._linker.finish())
        self.objects += self._objects_among(self._tracks)
        self._tracks = []

    def _hold(self, plots: np.ndarray) -> None:
        """Plots that no path holds are let go only when the store is full, so a long track is seldom copied."""
        count = len(self._held) + len(plots)
        if count > len(self._store):
            kept = self._rows(np.unique(self._linker.held_plots()))
            count = len(kept) + len(plots)
            self._store = np.empty(2 * count, PLOT)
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

    def _merit(self, track: Track, plots: np.ndarray) -> float:
        looks = 1 + np.ptp(plots["clock_s"]) / self._beam.look_s
        return tempered(track.merit, min(looks, 2 * len(plots)))  # two spikes are brief, however far apart

    def _objects_among(self, tracks: list[Candidate]) -> list[Candidate]:
        return objects_among(tracks, self._beam)

    def _trimmed(self, plots: np.ndarray) -> np.ndarray:
        """Without the clutter at its ends, or the echoes of a moving object from beyond the first or last cell."""
        boldness = np.minimum(plots["strength"] / np.median(plots["strength"]), 1) - FAINT_END
        missed = np.zeros(len(plots))
        if np.ptp(plots["cell"]) > PASSING_CELLS:
            boldness[self._beam.is_at_edge(plots)] = -FAINT_END
            # A path that has lost its boat soon meets a plot of clutter. A boat that is seldom seen loses little.
            steps = np.diff(plots["clock_s"], prepend=plots["clock_s"][0]) / self._beam.look_s
            missed = MISSED_AT_END * np.maximum(steps - 1, 0) / np.median(steps[1:]) ** 2
        gains = np.cumsum(boldness - missed)
        before = gains - boldness
        end = int(np.argmax(gains - np.minimum.accumulate(before)))  # of its best stretch
        return plots[np.argmin(before[: end + 1]) : end + 1]
