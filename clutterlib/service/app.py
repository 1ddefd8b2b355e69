"""The application. A Serve config names `clutterlib.service.app:build`, and may override each deployment."""

from typing import Any

from pydantic import ValidationError
from ray import serve
from ray.serve import Application

from clutterlib.errors import UsageError
from clutterlib.service.config import Config
from clutterlib.service.detectors import Detectors
from clutterlib.service.gateway import Gateway
from clutterlib.service.scans import Scans
from clutterlib.storage.locations import locate
from clutterlib.storage.yaml_files import complaint_about

_WAITING = 1000  # the gateway must see a request to refuse it, so Serve is to hold none back


def checked(args: dict[str, Any]) -> Config:
    """With paths that hold in any process."""
    try:
        config = Config.model_validate(args)
    except ValidationError as error:
        raise UsageError(f"{complaint_about(Config, error)}. Correct the service's settings.") from error
    if config.archive and not locate(config.archive).is_dir():
        raise UsageError(f"{locate(config.archive)}: no such folder. Check the archive's path.")
    return config.absolute()


def build(args: dict[str, Any]) -> Application:
    return application(checked(args))


def application(config: Config, replicas: int = 1, gpus_each: float = 0) -> Application:
    # They mostly wait, and a scan's workers give way to them, so they reserve no CPU.
    light: dict[str, Any] = {"max_ongoing_requests": _WAITING, "ray_actor_options": {"num_cpus": 0}}
    detectors = serve.deployment(
        Detectors,
        num_replicas=replicas,
        max_ongoing_requests=2 * config.limits.queue,  # so that a probe never waits behind the queue
        ray_actor_options={"num_cpus": 0, "num_gpus": gpus_each},
        health_check_period_s=2,
        graceful_shutdown_timeout_s=config.limits.seconds,
        graceful_shutdown_wait_loop_s=0.5,
    )
    scans = serve.deployment(Scans, **light).bind(config) if config.archive else None
    return serve.deployment(serve.ingress()(Gateway), **light).bind(config, detectors.bind(config), scans)
