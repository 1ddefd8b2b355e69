"""What each `--integrate` gains on floating targets, and costs on boats and in false-alarm accuracy."""

import argparse

import numpy as np

from benchmarks.scenes import judge, score_scene
from clutterlib.simulate.radar.clutter import SEA_STATES
from clutterlib.simulate.radar.processes import Radar
from clutterlib.simulate.radar.scene import Scene

PFA = 1e-3
SECONDS = (0, 1, 2, 4, 8)
SCENES = 30
KINDS = {
    "floating, −10 dB": {"scr_db": -10.0},
    "boat, 0 dB, 15 m cells": {"floating": 0, "boats": 1},
    "boat, 0 dB, 3 m cells": {"floating": 0, "boats": 1, "radar": Radar(pulses=65_536, cells=28, cell_m=3.0)},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=300_000)
    first = parser.parse_args().seed
    print(f"Pd (realised / asked Pfa) at {PFA:g} asked, over {SCENES} scenes a row")
    print("| Target | " + " | ".join(f"{seconds or 0.512:g} s" for seconds in SECONDS) + " |")
    for name, settings in KINDS.items():
        totals = np.zeros((len(SECONDS), 4))
        for seed in range(first, first + SCENES):
            grid, truth = score_scene(Scene(seed, sea=list(SEA_STATES)[seed % 3], **settings))
            for total, seconds in zip(totals, SECONDS, strict=True):
                detected, target, clutter = judge(grid, truth, PFA, seconds)
                total += detected[target].sum(), target.sum(), detected[clutter].sum(), clutter.sum()
        cells = (f"{hits / held:.2f} ({false / clutter / PFA:.1f})" for hits, held, false, clutter in totals)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
