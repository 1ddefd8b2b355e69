"""`clutter train`: one detector, its bundle, and its figures on what was held out."""

import json
from dataclasses import replace
from functools import partial
from typing import Any

import ray

from clutterlib.detectors.bundle import MANIFEST, copy_bundle, load_bundle
from clutterlib.errors import UsageError
from clutterlib.evaluation.model_check import CANDIDATE, REJECTED, check_model, deliver_bundle, is_checked
from clutterlib.evaluation.results import METRICS, run_metrics
from clutterlib.pipelines import Progress
from clutterlib.pipelines.capacity import check_embedded, training_cluster
from clutterlib.pipelines.training.complete_run import complete_run, scored_examples, survey_all
from clutterlib.report.evaluation_plots import curve_files
from clutterlib.report.tensorboard_events import TENSORBOARD, write_events
from clutterlib.storage.locations import Place, publish, remove_folder
from clutterlib.training.checkpoint import CHECKPOINT, RAY_TRAIN, Curve, read_checkpoint
from clutterlib.training.examples.objects import AT_ITS_RANGE
from clutterlib.training.examples.recorded import Surveys
from clutterlib.training.fit import FitProgress
from clutterlib.training.folders import BUNDLE, RUN_FILES, RunFolder, as_begun_in, claim, write_json
from clutterlib.training.jobs.draft import Draft
from clutterlib.training.jobs.job import Job
from clutterlib.training.labelled_data import open_recordings, recording_notes, tested_on
from clutterlib.training.planning import plan_run, with_baseline
from clutterlib.training.run import TrainingRun
from clutterlib.training.splits import Part, honest_split

BESIDE = "beside"  # the folder of the runs whose figures stand beside this one's
TRAIN_FILES = (
    *RUN_FILES,
    *(CHECKPOINT, RAY_TRAIN),
    *("curve.csv", "curve.png", TENSORBOARD),
    *(METRICS, BESIDE, CANDIDATE, REJECTED),
)


def train(draft: Draft, out: Place, *, address: str | None, progress: Progress) -> dict[str, Any]:
    """Trains the job's detector, and writes `out/bundle/` and `out/metrics.json`. The same job again resumes.

    Args:
        draft: The job.
        out: The folder to write.
        address: A Ray cluster to join, or None for an embedded one.
        progress: Is told what is being done.

    Returns:
        The metrics on the test part.
    """
    job = as_begun_in(out, draft).job()
    if job.transfer:
        raise UsageError("transfer: its trials are an evaluation. Run `clutter evaluate`, which writes a bundle too.")
    compute = job.compute.model_copy(update={"concurrent": None})
    check_embedded(compute, address, "run")
    run = plan_run(job, open_recordings(job))
    if run.is_on_marks and not run.trains:
        raise UsageError(
            f"{job.data.labels}: this job learns nothing, and marks hold no plain clutter to set a threshold from. "
            "Give it an ordinary labels file, or try it on the marks with `clutter evaluate`."
        )
    beside = runs_beside(run)
    with claim(out, "train", run.recipe | measured_by(job), writes=TRAIN_FILES):
        if metrics := finished_metrics(out, run, "job"):
            return metrics
        notes = []
        if saved := read_checkpoint(out):
            notes.append(
                f"Resumed from the checkpoint, after {saved.position.epoch} epochs and {saved.position.steps} steps."
            )

        def show(fit: FitProgress) -> None:
            what = "Training" + (f", loss {fit.loss:.3f}" if fit.loss else "")
            progress(what if fit.share < 1 else "Scoring what was held out", round(1000 * fit.share), 1000)

        progress("Starting Ray", 0, None)
        with training_cluster(compute, address, "run"):
            progress("Making examples and starting the workers", 0, None)
            surveys = survey_all([run])
            folder = RunFolder(out, CANDIDATE)
            complete_run(run, surveys, folder, ray_train=True, on_progress=show, on_epoch=partial(write_curve, out))
            return conclude_training(run, beside, surveys, out, notes, progress)


