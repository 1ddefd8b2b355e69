"""What a cluster has, what its autoscaler may add, and how many workers of a scan or a fit have room in it.

Ray itself waits for ever for a worker that has no room, so a job that can never run is refused here.
"""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import ray

from clutterlib.errors import UsageError
from clutterlib.pipelines import ray_internals
from clutterlib.pipelines.cluster import cluster, embedded_cpus, is_embedded
from clutterlib.pipelines.gpus import free_gpus, nodes_with_unusable_gpus
from clutterlib.training.jobs.job import Compute

DATA_CPUS = 1  # kept free for the tasks that make examples
FEWEST_WORKERS = 2  # that an embedded cluster takes, even on one core
WORKERS_A_GPU = 4  # of a scan, as reading and correcting a tile take a core far longer than scoring it takes a GPU
MOST_SCAN_WORKERS = 1024  # on a cluster whose autoscaler's limits can't be read


class Node(NamedTuple):
    """The CPUs and GPUs of one machine."""

    cpus: int
    gpus: float

    @classmethod
    def of(cls, resources: dict[str, float]) -> "Node":
        return cls(int(resources.get("CPU", 0)), resources.get("GPU", 0))


class ScanRoom(NamedTuple):
    """How many of a scan's workers, of one CPU each, a cluster has room for."""

    now: int  # on the nodes that are up; 0 if the autoscaler has yet to start one
    most: int  # once the autoscaler has started all that it may; at least 1
    gpus_each: float  # 0 if the scan is to run on CPUs


def room_for_scan(workers: int | None = None, gpus: int | None = None) -> ScanRoom:
    """Sizes a scan for the cluster that this process has joined.

    The scan takes GPUs if some are free or the autoscaler may add some. Otherwise it takes CPUs, and does not wait
    for a GPU that something else holds.

    Args:
        workers: The most workers that the scan may have, or None for no cap.
        gpus: The most GPUs that it may use, or None for no cap.

    Raises:
        UsageError: If the cluster has no CPU and can't add one.
    """
    free = {} if gpus == 0 else free_gpus()
    spare_cpus = int(is_embedded())
    live = [Node(node.cpus - spare_cpus, free.get(name, 0)) for name, node in _live_nodes().items()]
    # Where the autoscaler's limits are unknown, it is taken to have GPUs only if they are asked for or in sight.
    guess = Node(MOST_SCAN_WORKERS, gpus or (MOST_SCAN_WORKERS if any(free.values()) else 0))
    return share_out(live, _addable_nodes(gpus_first=gpus != 0, if_unknown=[guess]), workers, gpus)


def share_out(live: list[Node], addable: list[Node], workers: int | None = None, gpus: int | None = None) -> ScanRoom:
    """The room for a scan on these nodes, within the caps of `room_for_scan`."""
    largest = live + addable
    on_gpus = gpus != 0 and any(node.cpus and node.gpus * WORKERS_A_GPU >= 1 for node in largest)

    def room(nodes: list[Node]) -> int:
        places = sum(min(node.cpus, int(node.gpus * WORKERS_A_GPU)) if on_gpus else node.cpus for node in nodes)
        return min(places, workers or places, gpus * WORKERS_A_GPU if gpus and on_gpus else places)

    if not room(largest):
        raise UsageError("--address: the cluster has no CPU for a worker, and can't add one. Start a worker node.")
    return ScanRoom(room(live), room(largest), on_gpus / WORKERS_A_GPU)


def fits_at_once(compute: Compute, nodes: list[Node], what: str) -> int:
    """How many fits may run at once on these nodes. If too few can, the error shows the sum."""
    cpus, gpus = (int(sum(counts)) for counts in zip(*nodes, strict=True))
    asked = compute.concurrent or 1
    workers = asked * compute.workers
    together = f"{asked} {what}{'s' * (asked > 1)} at once × {compute.workers} worker{'s' * (compute.workers > 1)}"
    remedy = "Lower compute.workers, compute.threads or compute.concurrent, or join a larger cluster with --address."
    if compute.gpu and workers > gpus:
        raise UsageError(
            f"compute: {together} × 1 GPU = {workers} GPUs, and the cluster has {gpus}. "
            "Lower compute.workers or compute.concurrent, set compute.gpu to false, or join another with --address."
        )
    if (needed := workers * compute.threads + DATA_CPUS) > cpus:
        raise UsageError(
            f"compute: {together} × {compute.threads} CPU + {DATA_CPUS} for data = {needed} CPUs, "
            f"and the cluster has {cpus}. {remedy}"
        )
    places = sum(min(own // compute.threads, int(cards) if compute.gpu else own) for own, cards in nodes)
    if workers > places:
        raise UsageError(
            f"compute: {together} = {workers} workers of {compute.threads} CPUs, each on one node, "
            f"and the nodes have room for {places}. {remedy}"
        )
    return compute.concurrent or min((cpus - DATA_CPUS) // compute.threads, places) // compute.workers


def gets_gpus(asked: bool) -> bool:
    """Whether a fit that has asked for GPUs runs on them. Its workers may land on any node, so all must be usable."""
    return asked and not nodes_with_unusable_gpus()


def check_embedded(compute: Compute, address: str | None, what: str) -> None:
    """Refuses a job that is too large for this machine, before Ray starts. A joined cluster is checked later."""
    if not address:
        fits_at_once(compute, [Node(embedded_cpus(FEWEST_WORKERS), ray_internals.gpu_count())], what)


@contextmanager
def training_cluster(compute: Compute, address: str | None, what: str) -> Iterator[int]:
    """Starts or joins a cluster, and yields how many fits may run at once when it has grown to its limits."""
    with cluster(address, min_workers=FEWEST_WORKERS):
        live = list(_live_nodes().values())
        just_enough = [Node(compute.threads + DATA_CPUS, 1)] * (compute.concurrent or 1) * compute.workers
        largest = live + _addable_nodes(gpus_first=compute.gpu, if_unknown=just_enough)
        if compute.gpu and not any(node.gpus for node in live):
            fits_at_once(compute, largest, what)
            # Asking for a GPU makes the autoscaler start a node, whose GPU can then be tried.
            ray.get(ray.remote(num_cpus=0, num_gpus=0.001)(lambda: None).remote())
        yield fits_at_once(compute.model_copy(update={"gpu": gets_gpus(compute.gpu)}), largest, what)


def _live_nodes() -> dict[str, Node]:
    """The nodes that are up, by id."""
    return {node["NodeID"]: Node.of(node["Resources"]) for node in ray.nodes() if node["Alive"]}


def _addable_nodes(gpus_first: bool, if_unknown: list[Node]) -> list[Node]:
    """The nodes that the autoscaler may still start. If it may start only some, these are the largest."""
    limits = ray_internals.AutoscalerLimits([], 0) if is_embedded() else ray_internals.autoscaler_limits()
    workers = [Node.of(node["Resources"]) for node in ray.nodes() if node["Alive"] and not ray_internals.is_head(node)]
    addable = if_unknown
    if limits is not None:
        missing = Counter(map(Node.of, limits.nodes)) - Counter(workers)
        ranked = sorted(missing.elements(), key=lambda node: (gpus_first * node.gpus, node.cpus), reverse=True)
        addable = ranked[: max(limits.max_workers - len(workers), 0)]
    if addable and not workers:
        logging.getLogger(__name__).warning("note: no worker node is up yet, so this may wait for the autoscaler.")
    return addable
