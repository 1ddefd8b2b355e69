"""A scan's steps on Ray Data."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count

from clutterlib.errors import ClutterError
from clutterlib.pipelines.capacity import WORKERS_A_GPU, room_for_scan
from clutterlib.pipelines.cluster import Progress, cluster
from clutterlib.pipelines.ray_errors import as_clutter_error
from clutterlib.pipelines.scan.archive import Outcome, scan_archive
from clutterlib.pipelines.scan.meters import metered
from clutterlib.pipelines.scan.operators import Commission, Stop, Worker, perform
from clutterlib.pipelines.scan.schedule import Schedule, Step
from clutterlib.pipelines.scan.stream import Stream
from clutterlib.readers.sandbox import Call, packed
from clutterlib.scanning.request import Request
from clutterlib.storage.scan_folder import file_stem

ACTOR_COST = 4_000  # windows of work, for each actor that is started


@dataclass(frozen=True)
class Caps:
    """None: as many as the cluster has, or can grow to."""

    workers: int | None = None
    gpus: int | None = None


def scan_files(
    request: Request, *, address: str | None = None, caps: Caps | None = None, progress: Progress = lambda *_: None
) -> Outcome:
    @contextmanager
    def workers() -> Iterator[Callable[[Commission, Schedule], None]]:
        progress("Starting Ray", 0, None)
        with cluster(address):
            room = room_for_scan(caps.workers, caps.gpus) if caps else room_for_scan()
            yield _Run(room.most, bool(room.gpus_each), progress)

    return scan_archive(request, workers)


@dataclass(frozen=True)
class _Run:
    most_workers: int
    on_gpus: bool
    progress: Progress

    def __call__(self, commission: Commission, schedule: Schedule) -> None:
        actors = min(self.most_workers, math.ceil(schedule.total_cost / ACTOR_COST))
        make_worker = packed(partial(Worker, commission, "cuda" if self.on_gpus else "cpu"))
        stream, patience_s = Stream(make_worker, actors, self.on_gpus / WORKERS_A_GPU), commission.request.patience_s
        running, numbers = dict[int, list[Step]](), count()

        def top_up() -> None:
            # One batch is kept waiting for each that runs, so that no actor waits for the driver.
            while len(running) < 2 * actors and (steps := schedule.next_batch(2 * actors)):
                running[number := next(numbers)] = steps
                calls = (Call(s.name, packed(partial(perform, s.name, s.action)), patience_s(s.size)) for s in steps)
                stream.put(number, list(calls))
            what = "the reference" if schedule.of_reference else f"{schedule.finished:,} of {schedule.count:,} done"
            self.progress(f"Scanning: {what}", round(schedule.done_cost), schedule.total_cost)

        top_up()
        with metered(schedule, file_stem(str(commission.request.out))), closing(stream.answers()) as answers:
            for number, values in answers:
                for step, value in zip(running.pop(number), values, strict=True):
                    schedule.done(step, _checked(value))
                top_up()


def _checked(value: object) -> object:
    """A step's value or its recording's failure. Anything else stops the scan."""
    if isinstance(value, Stop):
        raise value.error
    if isinstance(value, Exception) and not isinstance(value, ClutterError):
        raise as_clutter_error(value)
    return value
