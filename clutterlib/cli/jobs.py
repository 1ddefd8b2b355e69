"""The commands that take a job: train, tune and evaluate."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from clutterlib.cli import figures, terminal
from clutterlib.cli.options import Address, Carrier, Prf, RadarFile, Variable
from clutterlib.detection.settings import DEFAULT_MODEL
from clutterlib.errors import ClutterError, UsageError
from clutterlib.places import Place, locate

if TYPE_CHECKING:
    from clutterlib.training.draft import Draft

# `--data a b c` parses as one option and two arguments, which are told from a job by their suffix.
Words = Annotated[list[str] | None, Argument(metavar="[JOB.yaml]", show_default=False)]
Out = Annotated[str | None, Option(metavar="DIR", help="Default: runs/ and the job's name.")]
Data = Annotated[list[str] | None, Option(metavar="PATH...", help="Recordings: files, folders or globs.")]
Labels = Annotated[str | None, Option(metavar="CSV", help="Rows of recording, cell, start_s, end_s, label.")]
Pols = Annotated[list[str] | None, Option("--pol", metavar="HH", help="A polarisation, or HV+VH; repeat for more.")]
Pfa = Annotated[float | None, Option(help="The rate that Pd is reported at. Default: 1e-3.")]
SplitName = Annotated[str | None, Option("--split", metavar="time|recording|paper", help="Default: time.")]
Settings = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a key of the job.")]

app = typer.Typer()


def jobs_among(words: list[str] | None, data: list[str] | None) -> list[str]:
    return [word for word in words or () if not data or word.lower().endswith((".yaml", ".yml"))]


def _draft(
    words: list[str] | None, data: list[str] | None, options: dict[str, Any], settings: list[str] | None, **no_job: Any
) -> "Draft":
    """The job's file, or else the keys `no_job`; changed by `options` that were given, and then by --set."""
    from clutterlib.training.draft import Draft
    from clutterlib.training.job_files import parse_setting, read_job

    jobs = jobs_among(words, data)
    if len(jobs) > 1:
        raise UsageError(f"{jobs[1]}: a second job, or a recording. Give one job, and recordings after --data.")
    draft = read_job(locate(jobs[0])) if jobs else Draft("the job", no_job)
    if data:
        draft = draft.changed({"data.paths": [*data, *(word for word in words or () if word not in jobs)]})
    draft = draft.changed({key: value for key, value in options.items() if value not in (None, [])})
    for setting in settings or ():
        draft = draft.changed(dict([parse_setting(setting)]))
    return draft


def _folder(out: str | None, draft: "Draft", command: str) -> Place:
    origin = locate(draft.origin)
    return locate(out) if out else Path("runs") / (origin.stem if origin.is_file() else command)


@app.command()
def train(
    words: Words = None,
    out: Out = None,
    data: Data = None,
    labels: Labels = None,
    pols: Pols = None,
    pfa: Pfa = None,
    split: SplitName = None,
    settings: Settings = None,
    prf: Prf = None,
    carrier: Carrier = None,
    variable: Variable = None,
    radar: RadarFile = None,
    address: Address = None,
) -> None:
    """Train a detector and write its bundle. With no job, fine-tune the shipped model on --data."""
    options = _common(split, labels=labels, pols=pols, prf=prf, carrier=carrier, variable=variable, radar=radar)
    draft = _draft(words, data, options | {"pfa": pfa}, settings, **_without_job(data, pols))
    job, folder = draft.job(), _folder(out, draft, "train")
    from clutterlib.pipelines import train as pipeline

    with terminal.progress_bar() as progress:
        metrics = pipeline.train(job, folder, address=address, progress=progress)
    figures.show_metrics(metrics)
    terminal.say(f"Bundle: {folder / 'bundle'}")


@app.command()
def tune(
    words: Words = None,
    out: Out = None,
    data: Data = None,
    labels: Labels = None,
    pols: Pols = None,
    pfa: Pfa = None,
    split: SplitName = None,
    settings: Settings = None,
    prf: Prf = None,
    carrier: Carrier = None,
    variable: Variable = None,
    radar: RadarFile = None,
    address: Address = None,
) -> None:
    """Search a job's keys with ASHA, and write the best job and its bundle."""
    options = _common(split, labels=labels, pols=pols, prf=prf, carrier=carrier, variable=variable, radar=radar)
    draft = _draft(words, data, options | {"pfa": pfa}, settings, **_without_job(data, pols))
    folder = _folder(out, draft, "tune")
    from clutterlib.pipelines import tune as pipeline

    with terminal.progress_bar() as progress:
        trials, metrics = pipeline.tune(draft, folder, address=address, progress=progress)
    figures.show_trials(trials)
    figures.show_metrics(metrics)
    terminal.say(f"Best job: {folder / pipeline.BEST_JOB}")
    terminal.say(f"Bundle: {folder / 'bundle'}")


@app.command()
def evaluate(
    words: Words = None,
    out: Out = None,
    data: Data = None,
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
    address: Address = None,
) -> None:
    """Compare detectors on the same windows and split, and write a report."""
    own = {"detectors": detectors, "pfas": pfas, "seeds": seeds, "null_test": null_test or None}
    options = _common(split, labels=labels, pols=pols, prf=prf, carrier=carrier, variable=variable, radar=radar)
    options |= {f"evaluate.{key}": value for key, value in own.items()}
    draft = _draft(words, data, options, settings)
    folder = _folder(out, draft, "evaluate")
    from clutterlib.pipelines import evaluate as pipeline

    with terminal.progress_bar() as progress:
        evaluated = pipeline.evaluate(draft, folder, address=address, progress=progress)
    figures.show_comparison(evaluated.results)
    for note in evaluated.notes:
        terminal.say(note)
    for failure in evaluated.failures:
        terminal.complain(failure)
    terminal.say(f"Report: {folder / 'report.html'}")
    raise typer.Exit(ClutterError.exit_status if evaluated.failures else 0)


def _common(split: str | None, **data: Any) -> dict[str, Any]:
    return {"split.name": split} | {f"data.{key}": value for key, value in data.items()}


def _without_job(data: list[str] | None, pols: list[str] | None) -> dict[str, Any]:
    if any("+" in pol for pol in pols or ()):  # the shipped model has no channel for a second polarisation
        return {"simulation": {"targets": 8}, "training": {"keep": "best", "max_windows": 30_000}}
    return {"model": DEFAULT_MODEL} if data else {}