def finished_metrics(out: Place, run: TrainingRun, what: str) -> dict[str, Any] | None:
    """The stored metrics with a note that says so, if `out` holds a finished training or search."""
    if not (out / METRICS).exists():
        return None
    notes = [f"{out} already holds this {what}, finished.", *run.model_notes]
    return dict(json.loads((out / METRICS).read_bytes()), notes=notes)


def measured_by(job: Job) -> dict[str, Any]:
    """The keys that change a run's figures without changing its scores."""
    return job.identity({"pfa", "seed", "simulation"})


def runs_beside(run: TrainingRun) -> dict[str, TrainingRun]:
    """The runs to judge its figures by: its starting model, a sonar's baseline, and a split that doesn't leak."""
    job = run.job
    jobs = {}
    if run.start and run.trains:
        jobs["start_model"] = job.model_copy(update={"training": job.training.model_copy(update={"epochs": 0})})
    if run.source.baseline and job.detector.name != run.source.baseline:
        jobs["baseline"] = with_baseline(job)
    runs = {name: plan_run(other, run.recordings, held_out_job=run.held_out_job) for name, other in jobs.items()}
    if honest := honest_split(run.split_name, tested_on(job)):
        resplit = {"split": replace(job.split, name=honest)}  # type: ignore[arg-type]
        held_out_job = run.held_out_job.model_copy(update=resplit)
        runs[f"{honest}_split"] = plan_run(job.model_copy(update=resplit), run.recordings, held_out_job=held_out_job)
    return runs


def conclude_training(
    run: TrainingRun, beside: dict[str, TrainingRun], surveys: Surveys, out: Place, notes: list[str], progress: Progress
) -> dict[str, Any]:
    """Measures and checks the complete run in `out`, and writes `bundle/`, and `metrics.json` as the last file."""
    trained = RunFolder(out, CANDIDATE)
    if not (trained.bundle / MANIFEST).exists():  # a release without the check wrote it straight to its place
        copy_bundle(out / BUNDLE, trained.bundle)
        remove_folder(out / BUNDLE)
    metrics = _measure(run, surveys, trained)
    for name, other in beside.items():
        progress(f"Measuring the {name.replace('_', ' ')} beside it", 0, None)
        complete_run(other, surveys, folder := RunFolder(out / BESIDE / name))
        metrics[name] = _measure(other, surveys, folder)
    notes = [
        *recording_notes(list(run.recordings)),
        *notes,
        *run.model_notes,
        *run.notes(_labelled_test_windows(metrics)),
    ]
    if [row["epoch"] for row in trained.facts()["curve"] if row.get("best")] == [0]:
        notes.append("No epoch beat the starting model on the validation part, so its weights are kept.")
    if run.job.object and AT_ITS_RANGE not in metrics["hard_clutter"]:
        notes.append("No ping shows the object's range without it, so its Pfa there is not known. --empty adds some.")
    if is_checked(run):
        progress("Checking it on simulated targets in the held-out clutter", 0, None)
        metrics["check"] = ray.get(ray.remote(check_model).remote(run, load_bundle(trained.bundle).state, surveys))
    deliver_bundle(run, out, passed=metrics["check"]["passed"] if is_checked(run) else True)
    write_json(out / METRICS, metrics | {"notes": notes})
    remove_folder(trained.bundle)
    return metrics | {"notes": notes}


def _labelled_test_windows(metrics: dict[str, Any]) -> int:
    if "marks" in metrics:
        return sum(own["windows"] for own in metrics["marks"].values())
    return int(metrics["clutter_windows"] + (metrics["target_windows"] if metrics["targets"] == "labelled" else 0))


def write_curve(out: Place, curve: Curve) -> None:
    """Writes a network's learning curve as a table, as a picture and for TensorBoard."""
    if any("loss" in row for row in curve):
        write_events(out / TENSORBOARD / "model", curve)
        for name, content in curve_files(curve).items():
            publish(out / name, content)


def _measure(run: TrainingRun, surveys: Surveys, folder: RunFolder) -> dict[str, Any]:
    return run_metrics(run, folder, lambda: scored_examples(run, load_bundle(folder.bundle).state, surveys, Part.TEST))
