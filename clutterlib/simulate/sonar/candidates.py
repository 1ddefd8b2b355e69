"""Echoes of objects of many shapes, in any band, for a selector to choose from."""

import numpy as np

from clutterlib.sensors.sonar.records import Records
from clutterlib.simulate.sonar.echoes import delay_phases, form_function, point_highlights

MOST_HIGHLIGHTS = 12
LONGEST_SHARE = 0.7  # of a record, that an echo lasts
RADIUS_SHARES = (0.05, 0.5)  # of a cylinder's length
MOST_REFLECTION = 0.9
MOST_TILT = 2.0  # the power of frequency by which an echo's amplitude may rise or fall


def candidate_echoes(rng: np.random.Generator, records: Records, count: int) -> np.ndarray:
    """Spectra (count, bins) at any level, each about the middle half of a record.

    Half are cylinders on a reflecting floor, and half are clusters of highlights. Sizes are in seconds of echo, so no
    sound speed or geometry is needed.
    """
    hz = records.frequencies_hz
    size_s = rng.uniform(0.1, 1, (count, 1)) * LONGEST_SHARE * records.duration_s
    radius_s = rng.uniform(*RADIUS_SHARES, (count, 1)) * size_s
    # At a sound speed of 2, a length equals the delay that it adds to an echo.
    cylinders = form_function(hz, rng.uniform(0, 90, (count, 1)), length_m=size_s, radius_m=radius_s, sound_speed=2)
    bounce = rng.uniform(0, MOST_REFLECTION, (count, 1)) * delay_phases(hz, rng.random(count) * radius_s[:, 0])
    clusters = point_highlights(rng, hz, size_s / 2, fewest=1, most=MOST_HIGHLIGHTS)
    spectra = np.where(rng.random((count, 1)) < 0.5, cylinders * (1 + bounce) ** 2, clusters)
    tilt = (hz / hz.mean()) ** rng.uniform(-MOST_TILT, MOST_TILT, (count, 1))
    return spectra * tilt * delay_phases(hz, rng.uniform(0.25, 0.75, count) * records.duration_s)
