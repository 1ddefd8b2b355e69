"""How long `make demo` takes once installed, and whether it finds the simulated target."""

import subprocess
import time
from pathlib import Path

import pyarrow.parquet as pq

import clutterlib

ROOT = Path(__file__).parent.parent


def main():
    subprocess.run(["make", "install"], cwd=ROOT, check=True, capture_output=True)
    start = time.perf_counter()
    subprocess.run(["make", "demo"], cwd=ROOT, check=True, capture_output=True)
    seconds = time.perf_counter() - start
    top = pq.read_table(ROOT / "build/demo/scan/events").to_pylist()[0]
    labels = clutterlib.open(ROOT / "build/demo/scene.cdf").truth.labels
    cells = [label.cell for label in labels if label.label == "target"]
    print(f"{seconds:.0f} s; the top event is in cell {top['cell']} and the target in {cells}")


if __name__ == "__main__":
    main()
