"""Where a simulated scene's objects lie on its grid."""

import numpy as np

from clutterlib.sensors.recording import Recording
from clutterlib.sensors.sweeps.grid import MARGIN
from clutterlib.sensors.sweeps.sensor import turns_of


def true_pixels(recording: Recording, turn: int) -> tuple[np.ndarray, np.ndarray]:
    """The fractional row and pixel of each object, in one turn of a prepared recording."""
    assert recording.sweeps is not None
    turns = turns_of(recording)
    grid, radar = turns.grid, turns.whereabouts(turn)
    places = []
    for track in recording.sweeps.objects or ():
        row = grid.rows / 2
        for _ in range(2):  # its bearing says when the beam met it, and that time its bearing
            time_s, radar_east_m, radar_north_m = (values[int(row) + MARGIN] for values in radar)
            east_m = np.interp(time_s, track.time_s, track.east_m) - radar_east_m
            north_m = np.interp(time_s, track.time_s, track.north_m) - radar_north_m
            row = grid.sense * (np.degrees(np.arctan2(east_m, north_m)) - grid.first_azimuth_deg) % 360 / grid.row_deg
        places.append((row - 0.5, (np.hypot(east_m, north_m) - grid.first_range_m) / grid.pixel_m))
    rows, pixels = np.reshape(places, (-1, 2)).T
    return rows, pixels
