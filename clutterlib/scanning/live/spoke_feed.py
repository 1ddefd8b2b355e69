"""The stages of a scan on a stream of sweeps. Each step takes one turn, as soon as the antenna has left it."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from clutterlib.detectors.interface import Detector
from clutterlib.errors import RecordingError, UsageError
from clutterlib.scanning.describe import scores_table, unscored_rows
from clutterlib.scanning.evidence import SampleEvidence
from clutterlib.scanning.live.held_spokes import HeldSpokes
from clutterlib.scanning.live.spell import LONGEST_BRIDGED_S, Found
from clutterlib.scanning.plan import Extent, whole_extent
from clutterlib.scanning.plots.sweep_finding import SweepFinder
from clutterlib.scanning.score import AreaScores, TileScores, read_tile, score_tile
from clutterlib.scanning.settings import Settings
from clutterlib.scanning.thresholds.cfar import ScoreBlock
from clutterlib.scanning.thresholds.pool import ModelPool
from clutterlib.scanning.thresholds.zones import ZonePools
from clutterlib.sensors.area import Area
from clutterlib.sensors.interface import Unscored
from clutterlib.sensors.radar.corrections.survey import Survey
from clutterlib.sensors.recording import Position, Recording
from clutterlib.sensors.site import Site
from clutterlib.sensors.sweeps.grid import MARGIN, SWEEPS_SEEN, WINDOW_PIXELS
from clutterlib.sensors.sweeps.resolution import MOST_TURN_SAMPLES, grid_for
from clutterlib.sensors.sweeps.rotation import SMOOTHED_SPOKES, Rotation
from clutterlib.sensors.sweeps.sensor import BLOCK_TURNS, columns_of, on_grid
from clutterlib.sensors.sweeps.spokes import Sweeps
from clutterlib.sensors.sweeps.turns import Turns
from clutterlib.storage.schemas import Summary, scores_schema
from clutterlib.tracking.live import LiveContacts
from clutterlib.units import IPIX_CARRIER_HZ

SWEEP_SCORES = scores_schema(has_long_head=False, has_peaks=True, turns=True)
FIRST_UNIX_TIME_S = 1e9
STOPPED_TURNS = 16  # so many turns' spokes are held only if the antenna has stopped
_NO_SURVEY = Survey(blocks=[])


class _RecentTurns:
    """A `Scores` whose `extent` is the turns that it still holds."""

    def __init__(self, recording: Recording, extent: Extent) -> None:
        assert recording.range_m is not None
        self.name = recording.name
        self.extent = extent
        self.range_m = recording.range_m
        self._turns = deque[tuple[Area, TileScores]](maxlen=BLOCK_TURNS)

    def add(self, area: Area, scores: TileScores) -> None:
        self._turns.append((area, scores))
        first = max(self._turns[0][0].windows.start, area.windows.start - (BLOCK_TURNS - 1) * self.extent.windows.turn)
        self.extent = replace(self.extent, span=range(first, area.windows.stop))

    def read(self, area: Area) -> AreaScores:
        held = TileScores.joined(area, (turn for turn in self._turns if (turn[0] & area).size))
        score = np.where(held.unscored == Unscored.NO, held.score, np.float32(np.nan))
        return AreaScores(score, held.power_db, held.long_score, held.peak_range_m, held.peak_azimuth_deg)

    def block(self, area: Area) -> ScoreBlock:
        return ScoreBlock(area, area.windows, area, *self.read(area))


@dataclass
class SpokeFeed:
    """No result depends on how the spokes came in pieces."""

    name: str
    range_m: np.ndarray
    site: Site
    detector: Detector
    model: ModelPool
    settings: Settings
    next_number: Callable[[], int]  # for a new contact

    def __post_init__(self) -> None:
        steps = np.diff(self.range_m) if self.range_m.ndim == 1 else np.empty(0)
        if not len(steps) or not steps[0] > 0 or not np.allclose(steps, steps.mean(), rtol=0.01):
            raise UsageError("range_m: its ranges must rise evenly. Give the range of each cell, in metres.")
        self._held = HeldSpokes(self.name, len(self.range_m))
        self._first_deg = list[np.ndarray]()  # the azimuths before the grid is chosen
        self._turns: Turns | None = None
        self._contacts: LiveContacts | None = None
        self._next_turn = 0

    def accept(self, video: ArrayLike, logs: dict[str, ArrayLike | None]) -> Callable[[Found], None]:
        """Refuses a bad piece, or returns the step that takes it."""
        spokes = self._held.add(video, logs)
        if not self._turns:
            self._first_deg.append(spokes.azimuth_deg)
        elif len(spokes.time_s):
            self._turns.rotation.add(spokes)
        return self._step

    def _step(self, found: Found) -> None:
        """Takes each turn that is whole."""
        if not self._turns:
            self._begin(is_last=False)
        if turns := self._turns:
            beyond = (MARGIN + 2) / turns.grid.rows + (SMOOTHED_SPOKES + 2) * turns.grid.spoke_deg / 360
            self._take_before(turns, int(turns.rotation.turned - beyond), found)
        turn_samples = 360 / turns.grid.spoke_deg * len(self.range_m) if turns else 0
        if self._held.samples > (turn_samples * STOPPED_TURNS or MOST_TURN_SAMPLES):
            raise RecordingError(f"{self.name}: its antenna doesn't go round. Push spokes only while it turns.")

    def end(self, found: Found) -> None:
        if not self._turns and self._held.count:
            self._begin(is_last=True)
        if turns := self._turns:
            self._take_before(turns, -(-on_grid(turns).pulses // turns.grid.sectors), found)
        self._end_contacts("closing", found)

    def _begin(self, *, is_last: bool) -> None:
        """Chooses the grid, once the antenna has gone round."""
        self._first_deg = [np.concatenate(self._first_deg)]
        turned_deg = np.abs(np.unwrap(self._first_deg[0], period=360) - self._first_deg[0][:1])
        count = int(np.argmax(np.append(turned_deg, np.inf) > 370))
        if count == self._held.count and not is_last:
            return
        spokes = self._held.read_spokes(slice(0, self._held.count))
        rotation = Rotation.of(self.name, self._held.read_spokes(slice(0, count)))
        rotation.add(spokes)
        placed = np.flatnonzero(np.isfinite(spokes.latitude + spokes.longitude)[:count])[:1]
        first_s = self._held.first_time_s
        recording = Recording(
            name=self.name,
            format="stream",
            pulses=self._held.count,
            cells=len(self.range_m),
            prf=360 / rotation.spoke_deg / rotation.turn_s,
            carrier=IPIX_CARRIER_HZ,
            polarisations=(None,),
            read_parts=self._held.read_parts,
            range_m=self.range_m,
            start_utc=datetime.fromtimestamp(first_s, UTC)
            if FIRST_UNIX_TIME_S < first_s < 10 * FIRST_UNIX_TIME_S
            else None,
            position=next((Position(spokes.latitude[n], spokes.longitude[n]) for n in placed), None),
            sweeps=Sweeps(self._held.read_spokes),
        )
        recording = self.site.applied_to(recording)
        self._turns = Turns(recording, rotation, grid_for(recording, rotation))

    def _take_before(self, turns: Turns, stop: int, found: Found) -> None:
        due = [
            turn for run in turns.rotation.seen for turn in range(max(run.start, self._next_turn), min(run.stop, stop))
        ]
        for turn in due:
            if turn > self._next_turn:
                self._bridge(turns, turn, found)
            self._take(turns, turn, found)
            self._next_turn = turn + 1
        if due:
            self._held.forget_before(turns.rotation.forget_before(self._next_turn - SWEEPS_SEEN))

    def _bridge(self, turns: Turns, turn: int, found: Found) -> None:
        """The turns before this one have no spokes."""
        start_s, end_s = turns.whereabouts(self._next_turn - 1).time_s[-1], turns.whereabouts(turn).time_s[0]
        cells = {"first_cell": 0, "last_cell": turns.grid.gates - 1}
        found.unscored.append({"reason": Unscored.DROPPED.reason, "start_s": start_s, "end_s": end_s} | cells)
        if end_s - start_s > LONGEST_BRIDGED_S:
            self._end_contacts("gap", found)

    def _end_contacts(self, cause: str, found: Found) -> None:
        if self._contacts:
            self._contacts.end(cause, found.contacts)
        self._contacts = None

    def _take(self, turns: Turns, turn: int, found: Found) -> None:
        recording = on_grid(turns)
        sectors = turns.grid.sectors
        extent = whole_extent(recording, self.detector, [(None,)])
        area = Area((None,), extent.cells, range(turn * sectors, min((turn + 1) * sectors, recording.pulses)))
        if not self._contacts:
            self._first_turn = self._renewing_at = turn
            self._scores = _RecentTurns(recording, extent)
            self._plots = list[pa.Table]()
            evidence = SampleEvidence(recording, _NO_SURVEY, extent)
            self._finder = SweepFinder(self._scores, self.model, evidence, {"assumed": []}, self._plots.append)
        tile, known = read_tile(recording, self.detector, _NO_SURVEY, area)
        self._scores.add(area, scores := score_tile(self.name, self.detector, tile, known))
        if turn >= self._renewing_at:  # whenever the past has doubled, and then twice a block
            past = self._scores.block(self._scores.extent.whole((None,)))
            self._pools = ZonePools.of(past, sectors, integrates=self.settings.integrate > 0)
            self._renewing_at = turn + min(turn - self._first_turn + 1, BLOCK_TURNS // 2)
        is_thresholded = turns.grid.thresholded_at is not None
        decisions = self._pools.decisions(self._scores.block(area), self.settings.pfa, is_thresholded=is_thresholded)
        # The antenna's rate wanders, so the turn's own clock stands in for that of the grid.
        time_s = turns.whereabouts(turn).time_s[MARGIN:-MARGIN:WINDOW_PIXELS]
        late_s = time_s[0] - turn * turns.grid.turn_s
        table = scores_table(self._scores, decisions, SWEEP_SCORES)
        own_s = pa.array(time_s[np.isfinite(decisions.score).nonzero()[1]])
        found.scores.append(table.set_column(SWEEP_SCORES.names.index("time_s"), "time_s", own_s))
        for lost in unscored_rows([(area, scores.unscored)], extent.windows):
            found.unscored.append(lost | {name: lost[name] + late_s for name in ("start_s", "end_s")})
        self._finder.push(decisions)
        self._finder.find()
        row = self._row(turns, replace(extent, span=range(self._first_turn * sectors, area.windows.stop), stretches=()))
        self._contacts = self._contacts or LiveContacts(row | {"looks": 0}, recording.position, self.next_number)
        self._contacts.push(self._plots, row, found.contacts, found.tracks)
        self._plots.clear()

    def _row(self, turns: Turns, extent: Extent) -> Summary:
        """The stream so far, as a recording's row."""
        turn, last = divmod(extent.span.stop - 1, turns.grid.sectors)
        now_s = turns.whereabouts(turn).time_s[MARGIN + WINDOW_PIXELS * (last + 1)]
        return {
            **replace(extent, windows=replace(extent.windows, prf=extent.span.stop / now_s)).columns(),
            **self._finder.range_columns(),
            "recording": self.name,
            "cells": turns.grid.gates,
            "pulses": extent.span.stop,
            "carrier_hz": turns.spokes.carrier,
            "start_utc": turns.spokes.start_utc,
            "assumed": [],
            "looks": self._finder.looks,
            "sweeps": columns_of(turns),
        }
