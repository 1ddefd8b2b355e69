"""Pd, Pfa, AUC and accuracy of independent examples: simulated sonar records, or the rows of a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from clutterlib.evaluation.intervals import clopper_pearson, delong_interval, windows_needed, with_interval
from clutterlib.scanning.thresholds.false_alarm_control import threshold_from
from clutterlib.training.roc import ROC_PFAS, auc, roc_pd

COUNTS = ("tn", "fp", "fn", "tp")
_WITH_SPREAD = ("auc", "pd", "pd_roc", "pfa_realised", "accuracy")


def confusion(target: np.ndarray, clutter: np.ndarray) -> dict[str, int]:
    """The confusion matrix of these scores at a logit of zero, which is a probability of a half."""
    return dict(zip(COUNTS, map(int, map(np.sum, (clutter <= 0, clutter > 0, target <= 0, target > 0))), strict=True))


def with_thresholds(scores: pd.DataFrame, pfa: float) -> pd.DataFrame:
    """One run's test rows, each with the `threshold` that the validation negatives of its case give."""
    negatives = scores[(scores["part"] == "validation") & (scores["label"] == 0)].groupby("case")["score"]
    thresholds = pd.DataFrame.from_dict(
        {case: threshold_from(own.to_numpy(float), pfa, dependence=1) for case, own in negatives},
        orient="index",
        columns=["threshold", "extrapolated"],
    )
    return scores[scores["part"] == "test"].join(thresholds, on="case")


def example_metrics(repeats: Sequence[pd.DataFrame], pfa: float) -> dict[str, Any]:
    """Each figure's mean over the repeats of a test, with the confusion counts summed over them.

    The repeats share their examples, so an interval is that of one repeat. The spread over repeats is given too.

    Args:
        repeats: For each seed, the test rows with `score`, `label`, `threshold` and `extrapolated`.
        pfa: The false-alarm rate that the thresholds were set for.
    """
    each = pd.DataFrame([_metrics_of_repeat(rows, pfa) for rows in repeats])
    return {
        **each.mean().to_dict(),
        **each[list(COUNTS)].sum().to_dict(),
        **{f"{name}_sd": each[name].std() if len(each) > 1 else None for name in _WITH_SPREAD},
        **{name: round(each[name].mean()) for name in ("target_windows", "clutter_windows")},
        "repeats": len(each),
        "pfa": pfa,
        "supported": round(each["clutter_windows"].mean()) >= windows_needed(pfa),
        "extrapolated": any(rows["extrapolated"].any() for rows in repeats),
    }


def _metrics_of_repeat(rows: pd.DataFrame, pfa: float) -> dict[str, float | None]:
    def share_of(name: str, share: float, trials: int) -> dict[str, float | None]:
        return with_interval(name, share, clopper_pearson(share, trials))

    target, clutter = _by_label(rows)
    detected = (rows["score"].astype(float) > rows["threshold"]).groupby(rows["label"]).mean()
    counts = confusion(target, clutter)
    return {
        "target_windows": len(target),
        "clutter_windows": len(clutter),
        **counts,
        **with_interval("auc", auc(target, clutter), delong_interval(target, clutter)),
        **share_of("pd", detected[1], len(target)),
        **share_of("pfa_realised", detected[0], len(clutter)),
        **share_of("pd_roc", roc_pd(target, clutter, pfa), len(target)),
        **share_of("accuracy", (counts["tn"] + counts["tp"]) / len(rows), len(rows)),
    }


def example_roc(rows: pd.DataFrame) -> list[dict[str, float]]:
    """Pd against Pfa, down to the lowest Pfa that the negatives can show."""
    target, clutter = _by_label(rows)
    reached = ROC_PFAS[(ROC_PFAS * len(clutter) >= 1) & (ROC_PFAS < 1)].tolist()
    return [*({"pfa": pfa, "pd": roc_pd(target, clutter, pfa)} for pfa in reached), {"pfa": 1.0, "pd": 1.0}]


def _by_label(rows: pd.DataFrame) -> list[np.ndarray]:
    """The targets' scores, then the negatives'. A missing score counts as the lowest."""
    return [rows.loc[rows["label"] == label, "score"].fillna(-np.inf).to_numpy(float) for label in (1, 0)]
