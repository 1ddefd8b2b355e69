"""Whether `expected_false` means what it says: default scans of simulated files that hold no target."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import clutterlib
from clutterlib.simulate.radar.ipix_file import write_scene
from clutterlib.simulate.radar.scene import Scene
from clutterlib.simulate.radar.sea import SEA_STATES

SCENES = 20


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=200_000)
    first = parser.parse_args().seed
    expected = {"all four polarisations": [], "HH alone": []}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "scene.cdf"
        for seed in range(first, first + SCENES):
            write_scene(Scene(seed, sea=list(SEA_STATES)[seed % 3], floating=0), path)
            for scenes, pol in zip(expected.values(), (None, "HH"), strict=True):
                scenes.append(clutterlib.scan(clutterlib.open(path), pol=pol).events["expected_false"].to_numpy())
    for name, scenes in expected.items():
        events = np.concatenate(scenes)
        print(
            f"{name}: {sum((scene < 0.01).any() for scene in scenes)} of {SCENES} scenes hold an event under 0.01; "
            f"{np.sum(events < 1)} of {len(events)} events are under 1, where {SCENES} would be exact"
        )


if __name__ == "__main__":
    main()
