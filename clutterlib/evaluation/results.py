"""Measures complete runs: the `metrics.json` of a training, and the Parquet tables of a comparison."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from clutterlib.detectors.bundle import load_bundle, read_clutter_scores
from clutterlib.evaluation import published
from clutterlib.evaluation.comparison import ComparedRun
from clutterlib.evaluation.metrics import (
    SCOPES,
    RunScores,
    WindowMetrics,
    ascr_table,
    example_metrics,
    example_roc,
    independent_count,
    tested_windows,
    windows_needed,
    with_thresholds,
)
from clutterlib.scanning.plan import windows_of
from clutterlib.scanning.thresholds.false_alarm_control import Threshold, paper_threshold
from clutterlib.scanning.thresholds.pool import Pool
from clutterlib.storage.locations import Place, publish, publishing
from clutterlib.storage.schemas import Row
from clutterlib.training.examples.objects import hard_clutter
from clutterlib.training.folders import RunFolder
from clutterlib.training.jobs.job import Job
from clutterlib.training.run import TrainingRun
from clutterlib.training.splits import TARGET, Part

METRICS = "metrics.json"
FORMAT_VERSION = 1
# The figures for simulated targets in radar clutter. Those examples are correlated, so they get no intervals.
_POINT_FIGURES = ("pfa", "pd", "pfa_realised", "pd_roc", "auc", "target_windows", "clutter_windows", "extrapolated")

RESULT_FILES = tuple(f"{name}.parquet" for name in ("scores", "results", "roc", "weights", "costs", "curves", "ascr"))
NULL_AUC = 0.65  # a null test fails if its AUC is above this, and its interval leaves out a half
# The columns that `scores.parquet` puts before those of a run's own scores. The first three name a group of runs.
_RUN_SCHEMA = pa.schema(
    {"detector": pa.string(), "split": pa.string(), "null_test": pa.bool_(), "seed": pa.int64(), "run": pa.string()}
)

Scores = Iterable[tuple[ComparedRun, pd.DataFrame]]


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
    elif run.is_on_marks:
        simulated = _without_rocks(run, score_test_examples())
        figures = _on_simulated_targets(run, folder, threshold, simulated) | {"marks": _on_marks(folder, threshold)}
    elif run.counts[Part.TEST, TARGET]:
        scores = RunScores(run.job.seed, tested_windows(_test_rows(folder)), [threshold])
        (figures,) = WindowMetrics([scores], [run.job.pfa], run.job.window).rows(["all"])
        figures |= {"hard_clutter": _on_hard_clutter(run, folder, threshold)} if run.job.object else {}
    else:
        figures = _on_simulated_targets(run, folder, threshold, score_test_examples())
    is_table = run.design.columns is not None
    return {
        "format_version": FORMAT_VERSION,
        "split": run.split_name,
        "window_s": None if is_table else run.job.window.length_s,
        "targets": "labelled" if is_table or (run.counts[Part.TEST, TARGET] and not run.is_on_marks) else "simulated",
        "threshold": threshold.value,
        **_of_one_run(figures),
    }


def _on_marks(folder: RunFolder, threshold: Threshold) -> dict[str, Any]:
    """For each label that the test part has: its `windows`, and the share of them that is `detected`."""
    scores = _test_rows(folder).groupby("label")["score"]
    return {label: _detected(own, threshold) for label, own in scores}


def _on_hard_clutter(run: TrainingRun, folder: RunFolder, threshold: Threshold) -> dict[str, Any]:
    """As `_on_marks`, for each kind of clutter that is likely to pass for an object."""
    tested = _test_rows(folder).query("label == 'clutter'")
    scores = defaultdict[str, list[float]](list)
    for item in run.recordings:
        own = tested[tested["recording"] == item.recording.name]
        pings = np.rint(own["time_s"] * item.recording.prf).astype(int)
        for kind, mask in hard_clutter(run, item).items():
            scores[kind] += own["score"][mask[own["cell"], pings]].tolist()
    return {kind: _detected(np.array(own), threshold) for kind, own in scores.items() if own}


def _detected(scores: np.ndarray, threshold: Threshold) -> dict[str, Any]:
    return {"windows": len(scores), "detected": float(np.mean(scores > threshold.value))}


def _without_rocks(run: TrainingRun, tested: pd.DataFrame) -> pd.DataFrame:
    """The threshold is for the seabed, so rocks may pass it more often. They count only if there is nothing else."""
    if "case" not in tested:
        return tested
    rocks = [case.name for case in run.job.seabed.cases if case.negatives.endswith("rocks")]
    others = tested[~tested["case"].isin(rocks)]
    return others if len(others) else tested


def _on_stored_examples(run: TrainingRun, folder: RunFolder, threshold: Threshold) -> dict[str, Any]:
    tested = _test_rows(folder)
    figures = _at_threshold(_without_rocks(run, tested), threshold, run.job.pfa)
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
    # A recording's examples repeat each clutter window, so false alarms are counted on the recording itself.
    if run.recordings and not run.is_on_marks:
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


class ResultTables(ABC):
    """Pools the runs that share a detector, a split and a labelling, and measures each such group."""

    table_names: ClassVar[tuple[str, ...]]

    def __init__(self, job: Job, compared_runs: Sequence[ComparedRun], folders: Mapping[str, RunFolder]) -> None:
        self.job = job
        self.folders = folders
        self.groups: dict[tuple[str, str, bool], list[ComparedRun]] = defaultdict(list)
        for compared in compared_runs:
            self.groups[compared.label, compared.run.job.split.name, compared.run.is_null_test].append(compared)
        self.notes: list[str] = []  # what a reader of the figures must know; `write` adds them

    def write(self, out: Place) -> dict[str, pd.DataFrame]:
        """Writes `scores.parquet`, one run at a time. Then writes the tables of `table_names`, and returns them."""
        rows: dict[str, list[Row]] = {name: [] for name in self.table_names}
        own_schemas = [self._schema_of(compared.key) for runs in self.groups.values() for compared in runs]
        schema = pa.unify_schemas([_RUN_SCHEMA, *own_schemas], promote_options="permissive")

        def copied(group: dict[str, Any], runs: list[ComparedRun]) -> Scores:
            for compared in runs:
                scores = pd.read_parquet(self.folders[compared.key].scores)
                named = scores.assign(**group, seed=compared.seed, run=compared.key)
                writer.write_table(pa.Table.from_pandas(named, schema, preserve_index=False))
                yield compared, scores

        with publishing(out / "scores.parquet") as file, pq.ParquetWriter(file, schema) as writer:
            for values, runs in self.groups.items():
                group = dict(zip(_RUN_SCHEMA.names, values, strict=False))
                for name, row in self._measure(runs, copied(group, runs)):
                    rows[name].append(row if name == "ascr" else group | row)  # the ASCR is the same for all detectors
        tables = {name: pd.DataFrame(own).drop_duplicates() for name, own in rows.items()}
        for name, table in tables.items():
            publish(out / f"{name}.parquet", table.replace({"pol": {"": None}}).to_parquet(index=False))
        return tables

    def _schema_of(self, key: str) -> pa.Schema:
        with self.folders[key].scores.open("rb") as file:
            return pq.read_schema(file).remove_metadata()

    @abstractmethod
    def _measure(self, runs: list[ComparedRun], scores: Scores) -> Iterator[tuple[str, Row]]:
        """The rows of one group of runs, each with the name of its table. It reads all of `scores`."""


class WindowTables(ResultTables):
    """For the windows of recordings, which are correlated in time and across cells."""

    table_names = ("results", "roc", "costs", "curves", "ascr")

    def _measure(self, runs: list[ComparedRun], scores: Scores) -> Iterator[tuple[str, Row]]:
        first = runs[0].run
        tested = []
        for compared, table in scores:
            thresholds = thresholds_of(compared.run, self.folders[compared.key], self.job.pfas)
            tested.append(RunScores(compared.seed, tested_windows(table), thresholds))
            if not first.is_null_test:
                self.notes += compared.run.notes(len(tested[-1].windows))
                if runs is next(iter(self.groups.values())):
                    ratios = ascr_table(table.fillna({"pol": ""})).reset_index()
                    yield from (("ascr", row) for row in ratios.to_dict("records"))
        metrics = WindowMetrics(tested, self.job.pfas, first.job.window)
        model = first.job.detector.name, first.job.features.name if first.job.features else None
        yield from (("results", row) for row in self._results(runs[0], metrics, model))
        yield from (("roc", point) for point in metrics.roc())
        facts = {compared.key: self.folders[compared.key].facts() for compared in runs}
        yield from (("curves", {"run": key, **epoch}) for key, own in facts.items() for epoch in own["curve"])
        yield "costs", _costs(list(facts.values())) | published.published_costs(model)

    def _results(self, first: ComparedRun, metrics: WindowMetrics, model: published.Model) -> Iterator[Row]:
        """The figures of `metrics`, each beside the radar paper's Pd or the verdict of the null test."""
        run = first.run
        windows = windows_of(run.recordings[0].recording, run.design)
        is_window_grid = any(key.startswith("window") for key in self.job.evaluate.grid)
        all_pols = list(metrics.windows["pol"].unique())
        for row in metrics.rows(["all"] if run.is_null_test else list(SCOPES)):
            pols = all_pols if row["scope"] == "all" else [row.get("pol", "")]
            paper_pd = published.published_pd(model, (windows.length, windows.hop), pols, grid=is_window_grid)
            is_comparable = row["pfa"] == published.PFA and row["scope"] in ("all", "pol") and not run.is_null_test
            yield {
                "model": model[0],
                "features": model[1],
                "window_s": run.job.window.length_s,
                "hop_s": run.job.window.hop_s,
                **dict.fromkeys(("scope", "recording", "pol", "scr_db")),
                **row,
                "paper_pd": paper_pd if is_comparable else None,
                "leaks": row["auc"] > NULL_AUC and row["auc_low"] > 0.5 if run.is_null_test else None,
            }


