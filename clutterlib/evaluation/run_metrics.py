"""A complete run's thresholds, and the figures of `metrics.json`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from clutterlib.detectors.bundle import read_clutter_scores
from clutterlib.evaluation.example_metrics import figures_of
from clutterlib.evaluation.intervals import windows_needed
from clutterlib.evaluation.window_metrics import RunScores, WindowMetrics, scored_windows
from clutterlib.scanning.thresholds.fac import Threshold, paper_threshold
from clutterlib.scanning.thresholds.pool import Pool
from clutterlib.training.roc import auc, roc_pd
from clutterlib.training.run import TrainingRun
from clutterlib.training.run_folder import RunFolder

METRICS, FORMAT_VERSION = "metrics.json", 1
_NOT_FIGURES = ("scope", "pd_sd", "pd_roc_sd", "pfa_realised_sd", "auc_sd")


def thresholds_of(run: TrainingRun, folder: RunFolder, pfas: Sequence[float]) -> list[Threshold]:
    """From the bundle's own clutter scores, as a scan of one window would set them; or by the paper's rule."""
    series = read_clutter_scores(folder.bundle)
    if run.recordings and run.job.split.name == "paper":
        return [paper_threshold(series[np.isfinite(series)], pfa) for pfa in pfas]
    pool = Pool(series, 1 if run.table else run.job.window.overlap)
    return [pool.threshold(pfa) for pfa in pfas]


def labelled_metrics(run: TrainingRun, folder: RunFolder) -> dict[str, Any]:
    (threshold,) = thresholds_of(run, folder, [run.job.pfa])
    windows = _test_windows(folder)
    (row,) = WindowMetrics([RunScores(run.job.seed, windows, [threshold])], [run.job.pfa], run.job.window).rows(["all"])
    return _heading(run, threshold, "labelled") | {key: row[key] for key in row if key not in _NOT_FIGURES}


def example_metrics(run: TrainingRun, folder: RunFolder) -> dict[str, Any]:
    """For independent examples. All are met with the bundle's own threshold, so rocks may pass it more often."""
    pfa, (threshold,) = run.job.pfa, thresholds_of(run, folder, [run.job.pfa])
    tested = pd.read_parquet(folder.scores, filters=[("part", "==", "test")])
    tested = tested.assign(threshold=threshold.value, extrapolated=threshold.extrapolated)

    def figures(rows: pd.DataFrame) -> dict[str, Any]:
        return {key: value for key, value in figures_of([rows], pfa).items() if not key.endswith("_sd")}

    by_case = {str(case): own for case, own in tested.groupby("case") if own["label"].nunique() == 2}
    rocks = [case.name for case in run.job.seabed.cases if case.negatives.endswith("rocks")]
    on_seabed = tested[~tested["case"].isin(rocks)]
    whole = figures(on_seabed if len(on_seabed) else tested)
    heading = _heading(run, threshold, "labelled" if run.table else "simulated")
    cases = {} if run.table else {"cases": {case: figures(own) for case, own in by_case.items()}}
    return heading | whole | {"independent_clutter": whole["clutter_windows"]} | cases


def simulated_metrics(run: TrainingRun, folder: RunFolder, tested: pd.DataFrame) -> dict[str, Any]:
    """For test examples whose targets are simulated, on recorded clutter or on simulated seas."""
    pfa, (target, clutter) = run.job.pfa, (tested.loc[tested["label"] == kind, "score"].to_numpy() for kind in (1, 0))
    (threshold,) = thresholds_of(run, folder, [pfa])
    independent = float(len(clutter))
    if run.recordings:  # the examples repeat each window, so the false alarms are counted on the recordings
        windows = _test_windows(folder)
        clutter = windows["score"].to_numpy()
        independent = len(windows.drop_duplicates(["recording", "cell", "time_s"])) / run.job.window.overlap
    return _heading(run, threshold, "simulated") | {
        "pfa": pfa,
        "pd": float(np.mean(target > threshold.value)),
        "pfa_realised": float(np.mean(clutter > threshold.value)),
        "pd_roc": roc_pd(target, clutter, pfa),
        "auc": auc(target, clutter),
        "target_windows": len(target),
        "clutter_windows": len(clutter),
        "independent_clutter": int(independent),
        "supported": independent >= windows_needed(pfa),
        "extrapolated": threshold.extrapolated,
    }


def _test_windows(folder: RunFolder) -> pd.DataFrame:
    return scored_windows(pd.read_parquet(folder.scores, filters=[("part", "==", "test")]))


def _heading(run: TrainingRun, threshold: Threshold, targets: str) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "split": run.split_name,
        "window_s": None if run.table else run.job.window.length_s,
        "targets": targets,
        "threshold": threshold.value,
    }
