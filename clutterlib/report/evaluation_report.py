"""The report of an evaluation: `report.html`, and each of its tables and figures as files for a paper."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from clutterlib import __version__
from clutterlib.evaluation import published
from clutterlib.evaluation.comparison import ComparedRun
from clutterlib.evaluation.results import ExampleTables, ResultTables, WindowTables, thresholds_of
from clutterlib.report import evaluation_plots as plots
from clutterlib.report import evaluation_tables as texts
from clutterlib.report.evaluation_plots import saved
from clutterlib.report.pages import render
from clutterlib.scanning.survey import survey
from clutterlib.sensors.radar.corrections.correcting import read_corrected
from clutterlib.sensors.radar.corrections.survey import with_margin
from clutterlib.sensors.tile import Windows
from clutterlib.storage.locations import Place, publish
from clutterlib.training.folders import RunFolder
from clutterlib.training.jobs.job import Job
from clutterlib.training.run import TrainingRun
from clutterlib.training.splits import CLUTTER, TARGET, window_classes

REPORT, TABLES, FIGURES = REPORT_FILES = ("report.html", "tables", "figures")
MOST_ROWS = 2_000  # of a table on the page; its files hold all
MOST_RECORDINGS = 60  # in a figure; the tables hold all
MOST_MAPS = 10
MAP_PFAS = (1e-3, 1e-4)  # as in the radar paper
ON_MARKS = (
    "Marks hold no plain clutter, so each threshold is set on simulated clutter, or is the bundle's own. "
    "Pd and the realised Pfa are the shares of the marked targets and of the marked clutter that it detects."
)
NOT_REPRODUCED = (
    "The paper's 0.9325 is for the measured PondEx10 cylinder. Figures from a stand-in pond test the procedure, "
    "and do not reproduce it."
)
# Columns that only the results on recordings have, or only those on independent examples.
_OPTIONAL_COLUMNS = ["recording", "pol", "scr_db", "window_s", "hop_s", "paper_pd", "leaks", "case", "tcr_db", "learns"]

TerminalTables = list[tuple[pd.DataFrame, str]]  # the main tables, each with a remark to print under it
Figures = Iterator[tuple[str, Figure]]


def write_comparison(
    out: Place, job: Job, compared_runs: Sequence[ComparedRun], folders: Mapping[str, RunFolder], notes: list[str]
) -> tuple[TerminalTables, list[str]]:
    """Writes the Parquet tables and the report of a comparison whose runs are complete.

    Returns the tables to print, and `notes` with those that the figures call for.
    """
    run = compared_runs[0].run
    results = (WindowTables if run.recordings else ExampleTables)(job, compared_runs, folders)
    tables = results.write(out)
    notes = [*notes, *dict.fromkeys(results.notes)]
    if any(compared.run.is_on_marks for compared in compared_runs):
        notes.append(ON_MARKS)
    rows = tables["results"].reindex(columns=tables["results"].columns.union(_OPTIONAL_COLUMNS, sort=False))
    if run.recordings:
        rows = rows.sort_values("pfa", ascending=False, kind="stable")
    elif run.design.records:
        rows["window_s"] = float(f"{job.window.length_s:.3g}")
    main = rows[(rows["pfa"] == job.main_pfa) & ~rows["null_test"]]
    shown = {
        "classification": texts.classification(main[(main["scope"] == "all") & main["learns"].eq(True)]),
        "detection": texts.detection(rows, "all"),
        "null-test": texts.null_tests(rows),
        "polarisations": texts.detection(rows, "pol") if rows["pol"].nunique() > 1 else pd.DataFrame(),
        "window-grid": texts.window_grid(main),
        "files": texts.detection(rows, "file"),
        "signal-to-clutter": texts.detection(rows, "scr"),
        "by-tcr": texts.detection(main, "tcr"),
        "speed-and-size": texts.costs(tables.get("costs", pd.DataFrame())),
        "published": pd.DataFrame(published.published_table(run)),
    }
    figures = _window_figures(results, tables, main) if run.recordings else _example_figures(tables, main)
    splits = list(rows["split"].unique())
    _write_files(
        out,
        "comparison_on_recordings.html" if run.recordings else "comparison_on_examples.html",
        shown,
        chain(figures, _PAPER_FIGURES.get((run.design.kind, bool(run.recordings)), lambda _: ())(run)),
        notes=notes,
        marks=texts.MARKS,
        main_pfa=job.main_pfa,
        splits=splits,
        leaking=list(rows.loc[rows["leaks"].eq(True), "split"].unique()),
        windows=len(rows.drop_duplicates(["window_s", "hop_s"])),
        is_table=bool(run.design.columns),
    )
    follows_a_paper = not run.recordings and (run.design.columns or {"paper", "halves"} & set(splits))
    return [
        (texts.for_terminal(shown["classification"]), ""),
        (texts.for_terminal(shown["detection"]), texts.MARKS),
        (shown["null-test"], ""),
        (shown["published"] if follows_a_paper else pd.DataFrame(), ""),
    ], notes


def write_pond_report(out: Place, trials: pd.DataFrame, job: Job) -> TerminalTables:
    """Writes the report on the pond's trials, and returns the tables to print."""
    shown = {
        "classification": pd.DataFrame([*texts.pond_classification(trials), published.POND]).fillna(""),
        "detection": pd.DataFrame(texts.pond_detection(trials, job.pfa, job.window.length_s)),
    }
    _write_files(out, "pond.html", shown, [("trials", plots.trials(trials))], caution=NOT_REPRODUCED)
    brief = shown["classification"][["Protocol", "Trials", "AUC", "Hit rate", "False-alarm rate", "Baseline AUC"]]
    return [(brief, NOT_REPRODUCED), (shown["detection"], "")]


