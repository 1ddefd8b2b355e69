"""The trials of a search, run by Ray Tune. They see the training and validation parts, and never the test part."""

import io
import json
from collections.abc import Callable, Generator
from contextlib import closing, redirect_stdout
from dataclasses import dataclass, field
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial

from clutterlib.errors import UsageError
from clutterlib.pipelines.cluster import Progress, environment, ray_storage
from clutterlib.pipelines.ray_errors import as_clutter_error
from clutterlib.pipelines.training.fit_workers import follow_fit
from clutterlib.pipelines.training.search_space import SCORE, Point, SearchSpace
from clutterlib.report.tensorboard_events import TENSORBOARD, write_events
from clutterlib.storage.locations import Place, remove_folder
from clutterlib.training.examples.recorded import Surveys
from clutterlib.training.job_folder import write_json
from clutterlib.training.run import TrainingRun

TRIALS = "trials"  # holds a folder for each trial, by its number, until the search is finished
_BEGUN = "begun.json"  # the points that the searcher has given so far
_FIGURES = ("validation_auc", "validation_pd")
_QUIET_TUNE = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_WARN_EXCESSIVE_EXPERIMENT_CHECKPOINT_SYNC_THRESHOLD_S": "0",
}


class FitTrainable(tune.Trainable):
    """One trial, an epoch a step. It follows a fit that has workers of its own, and that keeps its own checkpoints.

    A trial that is resumed first reports its earlier epochs again, so the scheduler and the searcher learn them anew.
    """

    def setup(self, config: dict[str, Any]) -> None:
        self.results = _epoch_results(*ray.get(config["inputs"]))

    def step(self) -> dict[str, Any]:
        try:
            return next(self.results)
        except Exception as error:  # the same would happen again, and one bad trial must not end the search
            return {"epoch": 0, SCORE: 0.0, "done": True, "row": _failed(str(as_clutter_error(error)))}

    def cleanup(self) -> None:
        self.results.close()

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        self.setup(new_config)
        return True

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        """There is nothing to save beside the fit's checkpoint."""


def _epoch_results(
    run: TrainingRun | UsageError, surveys: Surveys, out: Place, number: int, concurrent: int
) -> Generator[dict[str, Any], None, None]:
    """A result for each epoch. Its `row` has the figures of the weights that the fit would keep if it ended there."""
    if isinstance(run, UsageError):
        raise run
    reported = 0
    with closing(follow_fit(run, surveys, out / TRIALS / str(number), concurrent=concurrent)) as fit:
        for progress in fit:
            if len(curve := progress.curve) > reported:
                write_events(out / TENSORBOARD / f"trial-{number}", curve)
            for reported in range(reported + 1, len(curve) + 1):  # noqa: B020
                latest = curve[reported - 1]
                kept = next((row for row in reversed(curve[:reported]) if row.get("best")), latest)
                done = latest["epoch"] >= run.epochs
                row = {"status": "finished" if done else "stopped early", "epochs": latest["epoch"], "error": None}
                row |= {name: kept[name] for name in _FIGURES}
                if latest["epoch"]:
                    score = latest[f"validation_{run.job.search.metric}"]
                    yield {"epoch": latest["epoch"], SCORE: score, "done": done, "row": row}


def _failed(cause: str) -> dict[str, Any]:
    return {"status": "failed", **dict.fromkeys(_FIGURES), "error": cause}


@dataclass(eq=False)
class Trials(tune.Callback):
    """Runs a search. As Tune's callback, it plans each trial that the searcher gives, and keeps the table of them."""

    space: SearchSpace
    plan: Callable[[Point], TrainingRun]
    surveys: Surveys
    out: Place  # absolute
    concurrent: int
    progress: Progress
    points: list[Point] = field(default_factory=list)  # by trial number, as are the rows
    rows: list[dict[str, Any]] = field(default_factory=list)  # of trials.csv

    def run(self, sample: list[Point], most_epochs: int) -> None:
        """Tune's own files are dropped first, as restoring from them would unpickle whatever the folder holds."""
        search = self.space.job.search
        self.progress("Starting the trials", 0, search.trials)
        remove_folder(self.out / TRIALS / ".ray")
        (self.out / TRIALS).mkdir(parents=True, exist_ok=True)
        begun = self.out / TRIALS / _BEGUN
        self.first = sample if search.searcher == "random" else json.loads(begun.read_bytes()) if begun.exists() else []
        self.count = len(sample) if search.searcher == "random" else search.trials
        tuner = tune.Tuner(
            # A trial only waits for its workers, so it takes no CPU from them. Tune refuses a request for nothing.
            tune.with_resources(FitTrainable, tune.PlacementGroupFactory([{"memory": 2**20}])),
            param_space=self.space.domains,
            tune_config=tune.TuneConfig(
                metric=SCORE,
                mode="max",
                search_alg=self.space.searcher(list(self.first), self.concurrent),
                scheduler=self.space.scheduler(most_epochs),
                num_samples=self.count,
                reuse_actors=True,
                trial_name_creator=lambda trial: self._admit(trial),  # Tune would copy a bound method's object
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="search",
                **ray_storage(self.out / TRIALS / ".ray"),
                verbose=0,
                callbacks=[self],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                failure_config=tune.FailureConfig(max_failures=self.space.job.compute.max_failures),
            ),
        )
        with environment(_QUIET_TUNE), redirect_stdout(io.StringIO()):
            tuner.fit()

    def _admit(self, trial: Trial) -> str:
        """Gives a new trial its run, and its number as a name. It is planned here, where the job's paths hold."""
        number = len(self.points)
        point = {key: trial.config[key] for key in self.space.domains}
        self.points.append(point)
        if number >= len(self.first):
            write_json(self.out / TRIALS / _BEGUN, self.points)
        self.rows.append({"trial": number, "status": None, "epochs": 0} | dict.fromkeys(_FIGURES))
        self.rows[number] |= self.space.changes(point) | _failed("it was lost before it reported")
        try:
            run: TrainingRun | UsageError = self.plan(point)
        except UsageError as error:  # a searcher may combine values that don't suit each other
            run = error
        trial.config["inputs"] = ray.put((run, self.surveys, self.out, number, self.concurrent))
        return str(number)

    def on_trial_result(self, iteration: int, trials: Any, trial: Trial, result: dict[str, Any], **info: Any) -> None:
        self.rows[int(str(trial))] |= result["row"]
        what = f"Trial {trial}, epoch {result['epoch']}: validation {self.space.job.search.metric} {result[SCORE]:.3f}"
        self.progress(what, max(len(self.points) - self.concurrent, 0), self.count)

    def on_trial_error(self, iteration: int, trials: Any, trial: Trial, **info: Any) -> None:
        self.rows[int(str(trial))] |= _failed("its process was lost more than compute.max_failures times")

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks, and a progress bar holds locks
