"""A job's `search`, as Ray Tune's search space, searcher and scheduler."""

import logging
import math
from importlib.util import find_spec
from typing import Any

import numpy as np
from ray import tune
from ray.tune.schedulers import ASHAScheduler, FIFOScheduler, MedianStoppingRule, TrialScheduler
from ray.tune.search import BasicVariantGenerator, SearchAlgorithm, Searcher
from ray.tune.search.sample import Categorical, Domain

from clutterlib.detectors.interface import Network
from clutterlib.errors import UsageError, nearest
from clutterlib.training.jobs.job import MOST_EPOCHS, Job

SCORE = "score"  # what a trial reports after each epoch: the search's metric, on the validation part
RANGES = {
    "uniform": tune.uniform,
    "log": tune.loguniform,
    "integer": lambda low, high: tune.randint(int(low), int(high) + 1),
}
# Changing one of these would change what a trial is judged on, or would change nothing.
_FIXED = ("data", "split", "compute", "search", "evaluate", "sonar", "object", "transfer", "pfa", "format_version")
_NETWORK_SPACE = {
    "training.learning_rate": {"log": [1e-4, 5e-3]},
    "training.class_weights.clutter": [1, 3, 10],
    "training.weight_decay": [0, 0.05],
}

Point = dict[str, Any]  # a value for each key of the space, as Tune holds it


class SearchSpace:
    """The keys that a job searches.

    Attributes:
        domains: The `param_space` of a `ray.tune.Tuner`.
        sample: Seeded points of the space, which are checked before Ray starts. They are a random search's trials.
        trials: How many trials the search has.
    """

    def __init__(self, job: Job) -> None:
        self.job = job
        self.given: dict[str, Any] = job.search.space or (
            _NETWORK_SPACE if isinstance(job.detector.create(), Network) else {}
        )
        if not self.given:
            raise UsageError(
                f"search.space: it is empty, and {job.detector.name} has no default one. Give keys to search."
            )
        if job.search.searcher == "optuna" and not find_spec("optuna"):
            raise UsageError("search.searcher: Optuna is not installed. Run `pip install optuna`, or use `random`.")
        self.domains = {key: _domain(key, values) for key, values in self.given.items()}
        self.sample = self._draw()
        self.trials = len(self.sample) if job.search.searcher == "random" else job.search.trials

    def changes(self, point: Point) -> dict[str, Any]:
        """The changes to the job that a point stands for."""
        return {
            key: self.given[key][domain.categories.index(point[key])] if isinstance(domain, Categorical) else point[key]
            for key, domain in self.domains.items()
        }

    def _draw(self) -> list[Point]:
        """No two points are alike, so a small space gives fewer than `search.trials`.

        A searcher that learns may choose any value of a list, so its sample is long enough to hold them all.
        """
        search = self.job.search
        count = search.trials if search.searcher == "random" else max(search.trials, *map(len, self.given.values()))
        rng = np.random.default_rng(self.job.seed)
        columns = [_draws(domain, rng, 20 * count) for domain in self.domains.values()]
        distinct = {repr(values): values for values in zip(*columns, strict=True)}
        return [dict(zip(self.domains, values, strict=True)) for values in distinct.values()][:count]

    def searcher(self, begun: list[Point], concurrent: int) -> Searcher | SearchAlgorithm:
        """The job's searcher, which first gives again the points that an earlier attempt has `begun`."""
        if self.job.search.searcher == "random":
            return BasicVariantGenerator(list(self.sample), max_concurrent=concurrent)
        # A resumed search takes another seed, or it would suggest its first points again.
        seed = hash((self.job.seed, len(begun))) % 2**32
        searcher = tune.create_searcher(self.job.search.searcher, points_to_evaluate=begun, seed=seed)
        logging.getLogger(self.job.search.searcher).setLevel(logging.ERROR)
        return tune.search.ConcurrencyLimiter(searcher, concurrent)

    def scheduler(self) -> TrialScheduler:
        """The job's scheduler. None of them pauses a trial."""
        search = self.job.search
        return {
            "asha": ASHAScheduler(
                "epoch",
                max_t=MOST_EPOCHS + search.grace_epochs,  # a trial ends itself, after its own number of epochs
                grace_period=search.grace_epochs,
                reduction_factor=search.reduction,
            ),
            "median": MedianStoppingRule("epoch", grace_period=search.grace_epochs, min_time_slice=math.inf),  # type: ignore[arg-type]
            "none": FIFOScheduler(),
        }[search.scheduler]


def _domain(key: str, values: Any) -> Domain:
    if key.partition(".")[0] in _FIXED and key != "data.pols":
        raise UsageError(f"search.space: {key} must be the same in every trial. Set it in the job instead.")
    if isinstance(values, list) and values:
        # A searcher chooses among plain values, so a section or a list goes by its text.
        return tune.choice([repr(value) if isinstance(value, dict | list) else value for value in values])
    if isinstance(values, dict) and len(values) == 1 and (kind := str(*values)) not in RANGES:
        raise UsageError(f"search.space: {key} has no range {kind}; the nearest is {nearest(kind, RANGES)}.")
    try:
        ((kind, ends),) = values.items()
        low, high = map(float, ends)
        if not low <= high:
            raise ValueError(ends)
        domain: Domain = RANGES[kind](low, high)
        domain.sample(random_state=0)  # which fails if the range is too wide
    except (AttributeError, TypeError, ValueError, OverflowError) as error:
        raise UsageError(
            f"search.space: {key} is neither a list of values nor a range. Write one such as [1, 2] or "
            f"{{log: [1e-4, 1e-2]}}; the ranges are {', '.join(RANGES)}."
        ) from error
    return domain


def _draws(domain: Domain, rng: np.random.Generator, count: int) -> list[Any]:
    """A list is dealt out in turn, so that even a few trials try every value. Floats keep three digits."""
    if isinstance(domain, Categorical):
        deals = (rng.permutation(len(domain)) for _ in range(math.ceil(count / len(domain))))
        return [domain[index] for deal in deals for index in deal][:count]
    drawn = domain.sample(size=count, random_state=rng).tolist()
    return [float(f"{value:.3g}") if isinstance(value, float) else value for value in drawn]
