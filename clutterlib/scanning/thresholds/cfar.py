"""The third pass begins: a threshold for every window, from scores that are not its own cell's."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

from clutterlib.scanning.events.tail import Runs
from clutterlib.scanning.extent import Area, Channel, Extent
from clutterlib.scanning.grid import Patch, Scores
from clutterlib.scanning.thresholds.integration import integrate
from clutterlib.scanning.thresholds.pool import Pool
from clutterlib.scanning.thresholds.screening import REACH_CELLS
from clutterlib.scanning.thresholds.training_cells import Neighbourhood
from clutterlib.sensors.blocks import even_edges

SOURCES = ("reference", "cells", "model")
REFERENCE, CELLS, MODEL = range(3)
BLOCK_S = 131.072  # thresholds follow the sea from one block to the next
BLOCK_PINGS = 1024
BAND_CELLS = 256  # decided on at once, beside the cells that they draw on


@dataclass(frozen=True)
class Decisions:
    """Arrays cover `area`, as (cells, windows); those of floats are NaN where unscored."""

    area: Area
    score: np.ndarray
    power_db: np.ndarray
    integrated: np.ndarray
    threshold: np.ndarray
    source: np.ndarray  # indices into SOURCES
    extrapolated: np.ndarray
    pool_windows: np.ndarray  # how many clutter scores the threshold rests on
    excess: np.ndarray  # of the score over the level of its pool's runs
    runs_index: np.ndarray  # into `clutter_runs`
    clutter_runs: list[Runs]
    expected_runs: float  # that clutter alone would form here

    @property
    def detected(self) -> np.ndarray:
        return self.integrated > self.threshold


def decision_areas(extent: Extent) -> Iterator[Area]:
    """Channel by channel, and in each from the earliest block of time."""

    def parts(whole: range, count: float) -> list[range]:
        return [whole[start:stop] for start, stop in pairwise(even_edges(len(whole), count).tolist())]

    block_windows = BLOCK_PINGS if extent.is_sonar else BLOCK_S / extent.windows.hop_s
    sessions = extent.sessions(block_windows / 4)  # across a brief gap the sea is the same
    blocks = [block for session in sessions for block in parts(session, len(session) / block_windows)]
    bands = parts(extent.cells, len(extent.cells) / BAND_CELLS)
    return (Area(channel, band, block) for channel, block, band in product(extent.channels, blocks, bands))


def decide(
    scores: Scores, *, pfa: float, integrate_s: float, model: Pool, references: Mapping[Channel, Pool] | None = None
) -> Iterator[Decisions]:
    length = scores.extent.windows.within(integrate_s)
    for area in decision_areas(scores.extent):
        yield _decide_area(scores, area, pfa, length, model, references[area.channel] if references else None)


def _decide_area(scores: Scores, area: Area, pfa: float, length: int, model: Pool, reference: Pool | None) -> Decisions:
    wide = area.widened(0 if reference else REACH_CELLS, length) & scores.extent.whole(area.channel)
    patch, (rows, block) = scores.read(wide), area.within(wide)
    score, power_db = patch.score[rows, block], patch.power_db[rows, block]
    integrated, lengths = (array[:, block] for array in integrate(patch.score[rows], length))
    threshold, excess = np.full((2, *area.shape), np.nan, np.float32)
    pool_windows, runs_index = np.zeros((2, *area.shape), np.int32)
    source, extrapolated = np.zeros(area.shape, np.uint8), np.zeros(area.shape, bool)
    clutter_runs, expected_runs, cells = list[Runs](), 0.0, None
    for row in np.flatnonzero(lengths.any(axis=1)).tolist():
        if reference:
            kind, own = REFERENCE, reference
        else:
            cells = cells or Neighbourhood(Patch(patch.score[:, block], patch.power_db[:, block]), scores.extent, model)
            kind, own = CELLS, cells.pool_for(rows.start + row)
        for averaged in np.unique(lengths[row][lengths[row] > 0]).tolist():
            used, pool = (kind, own) if own.supports(averaged) else (MODEL, model)
            like = (row, lengths[row] == averaged)
            threshold[like], extrapolated[like] = pool.threshold(pfa, averaged)
            source[like], pool_windows[like] = used, pool.size
            excess[like], runs_index[like] = score[like] - pool.raised_runs.level, len(clutter_runs)
            clutter_runs.append(pool.raised_runs)
            expected_runs += pool.raised_runs.per_window * np.count_nonzero(like[1])
    by_window = (integrated, threshold, source, extrapolated, pool_windows, excess, runs_index)
    return Decisions(area, score, power_db, *by_window, clutter_runs, expected_runs)
