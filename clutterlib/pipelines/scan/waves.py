"""The order of an archive scan: its recordings go through the operators in waves, and are committed as they finish."""

import math
import secrets
import time
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple, Protocol

from clutterlib.errors import ClutterError
from clutterlib.pipelines import Progress
from clutterlib.pipelines.scan import operators
from clutterlib.pipelines.scan.operators import Operator, error_in
from clutterlib.pipelines.scan.rows import slab_row, source_row
from clutterlib.scanning.plan import Extent
from clutterlib.scanning.request import Request, patience_s
from clutterlib.scanning.resume import Task
from clutterlib.sensors.area import polarisations_of
from clutterlib.storage.schemas import Row, Summary

# For each worker, a wave has this many files, and its large recordings are scored this many windows at a time.
WAVE_FILES = 4096
WAVE_WINDOWS = 2**21
MOST_WAVE_FILES = 2**16
SMALL_FILE_BYTES = 2**26  # a larger file goes straight to the plan
# One worker takes a recording through all the stages if it has no more windows than this.
SMALL_RECORDING_WINDOWS = 2**17
TINY_RECORDING_WINDOWS = 2**12  # the same, for one that the other workers would otherwise wait for
# The most that a task takes, each of which is some seconds of work.
BYTES_A_TASK = 2**26
PLANS_A_TASK = 32
BLOCKS_A_TASK = 32
WINDOWS_A_TASK = 2**18
PLOTS_A_TASK = 2**16
FILE_WEIGHT_BYTES = 2**18  # what a file counts for, beside its size
FILE_WEIGHT_PLOTS = 200


class Driver(Protocol):
    """What runs the operators: a loop in this process, or Ray Data."""

    @property
    def workers(self) -> int: ...

    def run(self, operator: type[Operator], rows: list[Row], rows_a_task: int) -> Iterator[Row]:
        """One result for each row, in any order. `rows_a_task` is the most that are worth sending together."""


class Ended(NamedTuple):
    """What became of one recording. One that failed to score may still have been given new thresholds."""

    task: Task
    attempt: str | None  # of the staged result to commit
    failure: ClutterError | None
    pieces: str | None  # the name of the folder of its surveys and slabs


@dataclass
class ScanProgress:
    """How far a scan has come. A recording counts by its size."""

    tasks: Sequence[Task]
    show: Progress
    subject: str | None = None  # shown in place of the count
    finished: int = 0
    failed: int = 0
    done_weight: float = 0.0
    advanced_at: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        self._weights = {task.source.name: task.size + FILE_WEIGHT_BYTES for task in self.tasks}
        self._shares = Counter[str]()
        self.total_weight = sum(self._weights.values())

    def advance(self, name: str, share: float = 0.0) -> None:
        """Another `share` of this recording's work is done."""
        self._shares[name] += share  # type: ignore[assignment]
        self.done_weight += share * self._weights[name]
        self.advanced_at = time.monotonic()
        what = self.subject or f"{self.finished:,} of {len(self.tasks):,} done"
        self.show(f"Scanning: {what}", round(self.done_weight), self.total_weight)

    def finish(self, name: str, *, failed: bool) -> None:
        self.finished += 1
        self.failed += failed
        self.advance(name, 1 - self._shares[name])


def scan_in_waves(
    driver: Driver, request: Request, progress: ScanProgress, *, is_reference: bool
) -> Generator[Ended, None, None]:
    """Each of `progress.tasks`, as it ends."""
    tasks = progress.tasks
    size = min(WAVE_FILES * driver.workers, MOST_WAVE_FILES)
    progress.advance(tasks[0].source.name)
    for first in range(0, len(tasks), size):
        for ended in _Wave(driver, request, progress, tasks[first : first + size], is_reference).run():
            progress.finish(ended.task.source.name, failed=bool(ended.failure))
            yield ended


def link_chains(driver: Driver, chains: dict[str, list[Summary]], timeout_s: float) -> None:
    """`chains` holds the recordings of each, by the name of its file."""
    wave = _new_wave()
    rows = [
        {"recording": own[0]["recording"], "file": file, "recordings": [row["recording"] for row in own]}
        | {"wave": wave, "patience_s": timeout_s}
        for file, own in chains.items()
    ]
    for result in driver.run(operators.Link, rows, int(PLOTS_A_TASK * len(rows) / linking_work(chains))):
        if failure := error_in(result):
            raise failure


def linking_work(chains: dict[str, list[Summary]]) -> int:
    """In plots."""
    return sum(row["plots"] + FILE_WEIGHT_PLOTS for rows in chains.values() for row in rows)


def _new_wave() -> str:
    """What a worker remembers of a file holds for one wave, as the file may change before another."""
    return secrets.token_hex(8)


