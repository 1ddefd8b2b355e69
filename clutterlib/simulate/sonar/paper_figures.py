"""The data for the sonar paper's figures of a cylinder: its target strength, its spectra and its waveforms."""

from typing import Any

import numpy as np

from clutterlib.simulate.sonar.echoes import Echoes, form_function, grazing_deg, paired_records, target_strength_db
from clutterlib.simulate.sonar.setup import Case, Setup

SHOWN_ROTATIONS_DEG = np.array([0.0, 45.0, 90.0])


def paper_figure_data(setup: Setup) -> dict[str, Any]:
    """Spectra are (angles, bins), in dB re 1 m². Waveforms are (rotations, samples), at a TCR of 0 dB."""
    echoes = Echoes(setup, setup.record_samples)
    middle = np.array([np.mean(setup.range_m)])
    aspects = np.linspace(0, 90, 1801)
    size = {"length_m": setup.length_m, "radius_m": setup.radius_m, "sound_speed": setup.sound_speed}
    rotations, ranges = np.linspace(0, 90, 181), np.linspace(*setup.range_m, 121)
    if ranges[0] == ranges[-1]:
        ranges = ranges * np.linspace(0.7, 1.3, len(ranges))

    def spectra_db(rotation_deg: np.ndarray, range_m: np.ndarray) -> np.ndarray:
        return target_strength_db(echoes.cylinder(rotation_deg, range_m) * echoes.paths(range_m))

    free = echoes.cylinder(SHOWN_ROTATIONS_DEG, middle)
    rng = np.random.default_rng(0)
    alone = echoes.waveforms(echoes.received(free, middle, np.array([setup.records.duration_s / 2])))
    rocks, cylinders = paired_records(rng, setup, Case(negatives="rocks"), SHOWN_ROTATIONS_DEG, np.zeros(3), "unit")
    return {
        "aspects_deg": aspects,
        "strength_db": {
            hz: target_strength_db(form_function(hz, aspects, **size)) for hz in np.linspace(*setup.sweep_hz, 3)
        },
        "hz": echoes.hz,
        "by_rotation": (rotations, spectra_db(rotations, middle)),
        "by_grazing": (grazing_deg(setup, ranges), spectra_db(SHOWN_ROTATIONS_DEG[1:2], ranges)),
        "sample_rate": setup.sample_rate,
        "rotations_deg": SHOWN_ROTATIONS_DEG,
        "waveforms": {"Echo alone": alone, "In clutter, TCR 0 dB": cylinders, "A rock, TCR 0 dB": rocks},
    }
