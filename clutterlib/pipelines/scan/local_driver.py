"""The driver of a small scan: it runs the operators on this machine's cores, without Ray."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass

from joblib import cpu_count

from clutterlib.pipelines.scan.operators import Operator
from clutterlib.storage.schemas import Row

MOST_WORKERS = 4  # as each has its own copy of the model, and perhaps a share of the one GPU


def local_workers(most_cores: int | None) -> tuple[int, int]:
    """How many workers a small scan has, and the threads of each."""
    cores = min(cpu_count(), most_cores or cpu_count())
    workers = min(cores, MOST_WORKERS)
    return workers, cores // workers


@dataclass
class LocalDriver:
    """A worker is a thread that waits for a child of the sandbox."""

    make_runner: bytes
    workers: int

    def run(self, operator: type[Operator], rows: list[Row], rows_a_task: int) -> Iterator[Row]:
        process = operator(self.make_runner).process
        if self.workers == 1:
            yield from map(process, rows)
            return
        pool = ThreadPoolExecutor(self.workers)
        try:
            yield from (result.result() for result in as_completed([pool.submit(process, row) for row in rows]))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # closing the sandbox ends the rows in hand
