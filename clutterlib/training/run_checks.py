"""What a run must have before Ray starts: inputs that suit its detector, enough of each class, and no leak."""

import numpy as np

from clutterlib.errors import RecordingError, UsageError, nearest
from clutterlib.readers.feature_table import FeatureTable
from clutterlib.scanning.plan import in_memory, plan
from clutterlib.scanning.settings import Settings
from clutterlib.training.examples.seabeds import SPLITS_OF_ONE_SET
from clutterlib.training.run import TrainingRun
from clutterlib.training.splits import Part
from clutterlib.training.window_classes import CLUTTER, TARGET

FEWEST_CLUTTER_WINDOWS = 16  # in each part
FEWEST_ROWS = 10  # of each label, among a table's training rows


def check_sources(run: TrainingRun) -> None:
    job, design = run.job, run.design
    if run.start and run.start.manifest.polarisations != design.polarisations:
        takes = "+".join(run.start.manifest.polarisations or ()) or "one polarisation at a time"
        raise UsageError(
            f"model: {run.start.name} takes {takes}. For other data.pols, set `detector` to train a new one."
        )
    if not (run.recordings or run.table or job.trains_on_simulation):
        key = "seabed.train_pairs" if job.sonar else "simulation.train_seas"
        raise UsageError(f"there is nothing to train on. Give recordings with --data, or set {key}.")
    if (
        job.trains_on_simulation
        and (run.trains or not run.recordings)
        and (design.polarisations or design.neighbour_cells)
    ):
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
    for item in run.recordings:
        try:
            pols = tuple(pol for channel in run.channels(item) for pol in channel if pol)
            in_memory(item.recording.name, plan(item.recording, design, Settings(pols=pols)))
        except RecordingError as error:
            raise UsageError(f"{job.detector.name}: {error}") from error


def check_start(run: TrainingRun) -> None:
    if not run.start:
        return
    model = run.start.manifest
    for key in ("kind", "records", "columns", "detector", "features", "example_shape"):
        if getattr(model, key) != getattr(run.design, key):
            raise UsageError(
                f"model: {run.start.name} has the {key} {getattr(model, key)}, and this job needs "
                f"{getattr(run.design, key)}. To train a new one, set `detector` and leave out `model`."
            )
    if run.table and (known := np.isin(run.table.row_hashes[run.test_rows], model.row_hashes).sum()):
        raise UsageError(
            f"model: {run.start.name} was trained on {known:,} of the rows of {run.table.name} that the "
            f"{run.job.split.name} split tests, so its figures would leak. Give a table of other rows."
        )
    if run.has_examples_apart and run.design.records and "seabed" in model.job:
        steps = model.job["seabed"]["rotation_step_deg"], run.job.seabed.rotation_step_deg
        if (steps[0] or 10) != (steps[1] or 10):  # free rotations leave out those that a step of 10° tests
            raise UsageError(
                f"seabed.rotation_step_deg: it is {steps[1]}, and {steps[0]} for {run.start.name}, which may have "
                "been trained on the test angles. Give the same."
            )
        shares_a_set = {run.job.split.name, model.job["split"]["name"]} <= set(SPLITS_OF_ONE_SET)
        if shares_a_set and run.job.seabed.seed == model.job["seabed"]["seed"]:
            raise UsageError(
                f"seabed.seed: {run.start.name} was trained on the records that this split tests. Give another."
            )
    for item in run.recordings:
        spans = run.spans_s(item)
        for seen in (seen for seen in model.seen if seen.sha256 == item.sha256):
            for part, share in ((Part.VALIDATION, seen.trained_share), (Part.TEST, seen.validated_share)):
                if part in spans and spans[part][0] < (until_s := share * item.recording.duration_s) * (1 - 1e-9):
                    raise UsageError(
                        f"model: {run.start.name} has seen {item.recording.name} up to {until_s:g} s, and the "
                        f"{part.name.lower()} part starts at {spans[part][0]:g} s, so its figures would leak. "
                        "Use the split that it was trained with, or other recordings."
                    )


def parts_of(run: TrainingRun) -> list[Part]:
    return list(dict.fromkeys([Part.TRAIN, run.calibration_part, Part.TEST]))


def _check_rows(run: TrainingRun, table: FeatureTable) -> None:
    if run.job.split.name == "given" and table.is_test is None:
        raise UsageError(f"split: {table.name} has no `split` column. Add one of train and test, or choose `blocks`.")
    is_test = run.test_rows
    for word, rows, fewest in (("training", ~is_test, FEWEST_ROWS), ("test", is_test, 1)):
        if min(counts := np.bincount(table.labels[rows], minlength=2)) < fewest:
            raise UsageError(
                f"split: the {word} part of {table.name} has {counts[1]} targets and {counts[0]} others, and needs "
                f"{fewest} of each. Add rows, or change the split."
            )


def check_split(run: TrainingRun) -> None:
    if run.table:
        _check_rows(run, run.table)
    if not run.recordings:
        return
    split, names = run.job.split, [item.recording.name for item in run.recordings]
    if split.name == "recording":
        for name in set(split.test_recordings) - set(names):
            raise UsageError(f"split.test_recordings: none is named {name}; the nearest is {nearest(name, names)}.")
        tested = split.tested(names)
        if not 0 < len(tested) < len(names):
            raise UsageError("split: `recording` needs one recording to test on and another to train on. Add one.")
        trained = {item.sha256: item.recording.name for item in run.recordings if item.recording.name not in tested}
        for item in (item for item in run.recordings if item.recording.name in tested and item.sha256 in trained):
            raise UsageError(f"{item.recording.name}: a copy of {trained[item.sha256]}, which is trained on. Drop one.")
    for part in parts_of(run):
        if run.counts[part, CLUTTER] < FEWEST_CLUTTER_WINDOWS:
            raise too_few(run, part, CLUTTER)


def too_few(run: TrainingRun, part: Part, kind: int) -> UsageError:
    """The error for a part that lacks a class. It names the labels that are to blame."""
    items = [item for item in run.recordings if part in run.spans_s(item)]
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
