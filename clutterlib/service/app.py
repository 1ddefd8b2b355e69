"""The Serve application, and `clutter serve`, which runs it on a cluster of its own.

The application has three deployments. `Gateway` speaks HTTP, `Detectors` holds the models, and `Scans` runs the
archive's scans. A Serve config names `clutterlib.service.app:build`, and may override each deployment's options.
"""

import io
import logging
import math
import signal
import threading
from collections.abc import Callable
from contextlib import ExitStack, redirect_stderr, redirect_stdout, suppress
from typing import Any

import ray
from ray import serve
from ray.serve.exceptions import RayServeException

from clutterlib.detectors.bundle import load_bundle
from clutterlib.errors import ClutterError, UsageError
from clutterlib.listening import address, listen
from clutterlib.pipelines.cluster import cluster, environment
from clutterlib.readers.fork_server import REUSING_MEMORY
from clutterlib.readers.opening import hints_from
from clutterlib.service.archive_scans import Scans
from clutterlib.service.config import TOKEN_VARIABLE, ServiceConfig, is_loopback
from clutterlib.service.gateway import Gateway
from clutterlib.service.replica import Detectors

MOST_REPLICAS = 4  # by default, as each takes some 0.6 GB
SHARE_BESIDE_SCANS = 0.5  # of the GPUs, that replicas may reserve when there is an archive
STREAMS_END_WITHIN_S = 10.0
_LOGGING = {"log_level": "WARNING", "enable_access_log": False}
# The gateway must see a request to refuse it, so Serve holds none back. It mostly waits, so it reserves no CPU.
_LIGHT_DEPLOYMENT: dict[str, Any] = {"max_ongoing_requests": 1000, "ray_actor_options": {"num_cpus": 0}}
_ENVIRONMENT = {
    **REUSING_MEMORY,
    "MALLOC_ARENA_MAX": "1",  # or each thread would keep freed memory of its own
    # No deployment blocks its event loop, so a request needn't change threads on its way in or out.
    "RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD": "0",
    "RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP": "0",
    "RAY_SERVE_FREEZE_GC_ON_STARTUP": "1",
    # At ten times a second, these take a twentieth of a core.
    "RAY_SERVE_CONTROL_LOOP_INTERVAL_S": "0.5",
    "RAY_SERVE_METRICS_EXPORT_INTERVAL_MS": "1000",
    "RAY_task_events_report_interval_ms": "0",  # only a dashboard would show them
}


def build(args: dict[str, Any]) -> serve.Application:
    """Builds the application for `serve run` and `serve deploy`.

    Args:
        args: The fields of `ServiceConfig`, as a Serve config gives them under `args`.

    Returns:
        The application, with one replica of each deployment.

    Example:
        >>> serve.run(build({"archive": "/data/radar", "results": "/data/scans"}))
    """
    return application(ServiceConfig.checked(args))


def application(config: ServiceConfig, replicas: int = 1, gpus_each: float = 0) -> serve.Application:
    """Binds the deployments. None reserves a CPU: a scan may have them all, and its workers give way to requests."""
    detectors = serve.deployment(
        Detectors,
        num_replicas=replicas,
        max_ongoing_requests=2 * config.limits.queue,  # so that a probe never waits behind the queue
        ray_actor_options={"num_cpus": 0, "num_gpus": gpus_each},
        health_check_period_s=2,
        graceful_shutdown_timeout_s=config.limits.seconds,
        graceful_shutdown_wait_loop_s=0.5,
    )
    scans = serve.deployment(Scans, **_LIGHT_DEPLOYMENT).bind(config) if config.archive else None
    return serve.deployment(serve.ingress()(Gateway), **_LIGHT_DEPLOYMENT).bind(config, detectors.bind(config), scans)


def run_service(
    args: dict[str, Any], *, host: str, port: int, replicas: int | None, on_ready: Callable[[str, str | None], None]
) -> None:
    """Serves until SIGINT or SIGTERM. `on_ready` is given the service's URL, and the address for chart plotters."""
    config = ServiceConfig.checked(args)
    if not (config.token() or is_loopback(host)):
        raise UsageError(f"--host {host}: other machines could reach it. Give --token-file, or set {TOKEN_VARIABLE}.")
    for place in config.models.values():
        load_bundle(place)
    hints_from(radar=config.radar, pulse=config.pulse)
    port = _free_port(host, port, "--host or --port")
    if config.nmea_port is not None:
        if config.nmea_port == port:
            raise UsageError(f"--nmea-port {port}: the service itself listens there. Give another.")
        nmea_port = _free_port(config.nmea_host, config.nmea_port, "--nmea-host or --nmea-port")
        config = config.model_copy(update={"nmea_port": nmea_port})
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    with ExitStack() as quiet, environment(_ENVIRONMENT), cluster():
        resources = ray.cluster_resources()
        replicas = replicas or min(int(resources["CPU"]) - 1, MOST_REPLICAS)  # an embedded cluster declares a spare CPU
        config = config.model_copy(update={"stream_workers": replicas})
        share = gpu_share(replicas, int(resources.get("GPU", 0)), has_archive=bool(config.archive))
        logging.getLogger("ray.serve").disabled = True
        serve.start(http_options={"host": host, "port": port}, logging_config=_LOGGING)
        try:
            gateway = serve.run(application(config, replicas, share), logging_config=_LOGGING)
        except (RuntimeError, ray.exceptions.RayError) as error:
            if not stopping.is_set():
                raise ClutterError(f"the service did not start ({str(error).strip().splitlines()[-1]}).") from error
        if not stopping.is_set():
            for_plotters = address(config.nmea_host, config.nmea_port) if config.nmea_port else None
            on_ready(f"http://{address(host, port)}", for_plotters)
            stopping.wait()
            with suppress(TimeoutError, ray.exceptions.RayError, RayServeException):
                gateway.stop_streams.remote().result(timeout_s=STREAMS_END_WITHIN_S)
        for redirect in (redirect_stdout, redirect_stderr):  # Ray reports its own controller's end as a failure
            quiet.enter_context(redirect(io.StringIO()))
        serve.shutdown()


def gpu_share(replicas: int, gpus: int, *, has_archive: bool) -> float:
    """How much of a GPU each replica reserves. A scan's workers can use only what is left."""
    share = (SHARE_BESIDE_SCANS if has_archive else 1) / math.ceil(replicas / gpus) if gpus else 0
    return math.floor(1000 * share) / 1000  # rounded down, so that the shares fit a card


def _free_port(host: str, port: int, options: str) -> int:
    """The port itself if it is free, or any free one for port 0."""
    with listen(host, port, f"Give another {options}.") as listener:
        return int(listener.getsockname()[1])
