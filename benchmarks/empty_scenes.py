"""Whether `expected_false` means what it says: default scans of scenes that hold no target."""

import argparse
import pkgutil

import numpy as np

import clutterlib
from benchmarks import other_sea
from benchmarks.samples import CLEAN_CLUTTER, as_cells, load_sample
from clutterlib.simulate.radar.clutter import SEA_STATES
from clutterlib.simulate.radar.processes import Radar
from clutterlib.simulate.radar.scene import Scene, simulate_scene
from clutterlib.units import IPIX_CARRIER_HZ

SECONDS, CELLS = 24, 14
REAL_CELLS = (6, 8, 11, 14)  # of 22 s down to 9 s each


def own_scenes(seeds):
    for seed in seeds:
        scene = Scene(seed, Radar(SECONDS * 1000, CELLS), sea=list(SEA_STATES)[seed % 3], floating=0)
        yield simulate_scene(scene, ["HH"])[0]["HH"].transpose(1, 0, 2)


def real_scenes(seeds):
    """Stretches of a real cell, side by side in a random order. Scenes of one cell share its spikes."""
    samples = [load_sample(name) for name in CLEAN_CLUTTER]
    for seed in seeds:
        rng = np.random.default_rng(seed)
        later_part = samples[seed % len(samples)][rng.integers(10_000) :]
        yield rng.permutation(as_cells(later_part, rng.choice(REAL_CELLS))).T


def scenes_of(sea, seeds):
    """Each is (pulses, cells), or (pulses, cells, 2) counts."""
    if sea in ("own", "real"):
        return own_scenes(seeds) if sea == "own" else real_scenes(seeds)
    make = other_sea.sea if sea == "other" else pkgutil.resolve_name(sea)
    return (make(seed, SECONDS, CELLS)[0] for seed in seeds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seas", nargs="+", help="own, other, real, or MODULE:FUNCTION that is like other_sea.sea")
    parser.add_argument("--scenes", type=int, default=150)
    parser.add_argument("--seed", type=int, default=200_000)
    given = parser.parse_args()
    for sea in given.seas:
        least = {"a contact": [], "an event": []}
        ratios = []
        for iq in scenes_of(sea, range(given.seed, given.seed + given.scenes)):
            result = clutterlib.scan(clutterlib.from_array(iq, prf=other_sea.PRF, carrier=IPIX_CARRIER_HZ))
            for own, table in zip(least.values(), (result.contacts, result.events), strict=True):
                own.append(table["expected_false"].to_numpy().min(initial=np.inf))
            ratios.append(result.summary["detections"] / result.summary["windows"] / result.summary["pfa"])
        print(f"{sea}: {given.scenes} scenes. Realised over asked Pfa {np.mean(ratios):.2f}")
        for answer, own in least.items():
            under = ", ".join(f"{np.sum(np.less(own, level))} under {level:g}" for level in (0.1, 0.01, 1e-4))
            print(f"  those with {answer}: {under}. The least is {min(own):.2g}", flush=True)


if __name__ == "__main__":
    main()
