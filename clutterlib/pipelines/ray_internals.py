"""The only file that uses Ray's private API. Check each use here when Ray's pinned version changes.

It imports no torch, so any worker can load it quickly.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import ray
import yaml
from ray._common.utils import get_system_memory
from ray._private import accelerators, auto_init_hook, node, ray_constants, state, utils
from ray._private.authentication.http_token_authentication import get_auth_headers_if_auth_enabled

_HEAD_RESOURCE = "node:__internal_head__"


class AutoscalerLimits(NamedTuple):
    """The worker nodes that a cluster's autoscaler may run."""

    nodes: list[dict[str, float]]  # the resources of each, for every node type at its own limit
    max_workers: int  # of all types together


def memory_bytes() -> int:
    """This machine's memory, or its container's limit if that is lower."""
    return int(get_system_memory())


def cpu_count() -> int:
    """This machine's cores, or its container's limit if that is lower."""
    return int(utils.get_num_cpus())


def gpu_count() -> int:
    """The GPUs that Ray finds on this machine, whether or not torch can use them."""
    manager = accelerators.get_accelerator_manager_for_resource("GPU")
    return manager.get_current_node_num_accelerators() if manager else 0


def free_resources() -> dict[str, dict[str, float]]:
    """The resources that nothing has reserved, by node id."""
    return dict(state.available_resources_per_node())


def token_headers() -> dict[str, str]:
    """The HTTP headers that a node's metrics port asks for."""
    return get_auth_headers_if_auth_enabled({})


def job_runtime_env() -> dict[str, Any]:
    """Makes `python` in a submitted job the one that runs Ray, whether or not its environment was activated.

    The documented key, `worker_process_setup_hook`, does not reach the process that starts the job's shell.
    """
    return {"env_vars": {ray_constants.WORKER_PROCESS_SETUP_HOOK_ENV_VAR: f"{__name__}.put_python_first"}}


def put_python_first() -> None:
    """The hook that `job_runtime_env` names."""
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])


def is_head(entry: dict[str, Any]) -> bool:
    """Whether this entry of `ray.nodes()` is the cluster's head."""
    return _HEAD_RESOURCE in entry["Resources"]


def autoscaler_limits() -> AutoscalerLimits | None:
    """The joined cluster's limits, which hold no node if it is fixed. None if it may grow by an unknown amount.

    Ray has a call for this, `get_cluster_config`, but neither version of its autoscaler fills in the reply. So a task
    on the head reads the file that the autoscaler itself was started with.
    """
    task = ray.remote(num_cpus=0, resources={_HEAD_RESOURCE: 0.001})(_limits_on_head)
    return ray.get(task.remote())


def _limits_on_head() -> AutoscalerLimits | None:
    session = ray.get_runtime_context().get_session_name()
    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or []
        options = dict(word.partition("=")[::2] for word in words)
        if session in options.get("--logs-dir", "") and any(word.endswith("/monitor.py") for word in words):
            file = options.get("--autoscaling-config")
            return _limits_in(process.cwd() / Path(file).expanduser()) if file else AutoscalerLimits([], 0)
    return None  # the autoscaler runs elsewhere, as KubeRay's does


def _limits_in(file: Path) -> AutoscalerLimits | None:
    config = yaml.safe_load(file.read_bytes())
    types = config.get("available_node_types", {})
    total = config.get("max_workers")
    if total is None or not types or not all("CPU" in kind.get("resources", {}) for kind in types.values()):
        return None  # the provider's defaults apply, or a node's size is found when it starts
    counts = {name: kind.get("max_workers", total * (name != config["head_node_type"])) for name, kind in types.items()}
    return AutoscalerLimits([types[name]["resources"] for name in types for _ in range(counts[name])], total)


def disable_implicit_starts() -> None:
    """Stops Ray from starting a cluster when none is running, and from repeating `uv run` in each worker.

    Ray reads the variables that turn these off only when it is first imported, which a caller may have done already.
    """
    auto_init_hook.enable_auto_connect = False
    ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False


@contextmanager
def loopback_only() -> Iterator[None]:
    """Keeps a cluster that is started in this block from contacting any other machine, and from starting idle parts.

    By default Ray finds the node's address by opening a socket to 8.8.8.8. Its usage module also asks cloud metadata
    addresses where it runs, even when it is switched off. That module is all that the dashboard's process holds when
    there is no dashboard, so the process is left out. So are the autoscaler, and the monitor that forwards logs.
    """
    changes: dict[tuple[object, str], object] = {
        (ray_constants, "ENABLE_RAY_CLUSTER"): False,
        (node.Node, "start_api_server"): _declare_no_dashboard,
        (node.Node, "start_monitor"): lambda _: None,
        (node.Node, "start_log_monitor"): lambda _: None,
    }
    before = {place: getattr(*place) for place in changes}
    try:
        for place, value in changes.items():
            setattr(*place, value)
        yield
    finally:
        for place, value in before.items():
            setattr(*place, value)


def _declare_no_dashboard(head: node.Node, **_: object) -> None:
    """Ray Train waits until there is an address, and goes on if it is refused there. Nothing can listen on port 0."""
    key = ray_constants.DASHBOARD_ADDRESS.encode()
    head.get_gcs_client().internal_kv_put(key, b"127.0.0.1:0", True, ray_constants.KV_NAMESPACE_DASHBOARD)
