"""The only file that uses Ray's private API. Check each use here when Ray's pinned version changes.

It imports no torch, so any worker can load it quickly.
"""

import os
import site
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import ray
import yaml
from ray._common.utils import get_system_memory
from ray._private import accelerators, auto_init_hook, ray_constants, services, state, utils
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


def is_head(node: dict[str, Any]) -> bool:
    """Whether this entry of `ray.nodes()` is the cluster's head."""
    return _HEAD_RESOURCE in node["Resources"]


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
def loopback_only(scratch: Path) -> Iterator[None]:
    """Keeps a cluster that is started in this block from contacting any other machine.

    By default Ray finds the node's address by opening a socket to 8.8.8.8. Its usage module also asks cloud metadata
    addresses where it runs, even when it is switched off. Only a launcher's file in HOME stops that, so the module's
    process is given `scratch` as its HOME, with such a file in it.
    """
    (scratch / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n", encoding="utf-8")
    private_home = {"HOME": str(scratch), "PYTHONUSERBASE": site.getuserbase()}
    start_process = services.start_ray_process
    multi_node = ray_constants.ENABLE_RAY_CLUSTER

    def start_privately(command: list[str], process_type: str, *args: Any, **options: Any) -> Any:
        if process_type == ray_constants.PROCESS_TYPE_DASHBOARD:
            options["env_updates"] = (options.get("env_updates") or {}) | private_home
        return start_process(command, process_type, *args, **options)

    services.start_ray_process = start_privately
    ray_constants.ENABLE_RAY_CLUSTER = False
    try:
        yield
    finally:
        services.start_ray_process = start_process
        ray_constants.ENABLE_RAY_CLUSTER = multi_node
