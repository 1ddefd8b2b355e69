"""The thresholds of a complete run, and its figures on the test part: the contents of `metrics.json`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from clutterlib.detectors.bundle import read_clutter_scores
from clutterlib.evaluation.example_metrics import example_metrics
from clutterlib.evaluation.intervals import windows_needed
from clutterlib.evaluation.window_metrics import RunScores, WindowMetrics, independent_count, tested_windows
from clutterlib.scanning.thresholds.false_alarm_control import Threshold, paper_threshold
from clutterlib.scanning.thresholds.pool import Pool
from clutterlib.training.run import TrainingRun
from clutterlib.training.run_folder import RunFolder
from clutterlib.training.splits import TARGET, Part

METRICS = "metrics.json"
FORMAT_VERSION = 1
# The figures for simulated targets in radar clutter. Those examples are correlated, so they get no intervals.
_POINT_FIGURES = ("pfa", "pd", "pfa_realised", "pd_roc", "auc", "target_windows", "clutter_windows", "extrapolated")


def thresholds_of(run: TrainingRun, folder: RunFolder, pfas: Sequence[float]) -> list[Threshold]:
    """From the bundle's clutter scores, as a scan without integration sets them; or by the radar paper's rule."""
    series = read_clutter_scores(folder.bundle)
    if run.calibration_part == Part.TEST:
        return [paper_threshold(series[np.isfinite(series)], pfa) for pfa in pfas]
    pool = Pool(series, 1 if run.has_independent_examples else run.job.window.overlap)
    return [pool.threshold(pfa) for pfa in pfas]


def run_metrics(run: TrainingRun, folder: RunFolder, score_test_examples: Callable[[], pd.DataFrame]) -> dict[str, Any]:
    """The figures of a complete run, at the threshold of its bundle.

    Args:
        run: The run to measure.
        folder: The folder that holds its bundle and scores.
        score_test_examples: Gives the `score` and `label` of each test example. It is called only if the stored scores
            hold no test target, so that simulated targets must stand in.
    """
    (threshold,) = thresholds_of(run, folder, [run.job.pfa])
    if run.has_independent_examples:
        figures = _on_stored_examples(run, folder, threshold)
    elif run.counts[Part.TEST, TARGET]:
        scores = RunScores(run.job.seed, tested_windows(_test_rows(folder)), [threshold])
        (figures,) = WindowMetrics([scores], [run.job.pfa], run.job.window).rows(["all"])
    else:
        figures = _on_simulated_targets(run, folder, threshold, score_test_examples())
    is_table = run.design.columns is not None
    return {
        "format_version": FORMAT_VERSION,
        "split": run.split_name,
        "window_s": None if is_table else run.job.window.length_s,
        "targets": "labelled" if is_table or run.counts[Part.TEST, TARGET] else "simulated",
        "threshold": threshold.value,
        **_of_one_run(figures),
    }


def _on_stored_examples(run: TrainingRun, folder: RunFolder, threshold: Threshold) -> dict[str, Any]:
    """The threshold is for the seabed, so rocks may pass it more often. They count only in their own case."""
    tested = _test_rows(folder)
    rocks = [case.name for case in run.job.seabed.cases if case.negatives.endswith("rocks")]
    without_rocks = tested[~tested["case"].isin(rocks)]
    figures = _at_threshold(without_rocks if len(without_rocks) else tested, threshold, run.job.pfa)
    cases = {
        str(case): _at_threshold(own, threshold, run.job.pfa)
        for case, own in tested.groupby("case")
        if own["label"].nunique() == 2
    }
    return (
        figures | {"independent_clutter": figures["clutter_windows"]} | ({} if run.design.columns else {"cases": cases})
    )


def _on_simulated_targets(
    run: TrainingRun, folder: RunFolder, threshold: Threshold, tested: pd.DataFrame
) -> dict[str, Any]:
    independent = (tested["label"] == 0).sum()
    if run.recordings:  # the examples repeat each clutter window, so false alarms are counted on the recordings
        clutter = tested_windows(_test_rows(folder)).assign(label=0)
        tested = pd.concat([tested[tested["label"] == 1], clutter], ignore_index=True)
        independent = independent_count(clutter, run.job.window)
    figures = _at_threshold(tested, threshold, run.job.pfa)
    return {
        **{name: figures[name] for name in _POINT_FIGURES},
        "independent_clutter": int(independent),
        "supported": bool(independent >= windows_needed(run.job.pfa)),
    }


def _at_threshold(rows: pd.DataFrame, threshold: Threshold, pfa: float) -> dict[str, Any]:
    return _of_one_run(
        example_metrics([rows.assign(threshold=threshold.value, extrapolated=threshold.extrapolated)], pfa)
    )


def _of_one_run(figures: dict[str, Any]) -> dict[str, Any]:
    """One run has no spread over seeds, and only one scope."""
    return {name: value for name, value in figures.items() if name != "scope" and not name.endswith("_sd")}


def _test_rows(folder: RunFolder) -> pd.DataFrame:
    return pd.read_parquet(folder.scores, filters=[("part", "==", "test")])
