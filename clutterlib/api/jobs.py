"""Training, tuning and evaluating, as the commands of those names do."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from clutterlib.api.calls import PathLike, Paths, ShowProgress, listed, long_call
from clutterlib.errors import ClutterError
from clutterlib.storage.locations import Place
from clutterlib.storage.scan_folder import read_table

if TYPE_CHECKING:
    import pandas as pd

Job = PathLike | Mapping[str, Any]
Settings = Mapping[str, Any] | Sequence[str]
_SHOWN_METRICS = ("split", "auc", "pd", "pfa", "pfa_realised")


@dataclass(frozen=True)
class Training:
    """What `train` and `tune` give.

    Attributes:
        folder: All that was written.
        bundle: The model's folder, for the `model` of a scan. If the trained model was worse than the one that it
            started from, this holds that one, and `metrics["check"]` says so.
        metrics: The figures on what was held out, as in [metrics.json](../training.md).
        trials: A DataFrame of a search's trials, or None.
    """

    folder: Place
    metrics: dict[str, Any] = field(repr=False)
    trials: "pd.DataFrame | None" = field(default=None, repr=False)

    @property
    def bundle(self) -> Place:
        return self.folder / "bundle"

    @property
    def failed_check(self) -> dict[str, Any] | None:
        check = self.metrics.get("check")
        return check if check and not check["passed"] else None

    def _repr_html_(self) -> str:
        from clutterlib.api.summaries import Table, summary_html

        figures = {key: self.metrics.get(key) for key in _SHOWN_METRICS}
        facts = {key: f"{value:.3g}" if isinstance(value, float) else value for key, value in figures.items()}
        tables = [] if self.trials is None else [Table.of(self.trials.round(4).fillna(""))]
        verdicts = [self.metrics["check"]["verdict"]] if "check" in self.metrics else []
        notes = [*self.metrics["notes"], *verdicts]
        return summary_html(f"Training in {self.folder}", {"bundle": self.bundle, **facts}, tables, notes)


class RejectedModelError(ClutterError):
    """Training has ended, and there is no bundle to use."""

    def __init__(self, training: Training) -> None:
        super().__init__(training)
        self.training = training

    def __str__(self) -> str:
        return f"the trained model failed its check, and is in {self.training.folder / 'rejected'}. Check the labels."


class JobWarning(UserWarning):
    """A job has ended with less than was asked. The commands print this in their own way."""


@dataclass(frozen=True)
class Evaluation:
    """What `evaluate` gives.

    Attributes:
        folder: All that was written.
        report: The path of its page.
        results: Every figure with its interval, as an Arrow table. Of a pond, its trials.
        tables: The main tables as the command prints them: DataFrames of text, each with a remark.
        notes: What bears on the figures.
        failures: An error for each detector that failed, and was left out.
    """

    folder: Place
    tables: "list[tuple[pd.DataFrame, str]]" = field(repr=False)
    notes: list[str] = field(repr=False)
    failures: list[ClutterError]

    @property
    def report(self) -> Place:
        return self.folder / "report.html"

    @property
    def results(self) -> pa.Table:
        of_pond = self.folder / "trials.parquet"
        return read_table(of_pond if of_pond.exists() else self.folder / "results.parquet")

    def _repr_html_(self) -> str:
        from clutterlib.api.summaries import Table, summary_html

        tables = [Table.of(table, remark) for table, remark in self.tables if not table.empty]
        notes = [*self.notes, *self.failures]
        return summary_html(f"Evaluation in {self.folder}", {"report": self.report}, tables, notes)


def train(
    job: Job | None = None,
    *,
    out: PathLike | None = None,
    data: Paths | None = None,
    empty: Paths | None = None,
    labels: PathLike | None = None,
    pol: str | Sequence[str] | None = None,
    pfa: float | None = None,
    split: str | None = None,
    settings: Settings | None = None,
    prf: float | None = None,
    carrier: float | None = None,
    variable: str | None = None,
    radar: PathLike | None = None,
    sample_rate: float | None = None,
    pulse: PathLike | None = None,
    address: str | None = None,
    progress: ShowProgress = None,
) -> Training:
    """Trains a detector on Ray and writes its bundle, as `clutter train` does. The same call again resumes.

    Args:
        job: A [job's](jobs.md) file, or its keys as a dictionary. By default, one that suits `data`.
        out: The folder or URI to write. By default, `runs/` and the job's name.
        data: The paths of recordings: files, folders or globs. Or of a table.
        empty: A sonar's pings without the object that `data` holds.
        labels: A CSV of recording, cell, start_s, end_s and label; or of marks.
        pol: A channel, such as `HH` or `HV+VH`, or several.
        pfa: The rate that Pd is reported at. By default 1e-3, or 1e-2 for an object.
        split: For recordings: `time`, `marks`, `aspect`, `recording` or `paper`.
        settings: Changes to the job's keys, as `--set` makes them: `{"training.epochs": 1}` or `["training.epochs=1"]`.
        prf: As in `open`.
        carrier: As in `open`.
        variable: As in `open`.
        radar: As in `open`.
        sample_rate: As in `open`.
        pulse: As in `open`.
        address: As in `scan_folder`.
        progress: As in `scan_folder`.

    Returns:
        The training, with its `bundle` and `metrics`.

    Raises:
        UsageError: The job or an argument is wrong.
        ClutterError: A worker failed, or the trained model failed its check and there is no other to use.

    Example:
        >>> trained = clutterlib.train(data="scene.cdf", out="mine", settings={"training.epochs": 2})
        >>> clutterlib.scan(clutterlib.open("other.cdf"), model=trained.bundle)
    """
    return _trained("train", dict(locals()))


def tune(
    job: Job | None = None,
    *,
    out: PathLike | None = None,
    data: Paths | None = None,
    empty: Paths | None = None,
    labels: PathLike | None = None,
    pol: str | Sequence[str] | None = None,
    pfa: float | None = None,
    split: str | None = None,
    settings: Settings | None = None,
    prf: float | None = None,
    carrier: float | None = None,
    variable: str | None = None,
    radar: PathLike | None = None,
    sample_rate: float | None = None,
    pulse: PathLike | None = None,
    address: str | None = None,
    progress: ShowProgress = None,
) -> Training:
    """Searches a job's keys with Ray Tune, as `clutter tune` does. It takes the arguments of `train`.

    Returns:
        The best trial's training, with the table of all `trials`. Its job is `best-job.yaml` in its folder.

    Example:
        >>> clutterlib.tune("search.yaml", data="scene.cdf", out="search").trials
    """
    return _trained("tune", dict(locals()))


def _trained(command: str, given: dict[str, Any]) -> Training:
    from clutterlib.api.job_options import draft_of, folder_of

    with long_call(given["progress"]) as show:
        draft = draft_of(given, {"pfa": given["pfa"]}, trains=True)
        folder = folder_of(given["out"], draft, command)
        draft.job()  # a wrong job is refused before Ray is imported
        if command == "train":
            from clutterlib.pipelines.training.train import train

            training = Training(folder, train(draft, folder, address=given["address"], progress=show))
        else:
            from clutterlib.pipelines.training.tune import tune

            trials, metrics = tune(draft, folder, address=given["address"], progress=show)
            training = Training(folder, metrics, trials)
    if check := training.failed_check:
        if not check["reference"]:
            raise RejectedModelError(training)
        text = f"{training.bundle} is `{check['reference']}` and not the trained model. {check['verdict']}"
        warnings.warn(text, JobWarning, stacklevel=3)
    return training


def evaluate(
    job: Job | None = None,
    *,
    out: PathLike | None = None,
    data: Paths | None = None,
    empty: Paths | None = None,
    labels: PathLike | None = None,
    detector: Paths | None = None,
    pol: str | Sequence[str] | None = None,
    pfa: float | Sequence[float] | None = None,
    split: str | None = None,
    seeds: int | None = None,
    null_test: bool = False,
    settings: Settings | None = None,
    prf: float | None = None,
    carrier: float | None = None,
    variable: str | None = None,
    radar: PathLike | None = None,
    sample_rate: float | None = None,
    pulse: PathLike | None = None,
    address: str | None = None,
    progress: ShowProgress = None,
) -> Evaluation:
    """Compares detectors on the same windows and split, and writes a report, as `clutter evaluate` does.

    It takes the arguments of `train`, and these.

    Args:
        detector: A detector's name or a bundle, or several.
        pfa: The rates to report. By default 1e-2 and 1e-3.
        seeds: Train each detector this many times.
        null_test: Also train on random labels, to show a leak.

    Returns:
        The evaluation. A detector that fails gives a warning, and is left out.

    Raises:
        UsageError: The job or an argument is wrong.
        ClutterError: Every detector failed; this is the first cause.

    Example:
        >>> clutterlib.evaluate(data="scene.cdf", detector=["radar", "ca-cfar"], out="compared").results
    """
    given = dict(locals())
    from clutterlib.api.job_options import draft_of, folder_of

    own = {"detectors": listed(detector), "pfas": listed(pfa), "seeds": seeds, "null_test": null_test or None}
    with long_call(progress) as show:
        draft = draft_of(given, {f"evaluate.{key}": value for key, value in own.items()}, trains=False)
        folder = folder_of(out, draft, "evaluate")
        from clutterlib.pipelines.training import evaluate as pipeline

        evaluation = Evaluation(folder, *pipeline.evaluate(draft, folder, address=address, progress=show))
    for failure in evaluation.failures:
        warnings.warn(f"Left out {failure}", JobWarning, stacklevel=2)
    return evaluation
