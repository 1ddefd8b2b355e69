"""What the commands print. A user's text is printed as plain text, never as markup or a control sequence."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Column, Table

from clutterlib.storage.locations import without_credentials

if TYPE_CHECKING:
    import pandas as pd

    from clutterlib.report.caveats import Caveat
    from clutterlib.report.evaluation_report import TerminalTables
    from clutterlib.storage.schemas import Summary

LOG_EVERY_S = 60.0
SHOWN_CAUSES = 20  # of each kind of caveat
# What each split tests on.
_PARTS = {
    "time": "the held-out time",
    "recording": "the held-out recordings",
    "aspect": "the held-out aspects",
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
    "aspect_split": "Trained again, and tested on held-out aspects",
    "angle_split": "Trained again, and tested on unseen angles",
    "blocks_split": "Trained again, and tested on the last block of each label's rows",
    "baseline": "The baseline, peak over RMS",
}
_HARD_CLUTTER = {"labelled": "Of the labelled clutter", "at_its_range": "At the object's range without it"}
_CLUTTER = {"held_out": "the held-out clutter", "quiet": "its quieter half", "simulated": "simulated clutter"}
_PLAIN: dict[str, Any] = {"markup": False, "highlight": False, "emoji": False}
_out, _err = Console(**_PLAIN), Console(stderr=True, **_PLAIN)


def _printable(text: object) -> str:
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in without_credentials(str(text)))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def say(text: object) -> None:
    say_each([text])


def say_each(lines: Iterable[object]) -> None:
    _out.out("\n".join(map(_printable, lines)), highlight=False)


def say_lines(text: str) -> None:
    say_each(text.split("\n"))


def complain(error: object) -> None:
    _err.print(f"error: {_printable(error)}", soft_wrap=True)


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int | None], None]]:
    bar = Progress(
        TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), console=_err
    )
    logged_at = time.monotonic()

    def update(what: str, done: int, total: int | None) -> None:
        nonlocal logged_at
        bar.start()  # not before there is progress, so that a refusal is one line
        if bar.tasks and bar.tasks[0].total != total:
            bar.remove_task(bar.task_ids[0])
        task = bar.task_ids[0] if bar.tasks else bar.add_task(what, total=total)
        bar.update(task, description=what, completed=done)
        if not _err.is_terminal and time.monotonic() - logged_at > LOG_EVERY_S:  # a log shows no bar until the end
            logged_at = time.monotonic()
            _err.print(what + (f", {done / total:.0%}" if total else ""), soft_wrap=True)

    try:
        yield update
    finally:
        if bar.live.is_started:
            bar.stop()


def show_description(facts: dict[str, Any]) -> None:
    """Prints what `clutter info` has found."""
    from clutterlib.report.sensor_views import VIEWS, marked

    start = facts["start_utc"]
    azimuth = facts.get("first_azimuth_deg", facts["azimuth_deg"])
    view = VIEWS[facts["kind"]]
    lines = {
        "recording": facts["recording"],
        "format": f"{facts['format']} ({facts['kind']})",
        **view.info_lines(facts),
        "start": marked(facts, "start_utc", start.replace("T", " ").replace("+00:00", " UTC"))
        if start
        else "not known",
        "azimuth": "not known" if azimuth is None else f"{azimuth:.1f}° at the start",
        **({"masks": len(facts["masks"])} if facts["masks"] else {}),
        **facts["details"],
        "truth": view.objects_text(facts) or (facts["truth"]["source"] if facts["truth"] else "not known"),
    }
    for kind in ("target", "ignored") if facts["truth"] else ():
        cells, published = (", ".join(map(str, facts["truth"][f"{kind}_cells{end}"])) for end in ("", "_published"))
        lines[f"{kind} cells"] = f"{cells} (counted from 1, as published: {published})" if cells else "none"
    for label, value in [*lines.items(), *(("note", note) for note in facts["notes"])]:
        say(f"{label:<14} {value}")


def show_recording(row: "Summary") -> None:
    from clutterlib.report.sensor_views import notation_of, view_of
    from clutterlib.report.unscored import blind_zones_text, faults_text

    sources = " and ".join(dict.fromkeys(entry["source"] for entry in row["thresholds"]))
    span = view_of(row).decision_length(row)
    extrapolated = ", extrapolated" if any(entry["extrapolated_windows"] for entry in row["thresholds"]) else ""
    basis = f"detected at Pfa {row['pfa']:g}, each on {span}; threshold from {sources}{extrapolated}"
    basis = basis if view_of(row).sets_thresholds(row) else "hold an echo"
    say(f"{row['recording']}: {row['detections']:,} of {row['windows']:,} windows {basis}.")
    unscored = {"Left unscored": faults_text(row), "Unscored by design": blind_zones_text(row, notation_of(row))}
    for remark in [*row["notes"], *(f"{lead}: {words}." for lead, words in unscored.items() if words)]:
        say(f"  {remark}")


def show_caveats(caveats: "list[Caveat]", recordings: int) -> None:
    """`caveats` come sorted by kind. `recordings` is how many the folder holds."""
    for kind, group in groupby(caveats, lambda caveat: caveat.kind):
        causes = list(group)
        affected = {name for caveat in causes for name in caveat.recordings}
        say(f"{len(affected):,} of {recordings:,} recordings {kind}:")
        for caveat in causes[:SHOWN_CAUSES]:
            first, *others = caveat.recordings
            say(f"{len(caveat.recordings):>7,}  {caveat.cause} ({'such as ' if others else ''}{first})")
        if rarer := {name for caveat in causes[SHOWN_CAUSES:] for name in caveat.recordings}:
            say(f"{len(rarer):>7,}  for rarer causes, which the report gives")


def show_events(title: str, events: list[dict[str, Any]]) -> None:
    from clutterlib.report.notation import format_expected, format_range, format_span, format_time

    if not events:
        say("No events.")
        return
    in_seconds = all(event["time_unit"] == "s" for event in events)

    def when(event: dict[str, Any]) -> str:
        ends = event["start_s"], event["end_s"]
        times = dict.fromkeys(format_time(end, event) for end in ends)
        return "-".join(times) if in_seconds else format_span(*ends, event)

    columns = {
        "cell": [str(event["cell"]) for event in events],
        "range\nm": ["" if event["range_m"] is None else format_range(event["range_m"], event) for event in events],
        "time\ns" if in_seconds else "when": [*map(when, events)],
        "Doppler\nHz": ["" if event["doppler_hz"] is None else f"{event['doppler_hz']:+.0f}" for event in events],
        "expected\nfalse": [format_expected(event["expected_false"]) for event in events],
    }
    filled = {heading: texts for heading, texts in columns.items() if any(texts)}
    table = Table(
        Column("recording", overflow="fold"),
        *(Column(heading, justify="right", no_wrap=True) for heading in filled),
        box=None,
        title=title,
        title_justify="left",
    )
    for event, *texts in zip(events, *filled.values(), strict=True):
        table.add_row(_printable(event["recording"]), *texts)
    _out.print(table)


def show_metrics(metrics: dict[str, Any]) -> None:
    """Prints the contents of `metrics.json`."""
    for note in metrics["notes"]:
        say(note)
    for label, own in metrics.get("marks", {}).items():
        before = f", from {start['marks'][label]['detected']:.1%}" if (start := metrics.get("start_model")) else ""
        say(f"Marked as {label}: {own['detected']:.1%} of {own['windows']:,} held-out windows are detected{before}.")
    say(f"On {'simulated clutter' if 'marks' in metrics else _PARTS[metrics['split']]}, {_figures(metrics)}")
    for key, words in _BESIDE.items():
        if key in metrics:
            say(f"{words}, {_figures(metrics[key])}")
    for kind, own in metrics.get("hard_clutter", {}).items():
        say(f"{_HARD_CLUTTER[kind]}, {own['detected']:.1%} of {own['windows']:,} held-out windows are detected.")
    for case, own in metrics.get("cases", {}).items():
        baseline = (
            f"; the baseline's AUC is {metrics['baseline']['cases'][case]['auc']:.3f}" if "baseline" in metrics else ""
        )
        say(f"  Against {case}: {_numbers(own)}{baseline}.")
    if not metrics["supported"]:
        say(
            f"The test clutter, {metrics['independent_clutter']:,} independent windows, "
            f"is too short to show a Pfa of {metrics['pfa']:g}."
        )
    if "check" in metrics:
        _show_check(metrics["check"])


def _show_check(check: dict[str, Any]) -> None:
    """The first clutter is always shown, and other clutter only where it counts against the model."""
    for name, clutter in check["clutter"].items():
        if name == next(iter(check["clutter"])) or any(row["is_worse"] for row in clutter["targets"].values()):
            say(f"Pd of simulated targets in {_CLUTTER[name]}, at a realised Pfa of {clutter['pfa']:.2g}:")
            for target, row in clutter["targets"].items():
                say("".join(f"{level:6g}" for level in row["strength_db"]) + f"  dB, {target}")
                for key, model in (("trained_pd", "the trained model"), ("reference_pd", check["reference"])):
                    if key in row:
                        say("".join(f"{share:6.2f}" for share in row[key]) + f"    {model}")
    say(check["verdict"])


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
    say_lines(shown.to_string(index=False, na_rep="", float_format="{:.4g}".format))
    for trial in trials[trials["error"].notna()].to_dict("records"):
        say(f"Trial {trial['trial']} failed: {trial['error']}")


def show_summary(summary: "TerminalTables") -> None:
    """Prints the main tables of an evaluation."""
    for table, remark in summary:
        if not table.empty:
            say_lines(f"{table.to_string(index=False)}\n{remark}" + "\n" * bool(remark))
