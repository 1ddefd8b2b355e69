"""An evaluation's tables, gathered from its complete runs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from clutterlib.evaluation import published
from clutterlib.evaluation.comparison import ComparedRun
from clutterlib.evaluation.run_metrics import thresholds_of
from clutterlib.evaluation.window_metrics import RunScores, WindowMetrics, ascr_table, scored_windows
from clutterlib.scanning.plan import windows_of
from clutterlib.sensors.radar.corrections.corrected import read_corrected, with_margin
from clutterlib.sensors.radar.corrections.survey import survey
from clutterlib.sensors.windows import Windows
from clutterlib.storage.atomic import publish, publishing
from clutterlib.storage.locations import Place
from clutterlib.training.jobs.job import Job
from clutterlib.training.run_folder import SCHEMA, RunFolder
from clutterlib.training.window_classes import CLUTTER, TARGET, window_classes

TABLES = ("results", "roc", "costs", "curves", "ascr")
GATHERED_FILES = tuple(f"{name}.parquet" for name in ("scores", "weights", *TABLES))
MAP_PFAS = (1e-3, 1e-4)  # the paper's
MOST_MAPS = 10
# A null test fails if its AUC is above this, and its interval leaves out a half.
NULL_AUC = 0.65
_ENTRY = {
    "detector": pa.string(),
    "split": pa.string(),
    "null_test": pa.bool_(),
    "seed": pa.int64(),
    "run": pa.string(),
}


class Gathering:
    def __init__(self, compared_runs: Sequence[ComparedRun], folders: Mapping[str, RunFolder], job: Job) -> None:
        self.compared_runs, self.folders = compared_runs, folders
        self.notes: list[str] = []  # known once the tables are written
        self.pfas, self.main_pfa = job.pfas, job.main_pfa
        self.is_window_grid = any(key.startswith("window") for key in job.evaluate.grid)
        # A line of the tables: one detector under one split, with true or random labels.
        self.lines: dict[tuple[str, str, bool], list[ComparedRun]] = defaultdict(list)
        for compared in compared_runs:
            self.lines[compared.label, compared.run.job.split.name, compared.run.null_toss is not None].append(compared)

    def write(self, out: Place) -> dict[str, pd.DataFrame]:
        rows: dict[str, list[dict[str, Any]]] = {name: [] for name in TABLES}
        schema = pa.schema([*pa.schema(_ENTRY), *SCHEMA])
        with publishing(out / "scores.parquet") as file, pq.ParquetWriter(file, schema) as writer:
            for line, compared_runs in self.lines.items():
                scored, entry = [], dict(zip(_ENTRY, line, strict=False))
                for compared in compared_runs:
                    scores = pd.read_parquet(self.folders[compared.key].scores)
                    named = scores.assign(**entry, seed=compared.seed, run=compared.key)
                    writer.write_table(pa.Table.from_pandas(named, schema, preserve_index=False))
                    levels = thresholds_of(compared.run, self.folders[compared.key], self.pfas)
                    scored.append(RunScores(compared.seed, scored_windows(scores), levels))
                    if not entry["null_test"]:
                        self.notes += compared.run.notes(len(scored[-1].windows))
                    if line == next(iter(self.lines)) and not entry["null_test"]:
                        rows["ascr"] += ascr_table(scores.fillna({"pol": ""})).reset_index().to_dict("records")
                for name, found in self._measure(compared_runs, scored, null_test=line[2]).items():
                    rows[name] += [entry | row for row in found]
        tables = {name: pd.DataFrame(found).drop_duplicates() for name, found in rows.items()}
        for name, table in tables.items():
            publish(out / f"{name}.parquet", table.replace({"pol": {"": None}}).to_parquet(index=False))
        return tables

    def _measure(
        self, compared_runs: list[ComparedRun], scored: list[RunScores], *, null_test: bool
    ) -> dict[str, list[dict[str, Any]]]:
        job, first = compared_runs[0].run.job, compared_runs[0].run.recordings[0].recording
        results, windows = WindowMetrics(scored, self.pfas, job.window), windows_of(first, compared_runs[0].run.design)
        model, pols = (
            (job.detector.name, job.features.name if job.features else None),
            list(results.windows["pol"].unique()),
        )
        setting = {"model": model[0], "features": model[1], "window_s": job.window.length_s, "hop_s": job.window.hop_s}
        blank = dict.fromkeys(("scope", "recording", "pol", "scr_db"))
        rows: list[dict[str, Any]] = [
            setting | blank | row
            for row in results.rows(["all"] if null_test else ["all", "pol", "recording", "file", "scr"])
        ]
        for row in rows:
            comparable = row["pfa"] == published.PFA and row["scope"] in ("all", "pol") and not null_test
            own = pols if row["scope"] == "all" else [row["pol"]]
            paper = published.published_pd(model, (windows.length, windows.hop), own, grid=self.is_window_grid)
            row["paper_pd"] = paper if comparable else None
            row["leaks"] = row["auc"] > NULL_AUC and row["auc_low"] > 0.5 if null_test else None
        facts = {compared.key: self.folders[compared.key].facts() for compared in compared_runs}
        curves = [{"run": key, **row} for key, own in facts.items() for row in own["curve"]]
        return {"results": rows, "roc": results.roc(), "curves": curves, "costs": [_cost(list(facts.values()), model)]}

    def maps(self) -> Iterator[tuple[str, pd.DataFrame, dict[float, float]]]:
        """A title, one polarisation's scores and the thresholds of the first detector, for a few recordings."""
        (label, split, null_test), compared_runs = next(iter(self.lines.items()))
        firsts = {
            item.recording.name: compared for compared in reversed(compared_runs) for item in compared.run.recordings
        }
        for name in [] if null_test else sorted(firsts)[:MOST_MAPS]:
            folder = self.folders[firsts[name].key]
            scores = pd.read_parquet(folder.scores, filters=[("recording", "==", name)]).fillna({"pol": ""})
            if scores.empty:  # all of it is dead
                continue
            pol, levels = scores["pol"].iloc[0], thresholds_of(firsts[name].run, folder, MAP_PFAS)
            title = f"{name} {pol}".rstrip() + f": {label}, {split} split"
            yield (
                title,
                scores[scores["pol"] == pol],
                {pfa: level.value for pfa, level in zip(MAP_PFAS, levels, strict=True)},
            )

    def examples(self) -> dict[str, tuple[np.ndarray, float]]:
        """A window of the paper's length from some target and from some clutter, each with its pulse rate."""
        run, found = self.compared_runs[0].run, {}
        for word, kind in (("Target", TARGET), ("Clutter", CLUTTER)) if run.design.kind == "radar" else ():
            for item in run.recordings:
                recording, windows = item.recording, Windows(512, 128, item.recording.prf)
                classes = window_classes(
                    item.truth, recording.cells, windows.starts_s(recording.pulses), windows.length_s
                )
                if len(places := np.argwhere(classes == kind)):
                    (cell, window), pol = places[len(places) // 2].tolist(), run.channels(item)[0][0]
                    place = slice(cell, cell + 1), windows.pulses_of(window, window + 1)
                    surveyed = survey(recording, [pol], with_margin(recording, place[1]))
                    iq = read_corrected(recording, surveyed, pol, *place).iq[0]
                    found[f"{word}: {recording.name}, cell {cell}, {window * windows.hop_s:.1f} s"] = iq, recording.prf
                    break
        return found


def _cost(facts: list[dict[str, Any]], model: tuple[str, str | None]) -> dict[str, Any]:
    epochs = [row for own in facts for row in own["curve"] if "loss" in row]
    paper = published.COST.get((model[0], model[1] or ""), (None,) * 3)
    return {
        **{key: max(own[key] for own in facts) for key in ("parameters", "folded_parameters", "stored_bytes")},
        "training_rate": sum(row["windows"] for row in epochs) / sum(row["seconds"] for row in epochs)
        if epochs
        else None,
        "scoring_rate": sum(own["scored_windows"] for own in facts) / sum(own["scoring_seconds"] for own in facts),
        "is_network": facts[0]["is_network"],
        **dict(zip(("paper_training_rate", "paper_scoring_rate", "paper_megabytes"), paper, strict=True)),
    }
