"""The runs of an evaluation: each detector, under each split and seed, on each group of recordings."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

from clutterlib.detectors.bundle import MANIFEST, retired_bundles, shipped_names
from clutterlib.errors import UsageError
from clutterlib.plugins import registered
from clutterlib.sensors.area import channel_name
from clutterlib.storage.locations import Place, locate
from clutterlib.training.jobs.draft import Draft, starting_model
from clutterlib.training.jobs.job import MOST_RUNS, Job
from clutterlib.training.labelled_data import LabelledRecording, kind_of, tested_on
from clutterlib.training.planning import BASELINE, plan_run, with_baseline
from clutterlib.training.resuming import starting_from_retired
from clutterlib.training.run import TrainingRun, digest
from clutterlib.training.run_checks import too_few
from clutterlib.training.splits import SPLITS, Part, Split, honest_split
from clutterlib.training.window_classes import TARGET

FINE_TUNED = "fine-tuned"
# Compared if the job names none, and if they suit the recordings.
USUAL: dict[str, tuple[Any, ...]] = {
    "radar": ("radar", FINE_TUNED, "ca-cfar", "os-cfar", "doppler-cfar", "anmf", "hurst", "hull", "knn", "svm"),
    "sonar": ("sonar", "logistic", {"detector": "boosting", "features": "envelope"}),
    "table": ("logistic", {"detector": {"name": "svm", "scales": (1, 3, 10, 30, 100)}}, "boosting"),
}
_SHARED = ("data", "split", "seed", "pfa", "compute", "search", "evaluate", "sonar", "transfer", "format_version")


@dataclass(frozen=True)
class ComparedRun:
    label: str
    seed: int
    run: TrainingRun

    @cached_property
    def key(self) -> str:
        """Names its folder, so that a run is reused exactly when nothing that decides it has changed."""
        return digest(self.run.recipe)


def plan_comparison(draft: Draft, items: Sequence[LabelledRecording]) -> tuple[list[ComparedRun], list[str]]:
    """The runs, and notes on what was left out."""
    job = draft.job()
    source, kind = tested_on(job), kind_of(job)
    has_targets = source != "recordings" or any(
        label.label == "target" for item in items for label in item.truth.labels
    )
    if source == "recordings" and not items:
        raise UsageError("there is nothing to evaluate on. Give recordings with --data; `clutter simulate` makes some.")
    if not has_targets and not job.evaluate.null_test:
        raise UsageError("no recording has a known target. Give --labels, or ask for --null-test, which needs none.")
    if job.evaluate.null_test and not items:
        raise UsageError("evaluate.null_test: it looks for a leak between a recording's windows. Give recordings.")
    own: list[Any] = [{}] if draft.fields.keys() & {"detector", "model"} else []
    entries = [*(job.evaluate.detectors or own or USUAL[kind])]
    is_usual = not (job.evaluate.detectors or own)
    labellings = [False] * has_targets + [True] * job.evaluate.null_test
    settings = [
        (split, null_test, seed, group)
        for (split, seeds), null_test in product(_splits(job, source), labellings)
        for seed, group in product(seeds, _groups(job, items))
    ]
    if (
        count := len(entries) * math.prod(map(len, job.evaluate.grid.values())) * len(settings)
    ) > MOST_RUNS or not count:
        raise UsageError(
            f"evaluate: it asks for {count:,} runs, and takes 1 to {MOST_RUNS:,}. Change the grid or seeds."
        )
    compared_runs: dict[str, list[ComparedRun]] = {}
    unsuited: dict[str, UsageError] = {}
    variants = list(_variants(draft, entries, job.evaluate.grid, kind))
    if job.sonar and all(variant.detector.name != BASELINE for _, variant in variants):
        variants.append((BASELINE, with_baseline(job)))
    for label, variant in variants:
        if label in compared_runs:
            raise UsageError(f"evaluate.detectors: two are called {label}. Give each a `label` of its own.")
        try:
            if job.sonar:  # a model brings its own, but all are judged on the job's
                seabed = job.seabed.model_copy(update={"train_pairs": variant.seabed.train_pairs})
                variant = variant.model_copy(update={"sonar": job.sonar, "seabed": seabed, "window": job.window})
            compared_runs[label] = [_compared_run(label, variant, *setting) for setting in settings]
        except UsageError as error:
            if not is_usual:
                raise
            unsuited[label] = error
    if not compared_runs:
        raise next(iter(unsuited.values()))
    notes = [f"Left out {label}: {str(error).removeprefix(f'{label}: ')}" for label, error in unsuited.items()]
    return [compared for group in compared_runs.values() for compared in group], notes


def comparison_as_begun(
    runs: Place, draft: Draft, items: Sequence[LabelledRecording]
) -> tuple[list[ComparedRun], list[str]]:
    """Plans an evaluation. The names of its runs' folders depend on the model, and so tell which one they used."""
    for retired in retired_bundles(kind_of(draft.job())) if runs.exists() else ():
        with suppress(UsageError):  # a job that doesn't suit that model was not begun with it
            compared_runs, notes = plan_comparison(starting_from_retired(draft, retired.sha256), items)
            if any(compared.run.job.retired_model and (runs / compared.key).exists() for compared in compared_runs):
                return compared_runs, notes
    return plan_comparison(draft, items)


