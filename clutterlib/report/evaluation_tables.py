"""The tables of an evaluation, formatted as text. Every Pd stands with its realised Pfa, window and split."""

from collections.abc import Callable

import pandas as pd

from clutterlib.evaluation.metrics import COUNTS
from clutterlib.storage.schemas import Row

UNSUPPORTED = "*"
EXTRAPOLATED = "^"
MARKS = (
    f"{UNSUPPORTED} The test clutter is too short to show this Pfa. "
    f"{EXTRAPOLATED} The threshold is extrapolated from the tail of the validation clutter."
)

Cell = Callable[[Row], str]  # formats one cell of a table from a row of results


def _with_interval(name: str, spec: str = ".3f") -> Cell:
    def show(row: Row) -> str:
        spread = "" if pd.isna(row[f"{name}_sd"]) or name == "pfa_realised" else f" sd {row[f'{name}_sd']:{spec}}"
        return f"{row[name]:{spec}} [{row[f'{name}_low']:{spec}}, {row[f'{name}_high']:{spec}}]{spread}"

    return lambda row: "" if pd.isna(row[name]) else show(row)


def _plain(name: str, spec: str = "") -> Cell:
    return lambda row: "" if pd.isna(row[name]) else format(row[name], spec)


def _pfa_asked(row: Row) -> str:
    unsupported = not row["supported"] and row["clutter_windows"]
    return f"{row['pfa']:g}{UNSUPPORTED if unsupported else ''}{EXTRAPOLATED if row['extrapolated'] else ''}"


def _table(rows: pd.DataFrame, columns: dict[str, Cell]) -> pd.DataFrame:
    """Columns that are empty throughout are left out."""
    table = pd.DataFrame([{name: show(row) for name, show in columns.items()} for row in rows.to_dict("records")])
    return table.loc[:, (table != "").any()]


# What a row's figures are of.
_SUBJECT: dict[str, Cell] = {
    "Detector": _plain("detector"),
    "Split": _plain("split"),
    "Against": _plain("case"),
    "TCR dB": _plain("tcr_db", "+g"),
    "Recording": _plain("recording"),
    "Polarisation": _plain("pol"),
    "SCR dB": lambda row: _plain("scr_db", "+g")(row).replace("-inf", "none"),
}


def detection(results: pd.DataFrame, scope: str) -> pd.DataFrame:
    columns = {
        "Window s": _plain("window_s", "g"),
        "Pfa asked": _pfa_asked,
        "Pd": _with_interval("pd"),
        "Realised Pfa": _with_interval("pfa_realised", ".2g"),
        "Pd on the ROC": _with_interval("pd_roc"),
        "AUC": _with_interval("auc"),
        "Paper's Pd": _plain("paper_pd", ".3f"),
    }
    return _table(results[(results["scope"] == scope) & ~results["null_test"]], _SUBJECT | columns)


def classification(rows: pd.DataFrame) -> pd.DataFrame:
    """At a probability of a half."""
    columns: dict[str, Cell] = {
        "AUC": _with_interval("auc", ".4f"),
        "Accuracy": _with_interval("accuracy"),
        "Hit rate": lambda row: f"{row['tp'] / (row['tp'] + row['fn']):.3f}",
        "False-alarm rate": lambda row: f"{row['fp'] / (row['fp'] + row['tn']):.3f}",
    }
    return _table(rows, _SUBJECT | columns | {name.upper(): _plain(name, ",.0f") for name in COUNTS})


def null_tests(results: pd.DataFrame) -> pd.DataFrame:
    def verdict(row: Row) -> str:
        return "FAILED: this split leaks" if row["leaks"] else "doubtful" if row["auc_low"] > 0.5 else "no leak seen"

    rows = results[results["null_test"] & (results["pfa"] == results["pfa"].max())]
    return _table(rows, _SUBJECT | {"AUC on random labels": _with_interval("auc"), "Verdict": verdict})


def window_grid(results: pd.DataFrame) -> pd.DataFrame:
    """The radar paper's layout: a row for each window length, a column for each hop. Empty if there is one window."""
    rows = results[(results["scope"] == "pol") & results["pd"].notna()]
    if len(rows.drop_duplicates(["window_s", "hop_s"])) < 2:
        return pd.DataFrame()

    def entry(row: pd.Series) -> str:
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
    """The size and speed of each detector."""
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
    return _table(table.drop_duplicates("detector"), columns)


def for_terminal(table: pd.DataFrame) -> pd.DataFrame:
    """Without the confusion counts and most intervals, for which only the report has room."""
    shortened = table.columns.intersection(["Realised Pfa", "Pd on the ROC", "AUC"])
    table = table.assign(**{column: table[column].str.replace(r" \[.*?\]", "", regex=True) for column in shortened})
    return table.drop(columns=[name.upper() for name in COUNTS], errors="ignore")


def _mean_and_sd(values: pd.Series, spec: str = ".3f") -> str:
    return f"{values.mean():{spec}}" + (f" sd {values.std():{spec}}" if len(values) > 1 else "")


def pond_classification(trials: pd.DataFrame) -> list[Row]:
    """A row for each protocol, at a probability of a half."""
    return [
        {
            "Protocol": name,
            "Trials": f"{len(own):,}",
            "AUC": _mean_and_sd(own["auc"], ".4f"),
            "Hit rate": _mean_and_sd(own["tp"] / (own["tp"] + own["fn"])),
            "False-alarm rate": _mean_and_sd(own["fp"] / (own["fp"] + own["tn"])),
            **{count.upper(): f"{own[count].mean():,.1f}" for count in COUNTS},
            "Accepted": f"{own['accepted'].mean():,.0f} of {own['simulated'].iloc[0]:,}",
            "Components": f"{own['selector_components'].mean():.0f}, {own['detector_components'].mean():.0f}",
            "Baseline AUC": _mean_and_sd(own["baseline_auc"]),
        }
        for name, own in trials.groupby("protocol", sort=False)
    ]


def pond_detection(trials: pd.DataFrame, pfa: float, record_s: float) -> list[Row]:
    """A row for each protocol, at the threshold for `pfa`."""
    return [
        {
            "Protocol": name,
            "Window s": f"{record_s:.3g}",
            "Pfa asked": f"{pfa:g}",
            "Pd": _mean_and_sd(own["pd"]),
            "Realised Pfa": _mean_and_sd(own["pfa_realised"], ".2g"),
        }
        for name, own in trials.groupby("protocol", sort=False)
    ]
