"""From a job to a run. All that can be checked is checked here, before Ray starts."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import torch
from pydantic import ValidationError

from clutterlib.detection.settings import Settings
from clutterlib.detection.tiles import choose_extent, in_memory
from clutterlib.detectors.design import Design
from clutterlib.detectors.interface import Tile
from clutterlib.errors import RecordingError, UsageError, first_complaint, nearest
from clutterlib.evaluation.classes import CLUTTER, TARGET
from clutterlib.evaluation.splits import Part
from clutterlib.simulate.processes import white
from clutterlib.training.corpus import Item
from clutterlib.training.draft import starting_model
from clutterlib.training.job import Job
from clutterlib.training.run import Run

FEWEST_CLUTTER_WINDOWS = 16  # in each part
NULL_TOSSES = 100


def plan_run(job: Job, items: Sequence[Item], *, examiner: Job | None = None, null_test: bool = False) -> Run:
    start = starting_model(job.model) if job.model else None
    if start and start.manifest.polarisations and not job.data.pols:
        job = job.model_copy(
            update={"data": job.data.model_copy(update={"pols": ("+".join(start.manifest.polarisations),)})}
        )
    if null_test:  # simulated targets would give it something to find
        job = job.model_copy(update={"simulation": job.simulation.model_copy(update={"targets": 0, "train_seas": 0})})
    run = Run(job, _blank_design(job), tuple(items), start, examiner or job)
    _check_sources(run)
    run = replace(run, design=_with_shape(run))
    _check_start(run)
    _check_split(run)
    if null_test:
        tosses = (replace(run, null_toss=toss) for toss in range(1, NULL_TOSSES))
        usable = (toss for toss in tosses if toss.counts[_parts(run)].min() >= FEWEST_CLUTTER_WINDOWS)
        if not (tossed := next(usable, None)):
            raise UsageError("evaluate.null_test: there is too little clutter to give each part both labels. Add some.")
        return tossed
    return run


def _blank_design(job: Job) -> Design:
    joint = [pol for pol in job.data.pols if "+" in pol]
    if joint and len(job.data.pols) > 1:
        raise UsageError(f"data.pols: {joint[0]} needs a detector of its own. Give it alone, or evaluate each pol.")
    pols = tuple(joint[0].split("+")) if joint else None
    try:
        return Design(
            window=job.window, detector=job.detector, features=job.features, polarisations=pols, example_shape=()
        )
    except ValidationError as error:
        raise UsageError(f"{first_complaint(error)}. See docs/plugins.md.") from error


def _check_sources(run: Run) -> None:
    job, design = run.job, run.design
    if run.start and run.start.manifest.polarisations != design.polarisations:
        takes = "+".join(run.start.manifest.polarisations or ()) or "one polarisation at a time"
        raise UsageError(
            f"model: {run.start.name} takes {takes}. For other data.pols, set `detector` to train a new one."
        )
    if not run.items and not job.simulation.train_seas:
        raise UsageError("there is nothing to train on. Give recordings with --data, or set simulation.train_seas.")
    if job.simulation.train_seas and (run.trains or not run.items) and (design.polarisations or design.neighbour_cells):
        raise UsageError(
            "simulation.train_seas: a simulated sea is one cell in one polarisation, and this detector needs more. "
            "Set it to 0, and train on recordings."
        )
    if design.is_network and run.trains:
        batch_size, workers = job.training.batch_size, job.compute.workers
        if not job.training.epochs:
            raise UsageError("training.epochs: 0 would leave the network untrained. Give more, or a `model`.")
        if batch_size % workers or batch_size < 2 * workers:
            raise UsageError(
                f"training.batch_size: {batch_size} can't be shared evenly by {workers} workers, with two "
                "windows or more for each. Make it a larger multiple of compute.workers."
            )
    for item in run.items:
        try:
            pols = tuple(pol for channel in run.channels(item) for pol in channel if pol)
            in_memory(item.recording.name, choose_extent(item.recording, design, Settings(pols=pols)))
        except RecordingError as error:
            raise UsageError(f"{job.detector.name}: {error}") from error


def _with_shape(run: Run) -> Design:
    radars = {(item.recording.prf, item.recording.carrier) for item in run.items}
    if run.job.simulation.train_seas:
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
    tile = Tile(white(np.random.default_rng(0), size), prf, carrier, slice(0, 1))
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


def _check_start(run: Run) -> None:
    if not run.start:
        return
    model = run.start.manifest
    for key in ("detector", "features", "example_shape"):
        if getattr(model, key) != getattr(run.design, key):
            raise UsageError(
                f"model: {run.start.name} has the {key} {getattr(model, key)}, and this job needs "
                f"{getattr(run.design, key)}. To train a new one, set `detector` and leave out `model`."
            )
    for item in run.items:
        spans = run.spans_s(item)
        for seen in (seen for seen in model.seen if seen.sha256 == item.sha256):
            for part, until_s in ((Part.VALIDATION, seen.trained_until_s), (Part.TEST, seen.validated_until_s)):
                if part in spans and spans[part][0] < until_s:
                    raise UsageError(
                        f"model: {run.start.name} has seen {item.recording.name} up to {until_s:g} s, and the "
                        f"{part.name.lower()} part starts at {spans[part][0]:g} s, so its figures would leak. "
                        "Use the split that it was trained with, or other recordings."
                    )


def _parts(run: Run) -> list[Part]:
    return list(dict.fromkeys([Part.TRAIN, run.calibration_part, Part.TEST]))


def _check_split(run: Run) -> None:
    if not run.items:
        return
    split, names = run.job.split, [item.recording.name for item in run.items]
    if split.name == "recording":
        for name in set(split.test_recordings) - set(names):
            raise UsageError(f"split.test_recordings: none is named {name}; the nearest is {nearest(name, names)}.")
        tested = split.tested(names)
        if not 0 < len(tested) < len(names):
            raise UsageError("split: `recording` needs one recording to test on and another to train on. Add one.")
        trained = {item.sha256: item.recording.name for item in run.items if item.recording.name not in tested}
        for item in (item for item in run.items if item.recording.name in tested and item.sha256 in trained):
            raise UsageError(f"{item.recording.name}: a copy of {trained[item.sha256]}, which is trained on. Drop one.")
    for part in _parts(run):
        if run.counts[part, CLUTTER] < FEWEST_CLUTTER_WINDOWS:
            raise too_few(run, part, CLUTTER)


def too_few(run: Run, part: Part, kind: int) -> UsageError:
    """The error for a part that lacks a class. It names the labels that are to blame."""
    items = [item for item in run.items if part in run.spans_s(item)]
    start, end = run.spans_s(items[0])[part]
    labels = [(label, *run.spans_s(item)[part]) for item in items for label in item.truth.labels]
    wanted = "target" if kind == TARGET else "clutter"
    blamed = [x.what for x, _, _ in labels if x.label == wanted]
    blamed += [x.what for x, start, end in labels if x.label != wanted and x.start_s < end and x.end_s > start]
    rows = list(dict.fromkeys(blamed))
    because = f", given {'; '.join(rows[:4])}{' and more' if rows[4:] else ''}" if rows else ""
    needed = f"{FEWEST_CLUTTER_WINDOWS} or more" if kind == CLUTTER else "some"
    return UsageError(
        f"split: the {part.name.lower()} part ({start:.4g} to {max(end, start):.4g} s of {items[0].recording.name}) "
        f"has {run.counts[part, kind]} windows of {wanted} and needs {needed}{because}. "
        f"Label {wanted} there, add recordings, or change the split."
    )
