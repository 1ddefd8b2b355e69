"""`clutter train`: one detector, its bundle, and its figures on what was held out."""

import json
from dataclasses import replace
from typing import Any

import ray

from clutterlib.detectors.bundle import MANIFEST, copy_bundle, load_bundle
from clutterlib.errors import UsageError
from clutterlib.evaluation.model_check import CANDIDATE, REJECTED, check, deliver, is_checked
from clutterlib.evaluation.run_metrics import METRICS, run_metrics
from clutterlib.pipelines.capacity import check_embedded, training_cluster
from clutterlib.pipelines.cluster import Progress
from clutterlib.pipelines.training.complete_run import complete, judge_examples
from clutterlib.pipelines.training.datasets import survey_all
from clutterlib.report.curves import curve_files
from clutterlib.storage.atomic import publish
from clutterlib.storage.locations import Place, remove_folder
from clutterlib.training.checkpoint import CHECKPOINT, Position, read_position
from clutterlib.training.examples.recorded import Surveys
from clutterlib.training.fit import Report
from clutterlib.training.job_folder import as_begun_in, claim, write_json
from clutterlib.training.jobs.draft import Draft
from clutterlib.training.jobs.job import Job
from clutterlib.training.labelled_data import open_recordings, recording_notes, tested_on
from clutterlib.training.planning import plan_run, with_baseline
from clutterlib.training.run import TrainingRun
from clutterlib.training.run_folder import BUNDLE, RUN_FILES, RunFolder
from clutterlib.training.splits import Part, honest_split

BESIDE = "beside"  # the folder of the runs whose figures stand beside this one's
TRAIN_FILES = (*RUN_FILES, CHECKPOINT, METRICS, BESIDE, CANDIDATE, REJECTED, "curve.csv", "curve.png")


def train(draft: Draft, out: Place, *, address: str | None, progress: Progress) -> dict[str, Any]:
    """Writes `out/bundle/` and `out/metrics.json`, and returns the metrics. The same job again resumes."""
    job = as_begun_in(out, draft).job()
    if job.transfer:
        raise UsageError("transfer: its trials are an evaluation. Run `clutter evaluate`, which writes a bundle too.")
    compute = job.compute.model_copy(update={"concurrent": None})
    check_embedded(compute, address, "run")
    items = open_recordings(job)
    run = plan_run(job, items)
    beside = runs_beside(run)
    with claim(out, "train", run.recipe | measured_by(job), writes=TRAIN_FILES):
        if (out / METRICS).exists():
            notes = [f"{out} already holds this job, finished.", *run.model_notes]
            return json.loads((out / METRICS).read_bytes()) | {"notes": notes}
        notes, position = recording_notes(items), read_position(out)
        if position:
            notes.append(f"Resumed from the checkpoint, after {position.epoch} epochs and {position.steps} steps.")

        def show(report: Report) -> None:
            if "step" in report:
                progress(f"Training, loss {report['loss']:.3f}", report["step"], report["steps"])
            else:
                write_curve(out, (read_position(out) or Position()).curve)
                if report["epoch"] >= job.training.epochs:
                    progress("Scoring what was held out", 0, None)

        progress("Starting Ray", 0, None)
        with training_cluster(compute, address, "run"):
            progress("Making examples and starting the workers", 0, None)
            surveys = survey_all([run])
            complete(run, surveys, RunFolder(out, CANDIDATE), ray_train=True, on_report=show)
            return conclude_training(run, beside, surveys, out, notes, progress)


def measured_by(job: Job) -> dict[str, Any]:
    """The keys that change a run's figures without changing its scores."""
    return job.identity({"pfa", "seed", "simulation"})


def runs_beside(run: TrainingRun) -> dict[str, TrainingRun]:
    """To judge its figures by: the model it started from, a sonar's baseline, and a split that doesn't leak."""
    job, jobs = run.job, {}
    if run.start and run.trains:
        jobs["start_model"] = job.model_copy(update={"training": job.training.model_copy(update={"epochs": 0})})
    if run.source.baseline and job.detector.name != run.source.baseline:
        jobs["baseline"] = with_baseline(job)
    runs = {name: plan_run(other, run.recordings, held_out_job=run.held_out_job) for name, other in jobs.items()}
    if honest := honest_split(run.split_name, tested_on(job)):
        resplit = {"split": replace(job.split, name=honest)}  # type: ignore[arg-type]
        other, held_out_job = job.model_copy(update=resplit), run.held_out_job.model_copy(update=resplit)
        runs[f"{honest}_split"] = plan_run(other, run.recordings, held_out_job=held_out_job)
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
    curve = trained.facts()["curve"]
    write_curve(out, curve)
    for name, other in beside.items():
        progress(f"Measuring the {name.replace('_', ' ')} beside it", 0, None)
        complete(other, surveys, folder := RunFolder(out / BESIDE / name))
        metrics[name] = _measure(other, surveys, folder)
    labelled_targets = metrics["target_windows"] if metrics["targets"] == "labelled" else 0
    notes = [*notes, *run.model_notes, *run.notes(metrics["clutter_windows"] + labelled_targets)]
    if [row["epoch"] for row in curve if row.get("best")] == [0]:
        notes = [*notes, "No epoch beat the starting model on the validation part, so its weights are kept."]
    if is_checked(run):
        progress("Checking it on simulated targets in the held-out clutter", 0, None)
        metrics["check"] = ray.get(ray.remote(check).remote(run, load_bundle(trained.bundle).state, surveys))
    deliver(run, out, passed=metrics["check"]["passed"] if is_checked(run) else True)
    write_json(out / METRICS, metrics | {"notes": notes})
    remove_folder(trained.bundle)
    return metrics | {"notes": notes}


def write_curve(out: Place, curve: list[Report]) -> None:
    if any("loss" in row for row in curve):
        for name, content in curve_files(curve).items():
            publish(out / name, content)


def _measure(run: TrainingRun, surveys: Surveys, folder: RunFolder) -> dict[str, Any]:
    return run_metrics(run, folder, lambda: judge_examples(run, load_bundle(folder.bundle).state, surveys, Part.TEST))
