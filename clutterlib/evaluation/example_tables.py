"""An evaluation's tables where the examples are independent, gathered from its complete runs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from clutterlib.detectors.bundle import load_bundle
from clutterlib.evaluation.comparison import ComparedRun
from clutterlib.evaluation.example_metrics import figures_of, roc_points, with_thresholds
from clutterlib.evaluation.window_metrics import ROC_PFAS
from clutterlib.storage.atomic import publish
from clutterlib.storage.locations import Place
from clutterlib.training.run_folder import RunFolder


def tally(
    compared_runs: Sequence[ComparedRun], folders: Mapping[str, RunFolder], pfas: Sequence[float], out: Place
) -> dict[str, pd.DataFrame]:
    """Writes `scores`, `results`, `roc` and `weights`, and returns the last three. A seed's folds count as one test."""
    lines, rows = defaultdict[tuple[str, str], list[ComparedRun]](list), defaultdict[str, list[dict[str, Any]]](list)
    for compared in compared_runs:
        lines[compared.label, compared.run.job.split.name].append(compared)
    everything = []
    for (label, split), own in lines.items():
        entry, run = {"detector": label, "split": split}, own[0].run
        scores = [pd.read_parquet(folders[one.key].scores).assign(**entry, seed=one.seed, run=one.key) for one in own]
        everything += scores
        for pfa in pfas:
            tested = pd.concat(with_thresholds(table, pfa) for table in scores)
            for case, of_case in tested.groupby("case", sort=False):
                named = entry | {"case": case, "learns": run.design.learns}
                by_tcr = of_case.groupby("tcr_db") if "tcr_db" in tested else []
                for tcr_db, part in [(None, of_case), *by_tcr]:
                    if repeats := [one for _, one in part.groupby("seed") if one["label"].nunique() == 2]:
                        scope = {"scope": "all" if tcr_db is None else "tcr", "tcr_db": tcr_db}
                        rows["results"].append(named | scope | figures_of(repeats, pfa))
                if pfa == pfas[0]:
                    first = of_case[of_case["seed"] == own[0].seed]
                    rows["roc"] += [entry | {"case": case} | point for point in roc_points(first, ROC_PFAS)]
        if run.design.detector.name == "logistic":
            rows["weights"] += [entry | row for row in _weights(folders[own[0].key])]
    tables = {name: pd.DataFrame(rows[name]) for name in ("results", "roc", "weights")}
    for name, table in (tables | {"scores": pd.concat(everything)}).items():
        publish(out / f"{name}.parquet", table.to_parquet(index=False))
    return tables


def _weights(folder: RunFolder) -> list[dict[str, Any]]:
    bundle = load_bundle(folder.bundle)
    weights, model = bundle.state["weights"], bundle.manifest
    is_spectrum = model.records and model.features and model.features.name == "spectrum"
    hz = model.records.frequencies_hz if model.records and is_spectrum else np.full(len(weights), np.nan)
    return [{"feature": index, "frequency_hz": hz[index], "weight": weight} for index, weight in enumerate(weights)]
