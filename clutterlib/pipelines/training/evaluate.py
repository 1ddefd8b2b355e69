"""`clutter evaluate`: fitting whichever runs of a comparison are missing, then writing its tables and report."""

from dataclasses import dataclass
from multiprocessing.pool import ThreadPool

from clutterlib.errors import ClutterError
from clutterlib.evaluation.comparison import ComparedRun, comparison_as_begun
from clutterlib.evaluation.result_tables import RESULT_FILES
from clutterlib.pipelines.capacity import check_embedded, training_cluster
from clutterlib.pipelines.cluster import Progress
from clutterlib.pipelines.ray_errors import as_clutter_error
from clutterlib.pipelines.training.complete_run import complete
from clutterlib.pipelines.training.datasets import survey_all
from clutterlib.pipelines.training.evaluate_pond import transfer
from clutterlib.report.evaluation_report import (
    REPORT_FILES,
    TerminalTables,
    write_comparison,
)
from clutterlib.storage.locations import Place
from clutterlib.training.fit import Report
from clutterlib.training.job_folder import claim
from clutterlib.training.jobs.draft import Draft
from clutterlib.training.jobs.job import Compute
from clutterlib.training.labelled_data import open_recordings, recording_notes
from clutterlib.training.run_folder import RunFolder

RUNS = "runs"

Folders = dict[str, RunFolder]  # by a compared run's key


@dataclass(frozen=True)
class Evaluated:
    summary: TerminalTables
    notes: list[str]
    failures: list[ClutterError]


def evaluate(draft: Draft, out: Place, *, address: str | None, progress: Progress) -> Evaluated:
    """A run's folder is named by all that decides it, so a job that follows another reuses only what is the same."""
    job = draft.job()
    check_embedded(job.compute, address, "run")
    if job.transfer:
        return Evaluated(transfer(job, out, address=address, progress=progress), [], [])
    items = open_recordings(job)
    compared_runs, notes = comparison_as_begun(out / RUNS, draft, items)
    notes = recording_notes(items) + notes
    notes += dict.fromkeys(note for compared in compared_runs for note in compared.run.model_notes)
    shared = {key: compared_runs[0].run.recipe[key] for key in ("data", "split")} | {"seed": job.seed}
    with claim(out, "evaluate", shared, writes=(RUNS, *RESULT_FILES, *REPORT_FILES), mixes=True) as difference:
        folders = {compared.key: RunFolder(out / RUNS / compared.key) for compared in compared_runs}
        missing = {compared.key: compared for compared in compared_runs if not folders[compared.key].is_complete}
        history = (
            [f"{out} held another job, in which {difference}. Its runs are kept, but not used."] if difference else []
        )
        history.append(f"Runs: {len(missing)} made now, {len(folders) - len(missing)} reused.")
        failures = _complete_all(missing, folders, job.compute, address, progress) if missing else {}
        # A detector with a run missing would be measured on other windows than the rest.
        failed = {compared.label: failures[compared.key] for compared in compared_runs if compared.key in failures}
        kept = [compared for compared in compared_runs if compared.label not in failed]
        errors = [type(error)(f"{label}: {error}") for label, error in failed.items()]
        if not kept:
            raise errors[0]
        progress("Resampling, and drawing the report", 0, None)
        notes = [*(f"Left out {error}" for error in errors), *notes]
        summary, notes = write_comparison(out, job, kept, folders, notes)
        return Evaluated(summary, notes[len(errors) :] + history, errors)


def _complete_all(
    missing: dict[str, ComparedRun],
    folders: Folders,
    compute: Compute,
    address: str | None,
    progress: Progress,
) -> dict[str, ClutterError]:
    progress("Starting Ray", 0, None)
    shares, failures = dict.fromkeys(missing, 0.0), dict[str, ClutterError]()

    def advance(key: str, share: float) -> None:
        shares[key], finished = share, sum(value == 1 for value in shares.values())
        progress(f"{finished} of {len(shares)} runs done", round(100 * sum(shares.values())), 100 * len(shares))

    def work(key: str) -> None:
        def on_report(report: Report) -> None:
            if "step" in report:
                advance(key, 0.9 * report["step"] / report["steps"])

        try:
            complete(missing[key].run, surveys, folders[key], concurrent=concurrent, on_report=on_report)
        except Exception as error:  # one detector must not cost the others their results
            failures[key] = as_clutter_error(error)
        advance(key, 1.0)

    with training_cluster(compute, address, "run") as concurrent:
        advance(next(iter(missing)), 0.0)
        surveys = survey_all([compared.run for compared in missing.values()])
        with ThreadPool(min(concurrent, len(missing))) as pool:  # its threads are daemons, so Ctrl-C waits for none
            pool.map(work, missing, chunksize=1)
    return failures