def _costs(facts: list[dict[str, Any]]) -> Row:
    """The size and speed of a detector, from the `fit.json` of each of its runs. Rates are in windows a second."""
    epochs = pd.DataFrame(epoch for own in facts for epoch in own["curve"] if "loss" in epoch)
    return {
        **{key: max(own[key] for own in facts) for key in ("parameters", "folded_parameters", "stored_bytes")},
        "training_rate": epochs["windows"].sum() / epochs["seconds"].sum() if len(epochs) else None,
        "scoring_rate": sum(own["scored_windows"] for own in facts) / sum(own["scoring_seconds"] for own in facts),
        "is_network": facts[0]["is_network"],
    }


class ExampleTables(ResultTables):
    """For independent examples: simulated records, or a table's rows. The folds of one seed count as one test."""

    table_names = ("results", "roc", "weights")

    def _measure(self, runs: list[ComparedRun], scores: Scores) -> Iterator[tuple[str, Row]]:
        design = runs[0].run.design
        tables = [table.assign(seed=compared.seed) for compared, table in scores]
        for pfa in self.job.pfas:
            tested = pd.concat(with_thresholds(table, pfa) for table in tables)
            for case, of_case in tested.groupby("case", sort=False):
                for tcr_db, rows in [(None, of_case), *(of_case.groupby("tcr_db") if "tcr_db" in tested else [])]:
                    if repeats := [own for _, own in rows.groupby("seed") if own["label"].nunique() == 2]:
                        yield (
                            "results",
                            {
                                "case": case,
                                "learns": design.learns,
                                "scope": "all" if tcr_db is None else "tcr",
                                "tcr_db": tcr_db,
                                **example_metrics(repeats, pfa),
                            },
                        )
                if pfa == self.job.pfas[0]:
                    curve = example_roc(of_case[of_case["seed"] == runs[0].seed])
                    yield from (("roc", {"case": case} | point) for point in curve)
        if design.detector.name == "logistic":
            is_spectrum = design.features and design.features.name == "spectrum"
            for index, weight in enumerate(load_bundle(self.folders[runs[0].key].bundle).state["weights"]):
                hz = design.records.frequencies_hz[index] if design.records and is_spectrum else float("nan")
                yield "weights", {"feature": index, "frequency_hz": hz, "weight": weight}
