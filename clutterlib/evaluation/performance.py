"""Judging a finished scan against the truth, which the scan itself never saw."""

from typing import Any

import numpy as np

from clutterlib.detection.tables import ScanResult
from clutterlib.evaluation.metrics import ascr_db
from clutterlib.recordings.truth import Truth


def classify(
    truth: Truth, cell: np.ndarray, time_s: np.ndarray, *, window_s: float, integrate_s: float
) -> tuple[np.ndarray, np.ndarray]:
    """Which windows, given by cell and start, are target and which clutter. Some are neither.

    A target window lies wholly inside a `target` label. A clutter window touches no label, and
    neither does any window that may be averaged with it.
    """
    target, labelled = np.zeros((2, len(cell)), bool)
    for label in truth.labels:
        in_cell = cell == label.cell
        labelled |= in_cell & (time_s + integrate_s > label.start_s) & (time_s + window_s - integrate_s < label.end_s)
        if label.label == "target":
            target |= in_cell & (time_s >= label.start_s) & (time_s + window_s <= label.end_s + 1e-9)
    return target, ~labelled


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
