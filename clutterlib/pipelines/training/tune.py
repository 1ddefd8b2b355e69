"""`clutter tune`: Ray Tune runs the trials, and ASHA stops the poor ones, on validation data alone."""

import io
import json
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any

import pandas as pd
import ray
from ray import tune as ray_tune
from ray.tune.schedulers import ASHAScheduler

from clutterlib.errors import ClutterError, UsageError
from clutterlib.evaluation.model_check import CANDIDATE
from clutterlib.evaluation.run_metrics import METRICS
from clutterlib.pipelines.capacity import check_embedded, training_cluster
from clutterlib.pipelines.cluster import Progress, environment, ray_storage
from clutterlib.pipelines.ray_errors import as_clutter_error
from clutterlib.pipelines.training.complete_run import complete, fit_reports
from clutterlib.pipelines.training.datasets import survey_all
from clutterlib.pipelines.training.train import TRAIN_FILES, conclude_training, measured_by, runs_beside
from clutterlib.storage.atomic import publish
from clutterlib.storage.locations import Place, remove_folder
from clutterlib.training.checkpoint import CHECKPOINT, Position, read_position
from clutterlib.training.examples.recorded import Surveys
from clutterlib.training.job_folder import as_begun_in, claim
from clutterlib.training.jobs.draft import Draft
from clutterlib.training.jobs.files import job_file
from clutterlib.training.jobs.search import draw_trials, trial_row
from clutterlib.training.labelled_data import open_recordings, recording_notes
from clutterlib.training.planning import plan_run
from clutterlib.training.run import TrainingRun
from clutterlib.training.run_folder import RunFolder

TRIALS, TABLE, BEST_JOB = "trials", "trials.csv", "best-job.yaml"
_QUIET_TUNE = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_WARN_EXCESSIVE_EXPERIMENT_CHECKPOINT_SYNC_THRESHOLD_S": "0",
}


def tune(draft: Draft, out: Place, *, address: str | None, progress: Progress) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Returns the table of trials and the best one's metrics. The same job again resumes every trial."""
    draft = as_begun_in(out, draft)
    job = draft.job()
    if job.split.name == "paper":
        raise UsageError("split: `paper` has no validation part to judge trials on. Use another.")
    check_embedded(job.compute, address, "trial")
    trials, items = draw_trials(job), open_recordings(job)
    runs = [
        plan_run(draft.changed(trial, f"{draft.origin}: search.space").job(), items, held_out_job=job)
        for trial in trials
    ]
    recipe = {
        **job.identity({"search"}),
        **runs[0].recipe,
        **measured_by(job),
        "trials": dict(enumerate(run.recipe for run in runs)),
    }
    with claim(out, "tune", recipe, writes=(*TRAIN_FILES, TRIALS, TABLE, BEST_JOB)):
        if (out / METRICS).exists():
            metrics = json.loads((out / METRICS).read_bytes())
            notes = [f"{out} already holds this search, finished.", *runs[0].model_notes]
            return pd.read_csv(out / TABLE), metrics | {"notes": notes}
        folders = [out.resolve() / TRIALS / str(number) for number in range(len(runs))]
        progress("Starting Ray", 0, None)
        with training_cluster(job.compute, address, "trial") as concurrent:
            surveys = survey_all(runs)
            ends = _search(runs, surveys, folders, min(concurrent, len(runs)), progress)
            rows = [
                trial_row(number, trials[number], run, (read_position(folder) or Position()).curve, **ends[number])
                for number, (run, folder) in enumerate(zip(runs, folders, strict=True))
            ]
            table = pd.DataFrame(rows)
            scores = table.loc[table["status"] == "finished", f"validation_{job.search.metric}"]
            best = None if scores.empty else int(scores.idxmax())
            table.insert(2, "best", table["trial"] == best)
            publish(out / TABLE, table.to_csv(index=False).encode())
            if best is None:
                raise ClutterError(
                    f"no trial finished; see {out / TABLE}. The first cause: {table['error'].dropna().iloc[0]}"
                )
            progress("Scoring the best trial on the test part", 0, None)
            publish(out / BEST_JOB, job_file(runs[best].job))
            if not RunFolder(out).is_complete:
                publish(out / CHECKPOINT, (folders[best] / CHECKPOINT).read_bytes())
            complete(runs[best], surveys, RunFolder(out, CANDIDATE))
            metrics = conclude_training(
                runs[best], runs_beside(runs[best]), surveys, out, recording_notes(items), progress
            )
        remove_folder(out / TRIALS)
        return table, metrics


