"""`clutter tune`: a search of a job's keys on validation data alone, and then the best trial's bundle and figures."""

import io
import json
from collections.abc import Callable, Generator
from contextlib import closing, redirect_stdout
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from typing import Any

import pandas as pd
import ray
import ray.tune
from ray.tune.experiment import Trial

from clutterlib.errors import ClutterError, UsageError
from clutterlib.evaluation.model_check import CANDIDATE
from clutterlib.pipelines import Progress
from clutterlib.pipelines.capacity import check_embedded, training_cluster
from clutterlib.pipelines.cluster import environment, ray_storage
from clutterlib.pipelines.ray_errors import as_clutter_error
from clutterlib.pipelines.training.complete_run import complete_run, survey_all
from clutterlib.pipelines.training.fit_workers import follow_fit
from clutterlib.pipelines.training.search_space import SCORE, Point, SearchSpace
from clutterlib.pipelines.training.train import (
    BESIDE,
    TRAIN_FILES,
    conclude_training,
    finished_metrics,
    measured_by,
    runs_beside,
    write_curve,
)
from clutterlib.report.tensorboard_events import TENSORBOARD, write_events
from clutterlib.storage.locations import Place, publish, remove_folder
from clutterlib.training.checkpoint import CHECKPOINT
from clutterlib.training.examples.recorded import Surveys
from clutterlib.training.folders import FACTS, RunFolder, as_begun_in, claim, write_json
from clutterlib.training.jobs.draft import Draft
from clutterlib.training.jobs.files import job_file
from clutterlib.training.labelled_data import open_recordings
from clutterlib.training.planning import plan_run
from clutterlib.training.run import TrainingRun

TABLE = "trials.csv"
BEST_JOB = "best-job.yaml"
TRIALS = "trials"  # holds a folder for each trial, by its number, until the search is finished
_POINT = "point.json"  # in a trial's folder: the values that the searcher gave it
_FIGURES = ("validation_auc", "validation_pd")
_QUIET_TUNE = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_WARN_EXCESSIVE_EXPERIMENT_CHECKPOINT_SYNC_THRESHOLD_S": "0",
}