def _example_figures(tables: dict[str, pd.DataFrame], main: pd.DataFrame) -> Figures:
    for number, (case, curves) in enumerate(tables["roc"].groupby("case", sort=False), 1):
        yield f"roc-{number}", plots.roc(curves, str(case))
    for number, (case, rows) in enumerate(main[main["scope"] == "tcr"].groupby("case", sort=False), 1):
        yield f"tcr-{number}", plots.by_tcr(rows, str(case))
    if not tables["weights"].empty:
        yield "weights", plots.weights(tables["weights"])


def _window_figures(results: ResultTables, tables: dict[str, pd.DataFrame], main: pd.DataFrame) -> Figures:
    if not main.empty:  # which it is if only the null test was run
        measured = main[main["pd"].notna()]
        by_recording = measured[measured["scope"] == "recording"]
        shown = by_recording["recording"].unique()[:MOST_RECORDINGS]
        yield "roc", plots.roc(tables["roc"][~tables["roc"]["null_test"]])
        yield "pd-by-file", plots.pd_against(by_recording[by_recording["recording"].isin(shown)], "recording")
        yield "pd-by-scr", plots.pd_against(measured[measured["scope"] == "scr"], "scr_db")
        yield "ascr", plots.ascr(tables["ascr"][tables["ascr"]["recording"].isin(shown)])
        yield from ((f"map-{number}", figure) for number, figure in enumerate(_maps(results), 1))
    if len(networks := tables["costs"][tables["costs"]["is_network"]].drop_duplicates("detector")):
        yield "memory", plots.memory(networks)
    if "loss" in tables["curves"]:
        groups = tables["curves"][tables["curves"]["null_test"] == main.empty].groupby(
            ["detector", "split"], sort=False
        )
        yield (
            "learning-curves",
            plots.learning_curves({", ".join(key): own for key, own in groups if own["loss"].any()}),
        )


