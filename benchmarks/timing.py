"""Timing rivals side by side. It needs only torch and NumPy."""

import time

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

ROUNDS, SHORTEST_S = 5, 0.3


def rates(contenders, wait=lambda: None):
    """The median of what each returns a second. They run in turns, so that a busy moment costs each alike."""
    seen = {name: [] for name in contenders}
    for _ in range(ROUNDS + 1):
        for name, run in contenders.items():
            start, done = time.perf_counter(), 0
            while time.perf_counter() - start < SHORTEST_S:
                done += run()
                wait()
            seen[name].append(done / (time.perf_counter() - start))
    return {name: float(np.median(own[1:])) for name, own in seen.items()}


def durations(*contenders):
    """The least time in seconds that each takes. They take turns, and one that is slow has a single turn."""
    seen = [[] for _ in contenders]
    for _ in range(ROUNDS):
        for run, own in zip(contenders, seen, strict=True):
            if sum(own) < SHORTEST_S:
                start = time.perf_counter()
                run()
                own.append(time.perf_counter() - start)
    return [min(own) for own in seen]


def matrix_product(size, dtype, device="cpu"):
    """A contender whose rate is the machine's peak, in operations a second."""
    square = torch.randn(size, size, device=device).to(dtype)
    if device == "cpu":  # oneDNN runs the convolutions, and on AMD's cores is twice as fast as MKL
        square = square.to_mkldnn()
    return lambda: torch.nn.functional.linear(square, square).shape[0] ** 3 * 2


def operations(run):
    """In the convolutions and matrix products of each window that `run` counts. FFTs are left out."""
    with FlopCounterMode(display=False) as counter:
        windows = run()
    return counter.get_total_flops() / windows
