"""The sandbox that a process's scans share. It imports little, so that a command can start it before all else."""

from collections.abc import Callable
from typing import Any

from clutterlib.readers.fork_server import ForkServer
from clutterlib.readers.sandbox import Sandbox, packed

IDLE_S = 60.0  # after which a worker that a cluster keeps gives back its sandbox's memory

# Every operator uses these, so torch is imported once, and each child loads the model once for all the stages.
SERVER = ForkServer(f"{__package__}.stage_runner", idle_s=IDLE_S, variable="CLUTTERLIB_FORK_SERVER")
SANDBOX = Sandbox(packed(object), server=SERVER, idle_s=IDLE_S)


def in_sandbox(make_host: bytes, function: Callable[[Any], Any], row: dict[str, Any]) -> Any:
    """Calls `function(host)` in this process's sandbox, for the recording that `row` names."""
    SANDBOX.make_host = make_host
    return SANDBOX.call(row["recording"], function, row["patience_s"])
