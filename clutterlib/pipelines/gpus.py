"""Which of a cluster's GPUs can be used. Ray counts any that a node declares, such as Apple's or one with no driver."""

import logging
from functools import cache

import ray

from clutterlib.detectors.network import best_device
from clutterlib.pipelines.ray_internals import free_resources


def own_device() -> str:
    """The torch device of this task or actor: the GPU that Ray gave it if torch can use it, or else the CPU."""
    return best_device() if ray.is_initialized() and ray.get_gpu_ids() else "cpu"


def free_gpus() -> dict[str, float]:
    """By node id, the GPUs that torch can use and that nothing has reserved, such as the service's replicas."""
    unusable = nodes_with_unusable_gpus()
    return {node: resources.get("GPU", 0) for node, resources in free_resources().items() if node not in unusable}


def nodes_with_unusable_gpus() -> frozenset[str]:
    """The ids of the live nodes that declare a GPU that torch can't use."""
    declaring = (node["NodeID"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("GPU"))
    return _tried_on(frozenset(declaring))


@cache
def _tried_on(nodes: frozenset[str]) -> frozenset[str]:
    # It reserves nothing, so that it never waits. Its process ends with it, which frees the GPU's memory.
    task = ray.remote(num_cpus=0, max_calls=1, max_retries=0)(best_device)
    devices = {node: task.options(label_selector={"ray.io/node-id": node}).remote() for node in nodes}
    unusable = frozenset(node for node, device in devices.items() if not _is_gpu(device))
    if unusable:
        hosts = sorted({node["NodeManagerHostname"] for node in ray.nodes() if node["NodeID"] in unusable})
        logging.getLogger(__name__).warning(
            "note: torch can't use the GPU of %s, so CPUs do its work.", ", ".join(hosts)
        )
    return unusable


def _is_gpu(device: ray.ObjectRef) -> bool:
    try:
        return bool(ray.get(device) == "cuda")
    except ray.exceptions.RayError:  # a broken driver can crash the process that asks
        return False
