"""An exported radar model in ONNX Runtime, beside the library: its scores and its speed."""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

import clutterlib
from benchmarks.samples import CLEAN_CLUTTER, PRF, TARGET, load_sample, samples_folder
from clutterlib.detectors.bundle import load_bundle
from clutterlib.scanning.onnx_export import export_model
from clutterlib.sensors.tile import RadarTile
from clutterlib.simulate.radar.processes import Radar
from clutterlib.simulate.radar.scene import Scene, simulate_scene
from clutterlib.units import IPIX_CARRIER_HZ

PAGE = Path(__file__).parents[1] / "docs/onnx.md"
RUNNER = Path(__file__).with_name("onnx_runner.py")
SCENES = {
    "Calm sea, a float": {"sea": "calm"},
    "Moderate sea, a float": {},
    "Rough sea, a boat": {"sea": "rough", "floating": 0, "boats": 1},
    "Land and rain": {"land_cells": 2, "rain_cells": 3},
    "Hum": {"faults": ("hum",)},
    "Interference": {"faults": ("interference",)},
}


def recordings(seconds):
    """Each one's name, and its counts as float32 (cells, pulses, 2)."""
    for seed, (name, settings) in enumerate(SCENES.items()):
        counts, _ = simulate_scene(Scene(seed, Radar(round(seconds * PRF), 14), **settings), ["HH"])
        yield name, counts["HH"].astype(np.float32)
    for name in (TARGET, *CLEAN_CLUTTER) if samples_folder() else ():
        iq = load_sample(name).astype(np.complex64)
        yield name, iq.view(np.float32).reshape(1, -1, 2)


def corrections_of_the_page():
    """The function that docs/onnx.md gives."""
    names = {"np": np, "sliding_window_view": np.lib.stride_tricks.sliding_window_view}
    exec(re.search(r"^def corrected.*?\n\n\n", PAGE.read_text(), re.DOTALL | re.MULTILINE)[0], names)
    return names["corrected"]


def as_complex(parts):
    return np.ascontiguousarray(parts).view(np.complex64)[..., 0]


def run_elsewhere(python, model, inputs):
    np.savez(model.with_name("inputs.npz"), **inputs)
    subprocess.run([python, "-I", RUNNER, model, *map(model.with_name, ("inputs.npz", "scores.npz"))], check=True)
    return dict(np.load(model.with_name("scores.npz")))


def correlation(scores, scanned, hop_s):
    """With a scan's table of scores, over the windows that it holds."""
    window = np.rint(scanned["time_s"].to_numpy() / hop_s).astype(int)
    return np.corrcoef(scores[scanned["cell"].to_numpy(), window], scanned["score"].to_numpy())[0, 1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="radar")
    parser.add_argument("--seconds", type=float, default=32.768, help="of each simulated scene")
    parser.add_argument("--python", default=sys.executable, help="one that has onnxruntime, and need not have torch")
    options = parser.parse_args()
    torch.set_num_threads(1)
    corrected = corrections_of_the_page()
    raw = dict(recordings(options.seconds))
    inputs = raw | {f"{name}, corrected": corrected(iq, PRF) for name, iq in raw.items()}
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "model.onnx"
        start = time.process_time()
        size = export_model(options.model, model, prf=PRF).size
        print(f"Exported {size / 1e6:.2f} MB in {time.process_time() - start:.1f} s")
        given = run_elsewhere(options.python, model, inputs)

    detector = load_bundle(options.model).detector("cpu")
    start = time.process_time()
    tiles = {name: RadarTile(as_complex(iq)[None], slice(None), PRF, IPIX_CARRIER_HZ) for name, iq in inputs.items()}
    own = {name: detector.score(tile) for name, tile in tiles.items()}
    windows = sum(scores.size for scores in own.values())
    print(f"Windows a second on one thread: {windows / (time.process_time() - start):,.0f} in the library")
    print(f"and {windows / given['seconds']:,.0f} in {given['runtime']}")

    print("| Recording | Largest difference | Correlation with a scan, as recorded | Corrected as on the page |")
    for name, iq in raw.items():
        both = name, f"{name}, corrected"
        difference = max(np.abs(given[key] - own[key]).max() for key in both)
        recording = clutterlib.from_array(as_complex(iq).T, prf=PRF, carrier=IPIX_CARRIER_HZ)
        scanned = clutterlib.scan(recording, model=options.model).scores
        figures = " | ".join(f"{correlation(given[key], scanned, detector.window.hop_s):.4f}" for key in both)
        print(f"| {name} | {difference:.0e} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
