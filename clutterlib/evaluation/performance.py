"""The `performance` of a finished scan: its Pd and realised Pfa against the truth, which the scan never saw."""

from collections.abc import Iterable
from itertools import product

import numpy as np
import pyarrow as pa

from clutterlib.sensors.truth import Label, Truth
from clutterlib.storage.schemas import Row, Summary
from clutterlib.training.splits import CLUTTER, TARGET, window_classes

COLUMNS = ("pol", "cell", "time_s", "power_db", "detected")


def ascr_db(target_power: float, clutter_power: float) -> float | None:
    """Average signal-to-clutter ratio, 10 log10((P_target − P_clutter) / P_clutter).

    It is None where the target's cell is no brighter than the clutter.
    """
    excess = target_power / clutter_power - 1
    return float(10 * np.log10(excess)) if excess > 0 else None


def truth_in(summary: Summary) -> Truth | None:
    if not summary["truth_source"]:
        return None
    return Truth(summary["truth_source"], tuple(Label(**label) for label in summary["truth"] or ()))


def classify(
    truth: Truth, cell: np.ndarray, time_s: np.ndarray, *, window_s: float, integrate_s: float
) -> tuple[np.ndarray, np.ndarray]:
    """Which windows, given by cell and start, are target and which clutter. Some are neither."""
    starts_s, window = np.unique(time_s, return_inverse=True)
    is_target, is_clutter = window_kinds(
        truth, int(cell.max()) + 1, starts_s, window_s=window_s, integrate_s=integrate_s
    )
    return is_target[cell, window], is_clutter[cell, window]


def window_kinds(
    truth: Truth, cells: int, starts_s: np.ndarray, *, window_s: float, integrate_s: float
) -> tuple[np.ndarray, np.ndarray]:
    """As `classify`, for all (cells, windows). No window that may be averaged with a clutter window touches a label."""
    classes = window_classes(truth, cells, starts_s, window_s, margin_s=max(integrate_s - window_s, 0))
    return classes == TARGET, classes == CLUTTER


def performance(pieces: Iterable[pa.Table], summary: Summary, truth: Truth) -> list[Row]:
    """Pd, realised Pfa and ASCR for each polarisation; None where there are no windows to measure on.

    `pieces` make up the recording's table of scores.
    """
    # For targets and then clutter: windows, detections and the sum of their powers.
    sums = {name: np.zeros((2, 3)) for name in summary["pols"]}
    for piece in filter(len, pieces):
        pol, cell, time_s, power_db, detected = (piece[name].to_numpy() for name in COLUMNS)
        kinds = classify(truth, cell, time_s, window_s=summary["window_s"], integrate_s=summary["integrate_s"])
        for name, (index, kind) in product(sums, enumerate(kinds)):
            own = kind & (pol == name)
            sums[name][index] += own.sum(), detected[own].sum(), np.sum(10 ** (power_db[own].astype(float) / 10))
    return [
        {
            "pol": name,
            "pd": float(found / targets) if targets else None,
            "pfa_realised": float(false / clutter) if clutter else None,
            "ascr_db": ascr_db(target_power / targets, clutter_power / clutter) if targets and clutter else None,
            "target_windows": int(targets),
            "clutter_windows": int(clutter),
        }
        for name, ((targets, found, target_power), (clutter, false, clutter_power)) in sums.items()
    ]
