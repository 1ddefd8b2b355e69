"""Following objects along a staring beam."""

import numpy as np
import pyarrow as pa

from clutterlib.sensors.recording import Position
from clutterlib.storage.schemas import Summary
from clutterlib.tracking.beam import PLOT, READ_COLUMNS, Beam, plots_in, wrapped
from clutterlib.tracking.chains import SAME_BEAM_DEG, Chain
from clutterlib.tracking.false_contacts import Clutter, ClutterTracks, least_merit_listed, tempered
from clutterlib.tracking.following import Follower
from clutterlib.tracking.joining import Candidate, objects_among
from clutterlib.tracking.linking import Linker, Track
from clutterlib.tracking.tables import Contact, Linked, tables_of

FAINT_END = 0.4  # of a track's median strength; weaker plots at its ends are clutter's
MISSED_AT_END = 0.1  # what a look without a plot counts against a moving track's end, where a bold plot counts 0.6
PASSING_CELLS = 8  # that a track covers, to count as moving here
WRONG_CARRIER = 0.1  # the chance that a narrow echo is the sea at a lower carrier than was assumed


class BeamFollower(Follower):
    read_columns = READ_COLUMNS

    def __init__(self, beam: Beam) -> None:
        super().__init__(Linker(beam.motion, beam.longest_fade), PLOT, beam.look_s, beam.longest_fade)
        self._beam = beam
        self._azimuth_deg = np.nan

    def begin_recording(self, row: Summary) -> None:
        self._least_merits.append(least_merit_listed(row["looks"]))

    def plots_in(self, table: pa.Table) -> np.ndarray:
        return plots_in(table)

    def push(self, plots: np.ndarray) -> None:
        """The tracks of one azimuth end when the antenna turns."""
        if not len(plots):
            return
        self._number(plots)
        self._hold(plots)
        turns = np.abs(wrapped(np.diff(plots["azimuth_deg"], prepend=self._azimuth_deg), 360)) > SAME_BEAM_DEG
        self._azimuth_deg = plots["azimuth_deg"][-1]
        for index, dwell in enumerate(np.split(plots, np.flatnonzero(turns))):
            if index:
                self.finish()
            self._keep(self._linker.push(self._beam.points(dwell)))

    def places(self, row: Summary) -> int:
        return len(self._beam.cells)

    def clutter(self, merits: np.ndarray, looks: float) -> Clutter:
        return ClutterTracks(merits, looks)

    def expected_false(self, candidate: Candidate, clutter: Clutter, times: float = 1.0) -> float:
        may_be_sea = candidate.plots["may_be_sea"].mean() > 0.7
        return float(super().expected_false(candidate, clutter, times) + WRONG_CARRIER * may_be_sea)

    def tables(self, contacts: list[Contact], chain: Chain, position: Position | None) -> Linked:
        return tables_of(contacts, chain, self._beam, position)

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
