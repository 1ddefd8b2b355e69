"""The commands that take a job: train, tune and evaluate."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from clutterlib.cli import terminal
from clutterlib.cli.options import Address, Carrier, Prf, PulseFile, RadarFile, SampleRate, Variable
from clutterlib.errors import ClutterError, UsageError

if TYPE_CHECKING:
    from clutterlib.api.jobs import Training

# `--data a b c` parses as one option and two arguments, which are told from a job by their suffix.
Words = Annotated[list[str] | None, Argument(metavar="[JOB.yaml]", show_default=False)]
Out = Annotated[str | None, Option(metavar="DIR", help="Default: runs/ and the job's name.")]
Data = Annotated[list[str] | None, Option(metavar="PATH...", help="Recordings: files, folders or globs. Or a table.")]
Empty = Annotated[
    list[str] | None,
    Option(metavar="PATH", help="A sonar's pings without the object that --data holds; repeat for more."),
]
Labels = Annotated[str | None, Option(metavar="CSV", help="Rows of recording, cell, start_s, end_s, label; or marks.")]
Pols = Annotated[list[str] | None, Option("--pol", metavar="HH", help="A channel, or HV+VH; repeat for more.")]
Pfa = Annotated[float | None, Option(help="The rate that Pd is reported at. Default: 1e-3, or 1e-2 for an object.")]
SplitName = Annotated[
    str | None, Option("--split", metavar="NAME", help="For recordings: time, marks, aspect, recording or paper.")
]
Settings = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a key of the job.")]

app = typer.Typer()


def jobs_among(words: Sequence[str] | None, data: Sequence[str] | None) -> list[str]:
    """The arguments that name a job's file, and not a recording that follows --data."""
    return [word for word in words or () if not data or word.lower().endswith((".yaml", ".yml"))]


def _arguments(given: dict[str, Any]) -> dict[str, Any]:
    """Those of the Python call, from a command's options and loose words."""
    words = given["words"] or ()
    data = given["data"]
    if len(jobs := jobs_among(words, data)) > 1:
        raise UsageError(f"{jobs[1]}: a second job, or a recording. Give one job, and recordings after --data.")
    loose = [word for word in words if word not in jobs]
    if given["empty"] and loose:
        raise UsageError(f"{loose[0]}: it may belong to --data or to --empty. Put one of them before each recording.")
    options = {name: value for name, value in given.items() if name != "words"}
    return options | {"job": jobs[0] if jobs else None, "data": data and [*data, *loose]}


@app.command("tune", help="Search a job's keys with Ray Tune, and write the best job and its bundle.")
@app.command("train", help="Train a detector and write its bundle. With no job, it chooses one that suits --data.")
def train_or_tune(
    context: typer.Context,
    words: Words = None,
    out: Out = None,
    data: Data = None,
    empty: Empty = None,
    labels: Labels = None,
    pol: Pols = None,
    pfa: Pfa = None,
    split: SplitName = None,
    settings: Settings = None,
    prf: Prf = None,
    carrier: Carrier = None,
    variable: Variable = None,
    radar: RadarFile = None,
    sample_rate: SampleRate = None,
    pulse: PulseFile = None,
    address: Address = None,
) -> None:
    from clutterlib.api.jobs import JobWarning, RejectedModelError, train, tune

    call = train if context.info_name == "train" else tune
    try:
        with terminal.progress_bar() as progress, warnings.catch_warnings(action="ignore", category=JobWarning):
            training = call(**_arguments(context.params), progress=progress)
    except RejectedModelError as error:
        _show_training(error.training)
        raise
    _show_training(training)
    check = training.failed_check
    instead = f", which is `{check['reference']}` and not the trained model" if check else ""
    terminal.say(f"Bundle: {training.bundle}{instead}")


def _show_training(training: "Training") -> None:
    if training.trials is None:
        terminal.show_metrics(training.metrics)
        return
    from clutterlib.pipelines.training.tune import BEST_JOB

    terminal.show_trials(training.trials)
    terminal.show_metrics(training.metrics)
    terminal.say(f"Best job: {training.folder / BEST_JOB}")


@app.command("evaluate")
def compare_detectors(
    context: typer.Context,
    words: Words = None,
    out: Out = None,
    data: Data = None,
    empty: Empty = None,
    labels: Labels = None,
    detector: Annotated[
        list[str] | None, Option("--detector", metavar="NAME|BUNDLE", help="One to compare; repeat for more.")
    ] = None,
    pol: Pols = None,
    pfa: Annotated[list[float] | None, Option("--pfa", help="Repeat for more. Default: 1e-2 and 1e-3.")] = None,
    split: SplitName = None,
    seeds: Annotated[int | None, Option(help="Train each detector this many times.")] = None,
    null_test: Annotated[bool, Option("--null-test", help="Also train on random labels, to show a leak.")] = False,
    settings: Settings = None,
    prf: Prf = None,
    carrier: Carrier = None,
    variable: Variable = None,
    radar: RadarFile = None,
    sample_rate: SampleRate = None,
    pulse: PulseFile = None,
    address: Address = None,
) -> None:
    """Compare detectors on the same windows and split, and write a report."""
    from clutterlib.api.jobs import JobWarning, evaluate

    with terminal.progress_bar() as progress, warnings.catch_warnings(action="ignore", category=JobWarning):
        evaluation = evaluate(**_arguments(context.params), progress=progress)
    terminal.show_summary(evaluation.tables)
    for note in evaluation.notes:
        terminal.say(note)
    for failure in evaluation.failures:
        terminal.complain(failure)
    terminal.say(f"Report: {evaluation.report}")
    raise typer.Exit(ClutterError.exit_status if evaluation.failures else 0)
