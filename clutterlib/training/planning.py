"""From a job to a run, whose detector has been tried out."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import torch
from pydantic import ValidationError

from clutterlib.detectors.design import Design
from clutterlib.errors import UsageError, first_complaint
from clutterlib.plugins import DetectorChoice
from clutterlib.readers.feature_table import FeatureTable
from clutterlib.sensors.tile import RadarTile, SonarTile
from clutterlib.simulate.radar.processes import white
from clutterlib.training.jobs.draft import starting_model
from clutterlib.training.jobs.job import Job
from clutterlib.training.labelled_data import LabelledRecording, is_table, kind_of, table_of
from clutterlib.training.run import TrainingRun
from clutterlib.training.run_checks import FEWEST_CLUTTER_WINDOWS, check_sources, check_split, check_start, parts_of

NULL_TOSSES = 100
BASELINE = "peak"  # that stands beside every sonar detector


def plan_run(
    job: Job, items: Sequence[LabelledRecording], *, held_out_job: Job | None = None, null_test: bool = False
) -> TrainingRun:
    start = starting_model(job.model, job.retired_model) if job.model else None
    if start and start.manifest.polarisations and not job.data.pols:
        job = job.model_copy(
            update={"data": job.data.model_copy(update={"pols": ("+".join(start.manifest.polarisations),)})}
        )
    if null_test:  # simulated targets would give it something to find
        simulation = job.simulation.model_copy(update={"targets": 0, "train_seas": 0})
        job = job.model_copy(
            update={"simulation": simulation, "seabed": job.seabed.model_copy(update={"train_pairs": 0})}
        )
    table = table_of(job.data) if not items and is_table(job.data) else None
    run = TrainingRun(job, _blank_design(job, table), tuple(items), start, held_out_job or job, table)
    check_sources(run)
    run = run if table else replace(run, design=_with_shape(run))
    check_start(run)
    check_split(run)
    if null_test:
        tosses = (replace(run, null_toss=toss) for toss in range(1, NULL_TOSSES))
        usable = (toss for toss in tosses if toss.counts[parts_of(run)].min() >= FEWEST_CLUTTER_WINDOWS)
        if not (tossed := next(usable, None)):
            raise UsageError("evaluate.null_test: there is too little clutter to give each part both labels. Add some.")
        return tossed
    return run


def design_of(job: Job) -> Design:
    """A sonar job's, which needs no recording to know its shape."""
    return _with_shape(TrainingRun(job, _blank_design(job, None), (), None, job))


def with_baseline(job: Job) -> Job:
    no_model = {"features": None, "model": None, "retired_model": None}
    return job.model_copy(update={"detector": DetectorChoice(name=BASELINE), **no_model})


def _blank_design(job: Job, table: FeatureTable | None) -> Design:
    joint = [pol for pol in job.data.pols if "+" in pol]
    if joint and len(job.data.pols) > 1:
        raise UsageError(f"data.pols: {joint[0]} needs a detector of its own. Give it alone, or evaluate each pol.")
    pols = tuple(joint[0].split("+")) if joint else None
    try:
        return Design(
            kind=kind_of(job),
            window=job.window,
            records=job.sonar.records if job.sonar and not table else None,
            columns=table.columns if table else None,
            detector=job.detector,
            features=job.features,
            polarisations=pols,
            example_shape=(len(table.columns),) if table else (),
        )
    except ValidationError as error:
        raise UsageError(f"{first_complaint(error)}. See docs/architecture.md.") from error


def _with_shape(run: TrainingRun) -> Design:
    radars = {(item.recording.prf, item.recording.carrier) for item in run.recordings}
    if records := run.design.records:
        radars = {(records.baseband_rate, records.lowest_hz)}
    elif run.job.simulation.train_seas:
        radars |= {(radar.prf, radar.carrier) for radar in run.radars}
    shapes = {prf: _tried_out(run.design.model_dump_json(), prf, carrier) for prf, carrier in radars}
    if len(set(shapes.values())) > 1:
        raise UsageError(
            f"features: their shape changes with the pulse rate, which is {' and '.join(f'{x:g}' for x in shapes)} Hz "
            "here. Use `velocity`, or train on one rate."
        )
    return run.design.model_copy(update={"example_shape": next(iter(shapes.values()))})


@cache
def _tried_out(design_json: str, prf: float, carrier: float) -> tuple[int, ...]:
    """The shape of an example, from running the detector's parts on two windows of noise."""
    design = Design.model_validate_json(design_json)
    size = (len(design.polarisations or [None]), design.fewest_cells, design.window.at(prf).pulses_of(0, 2).stop)
    noise = white(np.random.default_rng(0), size)
    tile = (
        SonarTile(noise, slice(0, 1), design.records) if design.records else RadarTile(noise, slice(0, 1), prf, carrier)
    )
    try:
        examples = design.describer()(tile, np.ones((1, 2), bool))
        if design.is_network:
            network = design.model_copy(update={"example_shape": examples.shape[1:]}).network()
            with torch.no_grad():
                if (logits := tuple(network(torch.tensor(examples)).shape)) != (2, 2):
                    raise ValueError(f"it gives the shape {logits} for two windows, not two logits for each")
        elif not design.learns and examples.shape != (2, 1):
            raise ValueError("it measures several values, but has no fit and scorer")
    except Exception as error:  # it may be another package's code
        features = f" on {design.features.name} features" if design.features else ""
        raise UsageError(
            f"detector: {design.detector.name}{features} fails on a window of {design.window.length_s:g} s at "
            f"{prf:g} Hz ({type(error).__name__}: {str(error).partition(chr(10))[0]}). Change one of them."
        ) from error
    return examples.shape[1:]
