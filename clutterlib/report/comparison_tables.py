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


def briefly(table: pd.DataFrame) -> pd.DataFrame:
    """For a terminal. The report has room for all the intervals."""
    shortened = table.columns.intersection(["Realised Pfa", "Pd on the ROC", "AUC"])
    return table.assign(**{column: table[column].str.replace(r" \[.*?\]", "", regex=True) for column in shortened})


_CASE: Columns = {"Against": _plain("case"), "TCR dB": _plain("tcr_db", "+g")}


def by_case(rows: pd.DataFrame) -> pd.DataFrame:
    return _table(rows, _WHO | _CASE | _PD | {"Window s": _plain("window_s", ".3g")})


def classification(rows: pd.DataFrame) -> pd.DataFrame:
    columns: Columns = {
        "AUC": _with_interval("auc", ".4f"),
        "Accuracy": _with_interval("accuracy"),
        "Hit rate": lambda row: f"{row['tp'] / (row['tp'] + row['fn']):.3f}",
        "False-alarm rate": lambda row: f"{row['fp'] / (row['fp'] + row['tn']):.3f}",
    }
    return _table(
        rows, _WHO | _CASE | columns | {name.upper(): _plain(name, ",.0f") for name in ("tn", "fp", "fn", "tp")}
    )


def trials(table: pd.DataFrame, pfa: float, record_s: float) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A pond's, at a probability of a half and at the threshold for `pfa`."""

    def spread(values: pd.Series, spec: str = ".3f") -> str:
        return f"{values.mean():{spec}}" + f" sd {values.std():{spec}}" * (len(values) > 1)

    protocols = table.groupby("protocol", sort=False)
    at_a_half = [
        {
            "Protocol": name,
            "Trials": f"{len(own):,}",
            "AUC": spread(own["auc"], ".4f"),
            "Hit rate": spread(own["tp"] / (own["tp"] + own["fn"])),
            "False-alarm rate": spread(own["fp"] / (own["fp"] + own["tn"])),
            **{count.upper(): f"{own[count].mean():,.1f}" for count in ("tn", "fp", "fn", "tp")},
            "Accepted": f"{own['accepted'].mean():,.0f} of {own['simulated'].iloc[0]:,}",
            "Components": f"{own['selector_components'].mean():.0f}, {own['detector_components'].mean():.0f}",
            "Baseline AUC": spread(own["baseline_auc"]),
        }
        for name, own in protocols
    ]
    asked = {"Window s": f"{record_s:.3g}", "Pfa asked": f"{pfa:g}"}
    at_the_rate = [
        {"Protocol": name, **asked, "Pd": spread(own["pd"]), "Realised Pfa": spread(own["pfa_realised"], ".2g")}
        for name, own in protocols
    ]
    return pd.DataFrame(at_a_half), pd.DataFrame(at_the_rate)
