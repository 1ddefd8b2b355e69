"""Choosing the training cells whose clutter sets a cell's threshold."""

import numpy as np

from clutterlib.scanning.extent import Extent
from clutterlib.scanning.grid import Patch
from clutterlib.scanning.thresholds.pool import Pool
from clutterlib.scanning.thresholds.screening import (
    ALIKE_DB,
    REACH_CELLS,
    is_crowded,
    local_power_db,
    sea_only,
    seabed_only,
)

GUARD_CELLS = 1
MIN_POOL_CELLS, MAX_POOL_CELLS = 2, 128
ENOUGH_POOL_WINDOWS = 12_000  # nearer cells are more alike, so no more are taken than this needs


class Neighbourhood:
    """One polarisation over one block of time."""

    def __init__(self, patch: Patch, extent: Extent, model: Pool) -> None:
        self.overlap = model.overlap
        self.power_db = local_power_db(patch.score, patch.power_db)
        if extent.is_sonar:
            self.clutter = seabed_only(patch.score, model)
        else:
            self.clutter = sea_only(patch.score, self.power_db, extent.windows, model)
            if is_crowded(self.clutter, patch.score, patch.power_db, model):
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
