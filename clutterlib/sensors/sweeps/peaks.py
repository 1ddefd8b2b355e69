"""The peak of each window of a turn. The model scores these, and each may become a plot."""

from typing import NamedTuple

import numpy as np

from clutterlib.sensors.sweeps.grid import MARGIN, WINDOW_PIXELS, by_window
from clutterlib.sensors.sweeps.turns import CORE

NOT_A_PEAK = 1e4  # is taken from a pixel that has a higher neighbour


class Peaks(NamedTuple):
    """Each is (gates, sectors). A window on a slope has no peak, and gives its highest pixel."""

    row: np.ndarray  # among the turn's rows and their margins
    pixel: np.ndarray
    is_peak: np.ndarray
    height: np.ndarray
    row_offset: np.ndarray  # of the summit from that pixel, as is the next
    pixel_offset: np.ndarray


def peaks_of(smooth: np.ndarray) -> Peaks:
    padded = np.pad(smooth, 1, "edge")
    across = np.maximum(np.maximum(padded[:-2], padded[2:]), padded[1:-1])
    is_peak = smooth >= np.maximum(np.maximum(across[:, :-2], across[:, 2:]), across[:, 1:-1])
    ranked = by_window(np.where(is_peak, smooth, np.minimum(smooth, NOT_A_PEAK) - np.float32(NOT_A_PEAK))[CORE])
    within_row, within_pixel = np.divmod(np.fmax(ranked, -np.inf).argmax(axis=-1), WINDOW_PIXELS)
    gate, sector = np.indices(within_row.shape)
    row, pixel = MARGIN + WINDOW_PIXELS * sector + within_row, WINDOW_PIXELS * gate + within_pixel
    height = smooth[row, pixel]
    row_offset = _summit(padded[row, pixel + 1], height, padded[row + 2, pixel + 1])
    pixel_offset = _summit(padded[row + 1, pixel], height, padded[row + 1, pixel + 2])
    return Peaks(row, pixel, is_peak[row, pixel], height, row_offset, pixel_offset)


def _summit(before: np.ndarray, at: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Of the parabola through three values."""
    return np.clip((after - before) / np.maximum(2 * (2 * at - before - after), 1e-6), -0.5, 0.5)
