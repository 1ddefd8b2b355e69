"""A row of the table, and the things that rows time."""

import os
import subprocess
import sys
from typing import NamedTuple

from benchmarks.timing import durations


class Row(NamedTuple):
    feature: str
    input: str
    seconds: float
    peer: str
    peer_seconds: float


def compared(feature, input, run, peer, run_peer):
    seconds, peer_seconds = durations(run, run_peer)
    return Row(feature, input, seconds, peer, peer_seconds)


def python(*arguments):
    """Runs a new interpreter to its end, with one thread for each library."""
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr


def clutter(*arguments):
    python("-m", "clutterlib", *arguments)
