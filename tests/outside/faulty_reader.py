"""A user's reader with faults. A file is the word FAULT, what goes wrong, and when: on `open` or on `read`."""

import ctypes
import dataclasses
import os
import signal
import sys
import time

import numpy as np

import clutterlib

SUFFIXES = (".fault",)
FAULTS = {
    "raise": lambda: 1 / 0,
    "exit": lambda: sys.exit(3),
    "hang": lambda: time.sleep(10**6),
    "freeze": lambda: ctypes.PyDLL(None).sleep(10**6),  # keeps the GIL, so no other thread runs
    "crash": lambda: os.kill(os.getpid(), signal.SIGSEGV),
}


def recognises(path, start):
    return start.startswith(b"FAULT")


def read(path, name, hints):
    _, fault, when = path.read_bytes().decode().split()
    if when == "open":
        FAULTS[fault]()
    recording = clutterlib.from_array(np.ones(2000, complex), prf=1000, name=name)
    return dataclasses.replace(recording, read_parts=lambda *_: FAULTS[fault]())
