"""`clutter evaluate`: the missing runs of a comparison, or the trials of a pond, and then the tables and report."""

import json
import re
from dataclasses import replace
from functools import partial
from multiprocessing.pool import ThreadPool

import pandas as pd
import ray

from clutterlib.detectors.bundle import save_bundle
from clutterlib.errors import ClutterError, UsageError
from clutterlib.evaluation.comparison import ComparedRun, comparison_as_begun
from clutterlib.evaluation.pond_trials import HONEST, protocols_of, read_pond, run_trials
from clutterlib.evaluation.results import RESULT_FILES
from clutterlib.pipelines import Progress
from clutterlib.pipelines.capacity import check_embedded, training_cluster
from clutterlib.pipelines.ray_errors import as_clutter_error
from clutterlib.pipelines.training.complete_run import complete_run, survey_all
from clutterlib.report.evaluation_report import (
    REPORT_FILES,
    TerminalTables,
    write_comparison,
    write_pond_report,
)
from clutterlib.report.tensorboard_events import TENSORBOARD, write_events
from clutterlib.storage.locations import Place, locate, publish, without_credentials
from clutterlib.training.folders import BUNDLE, RunFolder, claim
from clutterlib.training.jobs.draft import Draft
from clutterlib.training.jobs.job import Compute, Job
from clutterlib.training.labelled_data import hints_of, open_recordings, recording_notes
from clutterlib.training.planning import design_of, with_baseline

RUNS = "runs"
POND_TRIALS = "trials.parquet"
POND_TRIALS_A_TASK = 10


def evaluate(
    draft: Draft, out: Place, *, address: str | None, progress: Progress
) -> tuple[TerminalTables, list[str], list[ClutterError]]:
    """Compares the job's detectors, and writes the tables and `out/report.html`.

    A run's folder is named by all that decides its scores, so a later job in `out` reuses the runs that are the same.

    Args:
        draft: The job.
        out: The folder to write.
        address: A Ray cluster to join, or None for an embedded one.
        progress: Is told what is being done.

    Returns:
        The tables for the terminal, the notes, and an error for each detector that failed and was left out.
    """
    job = draft.job()
    check_embedded(job.compute, address, "run")
    if job.transfer:
        return _evaluate_pond(job, job.transfer.trials, out, address, progress), [], []
    recordings = open_recordings(job)
    compared_runs, left_out = comparison_as_begun(out / RUNS, draft, recordings)
    model_notes = dict.fromkeys(note for compared in compared_runs for note in compared.run.model_notes)
    shared = {key: compared_runs[0].run.recipe[key] for key in ("data", "split")} | {"seed": job.seed}
    writes = (RUNS, TENSORBOARD, *RESULT_FILES, *REPORT_FILES)
    with claim(out, "evaluate", shared, writes=writes, mixes=True) as difference:
        folders = {compared.key: RunFolder(out / RUNS / compared.key) for compared in compared_runs}
        missing = {compared.key: compared for compared in compared_runs if not folders[compared.key].is_complete}
        failures = _complete_all(missing, out, job.compute, address, progress) if missing else {}
        # A detector with a run missing would be measured on other windows than the rest.
        failed = {compared.label: failures[compared.key] for compared in compared_runs if compared.key in failures}
        kept = [compared for compared in compared_runs if compared.label not in failed]
        errors = [type(error)(f"{label}: {error}") for label, error in failed.items()]
        if not kept:
            raise errors[0]
        progress("Resampling, and drawing the report", 0, None)
        notes = [*(f"Left out {error}" for error in errors), *recording_notes(recordings), *left_out, *model_notes]
        tables, notes = write_comparison(out, job, kept, folders, notes)
        if difference:
            notes.append(f"{out} held another job, in which {difference}. Its runs are kept, but not used.")
        notes.append(f"Runs: {len(missing)} made now, {len(folders) - len(missing)} reused.")
        return tables, notes[len(errors) :], errors


def _complete_all(
    missing: dict[str, ComparedRun], out: Place, compute: Compute, address: str | None, progress: Progress
) -> dict[str, ClutterError]:
    """Completes these runs, and returns the errors of those that failed, by key.

    Each run waits for its Ray tasks in a thread, so that `compute.concurrent` of them have work in the cluster.
    """
    shares = dict.fromkeys(missing, 0.0)
    failures: dict[str, ClutterError] = {}

    def advance(key: str, share: float) -> None:
        shares[key] = share
        finished = sum(value == 1 for value in shares.values())
        progress(f"{finished} of {len(shares)} runs done", round(100 * sum(shares.values())), 100 * len(shares))

    def complete(key: str) -> None:
        events = out / TENSORBOARD / re.sub(r"\W+", "-", f"{missing[key].label[:60]} {key}")
        try:
            complete_run(
                missing[key].run,
                surveys,
                RunFolder(out / RUNS / key),
                concurrent=min(concurrent, len(missing)),
                on_progress=lambda fit: advance(key, 0.9 * fit.share),
                on_epoch=partial(write_events, events),
            )
        except Exception as error:  # one detector must not cost the others their results
            failures[key] = as_clutter_error(error)
        advance(key, 1.0)

    progress("Starting Ray", 0, None)
    with training_cluster(compute, address, "run") as concurrent:
        advance(next(iter(missing)), 0.0)
        surveys = survey_all([compared.run for compared in missing.values()])
        with ThreadPool(min(concurrent, len(missing))) as pool:  # its threads are daemons, so Ctrl-C waits for none
            pool.map(complete, missing, chunksize=1)
    return failures


def _evaluate_pond(job: Job, count: int, out: Place, address: str | None, progress: Progress) -> TerminalTables:
    """Runs `count` trials of each protocol. The bundle is the detector of the first trial that doesn't leak."""
    if len(job.data.paths) != 1:
        raise UsageError(
            "transfer: it needs one folder, PondEx's TARGET_DATA, in --data. `clutter simulate pond` makes one."
        )
    design = design_of(job)
    if design.is_network or not design.learns:
        raise UsageError(f"detector: `transfer` takes a learner, such as logistic, and {job.detector.name} is not one.")
    progress("Reading the pond, and simulating the cylinder", 0, None)
    hints = replace(hints_of(job), model_kind="sonar")
    pond = read_pond(locate(job.data.paths[0]), hints, job, design, design_of(with_baseline(job)))
    recipe = json.loads(without_credentials(json.dumps(job.identity(job.as_trained().keys() - {"compute"}))))
    with claim(out, "evaluate", recipe, writes=(POND_TRIALS, BUNDLE, *REPORT_FILES)):
        progress("Starting Ray", 0, None)
        with training_cluster(job.compute, address, "trial"):
            start = partial(ray.remote(run_trials).remote, ray.put(pond), job)
            parts = [range(count)[first : first + POND_TRIALS_A_TASK] for first in range(0, count, POND_TRIALS_A_TASK)]
            tasks = [start(protocol, part) for protocol in protocols_of(job) for part in parts]
            results = []
            for number, task in enumerate(tasks):
                progress("Trials", number, len(tasks))
                results += ray.get(task)
        trials = pd.DataFrame(row for row, _ in results)
        publish(out / POND_TRIALS, trials.to_parquet(index=False))
        state = next(state for row, state in results if row["protocol"] == HONEST)
        clutter = design.build(state, "cpu").judge(pond.test_rock.vectors)[None]
        save_bundle(out / BUNDLE, design, state, clutter, radars=(), seed=job.seed, job=job.as_trained(), seen=())
        return write_pond_report(out, trials, job)
