"""The stages of a scan on a stream's pulses, a step at a time, from its start or a long gap to the next."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from clutterlib.detectors.continuing import continuing
from clutterlib.detectors.interface import Detector
from clutterlib.scanning.decide import check_model_holds
from clutterlib.scanning.describe import scores_table, unscored_rows
from clutterlib.scanning.evidence import SampleEvidence
from clutterlib.scanning.live.samples import PulseRing
from clutterlib.scanning.live.scores import RecentScores
from clutterlib.scanning.live.surveys import RollingSurvey
from clutterlib.scanning.plan import whole_extent
from clutterlib.scanning.plots.finding import LASTING_LOOKS, PlotFinder
from clutterlib.scanning.score import TileScores, read_tile, score_tile
from clutterlib.scanning.settings import Settings
from clutterlib.scanning.thresholds.cfar import CELLS, REFERENCE, Decisions, clutter_pools, set_thresholds
from clutterlib.scanning.thresholds.pool import ModelPool, Pool
from clutterlib.sensors.blocks import fixed_blocks
from clutterlib.sensors.interface import TILE_SAMPLES
from clutterlib.sensors.recording import Recording
from clutterlib.storage.schemas import SCORES, Row, Summary
from clutterlib.tracking.live import LiveContacts

LONGEST_BRIDGED_S = 60.0  # a longer gap ends the contacts, and the stream warms up again
STEP_LOOKS = 2
WARM_UP_STEPS = 4
LOOKAHEAD_S = 0.04  # after a window, that its corrections see
RENEWING_STEPS = 32  # at most, after which thresholds are set again. Until then, whenever the past has doubled
_UNDECIDED = ("threshold", "threshold_source", "extrapolated", "detected")


class Found(NamedTuple):
    """What has come of the steps so far."""

    scores: list[pa.Table]
    contacts: list[Row]
    tracks: list[pa.Table]
    unscored: list[Row]


@dataclass
class Spell:
    """Steps lie on a fixed grid and see a fixed way ahead, so no result depends on how the pulses came in pieces."""

    radar: Recording  # all but its samples
    first_window: int
    detector: Detector
    model: ModelPool
    settings: Settings
    reference: Pool | None
    next_number: Callable[[], int]  # for a new contact

    def __post_init__(self) -> None:
        radar = self.radar
        extent = whole_extent(radar, self.detector, [(None,)])
        extent = replace(extent, span=range(self.first_window, self.first_window))
        self.sensor, self.windows = sensor, windows = extent.sensor, extent.windows
        self._step = STEP_LOOKS * sensor.look_windows(windows)
        self._length = windows.within(self.settings.integrate)
        self._margin = max(self._length, windows.within(sensor.default_integrate_s))  # looks use the default
        self._decided = self._plotted = self.first_window  # the windows up to which that is done
        self._warm_at = self._renewing_at = self.first_window + (0 if self.reference else WARM_UP_STEPS * self._step)
        self._pools = dict[int, Pool]()
        first_pulse = self.first_window * windows.hop
        self._survey = RollingSurvey(radar.prf, first_pulse)
        # The warm-up's plots need its samples, and a look's spectra reach a look further.
        unplotted = windows.pulses_of(0, (WARM_UP_STEPS + 2) * self._step + self._margin).stop
        self.ring = PulseRing(radar.cells, max(self._survey.pulses, unplotted), first_pulse)
        range_m = np.full(radar.cells, np.nan) if radar.range_m is None else radar.range_m
        held = sensor.block_windows(windows) + self._step + 2 * self._margin
        self._scores = RecentScores(radar.name, extent, range_m, held)
        at_once = max(TILE_SAMPLES // windows.pulses_of(0, 2 * self._step).stop, 1)
        self._detectors = {cells: continuing(self.detector) for cells in fixed_blocks(extent.cells, at_once)}
        self._plots = list[pa.Table]()
        evidence = SampleEvidence(radar, self._survey.survey, extent)
        summary: Summary = {"assumed": list(radar.assumed)}
        self._finder = PlotFinder(self._scores, self.model, evidence, summary, self._plots.append, 2 * LASTING_LOOKS)
        self._contacts = LiveContacts(self._row(), radar.position, self.next_number)

    @property
    def next_step_at(self) -> int:
        """The pulse up to which the ring must be filled."""
        scored = self._decided + self._step + (self._margin - 1) // 2
        return self.windows.pulses_of(0, scored).stop + round(LOOKAHEAD_S * self.radar.prf)

    def step(self, found: Found) -> None:
        self._score(self._decided + self._step + (self._margin - 1) // 2, found)
        self._decide(self._decided + self._step, found, is_last=False)

    def end(self, cause: str, found: Found) -> None:
        """Takes the windows that are left, and ends the contacts."""
        if (last := self.windows.count(self.ring.held.stop)) > self._decided:
            self._score(last, found)
            self._decide(last, found, is_last=True)
        self._contacts.end(cause, found.contacts)

    def _recording(self) -> Recording:
        return replace(self.radar, pulses=self.ring.held.stop, read_parts=self.ring.read_parts)

    def _score(self, stop: int, found: Found) -> None:
        area = replace(self._scores.area, windows=range(self._scores.extent.span.stop, stop))
        if not area.size:
            return
        recording = self._recording()
        if area.windows.start == self.first_window:
            self._check(recording)
        if recording.is_coherent:
            self._survey.cover(recording)
        tiles = []
        for cells, detector in self._detectors.items():
            own = replace(area, cells=cells)
            tile, known = read_tile(recording, detector, self._survey.survey, own, device=str(detector.device))
            tiles.append((own, score_tile(recording.name, detector, tile, known)))
        scores = TileScores.joined(area, tiles)
        self._scores.add(scores)
        found.unscored.extend(unscored_rows([(area, scores.unscored)], self.windows))

    def _check(self, recording: Recording) -> None:
        """That the first pulses are a staring radar's."""
        self.sensor.prepare(replace(recording, stretches=(self.ring.held,)), None)

    def _decide(self, stop: int, found: Found, *, is_last: bool) -> None:
        windows = range(self._decided, stop)
        self._decided = stop
        is_warm = stop >= self._warm_at
        if stop >= self._renewing_at or (is_last and not self._pools):
            self._renew_pools()
        decisions = self._decisions(windows)
        table = scores_table(self._scores, decisions, SCORES)
        if is_warm:
            check_model_holds(self.radar.name, decisions, self.model, self.radar.prf, self.radar.carrier)
        for name in () if is_warm else _UNDECIDED:
            table = table.set_column(SCORES.names.index(name), name, pa.nulls(len(table), SCORES.field(name).type))
        found.scores.append(table)
        if self._pools:  # so the warm-up's own windows are judged once it is over
            unplotted = range(self._plotted, stop)
            self._link(decisions if unplotted == windows else self._decisions(unplotted), found)

    def _renew_pools(self) -> None:
        past = range(self._decided - self.sensor.block_windows(self.windows), self._decided)
        block = self._scores.block(past, 0)
        self._pools = clutter_pools(block, self.sensor, self.windows, self.model, self.reference)
        warm_up = WARM_UP_STEPS * self._step
        has_gap = np.isnan(block.score[:, -warm_up:]).all(axis=0).any()  # so the pools may hold little
        wait = warm_up if has_gap else min(self._decided - self.first_window, RENEWING_STEPS * self._step)
        self._renewing_at = self._decided + wait

    def _decisions(self, windows: range) -> Decisions:
        block = self._scores.block(windows, self._margin)
        pools = self._pools or dict.fromkeys(range(self.radar.cells), self.model)
        source = REFERENCE if self.reference else CELLS
        return set_thresholds(block, pools, source, pfa=self.settings.pfa, length=self._length, model=self.model)

    def _link(self, decisions: Decisions, found: Found) -> None:
        self._plotted = decisions.area.windows.stop
        self._finder.evidence = SampleEvidence(self._recording(), self._survey.survey, self._scores.extent)
        self._finder.push(decisions, self._scores.block(decisions.area.windows, self._margin))
        self._finder.find()
        self._contacts.push(self._plots, self._row(), found.contacts, found.tracks)
        self._plots.clear()

    def _row(self) -> Summary:
        """The spell so far, as a recording's row."""
        extent = replace(self._scores.extent, span=range(self.first_window, self._plotted))
        return {
            **extent.columns(),
            **self._finder.range_columns(),
            "recording": self.radar.name,
            "cells": self.radar.cells,
            "pulses": self.ring.held.stop,
            "carrier_hz": self.radar.carrier,
            "start_utc": self.radar.start_utc,
            "assumed": list(self.radar.assumed),
            "looks": self._finder.looks,
        }
