"""Writes surveys.json. Run it with the package of commit 7adb4d7 first on PYTHONPATH."""

import json
from pathlib import Path

import numpy as np

import clutterlib
from clutterlib.scanning.survey import survey

FILE = Path(__file__).with_name("surveys.json")
PULSES, KEPT_EVERY = 6000, 250


def skewed_recording(cells):
    """Noise with a drifting DC, hum and an I/Q imbalance."""
    time_s = np.arange(PULSES)[:, None] / 1000
    in_phase, quadrature = np.random.default_rng(cells).normal(size=(2, PULSES, cells))
    added = 136 + 137j + time_s / 6 + 2 * np.cos(2 * np.pi * 60 * time_s)
    return clutterlib.from_array(1.2 * in_phase + 0.1 * quadrature + 1j * quadrature + added, prf=1000)


def kept_samples(read_corrected, recording, surveyed):
    """Corrected I and Q, (cells, values)."""
    iq = read_corrected(recording, surveyed, None, slice(0, recording.cells), slice(0, PULSES)).iq
    return np.ascontiguousarray(iq[:, ::KEPT_EVERY], complex).view(float)


if __name__ == "__main__":
    from clutterlib.sensors.radar.corrections.survey import read_corrected

    stored = {}
    for cells in (1, 5):
        recording = skewed_recording(cells)
        surveyed = survey(recording, [None])
        stored[cells] = {
            "survey": surveyed.model_dump_json(),
            "iq": kept_samples(read_corrected, recording, surveyed).round(5).tolist(),
        }
    FILE.write_text(json.dumps(stored) + "\n")
