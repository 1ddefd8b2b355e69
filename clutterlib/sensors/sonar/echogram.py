"""A recording's echogram: the envelope over range and pings, small enough to keep in its row."""

import math
from collections.abc import Callable

import numpy as np

from clutterlib.sensors.area import Area
from clutterlib.storage.schemas import Row

PIXELS = (480, 192)  # in range, and pings
MOST_SAMPLES = 2**23  # that are read for it, or one ping's if that is more
SAMPLES_AT_ONCE = 2**18
SPAN_DB = 45.0


def echogram(scanned: Area, envelope: Callable[[range, range], np.ndarray], cell_samples: int) -> Row:
    """The peak envelope over each pixel's range, in evenly spread pings, as one byte a pixel from the nearest up.

    `envelope(cells, pings)` gives (cells, pings, samples), and reads `cell_samples` for each.
    """
    cells = scanned.cells
    rows, columns = PIXELS
    count = min(columns, len(scanned.windows), max(MOST_SAMPLES // cell_samples // len(cells), 1))
    pings = scanned.windows[:: math.ceil(len(scanned.windows) / count)]
    step = max(SAMPLES_AT_ONCE // cell_samples // len(pings), 1)
    profiles = []
    for first in range(0, len(cells), step):
        peaks = _peaks(envelope(cells[first : first + step], pings), max(rows // len(cells), 1), axis=2)
        profiles.append(peaks.swapaxes(1, 2).reshape(-1, len(pings)))
    level_db = 20 * np.log10(_peaks(np.concatenate(profiles), rows, axis=0).astype(float) + 1e-300)
    shades = np.clip((level_db - level_db.max()) / SPAN_DB + 1, 0, 1)
    return {
        "echogram": np.rint(255 * shades).astype(np.uint8).tobytes(),
        "echogram_pings": len(pings),
        "echogram_db": SPAN_DB,
    }


def _peaks(values: np.ndarray, most: int, axis: int) -> np.ndarray:
    edges = np.linspace(0, values.shape[axis], min(most, values.shape[axis]), endpoint=False).astype(int)
    return np.maximum.reduceat(values, edges, axis=axis)
