"""How fast `echo` scans 100 pings a second of 20,000 samples, with a seabed and fish in them."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

import clutterlib
from benchmarks.echoes.pings import BANDS, Water
from benchmarks.echoes.tables import print_table

PING_RATE, SAMPLES, PINGS = 100.0, 20_000, 1000
SONARS = {
    "Real, a band of 0.35 × the rate": (13e3, 14e3, 40e3, 10e-3, 1500.0, False),
    "Complex, 0.64 ×": BANDS["400 kHz, complex"],
}


def busy_water(sonar, pings=PINGS):
    water = Water(*sonar, resolutions=round(SAMPLES * sonar[1] / sonar[2]), pings=pings, k_shape=2)
    every = np.arange(pings)
    water.add(every, 0.8 * water.resolutions + every / 2, 45, np.exp(-np.arange(200) / 30))
    for first in water.rng.integers(pings - 20, size=pings // 5):
        water.add(first + np.arange(20), water.rng.uniform(0.1, 0.7) * water.resolutions + np.arange(20), 25)
    return water


def times_real_time(name, sonar, folder):
    water = busy_water(sonar)
    raw, pulse = water.arrays()
    carrier = {"carrier": water.carrier} if water.is_complex else {}
    np.savez(
        folder / "pings.npz",
        pings=raw,
        pulse=pulse,
        raw=1,
        sample_rate=water.sample_rate,
        ping_rate=PING_RATE,
        **carrier,
    )
    started = time.perf_counter()
    clutterlib.scan(clutterlib.open(folder / "pings.npz"), model="echo")
    library_s = time.perf_counter() - started
    command = [
        sys.executable,
        "-m",
        "clutterlib",
        "scan",
        folder / "pings.npz",
        "--model",
        "echo",
        "--out",
        folder / "out",
    ]
    started = time.perf_counter()
    subprocess.run([*command, "--workers", "1"], check=True, capture_output=True)
    return name, *(f"{PINGS / PING_RATE / seconds:.1f}" for seconds in (library_s, time.perf_counter() - started))


def main():
    torch.set_num_threads(1)
    clutterlib.scan(busy_water(BANDS["2 kHz"], 32).recording())  # loads the model
    rows = []
    for name, sonar in SONARS.items():
        with tempfile.TemporaryDirectory() as folder:
            rows.append(times_real_time(name, sonar, Path(folder)))
    print_table((f"Times real time, over {PINGS:,} pings", "`clutterlib.scan`", "`clutter scan`, with its start"), rows)
