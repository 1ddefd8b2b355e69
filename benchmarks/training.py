"""Training and comparing detectors through the `clutter` command. Name the cases to run.

Each keeps its folder under build/benchmarks/, so a case that is stopped resumes.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import yaml

from benchmarks.samples import CLEAN_CLUTTER, PRF, TARGET, load_sample
from clutterlib.simulate.radar.processes import Radar
from clutterlib.simulate.radar.scene import Scene, write_scene

ROOT = Path(__file__).parents[1]
WORK = ROOT / "build" / "benchmarks"
JOBS = ROOT / "jobs"
NEED_NEIGHBOURS = ("ca-cfar", "os-cfar", "doppler-cfar", "anmf", "hull", "knn")
MIXED = "--set=compute.mixed_precision=true"


def clutter(case, *arguments):
    started = time.monotonic()
    subprocess.run([sys.executable, "-m", "clutterlib", *map(str, arguments), "--out", WORK / case], check=True)
    print(f"{case}: {time.monotonic() - started:.0f} s")


def real_cells(folder, names):
    """The arguments that name these cells and their labels."""
    (WORK / folder).mkdir(parents=True, exist_ok=True)
    for name in names:
        np.save(WORK / folder / f"{name}.npy", load_sample(name))
    rows = [f"{name}.npy,{'target' if name == TARGET else 'clutter'}\n" for name in names]
    (WORK / folder / "labels.csv").write_text("recording,label\n" + "".join(rows))
    return "--data", WORK / folder, "--labels", WORK / folder / "labels.csv", "--prf", PRF


def real_pair():
    return real_cells("pair-cells", [TARGET, CLEAN_CLUTTER[0]])


def paper():
    clutter("paper", "evaluate", JOBS / "paper-recipe.yaml", *real_pair(), MIXED)


def null():
    cells = real_cells("clutter-cells", CLEAN_CLUTTER)
    clutter("null", "evaluate", JOBS / "paper-recipe.yaml", *cells, "--split=time", "--seeds=5", MIXED)


def fine_tune():
    clutter("fine-tune", "train", *real_pair())


def search():
    clutter("search", "tune", *real_pair(), "--set=detector=repvgg-small", "--set=search.trials=4")


def pair():
    job = JOBS / "every-detector.yaml"
    alone = [
        entry for entry in yaml.safe_load(job.read_text())["evaluate"]["detectors"] if entry not in NEED_NEIGHBOURS
    ]
    clutter("pair", "evaluate", job, *real_pair(), f"--set=evaluate.detectors={json.dumps(alone)}", MIXED)


def scenes():
    for seed in range(12):
        sea = ("calm", "moderate", "rough")[seed % 3]
        scr_db = (-12, -7, -2, 3)[seed // 3]
        scene = Scene(7000 + seed, Radar(40_000, 12), sea, scr_db=scr_db)
        write_scene(scene, WORK / "scene-files" / f"{sea}{scr_db:+d}dB.cdf")
    clutter("scenes", "evaluate", JOBS / "every-detector.yaml", "--data", WORK / "scene-files", "--pol=HH", MIXED)


if __name__ == "__main__":
    cases = {case.__name__.replace("_", "-"): case for case in (paper, null, fine_tune, search, pair, scenes)}
    if not sys.argv[1:] or set(sys.argv[1:]) - set(cases):
        raise SystemExit(f"Name one or more of: {', '.join(cases)}.")
    for name in sys.argv[1:]:
        cases[name]()