def _maps(results: ResultTables) -> Iterator[Figure]:
    """The first detector's range-time maps of a few recordings, each in one polarisation and from its first run."""
    runs = next(iter(results.groups.values()))
    firsts = {item.recording.name: compared for compared in reversed(runs) for item in compared.run.recordings}
    for name, first in sorted(firsts.items())[:MOST_MAPS]:
        folder = results.folders[first.key]
        scores = pd.read_parquet(folder.scores, filters=[("recording", "==", name)]).fillna({"pol": ""})
        if len(scores):  # a recording that is dead throughout has none
            pol = scores["pol"].iloc[0]
            title = f"{name} {pol}".rstrip() + f": {first.label}, {first.run.job.split.name} split"
            levels = (threshold.value for threshold in thresholds_of(first.run, folder, MAP_PFAS))
            yield plots.range_time(title, scores[scores["pol"] == pol], dict(zip(MAP_PFAS, levels, strict=True)))


def _transform_figures(run: TrainingRun) -> Figures:
    """One target window and one clutter window of the radar paper's length, under that paper's transforms."""
    examples = {}
    for word, kind in (("Target", TARGET), ("Clutter", CLUTTER)):
        for item in run.recordings:
            recording = item.recording
            windows = Windows(512, 128, recording.prf)
            classes = window_classes(item.truth, recording.cells, windows.starts_s(recording.pulses), windows.length_s)
            if len(places := np.argwhere(classes == kind)):
                cell, window = places[len(places) // 2].tolist()
                pol = run.channels(item)[0][0]
                pulses = windows.pulses_of(window, window + 1)
                surveyed = survey(recording, [pol], with_margin(recording, pulses))
                iq = read_corrected(recording, surveyed, pol, slice(cell, cell + 1), pulses).iq[0]
                examples[f"{word}: {recording.name}, cell {cell}, {window * windows.hop_s:.1f} s"] = iq, recording.prf
                break
    if examples:
        yield "transforms", plots.transforms(examples)


# The figures that illustrate a paper, by the kind of sensor and by whether the comparison is on recordings.
_PAPER_FIGURES: dict[tuple[str, bool], Callable[[Any], Iterable[tuple[str, Figure]]]] = {
    ("radar", True): _transform_figures,
    ("sonar", False): lambda run: plots.cylinder_figures(run.job.sonar).items(),
}


def _write_files(
    out: Place, template: str, tables: Mapping[str, pd.DataFrame], figures: Iterable[tuple[str, Figure]], **context: Any
) -> None:
    tables = {name: table for name, table in tables.items() if not table.empty}
    files = {f"{FIGURES}/{name}.{kind}": saved(figure, kind) for name, figure in figures for kind in ("png", "pdf")}
    pictures = {Path(name).stem: content for name, content in files.items() if name.endswith(".png")}
    for name, table in tables.items():
        # A spreadsheet would run a name that starts with one of these characters as a formula.
        escaped = table.replace(r"^([=@]|[+-](?![\d.]+$))", r"'\1", regex=True)
        files[f"{TABLES}/{name}.csv"] = escaped.to_csv(index=False).encode()
        styled = table.style.hide().format(escape="latex").format_index(escape="latex", axis=1)
        files[f"{TABLES}/{name}.tex"] = styled.to_latex(hrules=True).encode()
    _replace_files(out, files)
    page = render(template, version=__version__, tables=tables, pictures=pictures, most_rows=MOST_ROWS, **context)
    publish(out / REPORT, page)


def _replace_files(out: Place, files: dict[str, bytes]) -> None:
    """Also removes the tables and figures that an earlier job listed as its own, as they would pass for this job's."""
    listing = out / TABLES / ".written"
    for name in set(listing.read_bytes().decode().split() if listing.exists() else ()) - set(files):
        if Path(name).parent.name in (TABLES, FIGURES):
            (out / Path(name).parent.name / Path(name).name).unlink(missing_ok=True)
    for folder in (TABLES, FIGURES):
        (out / folder).mkdir(exist_ok=True)
    publish(listing, "\n".join(files).encode())
    for name, content in files.items():
        publish(out / name, content)
