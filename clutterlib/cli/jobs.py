"""The commands that take a job: train, tune and evaluate."""

from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from clutterlib.cli import terminal
from clutterlib.cli.options import Address, Carrier, Prf, PulseFile, RadarFile, SampleRate, Variable
from clutterlib.errors import ClutterError, UsageError
from clutterlib.storage.locations import Place, locate

if TYPE_CHECKING:
    from clutterlib.training.jobs.draft import Draft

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

_DATA_OPTIONS = ("empty", "labels", "pols", "prf", "carrier", "variable", "radar", "sample_rate", "pulse")

app = typer.Typer()


def jobs_among(words: Sequence[str] | None, data: Sequence[str] | None) -> list[str]:
    """The arguments that name a job's file, and not a recording that follows --data."""
    return [word for word in words or () if not data or word.lower().endswith((".yaml", ".yml"))]


def _draft(given: dict[str, Any], own_options: dict[str, Any], *, trains: bool) -> "Draft":
    """The job's file, or else a job that suits the data. The options change it first, and then each --set does."""
    from clutterlib.training.jobs.draft import Draft, default_job
    from clutterlib.training.jobs.files import parse_setting, read_job
    from clutterlib.training.labelled_data import kind_of_data

    words = given["words"] or ()
    data = given["data"]
    if len(jobs := jobs_among(words, data)) > 1:
        raise UsageError(f"{jobs[1]}: a second job, or a recording. Give one job, and recordings after --data.")
    if given["empty"] and (loose := [word for word in words if word not in jobs]):
        raise UsageError(f"{loose[0]}: it may belong to --data or to --empty. Put one of them before each recording.")
    options = own_options | {f"data.{key}": given[key] for key in _DATA_OPTIONS} | {"split.name": given["split"]}
    options["data.paths"] = data and [*data, *(word for word in words if word not in jobs)]
    changes = [{key: value for key, value in options.items() if value not in (None, [], ())}]
    changes += [dict([parse_setting(setting)]) for setting in given["settings"] or ()]
    if jobs:
        return reduce(Draft.changed, changes, read_job(locate(jobs[0])))
    bare = reduce(Draft.changed, changes, Draft("the job", {}))
    inputs = bare.inputs()
    kind = kind_of_data(inputs)
    if inputs.data.empty and kind == "radar":
        raise UsageError("--empty: it is for a sonar's pings. Give a radar's clutter with --data.")
    if kind in ("sonar", "object") and bare.fields.keys() & {"sonar", "object", "model"}:  # --set has chosen the way
        kind = "object" if "object" in bare.fields or _is_object_model(bare) else "sonar"
    return reduce(Draft.changed, changes, default_job(inputs.data, kind, trains=trains))


def _is_object_model(draft: "Draft") -> bool:
    return "model" in draft.fields and draft.job().object is not None


def _folder(out: str | None, draft: "Draft", command: str) -> Place:
    origin = locate(draft.origin)
    return locate(out) if out else Path("runs") / (origin.stem if origin.is_file() else command)


@app.command("tune", help="Search a job's keys with Ray Tune, and write the best job and its bundle.")
@app.command("train", help="Train a detector and write its bundle. With no job, it chooses one that suits --data.")
def train_or_tune(
    context: typer.Context,
    words: Words = None,
    out: Out = None,
    data: Data = None,
    empty: Empty = None,
    labels: Labels = None,
    pols: Pols = None,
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
    draft = _draft(context.params, {"pfa": pfa}, trains=True)
    folder = _folder(out, draft, str(context.info_name))
    draft.job()  # a wrong job is refused before Ray is imported
    if context.info_name == "train":
        from clutterlib.pipelines.training.train import train

        with terminal.progress_bar() as progress:
            metrics = train(draft, folder, address=address, progress=progress)
        terminal.show_metrics(metrics)
    else:
        from clutterlib.pipelines.training.tune import BEST_JOB, tune

        with terminal.progress_bar() as progress:
            trials, metrics = tune(draft, folder, address=address, progress=progress)
        terminal.show_trials(trials)
        terminal.show_metrics(metrics)
        terminal.say(f"Best job: {folder / BEST_JOB}")
    check = metrics.get("check")
    if not check or check["passed"]:
        terminal.say(f"Bundle: {folder / 'bundle'}")
    elif check["reference"]:
        terminal.say(f"Bundle: {folder / 'bundle'}, which is `{check['reference']}` and not the trained model")
    else:
        raise ClutterError(f"the trained model failed its check, and is in {folder / 'rejected'}. Check the labels.")


@app.command("evaluate")
def compare_detectors(
    context: typer.Context,
    words: Words = None,
    out: Out = None,
    data: Data = None,
    empty: Empty = None,
    labels: Labels = None,
    detectors: Annotated[
        list[str] | None, Option("--detector", metavar="NAME|BUNDLE", help="One to compare; repeat for more.")
    ] = None,
    pols: Pols = None,
    pfas: Annotated[list[float] | None, Option("--pfa", help="Repeat for more. Default: 1e-2 and 1e-3.")] = None,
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
    own = {"detectors": detectors, "pfas": pfas, "seeds": seeds, "null_test": null_test or None}
    draft = _draft(context.params, {f"evaluate.{key}": value for key, value in own.items()}, trains=False)
    folder = _folder(out, draft, "evaluate")
    from clutterlib.pipelines.training.evaluate import evaluate

    with terminal.progress_bar() as progress:
        tables, notes, failures = evaluate(draft, folder, address=address, progress=progress)
    terminal.show_summary(tables)
    for note in notes:
        terminal.say(note)
    for failure in failures:
        terminal.complain(failure)
    terminal.say(f"Report: {folder / 'report.html'}")
    raise typer.Exit(ClutterError.exit_status if failures else 0)
