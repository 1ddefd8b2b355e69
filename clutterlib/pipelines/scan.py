"""A scan's steps as Ray tasks. A process that has run one keeps its detector for the next."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import ray
import torch

from clutterlib.archive.request import Request
from clutterlib.archive.schedule import Action, Schedule, Step
from clutterlib.archive.session import Outcome, scan_archive
from clutterlib.archive.worker import Commission, Worker
from clutterlib.errors import ClutterError, UsageError, cannot_write
from clutterlib.output import is_live
from clutterlib.pipelines.capacity import as_clutter_error, possible_nodes
from clutterlib.pipelines.cluster import Progress, cluster
from clutterlib.recordings.formats import as_failure
from clutterlib.recordings.probe import crashed, hung

BEAT_S = 1.0
GRACE_S = 10.0  # beyond a reader's patience, before a silent worker is given up
WORKERS_A_GPU = 4  # as reading and correcting a tile take a core far longer than scoring it takes a GPU
# What a task says: that a step goes on, has a value, is stuck in its reader, or must stop the whole scan.
ALIVE, DONE, STUCK, FATAL = range(4)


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
            yield _Dispatcher(caps or Caps(), address is not None, progress).run

    return scan_archive(request, workers)


def share_out(nodes: list[tuple[int, int]], caps: Caps) -> tuple[int, bool]:
    """How many batches run at once on nodes with these CPUs and GPUs, and whether they run on GPUs."""
    on_gpus = sum(min(cpus, gpus * WORKERS_A_GPU) for cpus, gpus in nodes)
    on_gpus = on_gpus if caps.gpus is None else min(on_gpus, caps.gpus * WORKERS_A_GPU)
    room = on_gpus or sum(cpus for cpus, _ in nodes)
    return min(room, caps.workers or room), bool(on_gpus)


@dataclass
class _Batch:
    steps: list[Step]  # that are still to finish
    heard_at: float = math.inf  # a batch that waits for a place says nothing


class _Dispatcher:
    def __init__(self, caps: Caps, is_joined: bool, progress: Progress) -> None:
        self.caps, self.is_joined, self.progress = caps, is_joined, progress

    def run(self, commission: Commission, schedule: Schedule) -> None:
        self.schedule, self.request = schedule, commission.request
        self.running: dict[Any, _Batch] = {}
        shared, task = ray.put(commission), ray.remote(num_cpus=1, max_retries=0, max_calls=0)(_run_batch)
        (workers, on_gpus), counted_at = self._room(), time.monotonic()
        if not workers:
            raise UsageError("--address: the cluster has no CPU for a worker, and can't add one. Start a worker node.")
        try:
            while not schedule.is_complete:
                if time.monotonic() - counted_at > 5 * BEAT_S:  # nodes come and go
                    (workers, on_gpus), counted_at = self._room(), time.monotonic()
                while len(self.running) < workers and (steps := schedule.next_batch(workers)):
                    orders = [(step.track.task.source.name, step.action, self._patience_s(step)) for step in steps]
                    started = task.options(name="scan", num_gpus=on_gpus / WORKERS_A_GPU).remote(shared, orders)
                    self.running[started] = _Batch(steps)
                self._listen()
                what = "the reference" if schedule.of_reference else f"{schedule.finished:,} of {schedule.count:,} done"
                self.progress(f"Scanning: {what}", round(schedule.done_cost), schedule.total_cost)
        finally:
            for messages, batch in self.running.items():
                if batch.steps and ray.is_initialized():
                    ray.cancel(messages, force=True)

    def _room(self) -> tuple[int, bool]:
        nodes = possible_nodes()
        if not self.is_joined:  # it declares a spare CPU, and may have a GPU that torch was not built for
            nodes = [(cpus - 1, gpus * torch.cuda.is_available()) for cpus, gpus in nodes]
        return share_out(nodes, self.caps)

    def _patience_s(self, step: Step) -> float:
        return self.request.patience_s(step.track.task.size)

    def _listen(self) -> None:
        if not self.running:
            time.sleep(BEAT_S)
            return
        ray.wait(list(self.running), timeout=BEAT_S)
        ready = set(ray.wait(list(self.running), num_returns=len(self.running), timeout=0)[0])
        for messages, batch in list(self.running.items()):
            if messages in ready:
                self._hear(messages, batch)
            elif time.monotonic() - batch.heard_at > (patience_s := self._patience_s(batch.steps[0])) + GRACE_S:
                self._give_up(messages, partial(hung, seconds=patience_s), deaths=2)

    def _hear(self, messages: Any, batch: _Batch) -> None:
        try:
            kind, value = ray.get(next(messages))
        except ray.exceptions.OutOfMemoryError:
            return self._give_up(messages, partial(crashed, how="out of memory"))
        except ray.exceptions.WorkerCrashedError:
            return self._give_up(messages, partial(crashed, how="again each time"))
        except (ray.exceptions.NodeDiedError, ray.exceptions.ObjectLostError, StopIteration):
            return self._give_up(messages, None)
        except ray.exceptions.RayError as error:
            raise as_clutter_error(error) from error
        batch.heard_at = time.monotonic()
        if kind == FATAL:
            raise value
        if kind in (DONE, STUCK):
            self.schedule.done(batch.steps.pop(0), value)
        if kind == STUCK:
            self._give_up(messages, None)
        elif not batch.steps:
            del self.running[messages]

    def _give_up(self, messages: Any, blame: Callable[[str], ClutterError] | None, deaths: int = 1) -> None:
        ray.cancel(messages, force=True)
        self.schedule.lost(self.running.pop(messages).steps, blame, deaths)


_workers: dict[str, Worker] = {}  # this process's, by its scan


def _run_batch(commission: Commission, orders: list[tuple[str, Action, float]]) -> Iterator[tuple[int, Any]]:
    """Steps run on another thread, so that this one can tell the driver when a reader doesn't return."""
    yield ALIVE, None
    out, device = commission.request.out, "cuda" if ray.get_gpu_ids() else "cpu"
    if (key := f"{commission.staging} {device}") not in _workers:
        torch.set_num_threads(1)
        _workers.clear()
        _workers[key] = Worker(commission, device)
    try:
        if not is_live(commission.staging):
            unseen = f"{out}: the node {ray.util.get_node_ip_address()} can't see this folder."
            yield FATAL, UsageError(f"{unseen} Give an --out that all nodes share, such as a bucket.")
            return
        for name, action, patience_s in orders:
            step = _in_thread(partial(action, _workers[key]))
            while not wait([step], BEAT_S).done:
                yield (STUCK, hung(name, patience_s)) if _workers[key].watch.silent_s > patience_s else (ALIVE, None)
            error = step.exception()
            if isinstance(error, OSError) and not isinstance(error, ClutterError):
                raise error
            yield DONE, as_failure(name, error) if error else step.result()
    except OSError as error:
        yield FATAL, cannot_write(out, error)


def _in_thread(work: Callable[[], Any]) -> Future[Any]:
    future: Future[Any] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
