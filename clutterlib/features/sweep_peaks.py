"""What the `sweeps` model sees of a peak: the pixels about it, and its best straight path through earlier sweeps."""

from functools import cache

import numpy as np
from scipy import ndimage

from clutterlib.sensors.sweeps.grid import MARGIN, SWEEPS_SEEN
from clutterlib.sensors.sweeps.tile import SweepTile

AROUND = np.array([-6, -4, -3, -2, -1, 0, 1, 2, 3, 4, 6])  # the rows and pixels about a peak
WIDE_PIXELS = 5  # blocks of 4 pixels, over which the level of rain or land is taken
FASTEST_MPS, SPEED_STEPS = 12.0, 6  # each way; a faster object is judged by its one sweep
BESIDE = np.array([[-3, 3, 0, 0], [0, 0, -3, 3]])  # the rows and pixels at which a path's surroundings are taken
ONE_SWEEP_VALUES = len(AROUND) ** 2 + 5
PATH_VALUES = 7 * (SWEEPS_SEEN - 1) + 2
PEAKS_AT_ONCE = 512


def compressed(excess: np.ndarray) -> np.ndarray:
    """Linear up to about the clutter's 97% level, and logarithmic beyond."""
    held = excess.clip(-4, 30)
    return np.log(held + np.sqrt(held * held + 1))  # NumPy's own arcsinh is five times slower


def one_sweep(tile: SweepTile, row: np.ndarray, pixel: np.ndarray) -> np.ndarray:
    """Float32 (peaks, ONE_SWEEP_VALUES)."""
    turn = tile.turns[0]
    image = np.pad(compressed(np.nan_to_num(turn.excess)), ((0, 0), (MARGIN, MARGIN)), "reflect")
    offsets = (AROUND[:, None] * image.shape[1] + AROUND).ravel()
    values = np.empty((len(row), ONE_SWEEP_VALUES), np.float32)
    values[:, :-5] = image.take((row * image.shape[1] + pixel + MARGIN)[:, None] + offsets)
    values[:, -5] = compressed(turn.smooth[row, pixel])
    values[:, -4] = ndimage.uniform_filter(turn.smooth[::4, ::4].clip(-1, 1), WIDE_PIXELS)[row // 4, pixel // 4]
    patch_rows, patch_columns, _ = turn.patches.shape
    values[:, -3:] = turn.patches[
        (row - MARGIN) * patch_rows // tile.grid.rows, pixel * patch_columns // tile.grid.pixels
    ]
    return values


@cache
def velocities_mps() -> np.ndarray:
    """(2, velocities): along range and across it, the slowest first."""
    grid = np.indices((2 * SPEED_STEPS + 1,) * 2).reshape(2, -1) - SPEED_STEPS
    speed = np.hypot(*grid)
    order = np.argsort(speed, kind="stable")[: np.sum(speed <= SPEED_STEPS + 0.5)]
    return (grid[:, order] * FASTEST_MPS / SPEED_STEPS).astype(np.float32)


def paths(tile: SweepTile, row: np.ndarray, pixel: np.ndarray) -> np.ndarray:
    """Float32 (peaks, PATH_VALUES). A sweep that the recording lacks gives zeros."""
    values = np.zeros((len(row), PATH_VALUES), np.float32)
    images = [compressed(turn.smooth) for turn in tile.turns]
    for first in range(0, len(row) if images[1:] else 0, PEAKS_AT_ONCE):
        own = slice(first, first + PEAKS_AT_ONCE)
        _fill_paths(values[own], tile, images, row[own], pixel[own])
    return values


def along_paths(
    tile: SweepTile, lag: int, image: np.ndarray, row: np.ndarray, pixel: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row, pixel and value at which each peak lay `lag` sweeps ago, for each velocity: (peaks, velocities)."""
    grid = tile.grid
    moved_m = tile.moved_m[lag - 1][:, row, None].astype(np.float32)
    along_m, across_m = moved_m - np.float32(lag * grid.turn_s) * velocities_mps()[:, None]
    range_m = np.maximum(grid.range_m(pixel), grid.pixel_m).astype(np.float32)[:, None]
    rows_a_metre = np.float32(grid.sense / np.radians(grid.row_deg)) / range_m
    rows = np.rint(across_m * rows_a_metre).astype(np.int32) + row[:, None].astype(np.int32)
    pixels = np.rint(along_m / np.float32(grid.pixel_m)).astype(np.int32) + pixel[:, None].astype(np.int32)
    return rows, pixels, _at(image, rows, pixels)


def _at(image: np.ndarray, rows: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    return image.take(rows * np.int32(image.shape[1]) + pixels.clip(0, image.shape[1] - 1), mode="clip")


def _fill_paths(
    values: np.ndarray, tile: SweepTile, images: list[np.ndarray], row: np.ndarray, pixel: np.ndarray
) -> None:
    height = images[0][row, pixel][:, None]
    earlier = [along_paths(tile, lag, images[lag], row, pixel) for lag in range(1, len(images))]
    # A path gains nothing by meeting an echo that is stronger than its own.
    merit = np.sum([np.minimum(met, height) for _, _, met in earlier], axis=0)
    best = np.arange(len(row)), merit.argmax(axis=1)
    beside_now = _at(images[0], row[:, None] + BESIDE[0], pixel[:, None] + BESIDE[1])
    for lag, (rows, pixels, met) in enumerate(earlier, start=1):
        beside = _at(images[lag], rows[best][:, None] + BESIDE[0], pixels[best][:, None] + BESIDE[1])
        likeness = np.abs(beside - beside_now).mean(axis=1)  # a crest's neighbours travel with it
        measures = 1.0, met[best], met[:, 0], met.mean(axis=1), beside[:, :2].mean(axis=1), beside[:, 2:].mean(axis=1)
        for column, measure in enumerate((*measures, likeness), start=7 * (lag - 1)):
            values[:, column] = measure
    values[:, -2] = np.hypot(*velocities_mps())[best[1]] / FASTEST_MPS
    values[:, -1] = merit[best] / len(earlier)
