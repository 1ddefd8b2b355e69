"""The decide stage: from scores to thresholds, detections and events, one block of time after another."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from clutterlib.errors import RecordingError
from clutterlib.scanning.events.grouping import Event, find_events
from clutterlib.scanning.events.runs import RunFinder
from clutterlib.scanning.score import Scores
from clutterlib.scanning.settings import Settings
from clutterlib.scanning.thresholds.cfar import (
    CELLS,
    MODEL,
    REFERENCE,
    SOURCES,
    Decisions,
    ScoreBlock,
    clutter_pools,
    score_blocks,
    set_thresholds,
)
from clutterlib.scanning.thresholds.pool import ModelPool
from clutterlib.scanning.thresholds.reference import Reference
from clutterlib.scanning.thresholds.training_cells import OBVIOUS_PFA
from clutterlib.scanning.thresholds.zones import ZonePools
from clutterlib.sensors.area import Channel, channel_name
from clutterlib.sensors.interface import Sensor
from clutterlib.sensors.tile import Windows
from clutterlib.storage.schemas import Row, Summary
from clutterlib.units import hz_per_mps

COARSEST_MPS = 0.12  # that a window resolves, for a float's line to be narrower than any sea's
LEAST_SEA_SHARE = 0.1  # of the windows; with fewer that the model takes for clutter, all looks like a target


class DecisionNote(StrEnum):
    """The notes that depend on the thresholds. New thresholds replace them."""

    IS_REFERENCE = "This is the reference itself. No cell sets its own threshold, so it was scanned without one."
    ALL_TARGET = "Nearly every window looks like a target, so thresholds from cells may hide some. Use --reference."
    NEEDS_CARRIER = (
        "A narrow echo is a target at 9.39 GHz, but may be the sea at a lower carrier. Give --carrier to tell."
    )
    COARSE_DOPPLER = (
        "At this carrier a slow float looks like a calm sea to the model's threshold. Use --reference to find floats."
    )
    RECORDING_GONE = (
        "The recording could not be read when this threshold was set, so new events have no Doppler or picture."
    )


@dataclass(frozen=True)
class Findings:
    """What the decide stage has found in a recording."""

    events: list[Event]  # the least likely to be false first
    summary: Summary  # its columns of the recording's row


@dataclass
class _ThresholdCounts:
    """What the thresholds of one channel from one source rest on."""

    by_pool_size: Counter[int] = field(default_factory=Counter)  # of windows
    extrapolated: int = 0
    lowest: float = np.inf
    highest: float = -np.inf

    def add(self, decisions: Decisions, used: np.ndarray) -> None:
        sizes, counts = np.unique(decisions.pool_windows[used], return_counts=True)
        self.by_pool_size.update(dict(zip(sizes.tolist(), counts.tolist(), strict=True)))
        self.extrapolated += int(decisions.extrapolated[used].sum())
        self.lowest = min(self.lowest, float(decisions.threshold[used].min()))
        self.highest = max(self.highest, float(decisions.threshold[used].max()))

    def row(self, channel: Channel, source: int) -> Row:
        sizes, counts = zip(*self.by_pool_size.items(), strict=True)
        return {
            "pol": channel_name(channel),
            "source": SOURCES[source],
            "windows": sum(counts),
            "extrapolated_windows": self.extrapolated,
            "pool_windows": int(np.quantile(sizes, 0.5, weights=counts, method="inverted_cdf")),
            "lowest": self.lowest,
            "highest": self.highest,
        }


@dataclass
class Decider:
    """Takes one recording's blocks in the order of time. It keeps no scores, and needn't know how many will come."""

    name: str  # of the recording
    sensor: Sensor
    windows: Windows
    carrier: float  # Hz
    settings: Settings
    model: ModelPool
    reference: Reference | None = None
    is_thresholded: bool = False  # the video of sweeps

    def __post_init__(self) -> None:
        self._runs = RunFinder()
        self._thresholds = defaultdict[tuple[Channel, int], _ThresholdCounts](_ThresholdCounts)
        self._detections = self._scored_windows = self._sea_windows = 0

    def push(self, block: ScoreBlock) -> Decisions:
        """The block's thresholds and detections, which no later block changes."""
        channel = block.area.channel
        decisions = self._by_zone(block) if self.sensor.turns else self._by_cell(block)
        is_scored = np.isfinite(decisions.score)
        for source in np.unique(decisions.source[is_scored]).tolist():
            self._thresholds[channel, source].add(decisions, is_scored & (decisions.source == source))
        self._runs.add(decisions)
        self._detections += int(decisions.detected.sum())
        self._scored_windows += int(is_scored.sum())
        self._sea_windows += self._count_sea(decisions.score)
        return decisions

    def close(self) -> Findings:
        """The events of all the blocks that were pushed."""
        sources = {source for _, source in self._thresholds}
        notes = list[str]()
        if self._sea_windows >= LEAST_SEA_SHARE * self._scored_windows:
            self._check_reference_holds_sea()
        elif CELLS in sources:
            notes.append(DecisionNote.ALL_TARGET.value)
        if self.sensor.measures_doppler:
            if MODEL in sources and 1 / self.windows.length_s / hz_per_mps(self.carrier) > COARSEST_MPS:
                notes.append(DecisionNote.COARSE_DOPPLER.value)
            if self.reference and self.reference.windows.prf != self.windows.prf:
                notes.append(f"The reference has another pulse rate, {self.reference.windows.prf:g} Hz.")
        summary: Summary = {
            "detections": self._detections,
            "clutter_runs": float(self._runs.expected_runs),
            "integrate_asked_s": self.settings.integrate,
            "pfa": self.settings.pfa,
            "thresholds": [counts.row(*key) for key, counts in self._thresholds.items()],
            "notes": notes,
        }
        return Findings(
            find_events(self._runs, separates=not (self.sensor.resolves_echoes or self.sensor.turns)), summary
        )

    def _by_cell(self, block: ScoreBlock) -> Decisions:
        reference = self.reference.pool_for(block.area.channel, self.name) if self.reference else None
        pools = clutter_pools(block, self.sensor, self.windows, self.model, reference)
        length = self.windows.within(self.settings.integrate)
        source = REFERENCE if reference else CELLS
        decisions = set_thresholds(block, pools, source, pfa=self.settings.pfa, length=length, model=self.model)
        check_model_holds(self.name, decisions, self.model, self.windows.prf, self.carrier)
        return decisions

    def _by_zone(self, block: ScoreBlock) -> Decisions:
        pools = ZonePools.of(block, self.windows.turn, integrates=self.settings.integrate > 0)
        return pools.decisions(block, self.settings.pfa, is_thresholded=self.is_thresholded)

    def _count_sea(self, scores: np.ndarray) -> int:
        """How many of the scores the model takes for clutter."""
        return int(np.sum(scores <= self.model.threshold(OBVIOUS_PFA).value))

    def _check_reference_holds_sea(self) -> None:
        if not self.reference:
            return
        pools = (self.reference.pool_for(channel, self.name) for channel, _ in self._thresholds)
        if any(self._count_sea(pool.series) < LEAST_SEA_SHARE * pool.size for pool in pools):
            raise RecordingError(
                f"{self.name}: nearly all of the reference {self.reference.name} looks like a target or land, and this "
                "recording doesn't. It would hide targets. Give a reference of open water, or none."
            )


