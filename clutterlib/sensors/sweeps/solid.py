"""Solid echoes: the blobs of thresholded video, and those of raw video that are too large and strong to be peaks."""

from typing import NamedTuple

import numpy as np
import scipy

from clutterlib.sensors.sweeps.grid import MARGIN, WINDOW_PIXELS
from clutterlib.sensors.sweeps.turns import Turns

SOLID_EXCESS, FEWEST_SOLID_PIXELS = 3.0, 30  # in raw video
LONGEST_SHIP_M, WIDEST_SHIP_BEAMS = 450.0, 4.0  # an echo beyond either is extended
PIECE_PIXELS = 2 * WINDOW_PIXELS


class Solids(NamedTuple):
    """The first five are (echoes,). Rows count from the turn's first, without its margin."""

    row: np.ndarray
    pixel: np.ndarray
    rows: np.ndarray  # that it spans
    pixels: np.ndarray
    area: np.ndarray  # in pixels
    is_extended: np.ndarray  # it is a piece of a larger one
    is_covered: np.ndarray  # (rows, pixels) of the turn with its margins


def solids_in(turns: Turns, turn: int) -> Solids:
    grid = turns.grid
    is_thresholded = grid.thresholded_at is not None
    is_echo = turns.video(turn) > 0.4 if is_thresholded else turns.turn(turn).smooth > SOLID_EXCESS
    labels, count = scipy.ndimage.label(is_echo, np.ones((3, 3)))
    row, pixel = np.nonzero(labels)
    blob = labels[row, pixel] - 1
    _, middle, rows, pixels, area = _extents(blob, row, pixel, count)
    across_m = np.radians(rows * grid.row_deg - WIDEST_SHIP_BEAMS * grid.beamwidth_deg) * grid.range_m(middle)
    is_extended = np.maximum(across_m, pixels * grid.pixel_m) > LONGEST_SHIP_M
    is_kept = (is_thresholded | (area >= FEWEST_SOLID_PIXELS))[blob]
    row, pixel, blob = row[is_kept], pixel[is_kept], blob[is_kept]
    place = row // PIECE_PIXELS * grid.pixels + pixel // PIECE_PIXELS
    keys, piece = np.unique(np.where(is_extended[blob], count + place, blob), return_inverse=True)
    mean_row, *others = _extents(piece, row, pixel, len(keys))
    is_own = (mean_row >= MARGIN - 0.5) & (mean_row < MARGIN - 0.5 + grid.rows)
    is_covered = np.zeros(is_echo.shape, bool)
    is_covered[row, pixel] = True
    return Solids(*(values[is_own] for values in (mean_row - MARGIN, *others, keys >= count)), is_covered)


def _extents(group: np.ndarray, row: np.ndarray, pixel: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
    """Of each group of pixels: its mean row and pixel, the rows and pixels that it spans, and its area."""
    area = np.bincount(group, minlength=count)
    means = [np.bincount(group, along, count) / area for along in (row, pixel)]
    squares = [np.bincount(group, along**2.0, count) / area for along in (row, pixel)]
    spans = [np.sqrt(12 * np.maximum(square - mean**2, 0) + 1) for square, mean in zip(squares, means, strict=True)]
    return *means, *spans, area
