"""What a scan reads from a sonar's pings: tiles of records, an event's record, and the echogram."""

import math
from collections.abc import Sequence

import numpy as np

from clutterlib.scanning.events.events import Event
from clutterlib.scanning.extent import Extent
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.sonar.cutting import read_records
from clutterlib.storage.schemas import Row

ECHOGRAM_PIXELS = (480, 192)  # in range, and pings
ECHOGRAM_RECORDS = 2**14  # that are read for it, or one ping's if that is more
ECHOGRAM_DB = 45.0
_RECORDS_AT_ONCE = 512


def sonar_facts(recording: Recording, extent: Extent) -> Row | None:
    """The `sonar` column of a recording's row."""
    if not ((sonar := recording.sonar) and (records := sonar.records)):
        return None
    return {
        "sample_rate_hz": sonar.sample_rate,
        "ping_samples": sonar.samples,
        "was_raw": sonar.pulse is not None,
        "record_s": records.duration_s,
        "lowest_hz": records.lowest_hz,
        **_echogram(recording, extent),
    }


def record_of(recording: Recording, event: Event) -> Row:
    """An event's excerpt: its clearest record, at baseband."""
    place = slice(event.cell, event.cell + 1), slice(event.clear_window, event.clear_window + 1)
    iq = read_records(recording, *place).baseband[0, 0]
    return {"start_s": event.clear_window / recording.prf, "i": iq.real.copy(), "q": iq.imag.copy()}


def _echogram(recording: Recording, extent: Extent) -> Row:
    """The peak envelope over each pixel's range, in evenly spread pings, as one byte a pixel from the nearest up."""
    cells, (rows, columns) = extent.cells, ECHOGRAM_PIXELS
    count = min(columns, len(extent.span), max(ECHOGRAM_RECORDS // len(cells), 1))
    pings = extent.span[:: math.ceil(len(extent.span) / count)]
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
    edges: Sequence[int] = np.linspace(0, values.shape[axis], min(most, values.shape[axis]), endpoint=False).astype(int)  # type: ignore[assignment]
    return np.maximum.reduceat(values, edges, axis=axis)
