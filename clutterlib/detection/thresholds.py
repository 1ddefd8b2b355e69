"""The third pass begins: a threshold for every window, from scores that are not its own cell's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, repeat

import numpy as np

from clutterlib.detection.grid import ScoreGrid
from clutterlib.detection.integration import integrate
from clutterlib.detection.pool import Pool, Runs
from clutterlib.detection.screening import Neighbourhood
from clutterlib.recordings.blocks import even_edges

SOURCES = ("reference", "cells", "model")
REFERENCE, CELLS, MODEL = range(3)
BLOCK_S = 131.072  # thresholds follow the sea from one block to the next


@dataclass(frozen=True)
class Decisions:
    """Arrays are (channels, cells, windows); those of floats are NaN where unscored."""

    integrated: np.ndarray
    threshold: np.ndarray
    source: np.ndarray  # indices into SOURCES
    extrapolated: np.ndarray
    pool_windows: np.ndarray  # how many clutter scores the threshold rests on
    excess: np.ndarray  # of the score over the level of its pool's runs
    runs_index: np.ndarray  # into `clutter_runs`
    clutter_runs: list[Runs]
    expected_runs: float  # that clutter alone would form in the whole recording

    @property
    def detected(self) -> np.ndarray:
        return self.integrated > self.threshold


def decide(
    grid: ScoreGrid, *, pfa: float, integrate_s: float, model: Pool, references: Sequence[Pool] | None = None
) -> Decisions:
    """`references`, if given, holds a pool for each channel of the grid."""
    shape = grid.score.shape
    integrated, threshold, excess = np.full((3, *shape), np.nan, np.float32)
    pool_windows, runs_index = np.zeros((2, *shape), np.int32)
    source, extrapolated = np.zeros(shape, np.uint8), np.zeros(shape, bool)
    clutter_runs: list[Runs] = []
    expected_runs = 0.0
    pools: Iterator[Pool]
    for channel, scores in enumerate(grid.score):
        integrated[channel], lengths = integrate(scores, grid.windows.within(integrate_s))
        for block in _blocks(shape[-1], grid.windows.hop_s):
            live = np.flatnonzero(lengths[:, block].any(axis=1)).tolist()
            if references:
                kind, pools = REFERENCE, repeat(references[channel])
            elif live:
                cells = Neighbourhood(scores[:, block], grid.power_db[channel, :, block], grid.windows, model)
                kind, pools = CELLS, map(cells.pool_for, live)
            else:
                continue
            for cell, own in zip(live, pools, strict=False):
                here, averaged = (channel, cell, block), lengths[cell, block]
                for length in np.unique(averaged[averaged > 0]).tolist():
                    used, pool = (kind, own) if own.supports(length) else (MODEL, model)
                    like = averaged == length
                    threshold[here][like], extrapolated[here][like] = pool.threshold(pfa, length)
                    source[here][like], pool_windows[here][like] = used, pool.size
                    excess[here][like] = scores[cell, block][like] - pool.raised_runs.level
                    runs_index[here][like] = len(clutter_runs)
                    clutter_runs.append(pool.raised_runs)
                    expected_runs += pool.raised_runs.per_window * np.count_nonzero(like)
    return Decisions(
        integrated, threshold, source, extrapolated, pool_windows, excess, runs_index, clutter_runs, expected_runs
    )


def _blocks(windows: int, hop_s: float) -> Iterator[slice]:
    edges = even_edges(windows, windows * hop_s / BLOCK_S).tolist()
    return (slice(start, stop) for start, stop in pairwise(edges))