class _Wave:
    def __init__(
        self, driver: Driver, request: Request, progress: ScanProgress, tasks: Sequence[Task], is_reference: bool
    ) -> None:
        self.driver = driver
        self.progress = progress
        self.tasks = {task.source.name: task for task in tasks}
        wave = _new_wave()
        self.rows: dict[str, Row] = {
            name: source_row(task.source)
            | {"wave": wave, "is_reference": is_reference, "patience_s": patience_s(request.timeout_s, task.size)}
            for name, task in self.tasks.items()
        }
        self.failures: dict[str, ClutterError] = {}

    def run(self) -> Iterator[Ended]:
        to_score = [name for name, task in self.tasks.items() if task.score]
        small = [self.rows[name] for name in to_score if self.tasks[name].size <= SMALL_FILE_BYTES]
        large = [self.rows[name] for name in to_score if self.tasks[name].size > SMALL_FILE_BYTES]
        for result in self._run(operators.AllStages, self._with_limits(small), self._files_a_task(small)):
            if result.get("is_large"):
                large.append(self.rows[result["recording"]])
            else:
                yield from self._end(result)
        plans = []
        for result in self._run(operators.Plan, large, PLANS_A_TASK):
            if result.get("pieces"):
                plans.append(result)
            else:
                yield from self._end(result)
        for group in _in_groups(plans, WAVE_WINDOWS * self.driver.workers):
            yield from self._scan_planned(group)
        stale = [
            self.rows[name] | {"may_read": name not in self.failures}
            for name, task in self.tasks.items()
            if task.rethreshold and (name in self.failures or not task.score)
        ]
        for result in self._run(operators.DecideAgain, stale, self._files_a_task(stale)):
            name = result["recording"]
            yield Ended(self.tasks[name], result.get("attempt"), self.failures.get(name), None)

    def _scan_planned(self, plans: list[Row]) -> Iterator[Ended]:
        """Shares out the blocks of these recordings, then their slabs, and then decides on each recording."""
        extents = {plan["recording"]: Extent.of_columns(plan) for plan in plans}
        for plan in plans:
            self.rows[plan["recording"]]["pieces"] = plan["pieces"]
        blocks = [
            self.rows[plan["recording"]] | {"pol": pol, "first_pulse": first, "stop_pulse": stop}
            for plan in plans
            for pol, (first, stop) in product(
                polarisations_of(extents[plan["recording"]].channels), plan["survey_spans"]
            )
        ]
        for result in self._run(operators.Survey, blocks, BLOCKS_A_TASK):
            self.progress.advance(result["recording"])
        slabs = [
            self.rows[name] | slab_row(slab)
            for name, extent in extents.items()
            if name not in self.failures
            for slab in extent.slabs()
        ]
        counts = Counter(row["recording"] for row in slabs)
        slabs_a_task = WINDOWS_A_TASK * len(slabs) // sum(extent.size for extent in extents.values())
        for result in self._run(operators.Score, slabs, slabs_a_task):
            self.progress.advance(result["recording"], 0.95 / counts[result["recording"]])
        for name in extents.keys() & self.failures.keys():
            yield from self._end({"recording": name})
        scored = [self.rows[name] for name in extents if name not in self.failures]
        for result in self._run(operators.DecideAndDescribe, scored, self._files_a_task(scored)):
            yield from self._end(result)

    def _with_limits(self, rows: list[Row]) -> list[Row]:
        """A file that is over half of a worker's part of these is shared out, unless it is tiny."""
        sizes = [self.tasks[row["recording"]].size for row in rows]
        most_bytes = sum(sizes) / self.driver.workers / 2 if self.driver.workers > 1 else math.inf
        return [
            row | {"most_windows": TINY_RECORDING_WINDOWS if size > most_bytes else SMALL_RECORDING_WINDOWS}
            for row, size in zip(rows, sizes, strict=True)
        ]

    def _files_a_task(self, rows: list[Row]) -> int:
        weights = [self.tasks[row["recording"]].size + FILE_WEIGHT_BYTES for row in rows]
        return BYTES_A_TASK * len(weights) // max(sum(weights), 1)

    def _run(self, operator: type[Operator], rows: list[Row], rows_a_task: int) -> Iterator[Row]:
        """Keeps each recording's first failure."""
        for result in self.driver.run(operator, rows, rows_a_task) if rows else ():
            if failure := error_in(result):
                if result.get("is_fatal"):
                    raise failure
                self.failures.setdefault(result["recording"], failure)
            yield result

    def _end(self, result: Row) -> Iterator[Ended]:
        """Nothing yet for a recording that failed and is still to be given new thresholds."""
        name = result["recording"]
        if not (name in self.failures and self.tasks[name].rethreshold):
            yield Ended(self.tasks[name], result.get("attempt"), self.failures.get(name), self.rows[name].get("pieces"))


def _in_groups(plans: list[Row], windows: int) -> Iterator[list[Row]]:
    """In the order of their names. A group ends with the recording that brings it to `windows`."""
    group = list[Row]()
    size = 0
    for plan in sorted(plans, key=lambda plan: plan["recording"]):
        group.append(plan)
        size += Extent.of_columns(plan).size
        if size >= windows:
            yield group
            group = []
            size = 0
    if group:
        yield group
