"""The gateway's stream workers: starting them when they are needed, and sharing the streams among them.

They are processes of their own, so that streams and requests can't wait in each other's queues.
"""

import asyncio
import math
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from clutterlib.service.config import Limits
from clutterlib.service.live.history import StreamInfo
from clutterlib.service.live.wire import Opening
from clutterlib.service.live.worker import StreamWorker
from clutterlib.service.messages import RefusedError

HUNG_AFTER_S = 120.0
SWEEP_CELLS_FOR_ONE = 2  # a cell of video costs less than one of I/Q
CELL_PRF_HZ = 1000.0  # a cell at a higher pulse rate counts for more, as its samples take more memory


@dataclass
class Worker:
    """A `StreamWorker`, as the gateway calls it."""

    actor: Any
    cells: int = 0  # of its streams
    is_lost: bool = False

    async def call(self, method: str, *arguments: Any) -> Any:
        try:
            async with asyncio.timeout(HUNG_AFTER_S):
                return await getattr(self.actor, method).remote(*arguments)
        except (TimeoutError, ray.exceptions.RayActorError, ray.exceptions.OutOfMemoryError):
            self.is_lost = True
            ray.kill(self.actor)  # one that hangs would hold up its other streams
            raise RefusedError(503, "the worker that had this stream was lost. Open the stream again.") from None


class WorkerPool:
    """Up to `size` workers on the gateway's node, which outlasts the nodes that a cluster adds and removes."""

    def __init__(self, size: int, limits: Limits) -> None:
        self.size = size
        self.limits = limits
        self.workers: list[Worker] = []

    @asynccontextmanager
    async def opened(self, info: StreamInfo, opening: Opening, bundle: str) -> AsyncIterator[Worker]:
        """The worker that has opened this stream. One that died while it was idle is found out here, and replaced."""
        cells = math.ceil(info.cells / SWEEP_CELLS_FOR_ONE) if info.sweeps else info.cells
        for tries_left in reversed(range(self.size + 1)):
            with self._place(info.id, cells, info.prf) as worker:
                try:
                    refusal = await worker.call("open", info.id, opening, bundle)
                except RefusedError:
                    if tries_left:
                        continue
                    raise
                if refusal:
                    raise refusal
                yield worker
                return

    @contextmanager
    def _place(self, id: str, cells: int, prf: float) -> Iterator[Worker]:
        """Reserves room for a stream with the least busy worker."""
        cells = round(cells * max(prf / CELL_PRF_HZ, 1))
        limit = self.limits.stream_cells
        self.workers = [worker for worker in self.workers if not worker.is_lost]
        if cells > limit:
            raise RefusedError(413, f"it counts as {cells:,} cells, and the limit is {limit:,}. Send fewer cells.")
        if cells > (free := limit - sum(worker.cells for worker in self.workers)):
            raise RefusedError(429, f"it counts as {cells:,} cells, and other streams leave {free:,}. Try again later.")
        if len(self.workers) < self.size and all(worker.cells for worker in self.workers):
            self.workers.append(Worker(_start_actor()))
        worker = min(self.workers, key=lambda worker: worker.cells)
        worker.cells += cells
        try:
            yield worker
        finally:
            worker.cells -= cells
            if not worker.is_lost:
                worker.actor.forget.remote(id)


def _start_actor() -> Any:
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    return ray.remote(StreamWorker).options(num_cpus=0, scheduling_strategy=here).remote()
