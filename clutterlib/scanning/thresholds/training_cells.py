"""The training cells, whose clutter sets a cell's threshold.

Targets and land are taken out of them first. That goes by scores and power, never by truth.
"""

import numpy as np
from scipy import ndimage

from clutterlib.detectors.interface import LONG_WINDOWS
from clutterlib.quantiles import row_quantiles
from clutterlib.scanning.score import AreaScores
from clutterlib.scanning.thresholds.integration import integrate, moving_means
from clutterlib.scanning.thresholds.patches import targets_among
from clutterlib.scanning.thresholds.pool import Pool, bridged
from clutterlib.sensors.interface import Sensor
from clutterlib.sensors.tile import Windows

GUARD_CELLS = 1
MIN_POOL_CELLS = 2
MAX_POOL_CELLS = 128
ENOUGH_POOL_WINDOWS = 12_000  # nearer cells are more alike, so no more are taken than this needs
SPILL_CELLS = 1  # on each side of a target, where it may lie under the level
SPILL_S = 1.5

HIGH_PFA = 2e-2  # a score is high if clutter like its own reaches it this seldom
OBVIOUS_S = 1.0  # before that clutter is known, a mean over this long is high
OBVIOUS_PFA = 1e-2  # if single windows of the model's seas reach it this seldom
BEYOND_SPIKES_PFA = 1e-4
LEAST_LEVEL_PFA = 0.1  # no level lies under what the model's seas reach this often
LEAST_CLUTTER_SHARE = 0.05  # with less left, the scores come of a fault that every cell shares
FEWEST_CLUTTER_CELLS = 5
MOST_FAINT_SHARE = 0.25  # of the cells, that may be left out for what only a long head sees
FEWEST_PEERS = 3  # cells of like power, to set a level

CROWD_SHARE = 0.15  # of the cells stand out in a crowded scene:
PEAK_DB = 3.0  # over the power around them, as a small target does,
EDGE_DB = 10.0  # or over a cell nearby, as the end of a long one does

ALIKE_DB = 2.5  # rain, or a long way in range, changes the power by more
POWER_MEDIAN_CELLS = 7  # so that a target three cells wide leaves it unchanged
REACH_CELLS = 128  # beyond which no cell has a say in another's level or threshold

PEAK_SPREADS = 8.0
PEAK_REACH = (5, 5)  # the cells and windows about an object, in which it may lie under the level


class TrainingCells:
    """The clutter of one channel over one block of time. The arrays of `given` are (cells, windows)."""

    def __init__(self, given: AreaScores, sensor: Sensor, windows: Windows, model: Pool) -> None:
        scores, power_db, long_scores = given[:3]
        self.power_db = local_power_db(scores, power_db)
        if not sensor.dwells:
            self.clutter = without_peaks(scores, model)
        else:
            self.clutter = without_patches(scores, self.power_db, windows, model)
            if is_crowded(self.clutter, scores, power_db, model):
                self.clutter[:] = np.nan
            self.clutter[holds_faint_target(self.clutter, long_scores, model)] = np.nan
        self.held = np.isfinite(self.clutter).sum(axis=1)
        self._pool = Pool(self.clutter, model.overlap, long_scores)

    def pool_for(self, cell: int) -> Pool:
        """The nearest clutter beyond the guard cells, from cells of like power if there are enough."""
        near = np.arange(max(cell - REACH_CELLS, 0), min(cell + REACH_CELLS + 1, len(self.held)))
        near = near[np.argsort(np.abs(near - cell), kind="stable")]
        near = near[(self.held[near] > 0) & (np.abs(near - cell) > GUARD_CELLS)]
        alike = near[np.abs(self.power_db[near] - self.power_db[cell]) <= ALIKE_DB]
        chosen = (alike if len(alike) > MIN_POOL_CELLS else near)[:MAX_POOL_CELLS]
        needed = np.searchsorted(np.cumsum(self.held[chosen]), ENOUGH_POOL_WINDOWS) + 1
        return self._pool.of_rows(chosen[: needed if len(chosen) >= MIN_POOL_CELLS else 0])


def local_power_db(scores: np.ndarray, power_db: np.ndarray) -> np.ndarray:
    """The power around each cell, (cells,), from (cells, windows). NaN for a cell with no score."""
    is_live = np.isfinite(scores).any(axis=1)
    own = _cell_power_db(scores, power_db)
    own[is_live] = ndimage.median_filter(own[is_live], POWER_MEDIAN_CELLS, mode="mirror")
    return own


def without_patches(scores: np.ndarray, cell_power_db: np.ndarray, windows: Windows, model: Pool) -> np.ndarray:
    """The `scores`, (cells, windows), with NaN wherever a target or land shows, or may spill."""
    clutter = scores.copy()
    # Unscored time is closed up, or it would cut a lasting patch into brief ones.
    if (is_scored := np.isfinite(scores).any(axis=0)).any():
        occupied = _occupied(scores[:, is_scored], cell_power_db, windows, model)
        clutter[:, is_scored] = np.where(occupied, np.nan, scores[:, is_scored])
    return clutter


