"""The recordings behind `scans/`. Run as a script, it scans them with whichever clutterlib is on the path."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from scipy import signal

SCANS = Path(__file__).parent / "scans"
MODIFIED_NS = 1_700_000_000 * 10**9  # of every recording, as a scan tells a change by size and time
PRF = 1000

# Each folder's options, after `clutter scan in/NAME --out NAME`.
OPTIONS = {
    "cells": ["--radar", "site.yaml"],
    "one-cell": ["--prf", "1000", "--carrier", "9.39e9"],
    "reference": ["--prf", "1000", "--reference", "clutter.npy"],
    "sonar": ["--model", "sonar", "--sample-rate", "48000"],
}


def sea(seed, cells, seconds, target_cell=None):
    """Complex64 (pulses, cells): a Gaussian Doppler spectrum at 40 Hz over noise, and perhaps a bobbing target."""
    rng = np.random.default_rng(seed)
    pulses = seconds * PRF
    white = rng.normal(size=(2, pulses, cells)) + 1j * rng.normal(size=(2, pulses, cells))
    spectrum = np.exp(-(((np.fft.fftfreq(pulses, 1 / PRF) - 40) / 60) ** 2))
    iq = 4 * np.fft.ifft(np.fft.fft(white[0], axis=0) * spectrum[:, None], axis=0) + 0.2 * white[1]
    if target_cell is not None:
        time_s = np.arange(pulses) / PRF
        iq[:, target_cell] += 3 * np.exp(1j * (-2 * np.pi * 30 * time_s + 10 * np.sin(time_s)))
    return iq.astype(np.complex64)


def seabed(seed, pings, samples):
    """Float32 (pings, samples): noise from 6 to 20 kHz, sampled at 48 kHz."""
    band = signal.butter(6, [6e3, 20e3], "bandpass", fs=48e3, output="sos")
    return signal.sosfilt(band, np.random.default_rng(seed).normal(size=(pings, samples))).astype(np.float32)


def write_inputs(folder):
    recordings = {
        "in/cells/buoy.npy": sea(1, cells=10, seconds=6, target_cell=3),
        "in/one-cell/sea.npy": sea(2, cells=1, seconds=8),
        "in/reference/buoy.npy": sea(3, cells=2, seconds=4, target_cell=1),
        "clutter.npy": sea(4, cells=4, seconds=12),
        "in/sonar/line.npy": seabed(5, pings=16, samples=4000),
    }
    for name, samples in recordings.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        np.save(folder / name, samples)
        os.utime(folder / name, ns=(MODIFIED_NS, MODIFIED_NS))
    (folder / "site.yaml").write_text("prf: 1000\nrange: {first_m: 300, step_m: 15}\nmasks: [{range_m: [430, 500]}]\n")


def write_service_record(folder):
    from clutterlib.service.archive_scans import ScanRecords
    from clutterlib.service.config import ServiceConfig
    from clutterlib.service.messages import ScanOptions

    records = ScanRecords(ServiceConfig(archive=str(folder / "in"), results=str(SCANS / "service")))
    records.add(ScanOptions(path="one-cell", prf=PRF, pfa=1e-2))


if __name__ == "__main__":
    scratch = Path("/tmp/clutterlib-released")
    write_inputs(scratch)
    for name, options in OPTIONS.items():
        command = [sys.executable, "-m", "clutterlib", "scan", f"in/{name}", "--out", SCANS.absolute() / name, *options]
        subprocess.run(command, cwd=scratch, check=True)
    write_service_record(scratch)
    shutil.rmtree(scratch)