def _splits(job: Job, source: str) -> Iterator[tuple[Split, range]]:
    """Each with its seeds. One that stands beside the paper's on independent examples needs no repeats."""
    asked = [job.split.name, *job.evaluate.splits]
    for name in set(asked) - set(SPLITS[source]):
        raise UsageError(f"evaluate.splits: {name} doesn't suit {source}. Choose from {', '.join(SPLITS[source])}.")
    for name in dict.fromkeys([*asked, *filter(None, (honest_split(name, source) for name in asked))]):
        seeds = range(job.seed, job.seed + (job.evaluate.seeds if name in asked or source == "recordings" else 1))
        folds = range(job.split.folds) if name == "blocks" and job.split.fold is None else [job.split.fold]
        yield from ((replace(job.split, name=name, fold=fold), seeds) for fold in folds)  # type: ignore[arg-type]


def _compared_run(
    label: str,
    job: Job,
    split: Split,
    null_test: bool,
    seed: int,
    group: tuple[Sequence[LabelledRecording], tuple[str, ...]],
) -> ComparedRun:
    items, pols = group
    job = job.model_copy(update={"split": split, "seed": seed, "data": job.data.model_copy(update={"pols": pols})})
    run = plan_run(job, items, null_test=null_test)
    if items and not run.counts[Part.TEST, TARGET]:
        raise too_few(run, Part.TEST, TARGET)
    return ComparedRun(label, seed, run)


def _groups(job: Job, items: Sequence[LabelledRecording]) -> list[tuple[Sequence[LabelledRecording], tuple[str, ...]]]:
    """The recordings and polarisations that share one trained detector."""
    groups: list[tuple[Sequence[LabelledRecording], tuple[str, ...]]] = []
    for chosen in [[item] for item in items] if "recording" in job.evaluate.each else [list(items)]:
        pols = job.data.pols
        if "pol" in job.evaluate.each:
            if unnamed := [item for item in chosen if item.recording.polarisations == (None,)]:
                groups.append((unnamed, ()))
            if not (chosen := [item for item in chosen if item.recording.polarisations != (None,)]):
                continue
            names = (channel_name(channel) for item in chosen for channel in item.channels(pols))
            pols = tuple(name for name in dict.fromkeys(names) if name)
        apart = [(pol,) for pol in pols if "+" in pol or "pol" in job.evaluate.each]
        pooled = tuple(pol for pol in pols if (pol,) not in apart)
        groups += [(chosen, group) for group in ([pooled] if pooled or not apart else []) + apart]
    return groups


def _variants(draft: Draft, entries: Sequence[Any], grid: dict[str, list[Any]], kind: str) -> Iterator[tuple[str, Job]]:
    for number, entry in enumerate(entries):
        origin, changes = f"{draft.origin}: evaluate.detectors.{number}", _changes(entry, kind, draft)
        label = changes.pop("label", None)
        for key in (key for key in (*changes, *grid) if _is_shared(str(key))):
            raise UsageError(f"{draft.origin}: evaluate: {key} must be the same for every detector. Set it in the job.")
        if changes.get("model") and grid.keys() & {"detector", "features"}:
            raise UsageError(f"{origin}: a model has its own detector and features, so the grid can't change them.")
        for values in product(*grid.values()):
            point = dict(zip(grid, values, strict=True))
            job = draft.changed(changes, origin).changed(point).job()
            shown_features = [job.features.name] if job.features and changes.get("features") else []
            name = str(
                label or ", ".join([locate(job.model).name if job.model else job.detector.name, *shown_features])
            )
            yield ", ".join([name, *(_shown(key, value) for key, value in point.items())]), job


def _is_shared(key: str) -> bool:
    return key.partition(".")[0] in (*_SHARED, "seabed") and key != "seabed.train_pairs"


def _changes(entry: Any, kind: str, draft: Draft) -> dict[str, Any]:
    """An entry is a detector's name, a model that is used as it is, or keys that change the job."""
    if isinstance(entry, dict):
        return dict(entry)
    if entry == FINE_TUNED:
        return {"label": entry, "model": kind}
    is_name = not isinstance(entry, str) or entry in registered("detectors")
    if is_name or not (entry in shipped_names() or "/" in entry or (Path(entry) / MANIFEST).exists()):
        return {"detector": entry}
    model = starting_model(entry, draft.fields.get("retired_model"))
    window = {"window": vars(model.manifest.window)} if kind == "radar" else {}
    return {"label": entry, "model": entry, "training.epochs": 0} | window


def _shown(key: str, value: Any) -> str:
    return value if isinstance(value, str) else f"{key.rpartition('.')[2]} {value}"
