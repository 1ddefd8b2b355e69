"""How fast 4,096 spokes × 2,048 cells every 2.5 s are scanned, and in how much memory."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import psutil

import clutterlib
from benchmarks.sweeps.plain_sea import PlainSea, logarithmic

BOATS = tuple((3000 * np.exp(1j * n) * (0.3 + n / 20), 6 * np.exp(2j * n)) for n in range(20))
LARGE = PlainSea(spokes=4096, cells=2048, cell_m=3.75, beamwidth_deg=1.2, boats=BOATS)


def write(path: Path, sea: PlainSea) -> None:
    with h5py.File(path, "w") as file:
        file["range_m"] = sea.range_m
        for sweep, turn in enumerate(sea.turns()):
            for name, values in (turn | {"video": logarithmic(turn["video"])}).items():
                own = file.require_dataset(name, (sea.sweeps * sea.spokes, *values.shape[1:]), values.dtype)
                own[sweep * sea.spokes : (sweep + 1) * sea.spokes] = values


def command(path: Path) -> tuple[float, float]:
    """The seconds of `clutter scan`, and the most MB that one of its processes held apart from mapped files."""
    started, most = time.perf_counter(), 0.0
    arguments = [sys.executable, "-m", "clutterlib", "scan", path, "--out", path.with_suffix("")]
    scan = psutil.Popen(arguments, stdout=subprocess.DEVNULL)
    while scan.poll() is None:
        try:
            memories = [process.memory_info() for process in (scan, *scan.children(recursive=True))]
            most = max(most, *((memory.rss - memory.shared) / 1e6 for memory in memories))
        except psutil.NoSuchProcess:
            pass
        time.sleep(0.3)
    assert scan.returncode == 0
    return time.perf_counter() - started, most


def stream(path: Path) -> float:
    """The seconds that it takes, in pieces of 0.1 s."""
    with h5py.File(path) as file:
        live = clutterlib.Stream(range_m=file["range_m"][:])
        started = time.perf_counter()
        for first in range(0, len(file["video"]), 164):
            own = slice(first, first + 164)
            live.push(file["video"][own], azimuth_deg=file["azimuth_deg"][own], time_s=file["time_s"][own])
        live.close()
    return time.perf_counter() - started


def main(seed: int) -> None:
    print(f"{os.cpu_count()} cores")
    with tempfile.TemporaryDirectory() as folder:
        for sweeps in (32, 96):
            write(path := Path(folder) / f"{sweeps}.h5", replace(LARGE, seed=seed, sweeps=sweeps))
            signal_s = sweeps * LARGE.turn_s
            seconds, megabytes = command(path)
            print(f"{sweeps} sweeps: clutter scan {signal_s / seconds:.1f}× real time, {megabytes:.0f} MB")
            if sweeps == 32:
                started = time.perf_counter()
                clutterlib.scan(clutterlib.open(path))
                library_s = time.perf_counter() - started
                print(f"  library {signal_s / library_s:.1f}×, Stream {signal_s / stream(path):.1f}×")
