"""Thresholds for one block of scores. A cell's threshold never comes from that cell's own scores."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from clutterlib.scanning.plan import Extent
from clutterlib.scanning.score import AreaScores, Scores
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
    peak_azimuth_deg: np.ndarray | None = None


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
    judge: np.ndarray  # indices into `judges`
    judges: list[Pool]  # the clutter that each threshold came from
    pools: dict[int, Pool]  # by row, the clutter that judges it wherever that is enough
    peak_range_m: np.ndarray | None
    peak_azimuth_deg: np.ndarray | None = None

    @property
    def detected(self) -> np.ndarray:
        return self.integrated > self.threshold

    @cached_property
    def pool_windows(self) -> np.ndarray:
        """How many clutter scores each threshold rests on."""
        return self._of_judges([pool.size for pool in self.judges], np.int32)

    @cached_property
    def excess(self) -> np.ndarray:
        """Of each score over the level of its clutter's runs."""
        return self.score - self._of_judges([pool.clutter_runs.level for pool in self.judges], np.float32)

    @property
    def expected_runs(self) -> float:
        """That clutter alone would form here."""
        windows = np.bincount(self.judge[np.isfinite(self.score)], minlength=len(self.judges))
        return float(windows @ [pool.clutter_runs.per_window for pool in self.judges])

    def _of_judges(self, values: list[float], kind: type) -> np.ndarray:
        return np.array(values or [0], kind)[self.judge]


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
    margin = 0 if extent.sensor.turns else extent.windows.within(integrate_s)  # a sweep's score has its past in it
    for area, training in block_areas(extent, block_windows):
        wanted = Area(area.channel, area.cells, training).widened(REACH_CELLS, margin)
        held = wanted & extent.whole(area.channel)
        yield ScoreBlock(area, training, held, *scores.read(held))


def clutter_pools(
    block: ScoreBlock, sensor: Sensor, windows: Windows, model: Pool, reference: Pool | None = None
) -> dict[int, Pool]:
    """For each row of the block's area: the reference if there is one, and else its training cells."""
    cells = block.area.cells
    if reference:
        return {row: reference.for_cell(cell) for row, cell in enumerate(cells)}
    training = Area(block.area.channel, block.held.cells, block.training).within(block.held)
    trained_on = AreaScores(block.score[training], block.power_db[training], block.long_score[training])
    if not np.isfinite(trained_on.score).any():
        return dict.fromkeys(range(len(cells)), model)
    clutter = (GatePool.of_scan if sensor.resolves_echoes else TrainingCells)(trained_on, sensor, windows, model)
    pools = {row: clutter.pool_for(cell - block.held.cells.start) for row, cell in enumerate(cells)}
    return {row: if_harder(pool, model) for row, pool in pools.items()} if model.is_measured else pools


def set_thresholds(
    block: ScoreBlock, pools: dict[int, Pool], source: int, *, pfa: float, length: int, model: Pool
) -> Decisions:
    """For spans of `length` windows, from the `pools` of this `source`. Where they are too small, from the model."""
    area = block.area
    rows, columns = area.within(block.held)
    spans = Spans(*(array[:, columns] for array in Spans.around(block.score[rows], length)))
    judge = np.zeros(area.shape, np.int32)
    judges = list[Pool]()
    rules = list[tuple[float, ...]]()
    for averaged, like, own_rows in spans.by_length():
        own = [pools[row] if pools[row].supports(averaged) else model for row in own_rows]
        by_row = np.zeros(len(judge), np.int32)
        by_row[own_rows] = len(judges) + np.arange(len(own))
        judge = np.where(like, by_row[:, None], judge)
        judges += own
        rules += [
            (*pool.threshold(pfa, averaged), pool.uses_long_head(averaged), pool is model or pool.rests_on_model)
            for pool in own
        ]
    values, *flags = np.array(rules or [(np.nan, 0, 0, 0)], np.float32).T
    is_scored = spans.length > 0
    extrapolated, uses_long_head, by_model = (flag.astype(bool)[judge] & is_scored for flag in flags)
    return Decisions(
        area=area,
        score=block.score[rows, columns],
        power_db=block.power_db[rows, columns],
        long_score=block.long_score[rows, columns],
        integrated=spans.evidence(block.score[rows], block.long_score[rows], uses_long_head),
        threshold=np.where(is_scored, values[judge], np.float32(np.nan)),
        source=np.where(by_model, np.uint8(MODEL), np.uint8(source)),
        extrapolated=extrapolated,
        judge=judge,
        judges=judges,
        pools=pools,
        peak_range_m=None if block.peak_range_m is None else block.peak_range_m[rows, columns],
    )
