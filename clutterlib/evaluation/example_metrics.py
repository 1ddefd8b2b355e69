"""Figures from examples that are independent of each other: simulated records, or a table's rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

from clutterlib.evaluation.intervals import LEVEL, clopper_pearson, windows_needed
from clutterlib.scanning.thresholds.fac import threshold_from
from clutterlib.training.roc import auc, roc_pd

COUNTS = ("tn", "fp", "fn", "tp")


def auc_interval(target: np.ndarray, clutter: np.ndarray) -> tuple[float, float]:
    """DeLong's, on the logit of the AUC."""
    area = auc(target, clutter)
    if not 0 < area < 1 or min(len(target), len(clutter)) < 2:
        return area, area
    together, variance = stats.rankdata(np.concatenate([target, clutter])), 0.0
    for ranks, own, others in zip(np.split(together, [len(target)]), (target, clutter), (clutter, target), strict=True):
        variance += np.var((ranks - stats.rankdata(own)) / len(others), ddof=1) / len(own)
    reach = stats.norm.isf((1 - LEVEL) / 2) * np.sqrt(variance) / (area * (1 - area))
    low, high = special.expit(special.logit(area) + np.array([-reach, reach]))
    return float(low), float(high)


def confusion(scores: np.ndarray, labels: np.ndarray) -> dict[str, int]:
    """At a logit of zero, which is a probability of a half."""
    return dict(zip(COUNTS, np.bincount(2 * labels + (scores > 0), minlength=4).tolist(), strict=True))


def with_thresholds(scores: pd.DataFrame, pfa: float) -> pd.DataFrame:
    """One run's test rows, each with the `threshold` that the validation negatives of its case give."""
    negatives = scores[(scores["part"] == "validation") & (scores["label"] == 0)].groupby("case")["score"]
    levels = pd.DataFrame.from_dict(
        {case: threshold_from(own.to_numpy(float), pfa, dependence=1) for case, own in negatives},
        orient="index",
        columns=["threshold", "extrapolated"],
    )
    return scores[scores["part"] == "test"].join(levels, on="case")


def figures_of(repeats: Sequence[pd.DataFrame], pfa: float) -> dict[str, Any]:
    """From test rows with `score`, `label` and `threshold`: the means over repeats, and counts summed over them.

    Repeats share their examples, so an interval is that of one repeat, and the spread over them stands beside it.
    """
    each = pd.DataFrame([_of_one(own, pfa) for own in repeats])
    row: dict[str, Any] = each.mean().to_dict() | each[list(COUNTS)].sum().to_dict()
    row |= {
        f"{name}_sd": each[name].std() if len(each) > 1 else None for name in ("auc", "pd", "pd_roc", "pfa_realised")
    }
    row |= {"accuracy_sd": each["accuracy"].std() if len(each) > 1 else None, "repeats": len(each)}
    row |= {name: round(row[name]) for name in ("target_windows", "clutter_windows")}
    extrapolated = any(own["extrapolated"].any() for own in repeats)
    return row | {"pfa": pfa, "supported": row["clutter_windows"] >= windows_needed(pfa), "extrapolated": extrapolated}


def _of_one(rows: pd.DataFrame, pfa: float) -> dict[str, float]:
    scores, labels = rows["score"].fillna(-np.inf).to_numpy(float), rows["label"].to_numpy(int)
    target, clutter, detected = scores[labels == 1], scores[labels == 0], scores > rows["threshold"].to_numpy()
    counts = confusion(scores, labels)
    figures = {"auc": auc(target, clutter), "target_windows": len(target), "clutter_windows": len(clutter), **counts}
    figures["auc_low"], figures["auc_high"] = auc_interval(target, clutter)
    shares = {
        "pd": (detected[labels == 1].mean(), len(target)),
        "pfa_realised": (detected[labels == 0].mean(), len(clutter)),
        "pd_roc": (roc_pd(target, clutter, pfa), len(target)),
        "accuracy": ((counts["tn"] + counts["tp"]) / len(rows), len(rows)),
    }
    for name, (share, trials) in shares.items():
        figures[name], (figures[f"{name}_low"], figures[f"{name}_high"]) = share, clopper_pearson(share, trials)
    return figures


def roc_points(rows: pd.DataFrame, pfas: np.ndarray) -> list[dict[str, float]]:
    target, clutter = (rows.loc[rows["label"] == label, "score"].to_numpy() for label in (1, 0))
    reached = pfas[(pfas * len(clutter) >= 1) & (pfas < 1)].tolist()
    return [*({"pfa": pfa, "pd": roc_pd(target, clutter, pfa)} for pfa in reached), {"pfa": 1.0, "pd": 1.0}]
