"""The reports on independent examples: simulated records, a table's rows, and a pond's pings."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from clutterlib.report import comparison_plots, sonar_plots
from clutterlib.report import comparison_tables as tables
from clutterlib.report.evaluation_files import TerminalTables, write_evaluation_files
from clutterlib.storage.locations import Place

NOT_REPRODUCED = (
    "The paper's 0.9325 is for the measured PondEx10 cylinder. Figures from a stand-in pond test the procedure, "
    "and do not reproduce it."
)


@dataclass(frozen=True)
class Classification:
    """The tables are those of the Parquet files."""

    results: pd.DataFrame
    roc: pd.DataFrame
    weights: pd.DataFrame
    main_pfa: float
    record_s: float | None  # None for a table
    published: list[dict[str, str]]
    portraits: dict[str, Any] | None  # of the simulated cylinder
    notes: list[str]


def write_classification(out: Place, report: Classification) -> TerminalTables:
    results = report.results.assign(window_s=report.record_s, paper_pd=None)
    main = results[results["pfa"] == report.main_pfa]
    texts = {
        "classification": tables.classification(main[(main["scope"] == "all") & main["learns"]]),
        "detection": tables.by_case(results[results["scope"] == "all"]),
        "by-tcr": tables.by_case(main[main["scope"] == "tcr"]),
        "published": pd.DataFrame(report.published),
    }
    context = {"notes": report.notes, "marks": tables.MARKS, "splits": list(results["split"].unique())}
    write_evaluation_files(
        out, "classification.html", texts, _figures(report, main), is_table=not report.record_s, **context
    )
    has_paper = report.record_s is None or bool({"paper", "halves"} & set(results["split"]))
    return [
        (tables.briefly(texts["classification"].drop(columns=["TN", "FP", "FN", "TP"], errors="ignore")), ""),
        (tables.briefly(texts["detection"]), tables.MARKS),
        (texts["published"] if has_paper else pd.DataFrame(), ""),
    ]


def _figures(report: Classification, main: pd.DataFrame) -> Iterator[tuple[str, Figure]]:
    for number, (case, curves) in enumerate(report.roc.groupby("case", sort=False), 1):
        yield f"roc-{number}", comparison_plots.roc(curves, str(case))
    for number, (case, rows) in enumerate(main[main["scope"] == "tcr"].groupby("case", sort=False), 1):
        yield f"tcr-{number}", sonar_plots.by_tcr(rows, str(case))
    if not report.weights.empty:
        yield "weights", sonar_plots.weights(report.weights)
    if report.portraits:
        yield "target-strength", sonar_plots.target_strength(report.portraits)
        yield "spectra", sonar_plots.spectra(report.portraits)
        yield "waveforms", sonar_plots.waveforms(report.portraits)


def write_transfer(
    out: Place, trials: pd.DataFrame, pfa: float, record_s: float, paper: dict[str, str]
) -> TerminalTables:
    texts = dict(zip(("classification", "detection"), tables.trials(trials, pfa, record_s), strict=True))
    texts["classification"] = pd.concat([texts["classification"], pd.DataFrame([paper])]).fillna("")
    write_evaluation_files(
        out, "transfer.html", texts, [("trials", sonar_plots.trials(trials))], caution=NOT_REPRODUCED
    )
    shown = texts["classification"][["Protocol", "Trials", "AUC", "Hit rate", "False-alarm rate", "Baseline AUC"]]
    return [(shown, NOT_REPRODUCED), (texts["detection"], "")]
