"""Where the antenna points: its azimuth, whether it turns, and which windows lie in a mask."""

import numpy as np
import scipy  # which loads each submodule on first use, so that opening a file loads none

from clutterlib.sensors.recording import Recording
from clutterlib.sensors.tile import Windows

AZIMUTH_MEDIAN_PULSES = 33
_ROUNDING_DEG = 1e-9


def turning(recording: Recording, windows: Windows, pulses: slice) -> np.ndarray:
    """Whether the antenna turns by more than its beamwidth, for each window in `pulses`."""
    beamwidth = recording.beamwidth_deg
    never = np.zeros(windows.count(pulses.stop - pulses.start), bool)
    if beamwidth is None or recording.read_azimuth is None:
        return never
    stated = _stated(recording, pulses)
    if _stays_within(stated, beamwidth / 4):
        return never
    azimuth = np.unwrap(np.nan_to_num(_mended(stated, pulses)), period=360)
    return np.asarray(np.ptp(windows.cut(azimuth), axis=-1) > beamwidth)


def _stays_within(stated: np.ndarray, degrees: float) -> bool:
    """A cheap test that the azimuth keeps this near to one value, but for glitches too sparse to move a median."""
    stated = np.nan_to_num(stated) if np.isnan(stated).any() else stated
    far = np.flatnonzero(np.abs(stated - np.median(stated[::AZIMUTH_MEDIAN_PULSES])) > degrees)
    most = AZIMUTH_MEDIAN_PULSES // 4  # half as many as would, since those at a recording's end count twice
    return len(stated) >= AZIMUTH_MEDIAN_PULSES and bool(np.all(far[most:] - far[:-most] >= AZIMUTH_MEDIAN_PULSES))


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
    if recording.sweeps and recording.read_azimuth:  # those of its grid need no mending
        return recording.read_azimuth(pulses)
    return None if recording.read_azimuth is None else _mended(_stated(recording, pulses), pulses)


def azimuth_at(recording: Recording, pulses: np.ndarray) -> np.ndarray:
    """The azimuth at each of a few `pulses`, which rise; NaN if it isn't known."""
    if recording.read_azimuth is None:
        return np.full(len(pulses), np.nan)
    first = max(int(pulses[0]) - AZIMUTH_MEDIAN_PULSES // 2, 0)
    stated = recording.read_azimuth(slice(first, min(int(pulses[-1]) + AZIMUTH_MEDIAN_PULSES, recording.pulses)))
    around = np.arange(AZIMUTH_MEDIAN_PULSES) - AZIMUTH_MEDIAN_PULSES // 2
    stated = stated.take(pulses[:, None] - first + around, mode="clip")
    mended = _mended(stated.ravel(), slice(0, stated.size))[AZIMUTH_MEDIAN_PULSES // 2 :: AZIMUTH_MEDIAN_PULSES]
    return np.where(np.isfinite(stated).mean(axis=1) > 0.5, mended, np.nan)


def _stated(recording: Recording, pulses: slice) -> np.ndarray:
    """The file's azimuths, with the margins that `_mended` needs."""
    assert recording.read_azimuth is not None
    first = max(pulses.start - AZIMUTH_MEDIAN_PULSES, 0)
    return recording.read_azimuth(slice(first, pulses.stop + AZIMUTH_MEDIAN_PULSES))


def _mended(stated: np.ndarray, pulses: slice) -> np.ndarray:
    first = max(pulses.start - AZIMUTH_MEDIAN_PULSES, 0)
    radians = np.radians(np.nan_to_num(stated))
    # Some files' encoders glitch. Medians of sine and cosine mend that on both sides of north.
    east, north = (scipy.ndimage.median_filter(part(radians), AZIMUTH_MEDIAN_PULSES) for part in (np.sin, np.cos))
    mended = np.degrees(np.arctan2(east, north)) % 360
    return (mended if np.isfinite(stated).any() else stated)[pulses.start - first : pulses.stop - first]
