"""Whether a job fits its cluster. Ray itself would wait for ever for a worker that has no place."""

from collections.abc import Iterator
from contextlib import contextmanager

import ray

from clutterlib.errors import UsageError
from clutterlib.pipelines.cluster import cluster, embedded_cpus
from clutterlib.pipelines.gpus import nodes_with_unusable_gpus
from clutterlib.pipelines.ray_internals import gpu_count
from clutterlib.training.jobs.job import Compute

DATA_CPUS = 1  # kept free for the tasks that make examples
FEWEST_WORKERS = 2  # that an embedded cluster takes, even on one core


def possible_nodes(gpus: dict[str, float] | None = None) -> list[tuple[int, float]]:
    """The CPUs and GPUs of each node that is up.

    `gpus`, by node id, takes the place of what the nodes that are up declare.
    """
    live = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
    nodes = [held if gpus is None else held | {"GPU": gpus.get(node, 0)} for node, held in live.items()]
    return [(int(node.get("CPU", 0)), node.get("GPU", 0)) for node in nodes]


def fits_at_once(compute: Compute, nodes: list[tuple[int, float]], what: str) -> int:
    """How many fits may run at once on nodes with these CPUs and GPUs. Refuses, with the sum, if too few can."""
    cpus, gpus = (int(sum(counts)) for counts in zip(*nodes, strict=True))
    asked, workers, threads = compute.concurrent or 1, compute.workers, compute.threads
    together = f"{asked} {what}{'s' * (asked > 1)} at once × {workers} worker{'s' * (workers > 1)}"
    remedy = "Lower compute.workers, compute.threads or compute.concurrent, or join a larger cluster with --address."
    if compute.gpu and asked * workers > gpus:
        raise UsageError(
            f"compute: {together} × 1 GPU = {asked * workers} GPUs, and the cluster has {gpus}. "
            "Lower compute.workers or compute.concurrent, set compute.gpu to false, or join another with --address."
        )
    if (needed := asked * workers * threads + DATA_CPUS) > cpus:
        raise UsageError(
            f"compute: {together} × {threads} CPU + {DATA_CPUS} for data = {needed} CPUs, "
            f"and the cluster has {cpus}. {remedy}"
        )
    places = sum(min(own // threads, int(cards)) if compute.gpu else own // threads for own, cards in nodes)
    if asked * workers > places:
        raise UsageError(
            f"compute: {together} = {asked * workers} workers of {threads} CPUs, each on one node, "
            f"and the nodes have room for {places}. {remedy}"
        )
    return compute.concurrent or min((cpus - DATA_CPUS) // threads, places) // workers


def gets_gpus(asked: bool) -> bool:
    """Whether a fit that has `asked` for GPUs runs on them. Its workers may land on any node, so all must be sound."""
    return asked and not nodes_with_unusable_gpus()


def check_embedded(compute: Compute, address: str | None, what: str) -> None:
    """Before anything starts. A cluster that is joined is checked as soon as it answers."""
    if not address:
        fits_at_once(compute, [(embedded_cpus(FEWEST_WORKERS), gpu_count())], what)


@contextmanager
def training_cluster(compute: Compute, address: str | None, what: str) -> Iterator[int]:
    """Yields how many fits may run at once."""
    with cluster(address, min_workers=FEWEST_WORKERS):
        compute = compute.model_copy(update={"gpu": gets_gpus(compute.gpu)})
        yield fits_at_once(compute, possible_nodes(), what)
