"""Plans the runs of a comparison: each detector, under each split and seed, on each group of recordings."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from typing import Any

from clutterlib.detectors.bundle import MANIFEST, retired_bundles, shipped_names
from clutterlib.errors import RecordingError, UsageError
from clutterlib.plugins import registered
from clutterlib.sensors.area import channel_name
from clutterlib.storage.locations import Place, locate
from clutterlib.training.examples.sources import ExampleSource
from clutterlib.training.folders import with_retired_model
from clutterlib.training.jobs.draft import Draft, starting_model
from clutterlib.training.jobs.job import MOST_RUNS, Job
from clutterlib.training.labelled_data import LabelledRecording, examples_kind, kind_of, tested_on
from clutterlib.training.planning import EXAMPLE_SOURCES, plan_run, too_few, with_baseline
from clutterlib.training.run import TrainingRun, digest
from clutterlib.training.splits import CLUTTER, SPLITS, TARGET, Part, Split, honest_split

# The sections of a job that must be the same for every detector.
_SHARED = (
    "data",
    "split",
    "seed",
    "pfa",
    "compute",
    "search",
    "evaluate",
    "sonar",
    "object",
    "seabed",
    "transfer",
    "format_version",
)

Recordings = Sequence[LabelledRecording]


@dataclass(frozen=True)
class ComparedRun:
    """One run of a comparison. `label` names its detector in the tables."""

    label: str
    seed: int
    run: TrainingRun

    @cached_property
    def key(self) -> str:
        """The name of its folder. A run is reused exactly when nothing that decides it has changed."""
        return digest(self.run.recipe)


def plan_comparison(draft: Draft, recordings: Recordings) -> tuple[list[ComparedRun], list[str]]:
    """Plans every run of `clutter evaluate`.

    Args:
        draft: The job. If it names no detector, the usual ones for its kind of data are compared.
        recordings: The job's recordings, from `open_recordings`.

    Returns:
        The runs, and a note on each of the usual detectors that was left out because it does not suit the data.
    """
    job = draft.job()
    source = EXAMPLE_SOURCES[examples_kind(job)]
    conditions = _conditions(job, recordings)
    own_detector: list[Any] = [{}] if draft.fields.keys() & {"detector", "model"} else []
    named = job.evaluate.detectors or own_detector
    entries = named or ((source.kind, "fine-tuned") if tested_on(job) == "marks" else source.usual_detectors)
    count = len(entries) * math.prod(map(len, job.evaluate.grid.values())) * len(conditions)
    if not 0 < count <= MOST_RUNS:
        raise UsageError(
            f"evaluate: it asks for {count:,} runs, and takes 1 to {MOST_RUNS:,}. Change the grid or seeds."
        )
    variants = list(_variants(draft, entries, job.evaluate.grid, source))
    if source.baseline and all(variant.detector.name != source.baseline for _, variant in variants):
        variants.append((source.baseline, with_baseline(job)))
    runs: list[ComparedRun] = []
    unsuited: dict[str, UsageError] = {}
    for label, variant in variants:
        if any(compared.label == label for compared in runs):
            raise UsageError(f"evaluate.detectors: two are called {label}. Give each a `label` of its own.")
        try:
            runs += [plan(label, source.on_same_data(variant, job)) for plan in conditions]
        except UsageError as error:
            if named:
                raise
            unsuited[label] = error
    if not runs:
        raise next(iter(unsuited.values()))
    # A recording's own error is given without the detector's name, which planning puts before it.
    causes = (error.__cause__ if isinstance(error.__cause__, RecordingError) else error for error in unsuited.values())
    return runs, [f"Left out {label}: {cause}" for label, cause in zip(unsuited, causes, strict=True)]


def comparison_as_begun(runs: Place, draft: Draft, recordings: Recordings) -> tuple[list[ComparedRun], list[str]]:
    """As `plan_comparison`, with the shipped model that the folder `runs` was begun with.

    A release may have replaced that model since. The names of the runs' folders depend on the model, and so reveal it.
    """
    for retired in retired_bundles(kind_of(draft.job())) if runs.exists() else ():
        with suppress(UsageError):  # a job that doesn't suit that model was not begun with it
            compared_runs, notes = plan_comparison(with_retired_model(draft, retired.sha256), recordings)
            if any(compared.run.job.retired_model and (runs / compared.key).exists() for compared in compared_runs):
                return compared_runs, notes
    return plan_comparison(draft, recordings)


def _conditions(job: Job, recordings: Recordings) -> list[Callable[[str, Job], ComparedRun]]:
    """For each condition under which every detector is run, a function that plans one detector's run under it."""
    test_data = tested_on(job)
    has_targets = not recordings or any(label.label == "target" for item in recordings for label in item.truth.labels)
    if test_data == "marks":  # its runs say what the marks lack
        has_targets = has_targets or not job.evaluate.null_test
    if test_data == "recordings" and not recordings:
        raise UsageError("there is nothing to evaluate on. Give recordings with --data; `clutter simulate` makes some.")
    if not has_targets and not job.evaluate.null_test:
        raise UsageError("no recording has a known target. Give --labels, or ask for --null-test, which needs none.")
    if job.evaluate.null_test and not recordings:
        raise UsageError("evaluate.null_test: it looks for a leak between a recording's windows. Give recordings.")
    null_tests = [False] * has_targets + [True] * job.evaluate.null_test
    return [
        partial(_plan_under, split, null_test, seed, *group)
        for (split, seeds), null_test in product(_splits(job, test_data), null_tests)
        for seed, group in product(seeds, _groups(job, recordings))
    ]