def tune(draft: Draft, out: Place, *, address: str | None, progress: Progress) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Runs the job's search, and writes the best trial as `train` would. The same job again resumes every trial.

    Args:
        draft: The job.
        out: The folder to write.
        address: A Ray cluster to join, or None for an embedded one.
        progress: Is told what is being done.

    Returns:
        The table of trials, and the best one's metrics on the test part.
    """
    draft = as_begun_in(out, draft)
    job = draft.job()
    if job.split.name == "paper":
        raise UsageError("split: `paper` has no validation part to judge trials on. Use another.")
    check_embedded(job.compute, address, "trial")
    space = SearchSpace(job)
    recordings = open_recordings(job)

    def plan(point: Point) -> TrainingRun:
        changed = draft.changed(space.changes(point), f"{draft.origin}: search.space")
        return plan_run(changed.job(), recordings, held_out_job=job)

    runs = [plan(point) for point in space.sample]
    recipe = job.identity({"search"}) | runs[0].recipe | measured_by(job)
    recipe["trials"] = dict(enumerate(run.recipe for run in runs))
    with claim(out, "tune", recipe, writes=(*TRAIN_FILES, TRIALS, TABLE, BEST_JOB)):
        if metrics := finished_metrics(out, runs[0], "search"):
            return pd.read_csv(out / TABLE), metrics
        progress("Starting Ray", 0, None)
        with training_cluster(job.compute, address, "trial") as concurrent:
            surveys = survey_all(runs)
            trials = Trials(space, plan, surveys, out.resolve(), min(concurrent, len(runs)), progress)
            trials.run()
            table = pd.DataFrame(trials.rows)
            scores = table.loc[table["status"] == "finished", f"validation_{job.search.metric}"]
            number = -1 if scores.empty else int(scores.idxmax())
            table.insert(2, "best", table["trial"] == number)
            publish(out / TABLE, table.to_csv(index=False).encode())
            if scores.empty:
                raise ClutterError(
                    f"no trial finished; see {out / TABLE}. The first cause: {table['error'].dropna().iloc[0]}"
                )
            best = plan(trials.points[number])
            progress("Scoring the best trial on the test part", 0, None)
            publish(out / BEST_JOB, job_file(best.job))
            # An attempt that was killed after this point may have had another winner.
            (out / FACTS).unlink(missing_ok=True)
            remove_folder(out / BESIDE)
            publish(out / CHECKPOINT, (out / TRIALS / str(number) / CHECKPOINT).read_bytes())
            complete_run(best, surveys, RunFolder(out, CANDIDATE), on_epoch=partial(write_curve, out))
            metrics = conclude_training(best, runs_beside(best), surveys, out, [], progress)
        remove_folder(out / TRIALS)
        return table, metrics


class FitTrainable(ray.tune.Trainable):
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
            for index in range(reported, len(curve)):
                latest = curve[index]
                kept = next((row for row in reversed(curve[: index + 1]) if row.get("best")), latest)
                done = latest["epoch"] >= run.epochs
                row = {"status": "finished" if done else "stopped early", "epochs": latest["epoch"], "error": None}
                if latest["epoch"]:  # a fine-tune's curve begins with the model that it starts from
                    yield {
                        "epoch": latest["epoch"],
                        SCORE: latest[f"validation_{run.job.search.metric}"],
                        "done": done,
                        "row": row | {name: kept[name] for name in _FIGURES},
                    }
            reported = max(reported, len(curve))


def _failed(cause: str) -> dict[str, Any]:
    return {"status": "failed", **dict.fromkeys(_FIGURES), "error": cause}


@dataclass(eq=False)
class Trials(ray.tune.Callback):
    """Runs a search. As Tune's callback, it plans each trial that the searcher gives, and keeps the table of them."""

    space: SearchSpace
    plan: Callable[[Point], TrainingRun]
    surveys: Surveys
    out: Place  # absolute
    concurrent: int
    progress: Progress
    points: list[Point] = field(default_factory=list)  # by trial number, as are the rows
    rows: list[dict[str, Any]] = field(default_factory=list)  # of trials.csv

    def run(self) -> None:
        """A search resumes from its trials' own files, as `Tuner.restore` would unpickle whatever the folder holds."""
        self.progress("Starting the trials", 0, self.space.trials)
        remove_folder(self.out / TRIALS / ".ray")
        files = (self.out / TRIALS / str(number) / _POINT for number in range(self.space.trials))
        begun = [json.loads(file.read_bytes()) for file in takewhile(lambda file: file.exists(), files)]
        tuner = ray.tune.Tuner(
            # A trial only waits for its workers, so it takes no CPU from them. Tune refuses a request for nothing.
            ray.tune.with_resources(FitTrainable, ray.tune.PlacementGroupFactory([{"memory": 2**20}])),
            param_space=self.space.domains,
            tune_config=ray.tune.TuneConfig(
                metric=SCORE,
                mode="max",
                search_alg=self.space.searcher(begun, self.concurrent),
                scheduler=self.space.scheduler(),
                num_samples=self.space.trials,
                reuse_actors=True,
                trial_name_creator=lambda trial: self._admit(trial),  # Tune would copy a bound method's object
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=ray.tune.RunConfig(
                name="search",
                **ray_storage(self.out / TRIALS / ".ray"),
                verbose=0,
                callbacks=[self],
                checkpoint_config=ray.tune.CheckpointConfig(checkpoint_at_end=False),
                failure_config=ray.tune.FailureConfig(max_failures=self.space.job.compute.max_failures),
            ),
        )
        with environment(_QUIET_TUNE), redirect_stdout(io.StringIO()):
            tuner.fit()

    def _admit(self, trial: Trial) -> str:
        """Gives a new trial its run, and its number as a name. It is planned here, where the job's paths hold."""
        number = len(self.points)
        point = {key: trial.config[key] for key in self.space.domains}
        self.points.append(point)
        (self.out / TRIALS / str(number)).mkdir(parents=True, exist_ok=True)
        write_json(self.out / TRIALS / str(number) / _POINT, point)
        row = {"trial": number, "status": None, "epochs": 0} | dict.fromkeys(_FIGURES) | self.space.changes(point)
        self.rows.append(row | _failed("it was lost before it reported"))
        try:
            run: TrainingRun | UsageError = self.plan(point)
        except UsageError as error:  # a searcher may combine values that don't suit each other
            run = error
        trial.config["inputs"] = ray.put((run, self.surveys, self.out, number, self.concurrent))
        return str(number)

    def on_trial_result(self, iteration: int, trials: Any, trial: Trial, result: dict[str, Any], **info: Any) -> None:
        self.rows[int(str(trial))] |= result["row"]
        what = f"Trial {trial}, epoch {result['epoch']}: validation {self.space.job.search.metric} {result[SCORE]:.3f}"
        self.progress(what, max(len(self.points) - self.concurrent, 0), self.space.trials)

    def on_trial_error(self, iteration: int, trials: Any, trial: Trial, **info: Any) -> None:
        self.rows[int(str(trial))] |= _failed("its process was lost more than compute.max_failures times")

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks, and a progress bar holds locks
