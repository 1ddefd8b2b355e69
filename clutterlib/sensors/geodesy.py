"""Between places on the globe and metres from an origin, true in distance and bearing from it, in WGS 84."""

from typing import Any

import numpy as np

from clutterlib.sensors.recording import Position


def from_origin(origin: Position, latitude: np.ndarray, longitude: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """East and north in metres."""
    bearing_deg, _, distance_m = _ellipsoid().inv(*_repeated(origin, len(latitude)), longitude, latitude)
    return distance_m * np.sin(np.radians(bearing_deg)), distance_m * np.cos(np.radians(bearing_deg))


def on_globe(origin: Position, bearing_deg: np.ndarray, distance_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Latitude and longitude."""
    longitude, latitude, _ = _ellipsoid().fwd(*_repeated(origin, len(distance_m)), bearing_deg, distance_m)
    return latitude, longitude


def _repeated(origin: Position, count: int) -> tuple[np.ndarray, np.ndarray]:
    return np.full(count, origin.longitude), np.full(count, origin.latitude)


def _ellipsoid() -> Any:
    from pyproj import Geod  # it is slow to import, and many scans have no position

    return Geod(ellps="WGS84")
