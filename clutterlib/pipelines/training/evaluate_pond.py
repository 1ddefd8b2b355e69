"""`clutter evaluate` of a job with `transfer`: the pond's trials, as Ray tasks."""

import json
import math
from dataclasses import replace

import numpy as np
import pandas as pd
import ray

from clutterlib.detectors.bundle import save_bundle
from clutterlib.errors import UsageError
from clutterlib.evaluation.pond_trials import HONEST, protocols_of, read_pond, run_trials
from clutterlib.pipelines.capacity import training_cluster
from clutterlib.pipelines.cluster import Progress
from clutterlib.report.evaluation_report import REPORT_FILES, TerminalTables, write_pond_report
from clutterlib.storage.atomic import publish
from clutterlib.storage.locations import Place, locate, without_credentials
from clutterlib.training.job_folder import claim
from clutterlib.training.jobs.job import Job
from clutterlib.training.labelled_data import hints_of
from clutterlib.training.planning import design_of, with_baseline
from clutterlib.training.run_folder import BUNDLE

TRIALS, TRIALS_A_TASK = "trials.parquet", 10


def transfer(job: Job, out: Place, *, address: str | None, progress: Progress) -> TerminalTables:
    """The bundle is the first honest trial's detector."""
    assert job.transfer is not None
    if len(job.data.paths) != 1:
        raise UsageError(
            "transfer: it needs one folder, PondEx's TARGET_DATA, in --data. `clutter simulate pond` makes one."
        )
    design, baseline = design_of(job), design_of(with_baseline(job))
    if design.is_network or not design.learns:
        raise UsageError(f"detector: `transfer` takes a learner, such as logistic, and {job.detector.name} is not one.")
    progress("Reading the pond, and simulating the cylinder", 0, None)
    pond = read_pond(locate(job.data.paths[0]), replace(hints_of(job), model_kind="sonar"), job, design, baseline)
    recipe = json.loads(without_credentials(json.dumps(job.identity(job.as_trained().keys() - {"compute"}))))
    with claim(out, "evaluate", recipe, writes=(TRIALS, BUNDLE, *REPORT_FILES)):
        progress("Starting Ray", 0, None)
        with training_cluster(job.compute, address, "trial"):
            task, shared = ray.remote(run_trials), ray.put(pond)
            parts = np.array_split(range(job.transfer.trials), math.ceil(job.transfer.trials / TRIALS_A_TASK))
            started = [task.remote(shared, job, name, part.tolist()) for name in protocols_of(job) for part in parts]
            results = []
            for number, running in enumerate(started):
                progress("Trials", number, len(started))
                results += ray.get(running)
        trials = pd.DataFrame(row for row, _ in results)
        publish(out / TRIALS, trials.to_parquet(index=False))
        state = next(state for row, state in results if row["protocol"] == HONEST)
        clutter = design.build(state, "cpu").judge(pond.test_rock.vectors)[None]
        fields = {"radars": (), "seed": job.seed, "job": job.as_trained(), "seen": ()}
        save_bundle(out / BUNDLE, design, state, clutter, **fields)
        return write_pond_report(out, trials, job)
