"""Joining a Ray cluster, or running one that never reaches outside this machine."""

import logging
import os
import secrets
import signal
import socket
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
import ray
import ray.data

from clutterlib.errors import MachineError, UsageError
from clutterlib.pipelines import ray_internals
from clutterlib.pipelines.ray_errors import as_clutter_error
from clutterlib.pipelines.scan.scan_sandbox import SERVER
from clutterlib.storage.locations import Place, Remote

_ENVIRONMENT = {
    "RAY_BACKEND_LOG_LEVEL": "fatal",  # or Ray's C++ core writes its warnings to the terminal
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or under `uv run` each worker installs the project again
}
# Ray's workers otherwise run at nice 15, where they get a thirtieth of a core that a busy process also wants.
_WORKER_ENVIRONMENT = {"RAY_worker_niceness": "0"}
_EMBEDDED = "CLUTTERLIB_EMBEDDED"
_LOCAL_ENVIRONMENT = {
    **_WORKER_ENVIRONMENT,
    _EMBEDDED: "1",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # else the node's address is found by a socket to 8.8.8.8
    "RAY_USAGE_STATS_ENABLED": "0",
    "GLOO_SOCKET_IFNAME": "lo0" if psutil.MACOS else "lo",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),  # else Ray writes one into the user's HOME
}
_LONGEST_TEMP_ROOT = 20  # characters; Ray's socket paths beneath it must stay within 107


# Otherwise a thread that outlives a cluster would start another, with none of the safeguards here.
ray_internals.disable_implicit_starts()


def ray_storage(folder: Place) -> dict[str, Any]:
    """The arguments that make a Train or Tune run keep its own files in `folder`."""
    if isinstance(folder, Remote):
        return {"storage_path": folder.address, "storage_filesystem": folder.filesystem}
    return {"storage_path": str(folder)}


def is_embedded() -> bool:
    """Whether this process started an embedded cluster, or is one of its workers."""
    return _EMBEDDED in os.environ


def embedded_cpus(min_workers: int) -> int:
    """The CPUs that an embedded cluster declares: one for each worker, and one for the short tasks that feed them."""
    return max(ray_internals.cpu_count(), min_workers) + 1


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Sets environment variables until the block ends, and then puts the whole environment back as it was."""
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def cluster(address: str | None = None, *, min_workers: int = 1) -> Iterator[None]:
    """Joins the cluster at `address`, or else runs an embedded one until the block ends.

    Blocks may be nested. An error of Ray's leaves the block as a `ClutterError`.

    Args:
        address: The head's HOST:PORT, or None for a cluster on this machine that contacts no other.
        min_workers: The fewest workers that an embedded cluster has room for, however few cores there are.

    Example:
        >>> with cluster():
        ...     ray.data.range(10).count()
        10
    """
    with environment(_ENVIRONMENT), ExitStack() as stack:
        if address or not ray.is_initialized():
            stack.enter_context(_joined(address) if address else _embedded(min_workers))
        for name in ("ray.data", "ray.train", "ray.tune"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = False
        context.execution_options.preserve_order = True
        context.print_on_execution_start = False
        context.enable_fallback_to_arrow_object_ext_type = False
        try:
            yield
        except ray.exceptions.RayError as error:
            raise as_clutter_error(error) from error


@contextmanager
def _joined(address: str) -> Iterator[None]:
    try:
        host, _, port = address.removeprefix("ray://").rpartition(":")
        if host:  # Ray itself would keep trying for many minutes
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        _init_quietly(address=address, runtime_env={"env_vars": _WORKER_ENVIRONMENT})
    except (OSError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise UsageError(
            f"{address}: could not join this Ray cluster ({str(error).splitlines()[0]}). "
            "Give the head's HOST:PORT and its token, or leave out --address."
        ) from error
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def _embedded(min_workers: int) -> Iterator[None]:
    root = tempfile.gettempdir()
    folder = tempfile.TemporaryDirectory(
        prefix="cl", dir=root if len(root) <= _LONGEST_TEMP_ROOT else "/tmp", ignore_cleanup_errors=True
    )
    scratch = Path(folder.name)
    others = set(psutil.Process().children(recursive=True))
    forks = scratch / "forks"  # all workers get their sandboxes from this process's server, which imports torch once
    with (
        folder,  # it is removed last, as the server's thread is woken through its socket there
        environment(_LOCAL_ENVIRONMENT | {SERVER.variable: str(forks)}),
        SERVER.shared(forks),
        ray_internals.loopback_only(),
    ):
        try:
            with _uninterrupted():
                _init_quietly(
                    address="local",
                    num_cpus=embedded_cpus(min_workers),
                    include_dashboard=False,
                    _temp_dir=str(scratch),
                )
            yield
        finally:
            with _uninterrupted():
                _stop(others)


def _init_quietly(**options: Any) -> None:
    """Calls `ray.init`, without the line that it writes to standard error or its stack trace on SIGTERM."""
    terminal = os.dup(2)
    on_terminate = signal.getsignal(signal.SIGTERM)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        ray.init(logging_level=logging.CRITICAL, log_to_driver=False, **options)
    except Exception as error:  # Ray raises the base class when its processes are slow to start
        if "timed out during startup" not in str(error):
            raise
        raise MachineError("Ray did not start in time. Run the command again when the machine is less busy.") from error
    finally:
        os.dup2(terminal, 2)
        os.close(terminal)
        if _gets_signals():
            signal.signal(signal.SIGTERM, on_terminate)


def _gets_signals() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Holds Ctrl-C back until the block ends. A cluster that is half started or half stopped crashes or leaks."""
    if not _gets_signals():
        yield
        return
    held: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, _: held.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if held:
        signal.raise_signal(signal.SIGINT)


def _stop(others: set[psutil.Process]) -> None:
    """Ends every process that the cluster started."""
    # Listed first: once the raylet has gone, its workers are no longer our descendants.
    started = set(psutil.Process().children(recursive=True)) - others
    ray.shutdown()
    for process in started:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(started, timeout=2)