def holds_faint_target(clutter: np.ndarray, long_scores: np.ndarray, model: Pool) -> np.ndarray:
    """The cells, (cells,), in whose `clutter` a long head sees what single windows are too short to show.

    If many cells are like that, it is a hard sea or a fault that they share, and none is named.
    """
    if not model.uses_long_head(LONG_WINDOWS) or clutter.shape[1] < LONG_WINDOWS:
        return np.zeros(len(clutter), bool)
    level = model.threshold(BEYOND_SPIKES_PFA, LONG_WINDOWS).value
    holds = (moving_means(clutter, LONG_WINDOWS, long_scores) > level).any(axis=1)
    return holds & (holds.sum() <= MOST_FAINT_SHARE * np.isfinite(clutter).any(axis=1).sum())


def is_crowded(clutter: np.ndarray, scores: np.ndarray, power_db: np.ndarray, model: Pool) -> bool:
    """Whether strong targets leave no cell free, so that what was kept as `clutter` is theirs too.

    A fault that all cells share would give them like power. The arrays are (cells, windows).
    """
    if np.sum(clutter > model.threshold(OBVIOUS_PFA).value) <= np.isfinite(clutter).sum() / 2:
        return False
    own = _cell_power_db(scores, power_db)
    weakest_near = ndimage.minimum_filter1d(np.nan_to_num(own, nan=np.inf), POWER_MEDIAN_CELLS)
    stands_out = (own - local_power_db(scores, power_db) > PEAK_DB) | (own - weakest_near > EDGE_DB)
    is_strong = row_quantiles(scores, 0.5) > model.threshold(BEYOND_SPIKES_PFA).value
    return bool(np.mean(stands_out & is_strong) >= CROWD_SHARE)


def _occupied(scores: np.ndarray, cell_power_db: np.ndarray, windows: Windows, model: Pool) -> np.ndarray:
    """The model's own levels find the obvious targets first, however much of the scene they fill.

    What is left sets each cell's level, which finds the faint ones too, and spares a sea harder than the model's.
    """
    obvious_level, beyond_spikes = (model.threshold(pfa).value for pfa in (OBVIOUS_PFA, BEYOND_SPIKES_PFA))
    means, _ = integrate(scores, windows.within(OBVIOUS_S))
    is_strong = means > beyond_spikes
    # Rain is often high for the model too, but it doesn't pass a spike.
    may_hold = ndimage.maximum_filter1d(is_strong.any(axis=1), 2 * SPILL_CELLS + 1)
    is_held, shows = targets_among(means > obvious_level, is_strong, windows, may_hold)
    rest = np.where(shows | is_held[:, None], np.nan, scores)
    if np.isfinite(rest).sum() < LEAST_CLUTTER_SHARE * np.isfinite(scores).sum():
        rest = scores
    level = _high_level(rest, cell_power_db, fallback=obvious_level)
    level = np.maximum(level, model.threshold(LEAST_LEVEL_PFA).value)[:, None]
    is_beyond_spikes = means > beyond_spikes + np.maximum(level - obvious_level, 0)
    is_held, shows = targets_among(bridged(scores > level), is_beyond_spikes, windows)

    # A target that holds its range is probably there all along, under the level. So is its spill.
    spill = (2 * SPILL_CELLS + 1, 2 * round(SPILL_S / windows.hop_s) + 1)
    with_spill = ndimage.maximum_filter1d(is_held, spill[0])
    is_spill_affordable = np.count_nonzero(~with_spill & np.isfinite(scores).any(axis=1)) >= FEWEST_CLUTTER_CELLS
    whole_cells = with_spill if is_spill_affordable else is_held
    return np.asarray(ndimage.maximum_filter(shows, spill) | whole_cells[:, None])


def without_peaks(scores: np.ndarray, model: Pool) -> np.ndarray:
    """The `scores` with NaN around each peak, where an object shows in a single window, as in a sonar's ping."""
    # In clutter unlike the model's, its own spread sets the level.
    middle, upper = np.nanquantile(scores, [0.5, 0.75])
    shows = scores > max(model.threshold(BEYOND_SPIKES_PFA).value, middle + PEAK_SPREADS * (upper - middle))
    return np.where(ndimage.maximum_filter(shows, PEAK_REACH), np.nan, scores)


def _cell_power_db(scores: np.ndarray, power_db: np.ndarray) -> np.ndarray:
    return row_quantiles(np.where(np.isfinite(scores), power_db, np.nan), 0.5)


def _high_level(clutter: np.ndarray, cell_power_db: np.ndarray, *, fallback: float) -> np.ndarray:
    """For each cell, what the typical cell of like power seldom exceeds.

    With too few such cells it is the level of all those within reach, and at least `fallback`.
    """
    own = row_quantiles(clutter, 1 - HIGH_PFA)
    held = np.isfinite(clutter).sum(axis=1)
    own[held < LEAST_CLUTTER_SHARE * held.max()] = np.nan

    def within_reach(values: np.ndarray) -> np.ndarray:
        reach = min(REACH_CELLS, len(values) - 1)
        padded = np.pad(values, reach, constant_values=np.nan)
        return np.lib.stride_tricks.sliding_window_view(padded, 2 * reach + 1)

    near = within_reach(own)
    alike = np.where(np.abs(within_reach(cell_power_db) - cell_power_db[:, None]) <= ALIKE_DB, near, np.nan)
    has_peers = np.isfinite(alike).sum(axis=1) >= FEWEST_PEERS
    return np.where(has_peers, row_quantiles(alike, 0.5), np.fmax(row_quantiles(near, 0.5), fallback))
