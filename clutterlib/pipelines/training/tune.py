"""`clutter tune`: a search of a job's keys on validation data alone, and then the best trial's bundle and figures."""

from functools import partial
from typing import Any

import pandas as pd

from clutterlib.errors import ClutterError, UsageError
from clutterlib.evaluation.model_check import CANDIDATE
from clutterlib.pipelines.capacity import check_embedded, training_cluster
from clutterlib.pipelines.cluster import Progress
from clutterlib.pipelines.training.complete_run import complete_run, survey_all
from clutterlib.pipelines.training.search_space import Point, SearchSpace
from clutterlib.pipelines.training.train import (
    BESIDE,
    TRAIN_FILES,
    conclude_training,
    finished_metrics,
    measured_by,
    runs_beside,
    write_curve,
)
from clutterlib.pipelines.training.trials import TRIALS, Trials
from clutterlib.storage.atomic import publish
from clutterlib.storage.locations import Place, remove_folder
from clutterlib.training.checkpoint import CHECKPOINT
from clutterlib.training.job_folder import as_begun_in, claim
from clutterlib.training.jobs.draft import Draft
from clutterlib.training.jobs.files import job_file
from clutterlib.training.labelled_data import open_recordings
from clutterlib.training.planning import plan_run
from clutterlib.training.run import TrainingRun
from clutterlib.training.run_folder import FACTS, RunFolder

TABLE = "trials.csv"
BEST_JOB = "best-job.yaml"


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

    sample = space.sample()
    runs = [plan(point) for point in sample]
    recipe = job.identity({"search"}) | runs[0].recipe | measured_by(job)
    recipe["trials"] = dict(enumerate(run.recipe for run in runs))
    with claim(out, "tune", recipe, writes=(*TRAIN_FILES, TRIALS, TABLE, BEST_JOB)):
        if metrics := finished_metrics(out, runs[0], "search"):
            return pd.read_csv(out / TABLE), metrics
        progress("Starting Ray", 0, None)
        with training_cluster(job.compute, address, "trial") as concurrent:
            surveys = survey_all(runs)
            trials = Trials(space, plan, surveys, out.resolve(), min(concurrent, len(runs)), progress)
            trials.run(sample, max(run.epochs for run in runs))
            table = pd.DataFrame(trials.rows)
            number = _mark_best(table, f"validation_{job.search.metric}", out)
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


def _mark_best(table: pd.DataFrame, column: str, out: Place) -> int:
    """Adds the column `best`, writes the table, and returns the number of the best trial that finished."""
    scores = table.loc[table["status"] == "finished", column]
    table.insert(2, "best", table["trial"] == (None if scores.empty else scores.idxmax()))
    publish(out / TABLE, table.to_csv(index=False).encode())
    if scores.empty:
        raise ClutterError(f"no trial finished; see {out / TABLE}. The first cause: {table['error'].dropna().iloc[0]}")
    return int(scores.idxmax())
