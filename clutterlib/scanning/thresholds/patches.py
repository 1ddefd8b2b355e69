"""Telling a radar's targets from its clutter by the shape of their high scores in time and range.

Clutter's high scores are brief and stay where they are. So a patch of them that lasts, or that travels, is a target.
"""

import numpy as np
from scipy import ndimage

from clutterlib.sensors.tile import Windows

# A patch is a target if (its duration / LASTING_S)² + (its travel / TRAVEL_CELLS)² reaches 1. No sea spike does.
LASTING_S = 3.5
TRAVEL_CELLS = 4.0
HELD_SHARE = 0.08  # of the time. A cell that is high for LASTING_S more than this holds a target
FEWEST_FREE_CELLS = 3


def targets_among(
    is_high: np.ndarray, is_beyond_spikes: np.ndarray, windows: Windows, may_hold: np.ndarray | bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Which cells of `is_high`, (cells, windows), hold a target that stays; and where others show in the rest.

    A float that comes and goes may make only brief patches, but it is high far more often than clutter is.
    """
    shows, moves_on = _judge_patches(is_high, is_beyond_spikes, windows)
    most_high_windows = LASTING_S / windows.hop_s + HELD_SHARE * is_high.shape[1]
    is_held = may_hold & (np.count_nonzero(is_high & ~moves_on, axis=1) > most_high_windows)
    is_held &= np.count_nonzero(~is_held) >= FEWEST_FREE_CELLS  # the trails of many boats join into one patch
    if is_held.any():
        # Judged without those cells, or every spike beside a float would join its patch and leave the pool.
        shows, _ = _judge_patches(is_high & ~is_held[:, None], is_beyond_spikes, windows)
    return is_held, shows


def _judge_patches(
    is_high: np.ndarray, is_beyond_spikes: np.ndarray, windows: Windows
) -> tuple[np.ndarray, np.ndarray]:
    """Where the patches of `is_high`, (cells, windows), are targets; and where they are ones that move on in range.

    A patch that rises beyond any spike is a target however brief it is.
    """
    patches, count = ndimage.label(is_high, np.ones((3, 3)))
    if not count:
        return is_high, is_high
    duration = np.array([span.stop - span.start for _, span in ndimage.find_objects(patches)])  # in windows
    travel = _cells_a_window(patches) * duration
    is_target = np.hypot(duration * windows.hop_s / LASTING_S, travel / TRAVEL_CELLS) >= 1
    is_target |= np.bincount(patches[is_beyond_spikes], minlength=count + 1)[1:] > 0
    moves_on = is_target & (travel >= TRAVEL_CELLS / 2)
    return np.insert(is_target, 0, False)[patches], np.insert(moves_on, 0, False)[patches]


def _cells_a_window(patches: np.ndarray) -> np.ndarray:
    """Each patch's speed in range: its fitted slope, times the correlation, so that a ragged blob has none."""
    cell, window = np.nonzero(patches)
    patch = patches[cell, window] - 1
    size = np.bincount(patch)
    cell_offset = cell - (np.bincount(patch, cell) / size)[patch]
    window_offset = window - (np.bincount(patch, window) / size)[patch]
    covariance = np.bincount(patch, cell_offset * window_offset)
    cell_spread = np.maximum(np.bincount(patch, cell_offset**2), 1)
    window_spread = np.maximum(np.bincount(patch, window_offset**2), 1)
    return covariance**2 / window_spread / np.sqrt(cell_spread * window_spread)
