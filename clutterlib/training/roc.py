"""The ROC curve of target and clutter scores. Training validates with it, and evaluation reports it."""

import numpy as np

ROC_PFAS = np.geomspace(1e-5, 1, 101)  # where a stored curve has its points


def auc(target: np.ndarray, clutter: np.ndarray) -> float:
    """Area under the ROC curve: the chance that a target outscores clutter, with ties as a half."""
    ordered = np.sort(clutter)
    beaten = np.searchsorted(ordered, target, "left") + np.searchsorted(ordered, target, "right")
    return float(beaten.mean() / (2 * len(ordered)))


def roc_pd(target: np.ndarray, clutter: np.ndarray, pfa: float) -> float:
    """Pd at the lowest threshold that no more than a share `pfa` of these clutter scores exceed."""
    return float(np.mean(target > np.sort(clutter)[-int(pfa * len(clutter)) - 1]))
