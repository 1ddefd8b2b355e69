"""Thresholds for sweeps, from clutter at like range and bearing.

Each zone of range and bearing has its own level and scale. Scores that are measured in those share one law, so all
the zones together give its tail.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from clutterlib.detectors.sweep_net import ECHO_SCORE
from clutterlib.quantiles import several_row_quantiles
from clutterlib.scanning.thresholds.cfar import CELLS, MODEL, Decisions, ScoreBlock
from clutterlib.scanning.thresholds.false_alarm_control import threshold_from
from clutterlib.scanning.thresholds.pool import Pool
from clutterlib.sensors.area import Area
from clutterlib.sensors.blocks import even_edges

ZONE_WINDOWS = 3000  # over all the sweeps of a block
FEWEST_ZONE_GATES, MOST_ZONES_A_TURN = 8, 12
LOWER_SHARE, UPPER_SHARE = 0.1, 0.015  # of a zone's scores, that lie over the two quantiles which place its tail
FEWEST_WINDOWS = 1000  # with fewer, the model's own law is used
LEAST_SCALE = 0.5  # so that the slightest change in a steady scene is no detection
OBJECT_CHANCE = 0.05  # that clutter reaches the level of an object anywhere in the block
_LOWER, _UPPER = -np.log(LOWER_SHARE), -np.log(UPPER_SHARE)


class ZonePool(Pool):
    """The clutter of `area`, whose `scores` are (gates, windows) with so many `sectors` in a turn."""

    def __init__(self, scores: np.ndarray, area: Area, sectors: int) -> None:
        self._area = area
        self._sectors = sectors
        self.rests_on_model = np.isfinite(scores).sum() < FEWEST_WINDOWS
        self._level, self._scale = np.full((2, len(scores), sectors), [[[_LOWER]], [[1.0]]], np.float32)
        clutter = scores
        for _ in range(0 if self.rests_on_model else 2):  # the first fit only finds the objects
            clutter = _without_objects(scores, self.rarity(scores, area))
            self._fit(clutter)
        super().__init__(clutter if np.isfinite(clutter).any() else scores, overlap=1.0)

    def rarity(self, scores: np.ndarray, area: Area) -> np.ndarray:
        """About −ln of the chance that clutter there scores as high."""
        level, scale = self._of(area)
        return _LOWER + (scores - level) / scale

    def thresholds(self, pfa: float, area: Area) -> tuple[np.ndarray, bool]:
        """For each of its windows, and whether they are extrapolated."""
        rarity, extrapolated = -np.log(pfa), True
        if not self.rests_on_model:
            rarity, extrapolated = threshold_from(self._rarities, pfa, dependence=1.0)
        level, scale = self._of(area)
        return (level + scale * (rarity - _LOWER)).astype(np.float32), extrapolated

    @cached_property
    def _rarities(self) -> np.ndarray:
        return self.rarity(self.series, self._area)[np.isfinite(self.series)]

    def _of(self, area: Area) -> tuple[np.ndarray, np.ndarray]:
        gates, _ = area.within(self._area)
        sectors = np.array(area.windows) % self._sectors
        return self._level[gates][:, sectors], self._scale[gates][:, sectors]

    def _fit(self, clutter: np.ndarray) -> None:
        gates, sectors = self._level.shape
        padded = np.pad(clutter, ((0, 0), (0, -clutter.shape[1] % sectors)), constant_values=np.nan)
        by_turn = np.roll(padded.reshape(gates, -1, sectors), self._area.windows.start % sectors, axis=-1)
        zones = np.isfinite(clutter).sum() / ZONE_WINDOWS
        bearings = int(np.clip(round(np.sqrt(zones)), 1, MOST_ZONES_A_TURN))
        gate_edges = even_edges(gates, min(zones / bearings, gates / FEWEST_ZONE_GATES))
        sector_edges = even_edges(sectors, bearings)
        levels = np.empty((2, len(gate_edges) - 1, bearings), np.float32)
        overall = several_row_quantiles(clutter.reshape(1, -1), (1 - LOWER_SHARE, 1 - UPPER_SHARE))[0]
        for ring, bearing in np.ndindex(levels.shape[1:]):
            own = by_turn[slice(*gate_edges[ring : ring + 2]), :, slice(*sector_edges[bearing : bearing + 2])]
            quantiles = several_row_quantiles(own.reshape(1, -1), (1 - LOWER_SHARE, 1 - UPPER_SHARE))[0]
            trust = (known := np.isfinite(own).sum()) / (known + ZONE_WINDOWS / 4)
            levels[:, ring, bearing] = overall + trust * np.nan_to_num(quantiles - overall)
        lower, upper = (_spread_over(own, gates, sectors) for own in levels)
        self._level, self._scale = lower, np.maximum((upper - lower) / np.float32(_UPPER - _LOWER), LEAST_SCALE)


def _without_objects(scores: np.ndarray, rarity: np.ndarray) -> np.ndarray:
    """Where most windows would be objects, none is."""
    windows = np.isfinite(scores).sum()
    is_object = rarity > np.log(windows / OBJECT_CHANCE)
    return np.where(is_object, np.nan, scores) if is_object.sum() < windows / 2 else scores


def _spread_over(zones: np.ndarray, gates: int, sectors: int) -> np.ndarray:
    """Values of zones, interpolated to (gates, sectors)."""
    by_gate = ndimage.zoom(zones, (gates / len(zones), 1), order=1, mode="nearest", grid_mode=True)
    return ndimage.zoom(by_gate, (1, sectors / zones.shape[1]), order=1, mode="grid-wrap", grid_mode=True)


@dataclass(frozen=True)
class ZonePools:
    """Of each of the model's two scores."""

    one_sweep: ZonePool
    judged: ZonePool  # the score that detections are made from
    integrates: bool

    @classmethod
    def of(cls, block: ScoreBlock, sectors: int, *, integrates: bool) -> "ZonePools":
        area = Area(block.area.channel, block.held.cells, block.training)
        own = area.within(block.held)
        one_sweep = ZonePool(block.score[own], area, sectors)
        several = np.where(np.isfinite(block.score[own]), block.long_score[own], np.nan)
        return cls(one_sweep, ZonePool(several, area, sectors) if integrates else one_sweep, integrates)

    def decisions(self, block: ScoreBlock, pfa: float, *, is_thresholded: bool) -> Decisions:
        own = block.area.within(block.held)
        score = block.score[own]
        is_scored = np.isfinite(score)
        threshold, extrapolated = self.judged.thresholds(pfa, block.area)
        if is_thresholded:
            threshold, extrapolated = np.full_like(threshold, ECHO_SCORE / 2), False
        assert block.peak_range_m is not None
        assert block.peak_azimuth_deg is not None
        return Decisions(
            area=block.area,
            score=score,
            power_db=block.power_db[own],
            long_score=block.long_score[own],
            integrated=np.where(is_scored, block.long_score[own], np.nan) if self.integrates else score,
            threshold=np.where(is_scored, threshold, np.float32(np.nan)),
            source=np.full(score.shape, MODEL if is_thresholded or self.judged.rests_on_model else CELLS, np.uint8),
            extrapolated=is_scored & extrapolated,
            judge=np.zeros(score.shape, np.int32),
            judges=[self.one_sweep] if self.one_sweep.size else [],
            pools={0: self.one_sweep},
            peak_range_m=block.peak_range_m[own],
            peak_azimuth_deg=block.peak_azimuth_deg[own],
        )
