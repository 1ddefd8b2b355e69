"""A user's own format: the word BUOY, the number of cells in a byte, then 16-bit I and Q at 2 kHz."""

import numpy as np

import clutterlib

SUFFIXES = (".buoy",)


def recognises(path, start):
    return start.startswith(b"BUOY")


def read(path, name, hints):
    (cells,) = np.fromfile(path, np.uint8, count=1, offset=4)
    counts = np.memmap(path, "<i2", "r", offset=5).reshape(-1, int(cells), 2)
    return clutterlib.from_array(counts, prf=2000, carrier=hints.carrier, name=name)
