"""A Ray Data stream that is fed as it runs: batches of calls go to a pool of actors, and their answers come back.

An actor makes its calls in a sandbox. Ray Data would wait for ever on a call that hangs, and repeat one that crashes.
This module imports no torch, which an actor leaves to its sandbox.
"""

import gc
import threading
import warnings
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import ray
import ray.data
from ray.util.queue import Queue

from clutterlib.pipelines import ray_internals
from clutterlib.readers.sandbox import Call, Sandbox, packed, unpacked

MOST_RESTARTS = 3  # with no batch answered in between
WATCH_S = 2.0


class ScanActor:
    def __init__(self, make_host: bytes) -> None:
        # Ray would end the actor before its node runs out, and never learn which file was the cause.
        self.sandbox = Sandbox(make_host, memory_bytes=ray_internals.memory_bytes() / 2)
        self.sandbox.start()

    def __call__(self, batch: pa.Table) -> pa.Table:
        (row,) = batch.to_pylist()
        return pa.table({"batch": [row["batch"]], "answers": [[*map(self.sandbox.run, unpacked(row["calls"]))]]})


class Stream:
    """Every batch that is put is answered once, though it may run more than once."""

    def __init__(self, make_host: bytes, actors: int, gpus_each: float) -> None:
        self.make_host, self.actors, self.gpus_each = make_host, actors, gpus_each
        self._unanswered: dict[int, bytes] = {}
        self._queue: Any = None

    def put(self, number: int, calls: list[Call]) -> None:
        self._unanswered[number] = packed(calls)
        if self._queue is not None:
            self._send([number])

    def answers(self) -> Generator[tuple[int, list[Any]], None, None]:
        """Each batch's number and values, as they come, until none is left. More may be put meanwhile."""
        failures = 0
        while self._unanswered:
            try:
                with self._running() as tables:
                    for row in (row for table in tables for row in table.to_pylist()):
                        if self._unanswered.pop(row["batch"], None):
                            failures = 0
                            yield row["batch"], [unpacked(answer) for answer in row["answers"]]
                        if not self._unanswered:
                            return
            except ray.exceptions.RayError:  # Ray Data replaces a lost actor, but not what feeds it
                if (failures := failures + 1) > MOST_RESTARTS:
                    raise

    @contextmanager
    def _running(self) -> Iterator[Iterator[pa.Table]]:
        gc.collect()  # the actors of an earlier stream keep their CPUs until their handles are collected
        beside_driver = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
        self._queue = queue = Queue(actor_options={"num_cpus": 0, "label_selector": beside_driver})

        def feed(_: pa.Table) -> Iterator[pa.Table]:
            while True:
                yield queue.get()

        seed = ray.data.from_blocks([pa.table({"feed": [0]})])  # from_arrow would need a free CPU
        seed.context.target_max_block_size = 1  # so that no batch waits for another to fill its block
        seed.context.execution_no_progress_timeout_s = -1  # one step may decide on a day of data
        seed.context.execution_options.preserve_order = False
        whole: dict[str, Any] = {"batch_size": None, "batch_format": "pyarrow"}
        with warnings.catch_warnings(action="ignore"):  # max_retries goes in Ray 2.64, and has no successor yet
            fed = seed.map_batches(feed, num_cpus=0, label_selector=beside_driver, max_retries=0, **whole)
        pool = ray.data.ActorPoolStrategy(size=self.actors, max_tasks_in_flight_per_actor=1)
        answered = fed.map_batches(
            ScanActor,
            fn_constructor_args=(self.make_host,),
            compute=pool,
            num_cpus=1,
            num_gpus=self.gpus_each,
            batch_size=1,  # a row is one of our batches; Ray gives no GPU to a step that names no size
            batch_format="pyarrow",
        )
        tables: Any = iter(answered.iter_batches(prefetch_batches=0, **whole))
        ended = threading.Event()
        watcher = threading.Thread(target=self._resend_after_losses, args=(ended,), daemon=True)
        try:
            self._send(list(self._unanswered))
            watcher.start()
            yield tables
        finally:
            ended.set()
            tables.close()  # stops Ray Data's threads before the cluster goes from under them
            ray.kill(self._queue.actor)

    def _send(self, numbers: list[int]) -> None:
        for number in numbers:
            if calls := self._unanswered.get(number):
                self._queue.actor.put.remote(pa.table({"batch": [number], "calls": [calls]}))

    def _resend_after_losses(self, ended: threading.Event) -> None:
        """A lost node's batches would wait for their own actors, for which there may never be room again."""
        alive = set[str]()
        while not ended.is_set():
            before, alive = alive, {node["NodeID"] for node in ray.nodes() if node["Alive"]}
            if before - alive:
                self._send(list(self._unanswered))
            ended.wait(WATCH_S)
