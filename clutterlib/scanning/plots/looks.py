"""Looks: about a second of windows, each judged against the clutter that sets its cell's threshold."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from clutterlib.quantiles import row_quantiles
from clutterlib.scanning.plan import Extent
from clutterlib.scanning.thresholds.cfar import Decisions, ScoreBlock
from clutterlib.scanning.thresholds.integration import Spans
from clutterlib.scanning.thresholds.pool import Pool
from clutterlib.scanning.thresholds.training_cells import FEWEST_CLUTTER_CELLS
from clutterlib.tracking.beam import PLOT_SHARE

UNDENIABLE_DB, UNDENIABLE_PFA = 15.0, 1e-5
MOST_SHARED_EXCESS = 4.0
SEA_SHARE = 0.5  # of a cell's looks are low, if it holds clutter alone
FLOOR_CELLS = 7


class Looks(NamedTuple):
    """Arrays are (cells, looks), and NaN where nothing was scored."""

    score: np.ndarray  # the evidence of the sensor's usual integration time about the look
    excess: np.ndarray  # −ln of how much rarer that is in clutter than the least that makes a plot
    power_db: np.ndarray
    by_model: np.ndarray  # the clutter that judged it is the model's
    peak_range_m: np.ndarray  # NaN unless the sensor measures it


def look_edges(windows: int, extent: Extent) -> np.ndarray:
    """Where the looks of a block of `windows` begin, and where the last one ends."""
    return np.append(np.arange(0, windows, extent.sensor.look_windows(extent.windows)), windows)


def looks_of(decisions: Decisions, extent: Extent, model: Pool, around: ScoreBlock | None = None) -> Looks:
    """They depend on neither the rate nor the integration time that the decisions were made for."""
    edges = look_edges(len(decisions.area.windows), extent)
    middles = (edges[:-1] + edges[1:]) // 2
    seen = around or decisions
    before = decisions.area.windows.start - around.held.windows.start if around else 0
    spans = Spans.around(seen.score, extent.windows.within(extent.sensor.default_integrate_s))
    spans = Spans(*(array[:, before + middles] for array in spans))
    level, scale, shape = np.full((3, *spans.length.shape), np.nan, np.float32)
    uses_long_head, by_model = np.zeros((2, *spans.length.shape), bool)
    for length, like, rows in spans.by_length():
        pools = [decisions.pools[row] if decisions.pools[row].supports(length) else model for row in rows]
        by_row = np.zeros((len(like), 5), np.float32)
        by_row[rows] = [(*pool.tail(PLOT_SHARE, length), pool.uses_long_head(length), pool is model) for pool in pools]
        level[like], scale[like], shape[like], uses_long_head[like], by_model[like] = by_row[like.nonzero()[0]].T
    score = spans.evidence(seen.score, seen.long_score, uses_long_head)
    excess = excess_of(score, level, scale, shape)
    power_db = _mean_power_db(decisions, edges)
    excess = np.fmax(excess, _undeniable_excess(score, power_db, spans, model))
    peak_range_m = np.full_like(score, np.nan) if decisions.peak_range_m is None else decisions.peak_range_m[:, middles]
    return Looks(score, excess, power_db, by_model, peak_range_m)


def _undeniable_excess(score: np.ndarray, power_db: np.ndarray, spans: Spans, model: Pool) -> np.ndarray:
    """The excess over the model's clutter of the looks that are far louder than most cells; NaN for the others.

    The sidelobes of a strong object may fill every cell. Then the cells' own level is no lower than its score.
    """
    excess = np.full(score.shape, np.nan, np.float32)
    typical_db = row_quantiles(power_db.T, 0.25)
    is_loud = power_db > typical_db + UNDENIABLE_DB
    for length in np.unique(spans.length[is_loud & (spans.length > 0)]).tolist():
        like = is_loud & (spans.length == length) & (score > model.threshold(UNDENIABLE_PFA, length).value)
        excess[like] = excess_of(score[like], *model.tail(PLOT_SHARE, length))
    return excess


def excess_of(score: np.ndarray, level: Any, scale: Any, shape: Any) -> np.ndarray:
    """Under a Pareto tail, and linear below its level."""
    linear = (score - level) / scale
    return np.minimum(linear, np.log1p(shape * np.maximum(linear, 0)) / shape)


def _mean_power_db(decisions: Decisions, edges: np.ndarray) -> np.ndarray:
    is_scored = np.isfinite(decisions.score)
    power = np.where(is_scored, np.exp(decisions.power_db * np.float64(np.log(10) / 10)), 0)
    total, count = (np.add.reduceat(values, edges[:-1], axis=1, dtype=float) for values in (power, is_scored))
    return (10 * np.log10(np.where(total > 0, total, np.nan) / np.maximum(count, 1))).astype(np.float32)


def fused(channels: Sequence[Looks]) -> Looks:
    """An object may show in one polarisation or in all. The best of several counts for less, as clutter's is higher."""
    if len(channels) == 1:
        return channels[0]
    score, excess, power_db, by_model, peak_range_m = (np.stack(arrays) for arrays in zip(*channels, strict=True))
    count = np.maximum(np.isfinite(excess).sum(axis=0), 1)
    best = np.nan_to_num(excess, nan=-np.inf).argmax(axis=0)[None]
    of_best = (np.take_along_axis(array, best, 0)[0] for array in (score, excess, by_model, peak_range_m))
    score, highest, by_model, peak_range_m = of_best
    excess = np.maximum(highest - np.log(count), np.nansum(excess, axis=0) / count)
    power = np.nansum(10 ** (power_db.astype(float) / 10), axis=0) / count
    return Looks(score, excess, 10 * np.log10(np.where(power > 0, power, np.nan)), by_model, peak_range_m)


def against_own_sea(looks: Looks) -> Looks:
    """Less the excess that most cells share, as when a reference is of a milder sea. That would add up along any path.

    It takes only so much, as most cells may hold objects.
    """
    by_cell = row_quantiles(looks.excess, 1 - PLOT_SHARE)
    if np.isfinite(by_cell).sum() < FEWEST_CLUTTER_CELLS:
        return looks
    return looks._replace(excess=looks.excess - np.clip(np.nanmedian(by_cell), 0, MOST_SHARED_EXCESS))


def clutter_power_db(looks: Looks) -> np.ndarray:
    """The clutter's mean power at each cell, (cells,), from the cells around it that hold nothing else. Or NaN."""
    is_low = (looks.excess <= 0) & np.isfinite(looks.power_db)
    count = is_low.sum(axis=1)
    sea = np.flatnonzero(count > SEA_SHARE * np.isfinite(looks.excess).sum(axis=1))
    if not len(sea):
        return np.full(len(count), np.nan)
    power = np.where(is_low[sea], 10 ** (looks.power_db[sea].astype(float) / 10), 0).sum(axis=1) / count[sea]
    return np.interp(
        np.arange(len(count)), sea, ndimage.median_filter(10 * np.log10(power), FLOOR_CELLS, mode="mirror")
    )