def _plan_under(
    split: Split, null_test: bool, seed: int, recordings: Recordings, pols: tuple[str, ...], label: str, job: Job
) -> ComparedRun:
    condition = {"split": split, "seed": seed, "data": job.data.model_copy(update={"pols": pols})}
    run = plan_run(job.model_copy(update=condition), recordings, null_test=null_test)
    for kind in (TARGET, CLUTTER) if recordings else ():
        if not run.counts[Part.TEST, kind]:
            raise too_few(run, Part.TEST, kind)
    return ComparedRun(label, seed, run)


def _splits(job: Job, test_data: str) -> Iterator[tuple[Split, range]]:
    """Each split with its seeds. On independent examples, the split that stands beside a leaking one gets one seed."""
    asked = [job.split.name, *job.evaluate.splits]
    for name in set(asked) - set(SPLITS[test_data]):
        raise UsageError(
            f"evaluate.splits: {name} doesn't suit {test_data}. Choose from {', '.join(SPLITS[test_data])}."
        )
    for name in dict.fromkeys([*asked, *filter(None, (honest_split(name, test_data) for name in asked))]):
        seeds = range(
            job.seed, job.seed + (job.evaluate.seeds if name in asked or test_data in ("recordings", "object") else 1)
        )
        folds = range(job.split.folds) if name == "blocks" and job.split.fold is None else [job.split.fold]
        yield from ((replace(job.split, name=name, fold=fold), seeds) for fold in folds)  # type: ignore[arg-type]


def _groups(job: Job, recordings: Recordings) -> Iterator[tuple[Recordings, tuple[str, ...]]]:
    """Each set of recordings and polarisations that shares one trained detector."""
    for chosen in [[item] for item in recordings] if "recording" in job.evaluate.each else [list(recordings)]:
        pols = job.data.pols
        if "pol" in job.evaluate.each:
            if unnamed := [item for item in chosen if item.recording.polarisations == (None,)]:
                yield unnamed, ()
            if not (chosen := [item for item in chosen if item.recording.polarisations != (None,)]):
                continue
            names = (channel_name(channel) for item in chosen for channel in item.channels(pols))
            pols = tuple(name for name in dict.fromkeys(names) if name)
        apart = [(pol,) for pol in pols if "+" in pol or "pol" in job.evaluate.each]
        pooled = tuple(pol for pol in pols if (pol,) not in apart)
        yield from [(chosen, group) for group in ([pooled] if pooled or not apart else []) + apart]


def _variants(
    draft: Draft, entries: Sequence[Any], grid: dict[str, list[Any]], source: type[ExampleSource]
) -> Iterator[tuple[str, Job]]:
    """The label and the job of each entry of `evaluate.detectors`, at each point of the grid."""
    for number, entry in enumerate(entries):
        origin = f"{draft.origin}: evaluate.detectors.{number}"
        changes = _changes(entry, source, draft)
        label = changes.pop("label", None)
        for key in map(str, (*changes, *grid)):
            if key.partition(".")[0] in _SHARED and key != "seabed.train_pairs":
                raise UsageError(
                    f"{draft.origin}: evaluate: {key} must be the same for every detector. Set it in the job."
                )
        if changes.get("model") and grid.keys() & {"detector", "features"}:
            raise UsageError(f"{origin}: a model has its own detector and features, so the grid can't change them.")
        for values in product(*grid.values()):
            point = dict(zip(grid, values, strict=True))
            job = draft.changed(changes, origin).changed(point).job()
            features = [job.features.name] if job.features and changes.get("features") else []
            names = [str(label)] if label else [locate(job.model).name if job.model else job.detector.name, *features]
            names += [
                value if isinstance(value, str) else f"{key.split('.')[-1]} {value}" for key, value in point.items()
            ]
            yield ", ".join(names), job


def _changes(entry: Any, source: type[ExampleSource], draft: Draft) -> dict[str, Any]:
    """How an entry changes the job. It is a mapping of keys, `fine-tuned`, a detector, or a model to use as it is."""
    if isinstance(entry, dict):
        return dict(entry)
    if entry == "fine-tuned":
        return {"label": entry, "model": source.kind}
    is_name = not isinstance(entry, str) or entry in registered("detectors")
    if is_name or not (entry in shipped_names() or "/" in entry or (Path(entry) / MANIFEST).exists()):
        return {"detector": entry}
    model = starting_model(entry, draft.fields.get("retired_model"))
    return {"label": entry, "model": entry, "training.epochs": 0} | source.keys_of_model(model)