def check_model_holds(name: str, decisions: Decisions, model: ModelPool, prf: float, carrier: float) -> None:
    if (decisions.source == MODEL).any() and (mismatch := model.mismatch(prf, carrier)):
        raise RecordingError(
            f"{name}: this {mismatch}. So the model's threshold doesn't hold, and the recording has too "
            "little clutter to set one. Check --carrier, give --reference or more cells, or train on this radar."
        )


def decide(
    scores: Scores,
    carrier: float,
    settings: Settings,
    model: ModelPool,
    reference: Reference | None,
    on_block: Callable[[Decisions], object],
    *,
    is_thresholded: bool = False,
) -> Findings:
    """Pushes all of a recording's blocks through a `Decider`, and hands each block's decisions to `on_block`."""
    extent = scores.extent
    is_reference = bool(reference and reference.is_of(scores))
    usable_reference = None if is_reference else reference
    decider = Decider(
        scores.name, extent.sensor, extent.windows, carrier, settings, model, usable_reference, is_thresholded
    )
    for block in score_blocks(scores, settings.integrate):
        on_block(decider.push(block))
    findings = decider.close()
    findings.summary["integrate_s"] = extent.sensor.decision_s(extent.windows, settings.integrate, len(extent.span))
    if is_reference:
        findings.summary["notes"].insert(0, DecisionNote.IS_REFERENCE.value)
    return findings
