"""Solid echoes: the blobs of thresholded video, and those of raw video that are too large and strong to be peaks."""

from typing import NamedTuple

import numpy as np
import scipy

from clutterlib.sensors.sweeps.grid import MARGIN, WINDOW_PIXELS
from clutterlib.sensors.sweeps.sea_return import sea_return
from clutterlib.sensors.sweeps.turns import Turns

SOLID_EXCESS, FEWEST_SOLID_PIXELS = 1.75, 18  # in raw video, whose spikes cover up to about 12 pixels at that level
LONGEST_SHIP_M, WIDEST_SHIP_BEAMS = 450.0, 4.0  # an echo beyond either is extended
CORE_POWER = 4  # of its level or its depth, by which a part of an echo counts towards its place
PIECE_PIXELS = 2 * WINDOW_PIXELS


class Solids(NamedTuple):
    """All but the last are (echoes,). Rows count from the turn's first, without its margin."""

    row: np.ndarray
    pixel: np.ndarray
    rows: np.ndarray  # that it spans
    pixels: np.ndarray
    area: np.ndarray  # in pixels
    height: np.ndarray  # its greatest excess; 1 in thresholded video
    is_extended: np.ndarray  # it is a piece of a larger one
    is_covered: np.ndarray  # (rows, pixels) of the turn with its margins


def solids_in(turns: Turns, turn: int) -> Solids:
    grid = turns.grid
    is_thresholded = grid.thresholded_at is not None
    levels = (turns.video(turn) > 0.4).astype(np.float32) if is_thresholded else turns.turn(turn).smooth
    labels, count = scipy.ndimage.label(levels > (0 if is_thresholded else SOLID_EXCESS), np.ones((3, 3)))
    row, pixel = np.nonzero(labels)
    blob, level = labels[row, pixel] - 1, levels[row, pixel].astype(float)
    # A ship's sidelobes run into its echo, but they are weaker or thinner. They neither move it nor make it land.
    slices = np.unique(blob.astype(np.int64) * len(levels) + row, return_inverse=True)[1]
    core = np.bincount(slices, level)[slices] ** CORE_POWER
    _, middle, rows, _ = _extents(blob, row, pixel, core, count)
    _, _, _, pixels = _extents(blob, row, pixel, np.ones(len(blob)), count)
    across_m = np.radians(rows * grid.row_deg - WIDEST_SHIP_BEAMS * grid.beamwidth_deg) * grid.range_m(middle)
    is_extended = np.maximum(across_m, pixels * grid.pixel_m) > LONGEST_SHIP_M
    is_kept = (is_thresholded | (np.bincount(blob, minlength=count) >= FEWEST_SOLID_PIXELS))[blob]
    if is_thresholded and is_extended.any():
        is_kept &= ~(is_extended[blob] & sea_return(labels > 0)[row, pixel])
    row, pixel, blob, level, core = (values[is_kept] for values in (row, pixel, blob, level, core))
    place = row // PIECE_PIXELS * grid.pixels + pixel // PIECE_PIXELS
    keys, piece = np.unique(np.where(is_extended[blob], count + place, blob), return_inverse=True)
    mean_row, *others = _extents(piece, row, pixel, np.where(is_extended[blob], 1, core), len(keys))
    height = np.zeros(len(keys))
    np.maximum.at(height, piece, level)
    is_own = (mean_row >= MARGIN - 0.5) & (mean_row < MARGIN - 0.5 + grid.rows)
    is_covered = np.zeros(levels.shape, bool)
    is_covered[row, pixel] = True
    columns = mean_row - MARGIN, *others, np.bincount(piece), height, keys >= count
    return Solids._make([*(values[is_own] for values in columns), is_covered])


def _extents(
    group: np.ndarray, row: np.ndarray, pixel: np.ndarray, weights: np.ndarray, count: int
) -> tuple[np.ndarray, ...]:
    """Of each group of pixels: its mean row and pixel, and the rows and pixels that it spans."""
    total = np.bincount(group, weights, count)
    means = [np.bincount(group, weights * along, count) / total for along in (row, pixel)]
    squares = [np.bincount(group, weights * along**2.0, count) / total for along in (row, pixel)]
    spans = [np.sqrt(12 * np.maximum(square - mean**2, 0) + 1) for square, mean in zip(squares, means, strict=True)]
    return *means, *spans
