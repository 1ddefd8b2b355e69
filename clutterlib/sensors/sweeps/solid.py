"""Solid echoes: the blobs of thresholded video, and those of raw video that are too large to be peaks."""

from typing import NamedTuple

import numpy as np
import scipy

from clutterlib.sensors.sweeps.grid import MARGIN, WINDOW_PIXELS, Grid
from clutterlib.sensors.sweeps.hulls import TOUCHING, hull_share, hulls_in
from clutterlib.sensors.sweeps.sea_return import sea_return
from clutterlib.sensors.sweeps.turns import Turn, Turns

SOLID_EXCESS, FEWEST_SOLID_PIXELS = 1.75, 18  # in raw video, whose spikes cover up to about 12 pixels at that level
LONGEST_SHIP_M, WIDEST_SHIP_BEAMS = 450.0, 4.0  # an echo beyond either is extended
SHORTEST_HULL_M = 60.0  # the linker joins the peaks of a shorter echo
CORE_POWER = 4  # of its level or its depth, by which a part of an echo counts towards its place
PIECE_PIXELS = 2 * WINDOW_PIXELS
UNCOVERED = -1


class Solids(NamedTuple):
    """All but the last are (echoes,). Rows count from the turn's first, without its margin."""

    row: np.ndarray
    pixel: np.ndarray
    rows: np.ndarray  # that it spans
    pixels: np.ndarray
    area: np.ndarray  # in solid pixels; 0 for a faint hull
    height: np.ndarray  # its greatest excess; 1 in thresholded video
    is_extended: np.ndarray  # it is a piece of a larger one
    # (rows, pixels) of the turn with its margins: each echo's index, their count for another turn's, or UNCOVERED.
    cover: np.ndarray


def solids_in(turns: Turns, turn: int, is_raised: np.ndarray) -> Solids:
    """`is_raised` is as in `Relief`, for all the gates and sectors of the grid."""
    grid = turns.grid
    is_thresholded = grid.thresholded_at is not None
    levels = (turns.video(turn) > 0.4).astype(np.float32) if is_thresholded else turns.turn(turn).smooth
    is_solid = levels > 0 if is_thresholded else _solid_pixels(levels)
    is_lit = is_solid if is_thresholded else is_solid | _hull_pixels(levels, grid, is_raised)
    labels, count = scipy.ndimage.label(is_lit, TOUCHING)
    row, pixel = np.nonzero(labels)
    blob, level = labels[row, pixel] - 1, levels[row, pixel].astype(float)
    # A ship's sidelobes run into its echo, but they are weaker or thinner. They neither move it nor make it land.
    slices = np.unique(blob.astype(np.int64) * len(levels) + row, return_inverse=True)[1]
    mass = np.bincount(slices, level)[slices]
    _, middle, rows, _ = _extents(blob, row, pixel, mass**CORE_POWER, count)
    _, _, _, pixels = _extents(blob, row, pixel, np.ones(len(blob)), count)
    is_extended = _is_extended(rows, pixels, middle, grid)
    core = (mass if is_thresholded else _evened(mass, blob, row, pixel, turns.turn(turn), count)) ** CORE_POWER
    if is_thresholded and is_extended.any():
        is_kept = ~(is_extended[blob] & sea_return(labels > 0)[row, pixel])
        row, pixel, blob, level, core = (values[is_kept] for values in (row, pixel, blob, level, core))
    place = row // PIECE_PIXELS * grid.pixels + pixel // PIECE_PIXELS
    keys, piece = np.unique(np.where(is_extended[blob], count + place, blob), return_inverse=True)
    mean_row, *others = _extents(piece, row, pixel, np.where(is_extended[blob], 1, core), len(keys))
    is_own = (mean_row >= MARGIN - 0.5) & (mean_row < MARGIN - 0.5 + grid.rows)
    cover = np.full(levels.shape, UNCOVERED, np.int32)
    cover[row, pixel] = np.where(is_own, is_own.cumsum() - 1, is_own.sum())[piece]
    area, height = np.bincount(piece, is_solid[row, pixel]), _highest(piece, level, len(keys))
    columns = mean_row - MARGIN, *others, area, height, keys >= count
    return Solids._make([*(values[is_own] for values in columns), cover])


def _solid_pixels(excess: np.ndarray) -> np.ndarray:
    labels, _ = scipy.ndimage.label(excess > SOLID_EXCESS, TOUCHING)
    return (labels > 0) & (np.bincount(labels.ravel()) >= FEWEST_SOLID_PIXELS)[labels]


def _hull_pixels(excess: np.ndarray, grid: Grid, is_raised: np.ndarray) -> np.ndarray:
    is_hull = np.zeros(excess.shape, bool)
    for row, pixel in hulls_in(excess):
        rows, pixels, middle = np.ptp(row) + 1, np.ptp(pixel) + 1, pixel.mean()
        across_m = np.radians(rows * grid.row_deg - grid.beamwidth_deg) * grid.range_m(middle)
        is_long = np.hypot(across_m, max(pixels * grid.pixel_m - grid.resolution_m, 0)) >= SHORTEST_HULL_M
        # Land is known by its many peaks, so they stay apart.
        is_afloat = is_raised[pixel // WINDOW_PIXELS, (row - MARGIN) // WINDOW_PIXELS % grid.sectors].mean() < 0.5
        is_hull[row, pixel] = is_long and is_afloat and not _is_extended(rows, pixels, middle, grid)
    return is_hull


def _is_extended(rows: np.ndarray, pixels: np.ndarray, middle_pixel: np.ndarray, grid: Grid) -> np.ndarray:
    across_m = np.radians(rows * grid.row_deg - WIDEST_SHIP_BEAMS * grid.beamwidth_deg) * grid.range_m(middle_pixel)
    return np.asarray(np.maximum(across_m, pixels * grid.pixel_m) > LONGEST_SHIP_M)


def _evened(
    mass: np.ndarray, blob: np.ndarray, row: np.ndarray, pixel: np.ndarray, turn: Turn, count: int
) -> np.ndarray:
    """With all of a hull's rows alike, or a long ship's place would leap to whichever part is brightest."""
    clipped_pixels = np.bincount(blob, turn.video[row, pixel] == np.fmax.reduce(turn.video, axis=None), count)
    share = hull_share(turn, _highest(blob, turn.smooth[row, pixel], count), clipped_pixels)
    return np.minimum(mass, (share * _highest(blob, mass, count))[blob])


def _highest(group: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    highest = np.zeros(count)
    np.maximum.at(highest, group, values)
    return highest


def _extents(
    group: np.ndarray, row: np.ndarray, pixel: np.ndarray, weights: np.ndarray, count: int
) -> tuple[np.ndarray, ...]:
    """Of each group of pixels: its mean row and pixel, and the rows and pixels that it spans."""
    total = np.bincount(group, weights, count)
    means = [np.bincount(group, weights * along, count) / total for along in (row, pixel)]
    squares = [np.bincount(group, weights * along**2.0, count) / total for along in (row, pixel)]
    spans = [np.sqrt(12 * np.maximum(square - mean**2, 0) + 1) for square, mean in zip(squares, means, strict=True)]
    return *means, *spans
