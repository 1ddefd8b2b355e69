"""The trials of a search. They are drawn and checked before any runs, so a rerun draws the same."""

import math
from typing import Any

import numpy as np

from clutterlib.detectors.interface import Network
from clutterlib.errors import UsageError, nearest
from clutterlib.training.jobs.job import Job
from clutterlib.training.run import TrainingRun

RANGES = ("uniform", "log", "integer")
# Changing these would change what a trial is judged on, or nothing.
_FIXED = ("data", "split", "compute", "search", "evaluate", "sonar", "transfer", "pfa", "format_version")
_NETWORK_SPACE = {
    "training.learning_rate": {"log": [1e-4, 5e-3]},
    "training.class_weights.clutter": [1, 3, 10],
    "training.weight_decay": [0, 0.05],
}


def draw_trials(job: Job) -> list[dict[str, Any]]:
    """Each trial's changes to the job. No two are alike, so a small space gives fewer than were asked for."""
    space = job.search.space or (_NETWORK_SPACE if isinstance(job.detector.create(), Network) else {})
    if not space:
        raise UsageError(f"search.space: it is empty, and {job.detector.name} has no default one. Give keys to search.")
    for key in space:
        if key.partition(".")[0] in _FIXED and key != "data.pols":
            raise UsageError(f"search.space: {key} must be the same in every trial. Set it in the job instead.")
    rng, wanted = np.random.default_rng(job.seed), job.search.trials
    # Each list is dealt out in turn, so that a few trials still try every value.
    columns = {key: _draws(key, values, rng, 20 * wanted) for key, values in space.items()}
    trials = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    return list({repr(trial): trial for trial in trials}.values())[:wanted]


def _draws(key: str, values: Any, rng: np.random.Generator, count: int) -> list[Any]:
    if isinstance(values, list) and values:
        rounds = math.ceil(count / len(values))
        return [values[index] for _ in range(rounds) for index in rng.permutation(len(values))][:count]
    try:
        ((kind, ends),) = values.items()
        low, high = map(float, ends)
        if kind not in RANGES:
            raise UsageError(f"search.space: {key} has no range {kind}; the nearest is {nearest(kind, RANGES)}.")
        if low > high:
            raise ValueError
        if kind == "integer":
            return rng.integers(int(low), int(high), count, endpoint=True).tolist()
        drawn = (
            np.exp(rng.uniform(math.log(low), math.log(high), count))
            if kind == "log"
            else rng.uniform(low, high, count)
        )
    except UsageError:
        raise
    except (AttributeError, TypeError, ValueError, OverflowError) as error:
        raise UsageError(
            f"search.space: {key} is neither a list of values nor a range. Write one such as [1, 2] or "
            f"{{log: [1e-4, 1e-2]}}; the ranges are {', '.join(RANGES)}."
        ) from error
    return [float(f"{value:.3g}") for value in drawn]


def trial_row(
    number: int,
    changes: dict[str, Any],
    run: TrainingRun,
    curve: list[dict[str, Any]],
    *,
    epoch: int,
    error: str | None,
) -> dict[str, Any]:
    """A trial's line in the table, with the figures of the weights that it would keep after `epoch`."""
    rows = [row for row in curve if row["epoch"] <= epoch]
    kept = ([row for row in rows if row.get("best")] or rows or [{}])[-1]
    return {
        "trial": number,
        "status": "failed" if error else "finished" if epoch >= run.epochs else "stopped early",
        "epochs": epoch,
        **{name: None if error else kept.get(name) for name in ("validation_auc", "validation_pd")},
        **changes,
        "error": error,
    }
