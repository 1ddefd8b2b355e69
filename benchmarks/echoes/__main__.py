"""The figures of the `echo` model."""

import argparse

from benchmarks.echoes import real, simulated, speed

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("part", choices=["real", "false_alarms", "sensitivity", "speed"])
parser.add_argument("--seed", type=int, default=500_000)
given = parser.parse_args()
if given.part in ("real", "speed"):
    {"real": real, "speed": speed}[given.part].main()
else:
    getattr(simulated, given.part)(given.seed)
