"""The echogram: a small picture of a sonar's pings, which the report draws beside the scores."""

import math

import numpy as np

from clutterlib.sensors.area import Area
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.sonar.pings import read_records
from clutterlib.storage.schemas import Row

ECHOGRAM_PIXELS = (480, 192)  # in range, and pings
ECHOGRAM_RECORDS = 2**14  # that are read for it, or one ping's if that is more
ECHOGRAM_DB = 45.0
_RECORDS_AT_ONCE = 512


def echogram(recording: Recording, scanned: Area) -> Row:
    """The peak envelope over each pixel's range, in evenly spread pings, as one byte a pixel from the nearest up."""
    cells = scanned.cells
    rows, columns = ECHOGRAM_PIXELS
    count = min(columns, len(scanned.windows), max(ECHOGRAM_RECORDS // len(cells), 1))
    pings = scanned.windows[:: math.ceil(len(scanned.windows) / count)]
    step = max(_RECORDS_AT_ONCE // len(pings), 1)
    profiles = []
    for first in range(cells.start, cells.stop, step):
        own = slice(first, min(first + step, cells.stop))
        envelope = np.abs(read_records(recording, own, slice(pings.start, pings.stop, pings.step)).baseband)
        if recording.cells > 1:  # a cell stands for the middle half of its record
            envelope = envelope[..., envelope.shape[2] // 4 : -(envelope.shape[2] // 4)]
        profiles.append(_peaks(envelope, max(rows // len(cells), 1), axis=2).swapaxes(1, 2).reshape(-1, len(pings)))
    level_db = 20 * np.log10(_peaks(np.concatenate(profiles), rows, axis=0).astype(float) + 1e-300)
    shades = np.clip((level_db - level_db.max()) / ECHOGRAM_DB + 1, 0, 1)
    return {
        "echogram": np.rint(255 * shades).astype(np.uint8).tobytes(),
        "echogram_pings": len(pings),
        "echogram_db": ECHOGRAM_DB,
    }


def _peaks(values: np.ndarray, most: int, axis: int) -> np.ndarray:
    edges = np.linspace(0, values.shape[axis], min(most, values.shape[axis]), endpoint=False).astype(int)
    return np.maximum.reduceat(values, edges, axis=axis)
