"""Each recording's plots count from its own origin. A chain's frame is that of its first recording."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from clutterlib.sensors.geodesy import from_origin
from clutterlib.sensors.recording import Position
from clutterlib.storage.schemas import Summary
from clutterlib.tracking.beam import wrapped

BEARING_COLUMNS = ("azimuth_deg", "range_m", "speed_mps")
SAME_PLACE_DEG, SAME_PLACE_M = 2.0, 30.0  # two tracks at one range are apart if they are beyond both


def origin_of(row: Summary) -> Position | None:
    """Where the radar was at the recording's start, if the recording says."""
    sweeps = row["sweeps"] or {}
    latitude, longitude = sweeps.get("latitude"), sweeps.get("longitude")
    return None if latitude is None or longitude is None or np.isnan(latitude) else Position(latitude, longitude)


def shift_m(before: Summary, after: Summary) -> complex:
    """From one recording's origin to another's. It is 0 unless both are known."""
    one, other = origin_of(before), origin_of(after)
    if not one or not other or one == other:
        return 0j
    east_m, north_m = from_origin(one, np.array([other.latitude]), np.array([other.longitude]))
    return complex(east_m[0], north_m[0])


def offset_at(bearing_deg: np.ndarray, metres: np.ndarray) -> np.ndarray:
    return np.asarray(1j * metres * np.exp(-1j * np.radians(bearing_deg)))


def bearing_deg(offset: np.ndarray) -> np.ndarray:
    """Clockwise from north."""
    return np.asarray((90 - np.angle(offset, deg=True)) % 360)


def on_one_bearing(one: Mapping[str, Any] | np.ndarray, other: Mapping[str, Any] | np.ndarray) -> np.ndarray:
    """For rows of tracks with the BEARING_COLUMNS. Those with no speed are of a staring beam, and always are."""
    apart_deg = np.abs(wrapped(one["azimuth_deg"] - other["azimuth_deg"], 360))
    is_apart = (apart_deg > SAME_PLACE_DEG) & (np.radians(apart_deg) * one["range_m"] > SAME_PLACE_M)
    return np.asarray(~(is_apart & np.isfinite(one["speed_mps"])))
