"""Figures of merit, from scores and powers."""

import numpy as np


def auc(target: np.ndarray, clutter: np.ndarray) -> float:
    """Area under the ROC curve: the chance that a target outscores clutter, with ties as a half."""
    ordered = np.sort(clutter)
    beaten = np.searchsorted(ordered, target, "left") + np.searchsorted(ordered, target, "right")
    return float(beaten.mean() / (2 * len(ordered)))


def roc_pd(target: np.ndarray, clutter: np.ndarray, pfa: float) -> float:
    """Pd at the lowest threshold that no more than a share `pfa` of this very clutter exceeds."""
    return float(np.mean(target > np.sort(clutter)[-int(pfa * len(clutter)) - 1]))


def ascr_db(target_power: float, clutter_power: float) -> float | None:
    """Average signal-to-clutter ratio, 10 log10((P_target − P_clutter) / P_clutter).

    None where the target's cell is no brighter than the clutter.
    """
    excess = target_power / clutter_power - 1
    return float(10 * np.log10(excess)) if excess > 0 else None
