"""The tables of a comparison, as text. Every Pd stands with its realised Pfa, window and split."""

from collections.abc import Callable
from typing import Any

import pandas as pd

UNSUPPORTED, EXTRAPOLATED = "*", "^"
MARKS = (
    f"{UNSUPPORTED} The test clutter is too short to show this Pfa. "
    f"{EXTRAPOLATED} The threshold is extrapolated from the tail of the validation clutter."
)
Columns = dict[str, Callable[[Any], str]]


def _with_interval(name: str, spec: str = ".3f") -> Callable[[Any], str]:
    def show(row: Any) -> str:
        if pd.isna(row[name]):
            return ""
        spread = "" if pd.isna(row[f"{name}_sd"]) or name == "pfa_realised" else f" sd {row[f'{name}_sd']:{spec}}"
        return f"{row[name]:{spec}} [{row[f'{name}_low']:{spec}}, {row[f'{name}_high']:{spec}}]{spread}"

    return show


def _plain(name: str, spec: str = "") -> Callable[[Any], str]:
    return lambda row: "" if pd.isna(row[name]) else format(row[name], spec)


def _asked(row: Any) -> str:
    unsupported = not row["supported"] and row["clutter_windows"]
    return f"{row['pfa']:g}{UNSUPPORTED if unsupported else ''}{EXTRAPOLATED if row['extrapolated'] else ''}"


def _table(rows: pd.DataFrame, columns: Columns) -> pd.DataFrame:
    """Columns that are empty throughout are left out."""
    table = pd.DataFrame([{name: show(row) for name, show in columns.items()} for row in rows.to_dict("records")])
    return table.loc[:, (table != "").any()]


_WHO: Columns = {"Detector": _plain("detector"), "Split": _plain("split")}
_PD: Columns = {
    "Window s": _plain("window_s", "g"),
    "Pfa asked": _asked,
    "Pd": _with_interval("pd"),
    "Realised Pfa": _with_interval("pfa_realised", ".2g"),
    "Pd on the ROC": _with_interval("pd_roc"),
    "AUC": _with_interval("auc"),
    "Paper's Pd": _plain("paper_pd", ".3f"),
}
_PLACES: dict[str, Columns] = {
    "all": {},
    "pol": {"Polarisation": _plain("pol")},
    "file": {"Recording": _plain("recording"), "Polarisation": _plain("pol")},
    "scr": {"SCR dB": lambda row: f"{row['scr_db']:+g}".replace("-inf", "none")},
}


def detection(results: pd.DataFrame, scope: str) -> pd.DataFrame:
    rows = results[(results["scope"] == scope) & ~results["null_test"]]
    return _table(rows.sort_values("pfa", ascending=False, kind="stable"), _WHO | _PLACES[scope] | _PD)


def _verdict(row: Any) -> str:
    return "FAILED: this split leaks" if row["leaks"] else "doubtful" if row["auc_low"] > 0.5 else "no leak seen"


def null_tests(results: pd.DataFrame) -> pd.DataFrame:
    rows = results[results["null_test"] & (results["pfa"] == results["pfa"].max())]
    return _table(rows, _WHO | {"AUC on random labels": _with_interval("auc"), "Verdict": _verdict})


def window_grid(results: pd.DataFrame) -> pd.DataFrame:
    """The paper's layout: a row for each window length, a column for each hop. Empty if there is one window."""
    rows = results[(results["scope"] == "pol") & results["pd"].notna()]
    if len(rows.drop_duplicates(["window_s", "hop_s"])) < 2:
        return pd.DataFrame()

    def entry(row: Any) -> str:
        paper = "" if pd.isna(row["paper_pd"]) else f"; paper {row['paper_pd']:.3f}"
        return f"{row['pd']:.3f} ({row['pfa_realised']:.2g}){paper}"

    names = {
        "model": "Detector",
        "features": "Features",
        "split": "Split",
        "pol": "Polarisation",
        "window_s": "Window s",
    }
    entries = rows.assign(entry=rows.apply(entry, axis=1)).fillna({"features": ""})
    grid = entries.pivot_table("entry", list(names), "hop_s", " / ".join).fillna("")
    return grid.rename(columns="Hop {:g} s".format).reset_index().rename(columns=names).astype(str)


def costs(table: pd.DataFrame) -> pd.DataFrame:
    columns = {
        "Detector": _plain("detector"),
        "Parameters": _plain("parameters", ",d"),
        "For scanning": _plain("folded_parameters", ",d"),
        "Stored MB": lambda row: f"{row['stored_bytes'] / 1e6:.2f}",
        "Trains, windows/s": _plain("training_rate", ",.0f"),
        "Scores, windows/s": _plain("scoring_rate", ",.0f"),
        "Paper: MB": _plain("paper_megabytes", "g"),
        "Paper: trains": _plain("paper_training_rate", "g"),
        "Paper: scores": _plain("paper_scoring_rate", "g"),
    }
    return _table(table, columns)
