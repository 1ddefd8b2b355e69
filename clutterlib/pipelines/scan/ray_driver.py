"""The Ray Data driver: each operator runs over a finite dataset of its rows. Ray schedules, retries and scales it."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import pyarrow as pa
import ray.data

from clutterlib.pipelines.capacity import ScanRoom
from clutterlib.pipelines.ray_internals import memory_bytes
from clutterlib.pipelines.scan.operators import Operator
from clutterlib.storage.schemas import Row

TASKS_A_WORKER = 2  # that the rows after a task would still make


def task_rows(rows: int, most: int, workers: int) -> Iterator[range]:
    """The rows of each task. Ray Data leaves a worker idle for up to 0.1 s after a task, so tasks are large.

    They shrink towards the last row, so that the workers end together.
    """
    first = 0
    while first < rows:
        size = max(min(most, (rows - first) // (TASKS_A_WORKER * workers)), 1)
        yield range(first, first + size)
        first += size


@dataclass
class RayDriver:
    make_runner: bytes
    room: ScanRoom
    show_stats: Callable[[str], None] | None  # is given each dataset's `stats()`

    def __post_init__(self) -> None:
        """The workers load Ray Data while its own actors start. Otherwise each would wait for its first task."""
        load = ray.remote(num_cpus=1, max_retries=0)(lambda: bool(import_module("ray.data")))
        for _ in range(self.room.now):
            load.remote()

    @property
    def workers(self) -> int:
        return self.room.most

    def run(self, operator: type[Operator], rows: list[Row], rows_a_task: int) -> Iterator[Row]:
        table = pa.Table.from_pylist(rows)
        # Each block is copied out, as a slice would take the whole table along. `from_arrow` would need a free CPU.
        blocks = [table.take(list(own)) for own in task_rows(len(rows), rows_a_task, self.workers)]
        dataset = ray.data.from_blocks(blocks)
        dataset.context.execution_no_progress_timeout_s = -1  # one row may be a day of data
        dataset.context.execution_options.preserve_order = False
        arguments = self.make_runner, memory_bytes
        # With a larger batch, Ray would join the small blocks.
        options: dict[str, Any] = {"batch_size": 1, "batch_format": "pyarrow", "num_cpus": 1}
        if operator.scores and self.room.gpus_each:
            pool = ray.data.ActorPoolStrategy(
                min_size=1, initial_size=max(min(self.room.now, len(blocks)), 1), max_size=self.workers
            )
            options |= {"fn_constructor_args": arguments, "compute": pool, "num_gpus": self.room.gpus_each}
            results = dataset.map_batches(operator, **options)
        else:
            # Ray gives tasks to the workers that it already has, whose sandboxes have loaded the model.
            results = dataset.map_batches(
                operator(*arguments), compute=ray.data.TaskPoolStrategy(min(self.workers, len(blocks))), **options
            )
        results.set_name(f"scan_{operator.stage}")
        tables: Any = iter(results.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0))
        with closing(tables):  # which stops Ray Data's threads before the cluster goes from under them
            for table in tables:
                yield from table.to_pylist()
        if self.show_stats:
            self.show_stats(results.stats().expandtabs(2))