class Trial(ray_tune.Trainable):
    """Follows one fit, an epoch a step. The fit has workers of its own, which closing its reports stops."""

    def setup(self, config: dict[str, Any]) -> None:
        runs, surveys, folders, concurrent = ray.get(config["shared"][0])
        self.run = runs[config["trial"]]
        self.reports = fit_reports(self.run, surveys, folders[config["trial"]], concurrent=concurrent)

    def step(self) -> dict[str, Any]:
        try:
            row = next(report for report in self.reports if "step" not in report)
            if done := row["epoch"] >= self.run.epochs:
                list(self.reports)
        except Exception as error:  # one bad trial must not end the search
            return {"epoch": 0, "score": 0.0, "done": True, "failure": str(as_clutter_error(error))}
        return {"epoch": row["epoch"], "score": row[f"validation_{self.run.job.search.metric}"], "done": done}

    def cleanup(self) -> None:
        self.reports.close()

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        self.setup(new_config)
        return True

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        """The fit keeps its own."""


class _OnEpoch(ray_tune.Callback):
    def __init__(self, tell: Callable[[int, dict[str, Any]], None]) -> None:
        self.tell = tell

    def on_trial_result(self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **info: Any) -> None:
        self.tell(trial.config["trial"], result)

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks, and a progress bar holds locks


def _search(
    runs: list[TrainingRun], surveys: Surveys, folders: list[Place], concurrent: int, progress: Progress
) -> dict[int, dict[str, Any]]:
    """For each trial, the last `epoch` that ASHA saw, and its `error` if it had one."""
    search, storage = runs[0].job.search, folders[0].parent / ".ray"

    def tell(number: int, result: dict[str, Any]) -> None:
        begun.add(number)
        what = f"Trial {number}, epoch {result['epoch']}: validation {search.metric} {result['score']:.3f}"
        progress(what, max(len(begun) - concurrent, 0), len(runs))

    begun: set[int] = set()
    progress("Starting the trials", 0, len(runs))
    # A trial resumes from its own checkpoint, and replays its epochs to ASHA.
    remove_folder(storage)
    last_rung = max(max(run.epochs for run in runs), search.grace_epochs)
    tuner = ray_tune.Tuner(
        # A trial only waits for its workers, so it takes no CPU from them. Tune refuses a request for nothing.
        ray_tune.with_resources(Trial, ray_tune.PlacementGroupFactory([{"memory": 2**20}])),
        param_space={
            "trial": ray_tune.grid_search(list(range(len(runs)))),
            "shared": [ray.put((runs, surveys, folders, concurrent))],
        },
        tune_config=ray_tune.TuneConfig(
            scheduler=ASHAScheduler("epoch", "score", "max", last_rung, search.grace_epochs, search.reduction),
            max_concurrent_trials=concurrent,
            reuse_actors=True,
        ),
        run_config=ray_tune.RunConfig(
            name="search",
            **ray_storage(storage),
            verbose=0,
            callbacks=[_OnEpoch(tell)],
            checkpoint_config=ray_tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    )
    with environment(_QUIET_TUNE), redirect_stdout(io.StringIO()):
        results: Any = tuner.fit()
    ends = {number: {"epoch": 0, "error": "it was lost before it reported"} for number in range(len(runs))}
    for result in results:
        if result.config and result.metrics and "epoch" in result.metrics:
            error = str(as_clutter_error(result.error)) if result.error else result.metrics.get("failure")
            ends[result.config["trial"]] = {"epoch": result.metrics["epoch"], "error": error}
    return ends
