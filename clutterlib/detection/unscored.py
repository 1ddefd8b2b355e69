"""Which windows can't be trusted, and why. They get no score, so they can't detect or set a threshold."""

from enum import IntEnum

import numpy as np
from scipy import ndimage

from clutterlib.features.windows import Windows
from clutterlib.recordings.corrected import Stretch
from clutterlib.recordings.recording import Recording

MOST_FILLED = 0.1  # of a window's pulses
MOST_CLIPPED = 0.3  # of its I and Q values
AZIMUTH_MEDIAN_PULSES = 33


class Unscored(IntEnum):
    NO = 0
    NOT_FINITE = 1
    DEAD = 2
    SATURATED = 3
    DROPPED = 4
    TURNING = 5

    @property
    def reason(self) -> str:
        return ("", "NaN samples", "dead", "saturated", "too many lost pulses", "antenna turning")[self]


def sample_faults(stretch: Stretch, windows: Windows) -> np.ndarray:
    """An `Unscored` code for each window of `stretch`, uint8 (cells, windows)."""
    filled = windows.cut(stretch.dropped | stretch.interference).mean(axis=-1) > MOST_FILLED
    clipped, at_both_rails = _clipping(np.where(stretch.not_finite, 0, stretch.raw), windows)
    # A receiver held at a rail also looks stuck, and a lost pulse also looks clipped.
    causes = [
        (windows.cut(stretch.not_finite).any(axis=-1), Unscored.NOT_FINITE),
        (clipped & at_both_rails, Unscored.SATURATED),
        (windows.cut(stretch.stuck).any(axis=-1), Unscored.DEAD),
        (filled, Unscored.DROPPED),
        (clipped, Unscored.SATURATED),
    ]
    return np.select([where for where, _ in causes], [code for _, code in causes]).astype(np.uint8)


def _clipping(raw: np.ndarray, windows: Windows) -> tuple[np.ndarray, np.ndarray]:
    """Clipped values pile up at a window's extremes, so the converter's limits need not be known."""
    parts = windows.cut(np.stack([raw.real, raw.imag]))  # (2, cells, windows, pulses)
    top, bottom = parts.max(axis=-1), parts.min(axis=-1)
    high, low = (np.mean((parts == rail[..., None]).mean(axis=-1) * (top > bottom), axis=0) for rail in (top, bottom))
    clipped = high + low > MOST_CLIPPED
    # So do the values of a faint signal that spans only a few counts.
    for cell, window in np.argwhere(clipped & (high + low < 0.9)):
        levels = np.unique(parts[0, cell, window])
        clipped[cell, window] = len(levels) > 6
    return clipped, np.minimum(high, low) > 0.05


def turning(recording: Recording, windows: Windows, pulses: slice) -> np.ndarray:
    """Whether the antenna turns by more than its beamwidth, for each window in `pulses`."""
    if recording.read_azimuth is None or recording.beamwidth_deg is None:
        return np.zeros(windows.count(pulses.stop - pulses.start), bool)
    first = max(pulses.start - AZIMUTH_MEDIAN_PULSES, 0)
    radians = np.radians(np.nan_to_num(recording.read_azimuth(slice(first, pulses.stop + AZIMUTH_MEDIAN_PULSES))))
    # Some files' encoders glitch. Medians of sine and cosine mend that on both sides of north.
    east, north = (ndimage.median_filter(part(radians), AZIMUTH_MEDIAN_PULSES) for part in (np.sin, np.cos))
    azimuth = np.degrees(np.unwrap(np.arctan2(east, north)))[pulses.start - first : pulses.stop - first]
    return np.ptp(windows.cut(azimuth), axis=-1) > recording.beamwidth_deg
