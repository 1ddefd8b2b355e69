"""Prints a table for each group. A ratio over 1 means that the feature takes longer than what it is set beside."""

import argparse
import tempfile
import time
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

from benchmarks.features import detectors, readers, scans, simulation, sonar, training
from benchmarks.features.inputs import Inputs

GROUPS = {
    "readers": readers.formats,
    "pings": readers.pings,
    "info": readers.info,
    "library": scans.library,
    "command": scans.command,
    "ray": scans.ray,
    "http": scans.http,
    "pfa": scans.pfa,
    "report": scans.report,
    "simulation": simulation.rows,
    "training": training.rows,
    "detectors": detectors.classical,
    "networks": detectors.networks,
    "transforms": detectors.transforms,
    "sonar": sonar.rows,
}


def duration(seconds):
    return f"{seconds:,.2f} s" if seconds >= 1 else f"{1e3 * seconds:.3g} ms"


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.features", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"Of {', '.join(GROUPS)}. Default: all.")
    parser.add_argument("--size", type=float, default=1.0, help="Scales the large inputs; 0.1 is a quick trial.")
    asked = parser.parse_args()
    if unknown := set(asked.groups) - set(GROUPS):
        parser.error(f"no such group: {', '.join(sorted(unknown))}")
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        inputs = Inputs(Path(folder), asked.size)
        for group in asked.groups or GROUPS:
            began = time.perf_counter()
            print(f"\n| {group} | Input | Time | Beside | Its time | Ratio |\n{'| --- ' * 6}|")
            for row in GROUPS[group](inputs):
                cells = row.feature, row.input, duration(row.seconds), row.peer, duration(row.peer_seconds)
                print("|", " | ".join(cells), f"| {row.seconds / row.peer_seconds:.2f} |", flush=True)
            print(f"\nThe group took {time.perf_counter() - began:.0f} s.")


if __name__ == "__main__":
    main()
