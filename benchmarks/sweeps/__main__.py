"""The figures of the `sweeps` model."""

import argparse

from benchmarks.sweeps import false_alarms, rivals, speed

PARTS = {"rivals": rivals, "false_alarms": false_alarms, "speed": speed}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("part", choices=PARTS)
parser.add_argument("--seed", type=int, default=0)
given = parser.parse_args()
PARTS[given.part].main(given.seed)
