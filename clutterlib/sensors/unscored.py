"""Which windows can't be trusted, and why. They get no score, so they can't detect or set a threshold."""

from enum import IntEnum

import numpy as np
from scipy import ndimage

from clutterlib.sensors.radar.corrections.corrected import Stretch
from clutterlib.sensors.radar.corrections.survey import FEWEST_CLIPPED_COUNTS
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.sonar.cutting import RecordsRead
from clutterlib.sensors.windows import Windows

MOST_FILLED = 0.1  # of a window's pulses
MOST_CLIPPED = 0.3  # of its I and Q values
FLICKER_COUNTS = 2  # from a window's least value to its greatest
FLICKER_POWER = 0.1  # of the quieter cells'. Where they span as few counts, it is the converter that is coarse
PHASE_LAG_S = 0.032
LEAST_STEADINESS = 0.45  # of a clipped window's phase, for it to be scored
AZIMUTH_MEDIAN_PULSES = 33
_ROUNDING_DEG = 1e-9


class Unscored(IntEnum):
    NO = 0
    NOT_FINITE = 1
    DEAD = 2
    SATURATED = 3
    DROPPED = 4
    TURNING = 5
    NO_SCORE = 6  # the samples are sound, but this detector gave NaN
    MASKED = 7

    @property
    def reason(self) -> str:
        return (
            "",
            "NaN samples",
            "dead",
            "saturated",
            "too many lost pulses",
            "antenna turning",
            "no score",
            "masked",
        )[self]


def sample_faults(stretch: Stretch, windows: Windows) -> np.ndarray:
    """An `Unscored` code for each window of `stretch`, uint8 (cells, windows)."""
    raw = stretch.raw
    parts = windows.cut(np.stack([raw.real, raw.imag]))  # (2, cells, windows, pulses)
    top, bottom = parts.max(axis=-1, keepdims=True), parts.min(axis=-1, keepdims=True)
    span = (top - bottom).max(axis=(0, -1))
    count = windows.cut(stretch.count).max(axis=-1)
    # Clipped values pile up at a window's extremes, so the converter's limits need not be known.
    repeats = np.diff(raw, prepend=raw[:, :1]) == 0
    lost = windows.cut(stretch.dropped | (stretch.stuck & repeats))
    at_extremes = (parts == top) | (parts == bottom)
    at_rails = np.mean(at_extremes & (top > bottom) & ~lost, axis=(0, -1))
    at_rails[span < FEWEST_CLIPPED_COUNTS * count] = 0
    # A clipped target is scored. Either it never fades from the rails, or its phase is steadier than a sea's.
    clipped = at_rails > MOST_CLIPPED
    clipped[clipped] = ~(at_extremes[:, clipped].any(axis=0) | lost[clipped]).all(axis=-1)
    clipped[clipped] = phase_steadiness(windows.cut(stretch.iq)[clipped], windows.prf) < LEAST_STEADINESS

    steady = np.abs(windows.cut(stretch.iq.astype(complex)).mean(axis=-1)) ** 2
    moving = windows.cut(np.abs(stretch.iq).astype(float) ** 2).mean(axis=-1) - steady
    typical, quiet = (windows.cut(rms).max(axis=-1) ** 2 for rms in (stretch.echo_rms, stretch.quiet_rms))
    flickers = (span < (FLICKER_COUNTS + 0.5) * count) & (moving < FLICKER_POWER * quiet)
    # A dead receiver may also flicker about a DC of its own, which would pass for a steady target.
    flickers |= (moving < np.where(steady > 10 * moving, 1e-2, 1e-6) * typical) & (at_rails <= MOST_CLIPPED)

    stuck = windows.cut(stretch.stuck).any(axis=-1)
    too_many_filled = windows.cut(stretch.dropped | stretch.interference).mean(axis=-1) > MOST_FILLED
    causes = {
        Unscored.NOT_FINITE: windows.cut(stretch.not_finite).any(axis=-1) & (stuck | too_many_filled),
        Unscored.SATURATED: clipped | (stuck & ~flickers & (at_rails > 0.05)),
        Unscored.DEAD: stuck | flickers,
        Unscored.DROPPED: too_many_filled,
    }
    return np.select(list(causes.values()), list(causes)).astype(np.uint8)


def record_faults(read: RecordsRead) -> np.ndarray:
    """The same for a sonar's records, (cells, pings)."""
    causes = {
        Unscored.NOT_FINITE: read.not_finite,
        Unscored.DEAD: read.flat_share > MOST_FILLED,
        Unscored.SATURATED: read.clipped_share > MOST_CLIPPED,
    }
    return np.select(list(causes.values()), list(causes)).astype(np.uint8)


def phase_steadiness(iq: np.ndarray, prf: float) -> np.ndarray:
    """From 0 to 1, how well the phase of `iq`, (windows, pulses), follows that of one accelerating body.

    Clipping takes the amplitude's fades away, but leaves the phase: a sea's wanders, and a target's doesn't.
    """
    lag = max(min(round(PHASE_LAG_S * prf), iq.shape[1] // 4), 1)
    advance = iq[:, lag:].astype(complex) * iq[:, :-lag].conj()
    bend = advance[:, lag:] * advance[:, :-lag].conj()
    return np.asarray(np.abs(bend.sum(axis=1)) / np.maximum(np.abs(bend).sum(axis=1), np.finfo(float).tiny))


def turning(recording: Recording, windows: Windows, pulses: slice) -> np.ndarray:
    """Whether the antenna turns by more than its beamwidth, for each window in `pulses`."""
    if recording.beamwidth_deg is None or (azimuth := azimuth_deg(recording, pulses)) is None:
        return np.zeros(windows.count(pulses.stop - pulses.start), bool)
    return np.ptp(windows.cut(np.unwrap(np.nan_to_num(azimuth), period=360)), axis=-1) > recording.beamwidth_deg


def masked(recording: Recording, windows: Windows, cells: slice, pulses: slice) -> np.ndarray:
    """Whether any pulse of a window lies in one of the recording's masks: (cells, windows)."""
    hit = np.zeros((cells.stop - cells.start, windows.count(pulses.stop - pulses.start)), bool)
    azimuth = azimuth_deg(recording, pulses) if recording.masks else None
    for zone in recording.masks:
        inside = np.ones_like(hit)
        if zone.range_m and recording.range_m is not None:
            inside &= ((zone.range_m[0] <= recording.range_m) & (recording.range_m <= zone.range_m[1]))[cells, None]
        if zone.azimuth_deg and azimuth is not None:
            first, last = zone.azimuth_deg
            width = last - first if last >= first else last + 360 - first
            inside &= windows.cut((azimuth - first + _ROUNDING_DEG) % 360 <= width + 2 * _ROUNDING_DEG).any(axis=-1)
        hit |= inside
    return hit


def azimuth_deg(recording: Recording, pulses: slice) -> np.ndarray | None:
    """From 0 to 360, for each pulse; all NaN if the file's are."""
    if recording.read_azimuth is None:
        return None
    first = max(pulses.start - AZIMUTH_MEDIAN_PULSES, 0)
    stated = recording.read_azimuth(slice(first, pulses.stop + AZIMUTH_MEDIAN_PULSES))
    radians = np.radians(np.nan_to_num(stated))
    # Some files' encoders glitch. Medians of sine and cosine mend that on both sides of north.
    east, north = (ndimage.median_filter(part(radians), AZIMUTH_MEDIAN_PULSES) for part in (np.sin, np.cos))
    mended = np.degrees(np.arctan2(east, north)) % 360
    return (mended if np.isfinite(stated).any() else stated)[pulses.start - first : pulses.stop - first]
