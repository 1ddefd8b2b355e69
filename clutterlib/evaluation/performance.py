"""Judging a finished scan against the truth, which the scan itself never saw."""

from typing import Any

import numpy as np

from clutterlib.detection.tables import ScanResult
from clutterlib.evaluation.classes import CLUTTER, TARGET, window_classes
from clutterlib.evaluation.metrics import ascr_db
from clutterlib.recordings.truth import Truth


def classify(
    truth: Truth, cell: np.ndarray, time_s: np.ndarray, *, window_s: float, integrate_s: float
) -> tuple[np.ndarray, np.ndarray]:
    """Which windows, given by cell and start, are target and which clutter. Some are neither.

    No window that may be averaged with a clutter window touches a label.
    """
    starts_s, window = np.unique(time_s, return_inverse=True)
    margin_s = max(integrate_s - window_s, 0)
    classes = window_classes(truth, int(cell.max()) + 1, starts_s, window_s, margin_s)[cell, window]
    return classes == TARGET, classes == CLUTTER


def performance(result: ScanResult, truth: Truth) -> list[dict[str, Any]]:
    """Pd, realised Pfa and ASCR for each polarisation; None where there are no windows to measure on."""
    pol, cell, time_s, power_db, detected = (
        result.scores[name].to_numpy() for name in ("pol", "cell", "time_s", "power_db", "detected")
    )
    summary, power = result.summary, 10 ** (power_db.astype(float) / 10)
    is_target, is_clutter = classify(
        truth, cell, time_s, window_s=summary["window_s"], integrate_s=summary["integrate_s"]
    )
    rows = []
    for name in summary["pols"]:
        target, clutter = is_target & (pol == name), is_clutter & (pol == name)
        has_both = target.any() and clutter.any()
        rows.append(
            {
                "pol": name,
                "pd": float(detected[target].mean()) if target.any() else None,
                "pfa_realised": float(detected[clutter].mean()) if clutter.any() else None,
                "ascr_db": ascr_db(power[target].mean(), power[clutter].mean()) if has_both else None,
                "target_windows": int(target.sum()),
                "clutter_windows": int(clutter.sum()),
            }
        )
    return rows
