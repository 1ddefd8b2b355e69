"""From a job to a training run, with every check that can be made before the work starts."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pydantic import ValidationError

from clutterlib.detectors.bundle import Bundle, Seen
from clutterlib.detectors.design import Design
from clutterlib.errors import RecordingError, UsageError, first_complaint, nearest
from clutterlib.plugins import DetectorChoice
from clutterlib.scanning.plan import in_memory, plan
from clutterlib.scanning.settings import Settings
from clutterlib.training.examples.object_source import OwnObject
from clutterlib.training.examples.seabeds import Seabeds
from clutterlib.training.examples.seas import Seas
from clutterlib.training.examples.sources import ExampleSource
from clutterlib.training.examples.table_rows import TableRows
from clutterlib.training.jobs.draft import starting_model
from clutterlib.training.jobs.job import Job
from clutterlib.training.labelled_data import LabelledRecording, examples_kind
from clutterlib.training.run import SHORTEST_CUT_MARK, TrainingRun
from clutterlib.training.splits import CLUTTER, SHORTEST_CUT_SIGHTING, TARGET, Part

EXAMPLE_SOURCES: dict[str, type[ExampleSource]] = {
    "radar": Seas,
    "sonar": Seabeds,
    "object": OwnObject,
    "table": TableRows,
}
FEWEST_WINDOWS = 16  # of clutter in each part; in a null test, of each label
NULL_SEEDS = 100  # that are tried, for random labels that give each part enough of both


def plan_run(
    job: Job, recordings: Sequence[LabelledRecording], *, held_out_job: Job | None = None, null_test: bool = False
) -> TrainingRun:
    """Checks a job against its data and its starting model, and tries its detector out on noise.

    Args:
        job: What to train.
        recordings: The job's recordings, from `open_recordings`.
        held_out_job: The job whose seed and simulation make the validation and test examples; by default `job`.
        null_test: Whether to drop the targets and label the clutter at random.

    Returns:
        The run, which has done no work yet.

    Raises:
        UsageError: If the job can't be run, or its figures would leak.
    """
    start = starting_model(job.model, job.retired_model) if job.model else None
    if start and start.manifest.polarisations and not job.data.pols:
        data = job.data.model_copy(update={"pols": ("+".join(start.manifest.polarisations),)})
        job = job.model_copy(update={"data": data})
    if null_test:  # simulated targets would give it something to find
        simulation = job.simulation.model_copy(update={"targets": 0, "train_seas": 0})
        job = job.model_copy(
            update={"simulation": simulation, "seabed": job.seabed.model_copy(update={"train_pairs": 0})}
        )
    source = EXAMPLE_SOURCES[examples_kind(job)](job, held_out_job or job, recordings)
    run = TrainingRun(source, _shapeless_design(source), tuple(recordings), start)
    _check_inputs(run)
    run = replace(run, design=run.design.model_copy(update={"example_shape": source.example_shape(run.design)}))
    if start:
        _check_start(run, start)
    if recordings and not (null_test and run.is_on_marks):
        _check_split(run)
    return _with_random_labels(run) if null_test else run


def design_of(job: Job) -> Design:
    """The design of a job that needs no recording to know the shape of its examples."""
    source = EXAMPLE_SOURCES[examples_kind(job)](job, job, ())
    design = _shapeless_design(source)
    return design.model_copy(update={"example_shape": source.example_shape(design)})


def with_baseline(job: Job) -> Job:
    """The same job for the baseline detector of its kind of data."""
    baseline = DetectorChoice(name=EXAMPLE_SOURCES[examples_kind(job)].baseline)
    return job.model_copy(update={"detector": baseline, "features": None, "model": None, "retired_model": None})


def too_few(run: TrainingRun, part: Part, kind: int) -> UsageError:
    """The error for a part that lacks windows of one class. It names the labels that are to blame."""
    wanted = "target" if kind == TARGET else "clutter"
    if run.is_on_marks:
        return UsageError(
            f"{run.recordings[0].truth.source}: the {part.name.lower()} part has no window that is marked as {wanted}. "
            f"Mark some {wanted} that lasts {SHORTEST_CUT_MARK} seconds or pings, or more. "
            "`clutter train` needs only one kind of mark, and shows how much of it each model detects."
        )
    needed = f"{FEWEST_WINDOWS} or more" if kind == CLUTTER else "some"
    if run.job.object:
        return UsageError(
            f"split: the {part.name.lower()} part has {run.counts[part, kind]} records of {wanted} and needs {needed}. "
            f"Give more pings: an echo is cut into parts if it lasts {SHORTEST_CUT_SIGHTING} pings or more."
        )
    items = [item for item in run.recordings if part in run.spans_s(item)]
    start, end = run.spans_s(items[0])[part]
    labels = [(label, *run.spans_s(item)[part]) for item in items for label in item.truth.labels]
    own = [x.what for x, _, _ in labels if x.label == wanted]
    in_the_way = [x.what for x, start, end in labels if x.label != wanted and x.start_s < end and x.end_s > start]
    blamed = list(dict.fromkeys(own + in_the_way))
    because = f", given {'; '.join(blamed[:4])}{' and more' if blamed[4:] else ''}" if blamed else ""
    return UsageError(
        f"split: the {part.name.lower()} part ({start:.4g} to {max(end, start):.4g} s of {items[0].recording.name}) "
        f"has {run.counts[part, kind]} windows of {wanted} and needs {needed}{because}. "
        f"Label {wanted} there, add recordings, or change the split."
    )


def _shapeless_design(source: ExampleSource) -> Design:
    job = source.job
    joint = [pol for pol in job.data.pols if "+" in pol]
    if joint and len(job.data.pols) > 1:
        raise UsageError(f"data.pols: {joint[0]} needs a detector of its own. Give it alone, or evaluate each pol.")
    try:
        return Design(
            kind=source.kind,
            window=job.window,
            detector=job.detector,
            features=job.features,
            polarisations=tuple(joint[0].split("+")) if joint else None,
            example_shape=(),
            **{"records": None, "columns": None} | source.design_fields(),
        )
    except ValidationError as error:
        raise UsageError(f"{first_complaint(error)}. See docs/architecture.md.") from error


def _check_inputs(run: TrainingRun) -> None:
    if run.start and run.start.manifest.polarisations != run.design.polarisations:
        takes = "+".join(run.start.manifest.polarisations or ()) or "one polarisation at a time"
        raise UsageError(
            f"model: {run.start.name} takes {takes}. For other data.pols, set `detector` to train a new one."
        )
    if run.is_on_marks and (run.design.polarisations or (run.trains and run.design.neighbour_cells)):
        raise UsageError(
            f"{run.job.detector.name}: marks hold no plain clutter, and the simulated clutter that stands in is one "
            "cell in one polarisation. This detector needs more, so give it an ordinary labels file."
        )
    run.source.check_job(run.design, run.start, trains=run.trains)
    if run.design.is_network and run.trains:
        batch_size = run.job.training.batch_size
        workers = run.job.compute.workers
        if not run.job.training.epochs:
            raise UsageError("training.epochs: 0 would leave the network untrained. Give more, or a `model`.")
        if batch_size % workers or batch_size < 2 * workers:
            raise UsageError(
                f"training.batch_size: {batch_size} can't be shared evenly by {workers} workers, with two "
                "windows or more for each. Make it a larger multiple of compute.workers."
            )
    for item in run.recordings:
        channels = tuple(run.channels(item))
        try:
            in_memory(item.recording.name, replace(plan(item.recording, run.design, Settings()), channels=channels))
        except RecordingError as error:
            raise UsageError(f"{run.job.detector.name}: {error}") from error


def _check_start(run: TrainingRun, start: Bundle) -> None:
    """The starting model must fit the job, and must not have seen what is held out."""
    for key in ("kind", "records", "columns", "detector", "features", "example_shape"):
        if getattr(start.manifest, key) != getattr(run.design, key):
            raise UsageError(
                f"model: {start.name} has the {key} {getattr(start.manifest, key)}, and this job needs "
                f"{getattr(run.design, key)}. To train a new one, set `detector` and leave out `model`."
            )
    for item, seen in (
        (item, seen) for item in run.recordings for seen in start.manifest.seen if seen.sha256 == item.sha256
    ):
        if run.job.split.cuts_each_mark or seen.trained is not None:
            _check_stretches(run, start, item, seen)
            continue
        spans = run.spans_s(item)
        for part, share in ((Part.VALIDATION, seen.trained_share), (Part.TEST, seen.validated_share)):
            if part in spans and spans[part][0] < (until_s := share * item.recording.duration_s) * (1 - 1e-9):
                raise UsageError(
                    f"model: {start.name} has seen {item.recording.name} up to {until_s:g} s, and the "
                    f"{part.name.lower()} part starts at {spans[part][0]:g} s, so its figures would leak. "
                    "Use the split that it was trained with, or other recordings."
                )


def _check_stretches(run: TrainingRun, start: Bundle, item: LabelledRecording, seen: Seen) -> None:
    """Marks are cut at their own times, so what is held out is compared with what was seen, cell by cell."""
    cells = range(item.recording.cells)
    trained = seen.trained if seen.trained is not None else tuple((cell, 0, seen.trained_share) for cell in cells)
    validated = seen.validated if seen.validated is not None else tuple((c, 0, seen.validated_share) for c in cells)
    for part, known in ((Part.VALIDATION, trained), (Part.TEST, trained + validated)):
        seen_cell, seen_start, seen_end = np.reshape(known, (-1, 3)).T
        for cell, first, last in run.stretches(item, part):
            if np.any((seen_cell == cell) & (seen_start < last - 1e-9) & (seen_end > first + 1e-9)):
                raise UsageError(
                    f"model: {start.name} has seen some of the {part.name.lower()} part, in cell {cell} of "
                    f"{item.recording.name} from {first * item.recording.duration_s:.4g} s, so its figures would leak. "
                    "Use the labels and the split that it was trained with, or other recordings."
                )


def _check_split(run: TrainingRun) -> None:
    if run.job.split.name == "recording":
        hashes = {item.recording.name: item.sha256 for item in run.recordings}
        for name in run.tested_whole - set(hashes):
            raise UsageError(
                f"split.test_recordings: none is named {name}; the nearest is {nearest(name, list(hashes))}."
            )
        if not 0 < len(run.tested_whole) < len(hashes):
            raise UsageError("split: `recording` needs one recording to test on and another to train on. Add one.")
        trained = {sha256: name for name, sha256 in hashes.items() if name not in run.tested_whole}
        for name in (name for name in sorted(run.tested_whole) if hashes[name] in trained):
            raise UsageError(f"{name}: a copy of {trained[hashes[name]]}, which is trained on. Drop one.")
    if run.is_on_marks:
        _check_marks(run)
        return
    for part in _parts_used(run):
        if run.counts[part, CLUTTER] < FEWEST_WINDOWS:
            raise too_few(run, part, CLUTTER)
        if run.job.object and not run.counts[part, TARGET]:
            raise too_few(run, part, TARGET)


def _check_marks(run: TrainingRun) -> None:
    """Simulation gives whatever marks lack, so one window of either class is enough."""
    if not run.counts.any() or (run.trains and not run.counts[Part.TRAIN].any()):
        raise UsageError(
            f"{run.recordings[0].truth.source}: no mark gives a window to train on, as each is unsure, shorter than "
            "a window, under another mark or held out. Mark some contacts as target or clutter."
        )
    has_targets = run.counts[Part.TRAIN, TARGET] or run.job.simulation.targets
    if run.trains and not (run.job.trains_on_simulation or (run.counts[Part.TRAIN, CLUTTER] and has_targets)):
        raise UsageError(f"{run.simulator.count_key}: the marks give only one class to train on. Set it above 0.")


def _with_random_labels(run: TrainingRun) -> TrainingRun:
    for labelled in (replace(run, null_seed=seed) for seed in range(1, NULL_SEEDS)):
        if labelled.counts[_parts_used(run)].min() >= FEWEST_WINDOWS:
            return labelled
    raise UsageError("evaluate.null_test: there is too little clutter to give each part both labels. Add some.")


def _parts_used(run: TrainingRun) -> list[Part]:
    return [Part.TRAIN, run.calibration_part, Part.TEST]
