"""The recordings and tiles that the release was given. They must come out the same to the byte, so don't edit them."""

import shutil
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

from clutterlib.sensors.tile import RadarTile, SonarTile

HERE = Path(__file__).parent
DATA = "--data sea.npy --labels labels.csv"
SHORT = "--set training.max_windows=32 --set training.batch_size=32 --set simulation.train_seas=4"
# A rate too low to move the weights, so that the archive holds them only once.
STILL = "--set training.epochs=1 --set training.learning_rate=1.0e-15"
COMMANDS = {
    "interrupted": f"train {DATA} --prf 1000 {SHORT} --set training.epochs=2",
    "trained": f"train {DATA} --radar site.yaml {SHORT} {STILL}",
    "searched": f"tune {DATA} --prf 1000 {SHORT} {STILL} --set search.space.seed=[1,2]",
    "compared": f"evaluate comparison.yaml {DATA} --radar site.yaml {SHORT}",
    "sonar": "train sonar.yaml",
}


def speckle(seed, cells, pulses):
    """Complex (cells, pulses) of unit power. NumPy keeps the stream of RandomState fixed."""
    real, imaginary = np.random.RandomState(seed).normal(size=(2, cells, pulses))
    return (real + 1j * imaginary) / np.sqrt(2)


def sea(seed, cells, pulses):
    """At 1 kHz: a sea at 40 Hz, noise 20 dB under it, and a float that bobs in cell 3."""
    time_s = np.arange(pulses) / 1000
    iq = lfilter([0.44], [1, -0.9], speckle(seed, cells, pulses)) * np.exp(2j * np.pi * 40 * time_s)
    iq += 0.1 * speckle(seed + 1, cells, pulses)
    iq[3] += np.exp(5j * np.sin(2 * np.pi * time_s / 3))
    return iq


def write_inputs(folder):
    iq = sea(0, 8, 16_000).T
    np.save(folder / "sea.npy", np.rint(200 * np.stack([iq.real, iq.imag], axis=-1)).astype("<i2"))
    (folder / "labels.csv").write_text("recording,cell,start_s,end_s,label\nsea.npy,3,,,target\n")
    for name in ("site.yaml", "comparison.yaml", "sonar.yaml"):
        shutil.copy(HERE / name, folder)


def tile_for(detector):
    """Eight cells of three windows."""
    if records := detector.records:
        baseband = records.baseband(speckle(7, 8 * 3, records.samples).real)
        return SonarTile.of_records(records, baseband.reshape(8, 3, -1))
    return RadarTile(sea(7, 8, 768)[None].astype(np.complex64), slice(0, 8), 1000.0, 9.39e9)
