"""Thresholds for one block of scores. A cell's threshold never comes from that cell's own scores."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise, product
from typing import NamedTuple

import numpy as np

from clutterlib.scanning.plan import Extent
from clutterlib.scanning.score import AreaScores, Scores
from clutterlib.scanning.thresholds.clutter_runs import ClutterRuns
from clutterlib.scanning.thresholds.fixed_structure import if_harder
from clutterlib.scanning.thresholds.gate_pool import GatePool
from clutterlib.scanning.thresholds.integration import Spans
from clutterlib.scanning.thresholds.pool import Pool
from clutterlib.scanning.thresholds.training_cells import REACH_CELLS, TrainingCells
from clutterlib.sensors.area import Area
from clutterlib.sensors.blocks import even_edges, fixed_blocks
from clutterlib.sensors.interface import Sensor
from clutterlib.sensors.tile import Windows

SOURCES = ("reference", "cells", "model")
REFERENCE, CELLS, MODEL = range(3)
BAND_CELLS = 256  # that are decided on at once


class ScoreBlock(NamedTuple):
    """The windows to decide on, with the scores around them that the decision needs.

    Nothing in it is later than the end of `area` by more than one integration time.
    """

    area: Area  # to decide on
    training: range  # the windows whose clutter sets its thresholds; they end where `area` does
    held: Area  # what the arrays cover: the training cells and windows, and one integration time on each side
    score: np.ndarray  # float32 (cells, windows); NaN where unscored
    power_db: np.ndarray
    long_score: np.ndarray
    peak_range_m: np.ndarray | None = None


@dataclass(frozen=True)
class Decisions:
    """Arrays cover `area`, as (cells, windows); those of floats are NaN where unscored."""

    area: Area
    score: np.ndarray
    power_db: np.ndarray
    long_score: np.ndarray
    integrated: np.ndarray
    threshold: np.ndarray
    source: np.ndarray  # indices into SOURCES
    extrapolated: np.ndarray
    pool_windows: np.ndarray  # how many clutter scores the threshold rests on
    excess: np.ndarray  # of the score over the level of its pool's runs
    runs_index: np.ndarray  # into `clutter_runs`
    clutter_runs: list[ClutterRuns]
    expected_runs: float  # that clutter alone would form here
    pools: dict[int, Pool]  # by row, the clutter that judges it wherever that is enough
    peak_range_m: np.ndarray | None

    @property
    def detected(self) -> np.ndarray:
        return self.integrated > self.threshold


def block_areas(extent: Extent, block_windows: int | None = None) -> Iterator[tuple[Area, range]]:
    """Each block's area and training windows, from the earliest, and within one time by channel.

    The training windows are the sensor's block of time up to the area's end. So a short block, such as a recording's
    last, is trained on the windows before it too.
    """
    steady = extent.sensor.block_windows(extent.windows)
    edges = even_edges(len(extent.cells), len(extent.cells) / BAND_CELLS).tolist()
    bands = [extent.cells[start:stop] for start, stop in pairwise(edges)]
    sessions = extent.sessions(steady / 4)  # across a brief gap the clutter is the same
    for session in sessions:
        for block, channel, band in product(fixed_blocks(session, block_windows or steady), extent.channels, bands):
            yield Area(channel, band, block), range(max(block.stop - steady, session.start), block.stop)


def score_blocks(scores: Scores, integrate_s: float, block_windows: int | None = None) -> Iterator[ScoreBlock]:
    """A recording's scores, a block at a time. Blocks have the sensor's length, unless `block_windows` is shorter."""
    extent = scores.extent
    for area, training in block_areas(extent, block_windows):
        wanted = Area(area.channel, area.cells, training).widened(REACH_CELLS, extent.windows.within(integrate_s))
        held = wanted & extent.whole(area.channel)
        yield ScoreBlock(area, training, held, *scores.read(held))


def set_thresholds(
    block: ScoreBlock,
    sensor: Sensor,
    windows: Windows,
    *,
    pfa: float,
    integrate_s: float,
    model: Pool,
    reference: Pool | None = None,
) -> Decisions:
    """From the reference if there is one, and else from training cells. Where those are too few, from the model."""
    area = block.area
    rows, columns = area.within(block.held)
    score = block.score[rows, columns]
    spans = Spans(*(array[:, columns] for array in Spans.around(block.score[rows], windows.within(integrate_s))))
    lengths = spans.length
    uses_long_head = np.zeros(area.shape, bool)
    threshold, excess = np.full((2, *area.shape), np.nan, np.float32)
    pool_windows, runs_index = np.zeros((2, *area.shape), np.int32)
    source = np.zeros(area.shape, np.uint8)
    extrapolated = np.zeros(area.shape, bool)
    clutter_runs = list[ClutterRuns]()
    expected_runs = 0.0
    pools = _pools(block, np.flatnonzero(lengths.any(axis=1)).tolist(), sensor, windows, model, reference)
    for own_pool, group in groupby(pools, pools.__getitem__):
        own_source = MODEL if own_pool is model or own_pool.rests_on_model else REFERENCE if reference else CELLS
        first, *others = group
        own = slice(first, max(others, default=first) + 1)
        for averaged in (np.flatnonzero(np.bincount(lengths[own].ravel())[1:]) + 1).tolist():
            like = lengths[own] == averaged
            source[own][like], pool = (own_source, own_pool) if own_pool.supports(averaged) else (MODEL, model)
            threshold[own][like], extrapolated[own][like] = pool.threshold(pfa, averaged)
            uses_long_head[own][like] = pool.uses_long_head(averaged)
            pool_windows[own][like] = pool.size
            excess[own][like] = score[own][like] - pool.clutter_runs.level
            runs_index[own][like] = len(clutter_runs)
            clutter_runs.append(pool.clutter_runs)
            expected_runs += pool.clutter_runs.per_window * np.count_nonzero(like)
    integrated = spans.evidence(block.score[rows], block.long_score[rows], uses_long_head)
    given = (score, block.power_db[rows, columns], block.long_score[rows, columns])
    by_window = (integrated, threshold, source, extrapolated, pool_windows, excess, runs_index)
    peak_range_m = None if block.peak_range_m is None else block.peak_range_m[rows, columns]
    return Decisions(area, *given, *by_window, clutter_runs, expected_runs, pools, peak_range_m)


def _pools(
    block: ScoreBlock, rows: list[int], sensor: Sensor, windows: Windows, model: Pool, reference: Pool | None
) -> dict[int, Pool]:
    """The clutter for each of these rows of the block's area."""
    area = block.area
    if reference or not rows:
        return {row: reference.for_cell(area.cells[row]) for row in rows} if reference else {}
    training = Area(area.channel, block.held.cells, block.training).within(block.held)
    trained_on = AreaScores(block.score[training], block.power_db[training], block.long_score[training])
    cells = (GatePool.of_scan if sensor.resolves_echoes else TrainingCells)(trained_on, sensor, windows, model)
    pools = {row: cells.pool_for(area.cells[row] - block.held.cells.start) for row in rows}
    return {row: if_harder(pool, model) for row, pool in pools.items()} if model.is_measured else pools
