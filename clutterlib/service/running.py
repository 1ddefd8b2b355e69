"""`clutter serve`: the application on a cluster of its own, or on a joined one, until it is told to stop."""

import io
import logging
import math
import signal
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from typing import Any

import ray
from ray import serve

from clutterlib.detectors.bundle import load_bundle
from clutterlib.errors import ClutterError, UsageError
from clutterlib.pipelines.capacity import Node
from clutterlib.pipelines.cluster import cluster
from clutterlib.readers.opening import hints_from
from clutterlib.service.app import application, checked
from clutterlib.service.config import TOKEN_VARIABLE, is_loopback

MOST_REPLICAS = 4  # by default, as each takes some 0.6 GB
SHARE_BESIDE_SCANS = 0.5  # of the GPUs, that replicas may reserve when there is an archive


def run_service(
    args: dict[str, Any], *, host: str, port: int, replicas: int | None, on_ready: Callable[[str], None]
) -> None:
    config = checked(args)
    if not (config.token() or is_loopback(host)):
        raise UsageError(f"--host {host}: other machines could reach it. Give --token-file, or set {TOKEN_VARIABLE}.")
    for place in config.models.values():
        load_bundle(place)
    hints_from(radar=config.radar, pulse=config.pulse)
    port, stopping = _free(host, port), threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    with ExitStack() as quiet, cluster():
        cpus, gpus = Node.of(ray.cluster_resources())
        replicas = replicas or min(cpus - 1, MOST_REPLICAS)
        logs = {"log_level": "WARNING", "enable_access_log": False}
        logging.getLogger("ray.serve").disabled = True
        serve.start(http_options={"host": host, "port": port}, logging_config=logs)
        try:
            share = gpu_share(replicas, int(gpus), has_archive=bool(config.archive))
            serve.run(application(config, replicas, share), logging_config=logs)
        except (RuntimeError, ray.exceptions.RayError) as error:
            if not stopping.is_set():
                raise ClutterError(f"the service did not start ({str(error).strip().splitlines()[-1]}).") from error
        if not stopping.is_set():
            on_ready(f"http://{f'[{host}]' if ':' in host else host}:{port}")
            stopping.wait()
        for redirect in (redirect_stdout, redirect_stderr):  # Ray reports its own controller's end as a failure
            quiet.enter_context(redirect(io.StringIO()))
        serve.shutdown()


def gpu_share(replicas: int, gpus: int, *, has_archive: bool) -> float:
    """How much of a GPU each replica reserves. A scan's workers can use only what is left."""
    if not gpus:
        return 0
    share = (SHARE_BESIDE_SCANS if has_archive else 1) / math.ceil(replicas / gpus)
    return math.floor(1000 * share) / 1000  # rounded down, so that the shares fit a card


def _free(host: str, port: int) -> int:
    """Port 0 stands for any."""
    try:
        with socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as listener:
            return int(listener.getsockname()[1])
    except OSError as error:
        raise UsageError(
            f"{host}:{port}: can't listen there ({error.strerror}). Give another --host or --port."
        ) from error
