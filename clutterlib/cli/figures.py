"""Showing the figures of a training, a search and a comparison in the terminal."""

from typing import TYPE_CHECKING, Any

from clutterlib.cli import terminal

if TYPE_CHECKING:
    import pandas as pd

_PARTS = {
    "time": "the held-out time",
    "recording": "the held-out recordings",
    "paper": "the paper's shuffled split, which leaks",
    "sea": "held-out simulated seas",
}


def show_metrics(metrics: dict[str, Any]) -> None:
    for note in metrics["notes"]:
        terminal.say(note)
    terminal.say(f"On {_PARTS[metrics['split']]}, {_figures(metrics)}")
    if "start_model" in metrics:
        terminal.say(f"The model it started from, {_figures(metrics['start_model'])}")
    if "time_split" in metrics:
        terminal.say(f"Trained again on a time-ordered split, {_figures(metrics['time_split'])}")
    if not metrics["supported"]:
        terminal.say(
            f"The test clutter, {metrics['independent_clutter']:,} independent windows, "
            f"is too short to show a Pfa of {metrics['pfa']:g}."
        )


def _figures(metrics: dict[str, Any]) -> str:
    simulated = ", simulated targets" if metrics["targets"] == "simulated" and metrics["split"] != "sea" else ""
    auc, pd, realised = (
        "n/a" if metrics[name] is None else format(metrics[name], spec)
        for name, spec in (("auc", ".3f"), ("pd", ".3f"), ("pfa_realised", ".2g"))
    )
    return (
        f"one {metrics['window_s']:g} s window{simulated}: AUC {auc}, "
        f"Pd {pd} at a realised Pfa of {realised} ({metrics['pfa']:g} asked)."
    )


def show_trials(trials: "pd.DataFrame") -> None:
    shown = trials.drop(columns="error").assign(best=trials["best"].map({True: "best", False: ""}))
    terminal.say_lines(shown.to_string(index=False, na_rep="", float_format="{:.4g}".format))
    for trial in trials[trials["error"].notna()].to_dict("records"):
        terminal.say(f"Trial {trial['trial']} failed: {trial['error']}")


def show_comparison(results: "pd.DataFrame") -> None:
    from clutterlib.report import comparison_tables as tables

    detection, null_tests = tables.detection(results, "all"), tables.null_tests(results)
    if not detection.empty:
        for column in ("Realised Pfa", "Pd on the ROC", "AUC"):  # the report has room for their intervals
            detection[column] = detection[column].str.partition(" ")[0]
        terminal.say_lines(detection.to_string(index=False))
        terminal.say(tables.MARKS)
    if not null_tests.empty:
        terminal.say_lines(f"\nNull test:\n{null_tests.to_string(index=False)}")
