"""The order of a scan's steps, and their packing into batches. It neither runs a step nor touches a file."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from clutterlib.errors import ClutterError
from clutterlib.pipelines.scan.operators import Worker
from clutterlib.scanning.resume import Task
from clutterlib.storage.locations import Place
from clutterlib.storage.scan_folder import Stage

# Costs are in windows, of which a core scores some 5,000 a second.
BATCH_COST, BATCH_STEPS = 50_000, 64
FILE_COST, SURVEY_COST, BYTES_A_WINDOW = 500, 1_500, 512
DECIDING_SHARE = 0.05  # of the cost of scoring
# A worker scans a recording of up to this cost alone: the second if there are enough for all workers.
WHOLE_COST, WHOLE_COST_AMONG_MANY = 12_000, 250_000

Action = Callable[[Worker], Any]


@dataclass(frozen=True)
class Result:
    task: Task
    stage: Stage | None  # to commit
    failure: ClutterError | None
    pieces: Place | None = None  # the folder of its surveys and slabs


# Yields the actions that may run together, each with its cost, and their total cost. Is sent the last one's value.
Phases = Generator[tuple[Iterable[tuple[Action, int]], int], Any, Result]


@dataclass(eq=False)
class _Track:
    """A recording that is under way."""

    task: Task
    phases: Phases
    waiting: Iterator[tuple[Action, int]] = field(default_factory=lambda: iter(()))
    waiting_cost: int = 0
    phase_cost: int = 0
    running: int = 0
    value: Any = None
    share: float = 0.0  # of its work that is done


@dataclass(eq=False)
class Step:
    track: _Track
    action: Action
    cost: int

    @property
    def name(self) -> str:
        return self.track.task.source.name

    @property
    def size(self) -> int:
        return self.track.task.size


def _cost(task: Task) -> int:
    return FILE_COST + round(task.size / BYTES_A_WINDOW * (1 if task.score else DECIDING_SHARE))


def _one(cost: int, method: Callable[..., Any], **arguments: Any) -> tuple[list[tuple[Action, int]], int]:
    return [(partial(method, **arguments), cost)], cost


def _phases(task: Task, whole_up_to: int, is_reference: bool) -> Phases:
    source, value, pieces = task.source, None, None
    if task.score:
        value = yield _one(_cost(task), Worker.begin, source=source, whole_up_to=whole_up_to, is_reference=is_reference)
    if isinstance(value, tuple):
        plan, blocks = value
        surveys = ((partial(Worker.survey, plan=plan, pol=pol, span=span), SURVEY_COST) for pol, span in blocks)
        slabs = ((partial(Worker.score, plan=plan, area=a), a.size) for a in plan.extent.cut(plan.extent.slab_shape))
        finish = _one(FILE_COST + round(plan.extent.size * DECIDING_SHARE), Worker.finish, plan=plan)
        for phase in ((surveys, SURVEY_COST * len(blocks)), (slabs, plan.extent.size), finish):
            if phase[1] and isinstance(value := (yield phase), ClutterError):
                break
        pieces = plan.folder
    failure = value if isinstance(value, ClutterError) else None
    if task.rethreshold and (failure or not task.score):
        value = yield _one(_cost(task), Worker.rethreshold, source=source, may_read=not failure)
        failure = failure or (value if isinstance(value, ClutterError) else None)
    return Result(task, value if isinstance(value, Stage) else None, failure, pieces)


class Schedule:
    """Recordings that are under way go first, so that few are unfinished at any time."""

    def __init__(
        self, tasks: Sequence[Task], on_result: Callable[[Result], None], *, of_reference: bool = False
    ) -> None:
        self.on_result, self.of_reference = on_result, of_reference
        self.count, self.finished, self.failed, self.advanced_at = len(tasks), 0, 0, time.monotonic()
        self.total_cost, self.done_cost = sum(map(_cost, tasks)), 0.0
        self._new, self._ready = deque(tasks), deque[_Track]()
        self._waiting_cost = self.total_cost

    @property
    def is_complete(self) -> bool:
        return self.finished == self.count

    def next_batch(self, at_once: int) -> list[Step]:
        """Empty if nothing can start before a running step ends. Batches shrink near the end, so all end together."""
        batch, room = list[Step](), min(BATCH_COST, self._waiting_cost / at_once)
        while len(batch) < BATCH_STEPS and (not batch or room > 0) and (step := self._next_step(at_once)):
            batch.append(step)
            room -= step.cost
        return batch

    def done(self, step: Step, value: Any) -> None:
        """`value` is what the action returned, or the error that fails its recording."""
        track, self.advanced_at = step.track, time.monotonic()
        track.running -= 1
        if not isinstance(track.value, ClutterError):
            track.value = value
        if isinstance(value, ClutterError) and track.waiting_cost:
            self._ready.remove(track)
            self._waiting_cost, track.waiting_cost = self._waiting_cost - track.waiting_cost, 0
        if getattr(step.action, "func", None) is Worker.score:
            self._credit(track, (1 - DECIDING_SHARE) * step.cost / track.phase_cost)
        if not (track.running or track.waiting_cost):
            self._advance(track)

    def _next_step(self, at_once: int) -> Step | None:
        if not self._ready and self._new:
            whole_up_to = WHOLE_COST_AMONG_MANY if len(self._new) > at_once else WHOLE_COST
            task = self._new.popleft()
            self._waiting_cost -= _cost(task)
            self._advance(_Track(task, _phases(task, whole_up_to, self.of_reference)))
        if not self._ready:
            return None
        track = self._ready[0]
        step = Step(track, *next(track.waiting))
        track.running, track.waiting_cost = track.running + 1, track.waiting_cost - step.cost
        self._waiting_cost -= step.cost
        if not track.waiting_cost:
            self._ready.popleft()
        return step

    def _advance(self, track: _Track) -> None:
        try:
            steps, cost = track.phases.send(track.value)
        except StopIteration as end:
            self.finished, self.failed = self.finished + 1, self.failed + bool(end.value.failure)
            self._credit(track, 1 - track.share)
            self.on_result(end.value)
            return
        track.waiting, track.waiting_cost, track.phase_cost, track.value = iter(steps), cost, cost, None
        self._waiting_cost += cost
        self._ready.appendleft(track)

    def _credit(self, track: _Track, share: float) -> None:
        track.share += share
        self.done_cost += share * _cost(track.task)
