"""Realised against asked Pfa on simulated scenes of 14 cells × 131 s, HH, with thresholds from cells."""

import argparse
import itertools

import numpy as np

from benchmarks.scenes import judge, score_scene
from clutterlib.scanning.settings import DEFAULT_INTEGRATE_S
from clutterlib.simulate.radar.scene import Scene

PFA = 1e-3
EXPECTED_FALSE_WINDOWS = 400
SEAS = ("calm", "moderate", "rough")

# Name: the scene's settings, and the cells that are counted. Without `sea`, the three take turns.
CASES = {
    **{
        f"{sea}, {count} target{'s' * (count != 1)}": ({"sea": sea, "floating": count}, slice(None))
        for sea in ("calm", "rough")
        for count in (0, 1, 3)
    },
    "3 sea cells beside 4 of land": ({"floating": 0, "land_cells": 4}, slice(4, 7)),
    "rain in half the cells, there": ({"floating": 0, "rain_cells": 7}, slice(7, None)),
    "rain in every cell, 1 target": ({"floating": 1, "rain_cells": 14}, slice(None)),
    "a boat that crosses the cells": ({"floating": 0, "boats": 1}, slice(None)),
}


def scenes_of(case, first_seed):
    settings, _ = CASES[case]
    for seed in itertools.count(first_seed + 1000 * list(CASES).index(case)):
        scr_db = float(np.random.default_rng(seed).uniform(-10, 10))
        yield Scene(seed, **{"sea": SEAS[seed % 3], "scr_db": scr_db} | settings)


def measure(case, first_seed, score=score_scene):
    counted = CASES[case][1]
    totals = np.zeros((2, 4))  # for each integration: false windows, clutter windows, hits, target windows
    for scenes, scene in enumerate(scenes_of(case, first_seed), start=1):
        grid, truth = score(scene)
        for total, seconds in zip(totals, (0, DEFAULT_INTEGRATE_S), strict=True):
            detected, target, clutter = judge(grid, truth, PFA, seconds)
            total += (
                (detected & clutter)[counted].sum(),
                clutter[counted].sum(),
                detected[target].sum(),
                target.sum(),
            )
        if totals[:, 1].min() * PFA >= EXPECTED_FALSE_WINDOWS:
            cells = [
                f"{false / clutter / PFA:.2f} | " + (f"{hits / held:.2f}" if held else "")
                for false, clutter, hits, held in totals
            ]
            return f"| {case} | {scenes} | {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=100_000)
    parser.add_argument("--rows", type=int, nargs="+", default=range(len(CASES)), help="Only these, counted from 0")
    given = parser.parse_args()
    print(f"| Case | Scenes | Realised / asked, one window | Pd | Over {DEFAULT_INTEGRATE_S:g} s | Pd |")
    for row in given.rows:
        print(measure(list(CASES)[row], given.seed), flush=True)


if __name__ == "__main__":
    main()
