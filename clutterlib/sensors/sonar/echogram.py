"""A recording's echogram: the envelope over range and pings in each channel, small enough to keep in its row."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from clutterlib.sensors.area import Area
from clutterlib.sensors.recording import Polarisation, Recording
from clutterlib.sensors.sonar.pings import sonar_of
from clutterlib.storage.schemas import Row

PIXELS = (480, 360)  # in range, and pings
FEW_PINGS, FEW_PINGS_ROWS = 5, 2400  # so few are drawn as curves, which show more detail
MOST_SAMPLES = 2**22  # that are read for a channel, or one ping's if that is more
SAMPLES_AT_ONCE = 2**18
SPAN_LIMITS_DB = (60.0, 255.0)  # from the loudest pixel, which may be the transmit pulse, to the quietest

# From a channel, cells and pings to (cells, pings, samples). Its mean square over a cell is that cell's power.
Envelope = Callable[[Polarisation, range, range], np.ndarray]


class CellLayout(NamedTuple):
    """Where cells lie along a ping, in samples of the recording's first channel. They may overlap."""

    starts: np.ndarray  # (cells,), about evenly spaced
    length: float
    samples: int  # of the envelope, in each

    @property
    def spacing(self) -> float:
        return float(np.ptp(self.starts)) / (len(self.starts) - 1) if len(self.starts) > 1 else self.length

    @property
    def step(self) -> float:
        """From one sample of the envelope to the next."""
        return self.length / self.samples

    def edges(self, cells: range) -> np.ndarray:
        """Half a step before the first sample of these cells, and after the last."""
        return self.starts[[cells[0], cells[-1]]] + np.array([0, self.length]) - self.step / 2


def most_rows(pings: int) -> int:
    return FEW_PINGS_ROWS if pings <= FEW_PINGS else PIXELS[0]


def sonar_columns(recording: Recording, scanned: Sequence[Area], layout: CellLayout, envelope: Envelope) -> Row:
    """What every sonar model keeps in the `sonar` column. `scanned` has the same cells and pings for each channel."""
    sonar = sonar_of(recording)
    cells = scanned[0].cells
    windows = scanned[0].windows
    count = min(PIXELS[1], max(MOST_SAMPLES // layout.samples // len(cells), 1))
    pings = windows[:: math.ceil(len(windows) / count)]
    rows = most_rows(len(windows))
    peaks = np.stack([_peaks(envelope, area.channel[0], cells, pings, layout, rows) for area in scanned])
    level_db = 20 * np.log10(peaks.astype(float) + 1e-300)
    top_db = level_db.max(axis=(1, 2))
    under_top_db = top_db[:, None, None] - level_db
    span_db = float(np.clip(under_top_db.max(initial=0, where=peaks > 0) + 1, *SPAN_LIMITS_DB))
    shades = np.clip(1 - under_top_db / span_db, 0, 1)
    edges = layout.edges(cells)
    return {
        "sample_rate_hz": sonar.sample_rate,
        "ping_samples": sonar.samples,
        "was_raw": sonar.pulse is not None,
        "sound_speed": sonar.sound_speed,
        "echogram": np.rint(255 * shades).astype(np.uint8).tobytes(),  # (channels, rows from the nearest, pings)
        "echogram_pings": len(pings),
        "echogram_db": span_db,
        "echogram_top_db": top_db.tolist(),
        "echogram_cells": ((edges - layout.starts[0] - layout.length / 2) / layout.spacing).tolist(),
        "echogram_range_m": sonar.range_m(edges).tolist() if np.isfinite(sonar.first_range_m) else None,
    }


def _peaks(
    envelope: Envelope, channel: Polarisation, cells: range, pings: range, layout: CellLayout, most: int
) -> np.ndarray:
    """The highest envelope in each of some equal steps of range, (rows, pings)."""
    near, far = layout.edges(cells)
    rows = min(most, int((far - near) / layout.step + 1e-6))
    image = np.zeros((rows, len(pings)), np.float32)
    offsets = np.arange(layout.samples) * layout.step
    # A record's ends wrap round, so where records overlap each gives only its middle.
    margin = (layout.length - layout.spacing) / 2 - layout.step - 1
    at_once = max(SAMPLES_AT_ONCE // layout.samples // len(pings), 1)
    for some in (cells[first : first + at_once] for first in range(0, len(cells), at_once)):
        cell = np.array(some)[:, None]
        is_early = (offsets < margin) & (cell > cells[0])
        is_late = (offsets > layout.length - margin) & (cell < cells[-1])
        is_own = ~(is_early | is_late)
        row = ((layout.starts[cell] + offsets - near)[is_own] / (far - near) * rows).astype(int)
        order = row.argsort(kind="stable")
        filled, firsts = np.unique(row[order], return_index=True)
        amplitude = envelope(channel, some, pings).swapaxes(1, 2)[is_own][order]
        image[filled] = np.maximum(image[filled], np.maximum.reduceat(amplitude, firsts))
    return image
