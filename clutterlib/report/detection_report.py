"""The report of a comparison on recordings."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from clutterlib.report import comparison_plots as plots
from clutterlib.report import comparison_tables as tables
from clutterlib.report.curves import learning_curves
from clutterlib.report.evaluation_files import TerminalTables, write_evaluation_files
from clutterlib.storage.locations import Place

MOST_RECORDINGS = 60  # in a figure; the tables hold all


@dataclass(frozen=True)
class Comparison:
    """The tables are those of the Parquet files."""

    results: pd.DataFrame
    roc: pd.DataFrame
    costs: pd.DataFrame
    curves: pd.DataFrame
    ascr: pd.DataFrame
    published: list[dict[str, str]]  # the paper's main table
    main_pfa: float
    maps: Iterable[tuple[str, pd.DataFrame, dict[float, float]]]  # title, scores, and the threshold of each Pfa
    examples: dict[str, tuple[np.ndarray, float]]  # title to one window's I/Q and pulse rate
    notes: list[str]


def write_comparison(out: Place, comparison: Comparison) -> TerminalTables:
    results = comparison.results
    main = results[(results["pfa"] == comparison.main_pfa) & ~results["null_test"]]
    texts = {
        "detection": tables.detection(results, "all"),
        "null-test": tables.null_tests(results),
        "polarisations": tables.detection(results, "pol") if results["pol"].nunique() > 1 else pd.DataFrame(),
        "window-grid": tables.window_grid(main),
        "files": tables.detection(results, "file"),
        "signal-to-clutter": tables.detection(results, "scr"),
        "speed-and-size": tables.costs(comparison.costs.drop_duplicates("detector")),
        "published": pd.DataFrame(comparison.published),
    }
    write_evaluation_files(
        out,
        "comparison.html",
        texts,
        _figures(comparison, main),
        notes=comparison.notes,
        marks=tables.MARKS,
        main_pfa=comparison.main_pfa,
        splits=list(results["split"].unique()),
        leaking=list(results.loc[results["leaks"].eq(True), "split"].unique()),
        windows=len(results.drop_duplicates(["window_s", "hop_s"])),
    )
    return [(tables.briefly(texts["detection"]), tables.MARKS), (texts["null-test"], "")]


def _figures(comparison: Comparison, main: pd.DataFrame) -> Iterator[tuple[str, Figure]]:
    if not main.empty:
        measured = main[main["pd"].notna()]
        by_recording = measured[measured["scope"] == "recording"]
        shown = by_recording["recording"].unique()[:MOST_RECORDINGS]
        yield "roc", plots.roc(comparison.roc[~comparison.roc["null_test"]])
        yield "pd-by-file", plots.pd_against(by_recording[by_recording["recording"].isin(shown)], "recording", "")
        yield (
            "pd-by-scr",
            plots.pd_against(measured[measured["scope"] == "scr"], "scr_db", "Signal-to-clutter ratio, dB"),
        )
        yield "ascr", plots.ascr(comparison.ascr[comparison.ascr["recording"].isin(shown)])
    networks = comparison.costs[comparison.costs["is_network"]].drop_duplicates("detector")
    if not networks.empty:
        yield "memory", plots.memory(networks)
    if "loss" in comparison.curves:
        curves = comparison.curves[comparison.curves["null_test"] == main.empty]
        lines = {
            ", ".join(line): own
            for line, own in curves.groupby(["detector", "split"], sort=False)
            if own["loss"].notna().any()
        }
        yield "learning-curves", learning_curves(lines)
    if comparison.examples:
        yield "transforms", plots.transforms(comparison.examples)
    for number, arguments in enumerate(comparison.maps, 1):
        yield f"map-{number}", plots.range_time(*arguments)
