"""Choosing the training cells whose clutter sets a cell's threshold."""

import numpy as np

from clutterlib.scanning.thresholds.pool import Pool
from clutterlib.scanning.thresholds.screening import (
    ALIKE_DB,
    REACH_CELLS,
    is_crowded,
    local_power_db,
    without_patches,
    without_peaks,
)
from clutterlib.sensors.interface import Sensor
from clutterlib.sensors.windows import Windows

GUARD_CELLS = 1
MIN_POOL_CELLS = 2
MAX_POOL_CELLS = 128
ENOUGH_POOL_WINDOWS = 12_000  # nearer cells are more alike, so no more are taken than this needs


class TrainingCells:
    """The clutter of one channel over one block of time. `scores` and `power_db` are (cells, windows)."""

    def __init__(self, scores: np.ndarray, power_db: np.ndarray, sensor: Sensor, windows: Windows, model: Pool) -> None:
        self.overlap = model.overlap
        self.power_db = local_power_db(scores, power_db)
        if not sensor.dwells:
            self.clutter = without_peaks(scores, model)
        else:
            self.clutter = without_patches(scores, self.power_db, windows, model)
            if is_crowded(self.clutter, scores, power_db, model):
                self.clutter[:] = np.nan
        self.held = np.isfinite(self.clutter).sum(axis=1)

    def pool_for(self, cell: int) -> Pool:
        """The nearest clutter beyond the guard cells, from cells of like power if there are enough."""
        near = np.arange(max(cell - REACH_CELLS, 0), min(cell + REACH_CELLS + 1, len(self.held)))
        near = near[np.argsort(np.abs(near - cell), kind="stable")]
        near = near[(self.held[near] > 0) & (np.abs(near - cell) > GUARD_CELLS)]
        alike = near[np.abs(self.power_db[near] - self.power_db[cell]) <= ALIKE_DB]
        chosen = (alike if len(alike) > MIN_POOL_CELLS else near)[:MAX_POOL_CELLS]
        needed = np.searchsorted(np.cumsum(self.held[chosen]), ENOUGH_POOL_WINDOWS) + 1
        return Pool(self.clutter[chosen[: needed if len(chosen) >= MIN_POOL_CELLS else 0]], self.overlap)
