"""The ROC curve of target and clutter scores. Training validates with it, and evaluation reports it."""

import numpy as np

ROC_PFAS = np.geomspace(1e-5, 1, 101)  # where a stored curve has its points


def auc(target: np.ndarray, clutter: np.ndarray) -> float:
    """Area under the ROC curve: the chance that a target outscores clutter, with ties as a half."""
    ordered = np.sort(clutter)
    beaten = np.searchsorted(ordered, target, "left") + np.searchsorted(ordered, target, "right")
    return float(beaten.mean() / (2 * len(ordered)))


def roc_pd(target: np.ndarray, clutter: np.ndarray, pfa: float) -> float:
    return float(roc_curve(target, clutter, np.array([pfa]))[0])


def roc_curve(target: np.ndarray, clutter: np.ndarray, pfas: np.ndarray) -> np.ndarray:
    """For each Pfa below 1, Pd at the lowest threshold that no more than that share of these clutter scores exceed."""
    thresholds = np.sort(clutter)[-(pfas * len(clutter)).astype(int) - 1]
    return np.array([np.mean(target > threshold) for threshold in thresholds])
