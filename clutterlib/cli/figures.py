"""Prints the figures of a training, a search and a comparison."""

from typing import TYPE_CHECKING, Any

from clutterlib.cli import terminal

if TYPE_CHECKING:
    import pandas as pd

    from clutterlib.report.evaluation_report import TerminalTables

# What each split tests on.
_PARTS = {
    "time": "the held-out time",
    "recording": "the held-out recordings",
    "paper": "the paper's shuffled split, which leaks",
    "sea": "held-out simulated seas",
    "angle": "unseen angles",
    "halves": "half of each angle's records, which leaks",
    "given": "the table's test rows",
    "blocks": "the last block of each label's rows",
}
# The runs whose figures stand beside a training's, by their key in `metrics.json`.
_BESIDE = {
    "start_model": "The model it started from",
    "time_split": "Trained again on a time-ordered split",
    "angle_split": "Trained again, and tested on unseen angles",
    "blocks_split": "Trained again, and tested on the last block of each label's rows",
    "baseline": "The baseline, peak over RMS",
}
_CLUTTER = {"held_out": "the held-out clutter", "quiet": "its quieter half", "simulated": "simulated clutter"}


def show_metrics(metrics: dict[str, Any]) -> None:
    """Prints the contents of `metrics.json`."""
    for note in metrics["notes"]:
        terminal.say(note)
    terminal.say(f"On {_PARTS[metrics['split']]}, {_figures(metrics)}")
    for key, words in _BESIDE.items():
        if key in metrics:
            terminal.say(f"{words}, {_figures(metrics[key])}")
    for case, own in metrics.get("cases", {}).items():
        baseline = (
            f"; the baseline's AUC is {metrics['baseline']['cases'][case]['auc']:.3f}" if "baseline" in metrics else ""
        )
        terminal.say(f"  Against {case}: {_numbers(own)}{baseline}.")
    if not metrics["supported"]:
        terminal.say(
            f"The test clutter, {metrics['independent_clutter']:,} independent windows, "
            f"is too short to show a Pfa of {metrics['pfa']:g}."
        )
    if "check" in metrics:
        _show_check(metrics["check"])


def _show_check(check: dict[str, Any]) -> None:
    """The held-out clutter is always shown, and other clutter only where it counts against the model."""
    for name, clutter in check["clutter"].items():
        if name == "held_out" or any(row["is_worse"] for row in clutter["targets"].values()):
            terminal.say(f"Pd of simulated targets in {_CLUTTER[name]}, at a realised Pfa of {clutter['pfa']:.2g}:")
            for target, row in clutter["targets"].items():
                terminal.say("".join(f"{level:6g}" for level in row["strength_db"]) + f"  dB, {target}")
                for key, model in (("trained_pd", "the trained model"), ("reference_pd", check["reference"])):
                    if key in row:
                        terminal.say("".join(f"{share:6.2f}" for share in row[key]) + f"    {model}")
    terminal.say(check["verdict"])


def _figures(metrics: dict[str, Any]) -> str:
    simulated = ", simulated targets" if metrics["targets"] == "simulated" and metrics["split"] != "sea" else ""
    what = f"one {metrics['window_s']:.3g} s window{simulated}" if metrics["window_s"] else "one row"
    return f"{what}: {_numbers(metrics)}."


def _numbers(metrics: dict[str, Any]) -> str:
    auc, pd, realised = (
        "n/a" if metrics[name] is None else format(metrics[name], spec)
        for name, spec in (("auc", ".3f"), ("pd", ".3f"), ("pfa_realised", ".2g"))
    )
    accuracy = f"accuracy {metrics['accuracy']:.3f}, " if metrics.get("window_s", 1) is None else ""
    return f"{accuracy}AUC {auc}, Pd {pd} at a realised Pfa of {realised} ({metrics['pfa']:g} asked)"


def show_trials(trials: "pd.DataFrame") -> None:
    """Prints the table of a search."""
    shown = trials.drop(columns="error").assign(best=trials["best"].map({True: "best", False: ""}))
    terminal.say_lines(shown.to_string(index=False, na_rep="", float_format="{:.4g}".format))
    for trial in trials[trials["error"].notna()].to_dict("records"):
        terminal.say(f"Trial {trial['trial']} failed: {trial['error']}")


def show_summary(summary: "TerminalTables") -> None:
    """Prints the main tables of an evaluation."""
    for table, remark in summary:
        if not table.empty:
            terminal.say_lines(f"{table.to_string(index=False)}\n{remark}" + "\n" * bool(remark))
