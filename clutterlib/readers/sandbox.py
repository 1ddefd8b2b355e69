"""Running code in a process of its own, so that a reader that hangs, crashes or eats memory harms nothing else."""

import math
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from multiprocessing.reduction import ForkingPickler
from typing import Any

import psutil

from clutterlib.errors import MachineError, RecordingError, TooLargeError

TRIES = 2  # as a process may be killed for a reason that is not its file's

_patience_s = 0.0  # of the call in hand, inside a sandbox; elsewhere 0, which sets no alarm


def packed(make_host: Callable[[], Any]) -> bytes:
    """A `Sandbox.make_host`. A process that only passes these bytes on imports nothing for them."""
    return bytes(ForkingPickler.dumps(make_host))


@contextmanager
def watched() -> Iterator[None]:
    """Inside a sandbox, an alarm ends the process if this block outlasts the call's patience, wherever it is stuck."""
    if _patience_s:
        signal.setitimer(signal.ITIMER_REAL, _patience_s)
    try:
        yield
    finally:
        if _patience_s:
            signal.setitimer(signal.ITIMER_REAL, 0)


class Sandbox:
    """A child process that keeps one object, its host, and runs calls on it. A new child replaces one that dies.

    Args:
        make_host: A `packed` function that makes the host. It may be replaced between calls.
        memory_bytes: A call fails if the child grows beyond this.
        preload: A module for the child to import as soon as it starts.
        idle_s: The child ends if no call comes for this long.
    """

    def __init__(
        self, make_host: bytes, *, memory_bytes: float = math.inf, preload: str = __name__, idle_s: float | None = None
    ) -> None:
        self.make_host = make_host
        self.memory_bytes = memory_bytes
        self._options = preload, idle_s
        self._child: tuple[psutil.Popen, Connection] | None = None
        self._sent_host = b""  # the `make_host` that the child has

    def start(self) -> tuple[psutil.Popen, Connection]:
        if self._child and self._child[0].poll() is not None:
            self.close()
        if not self._child:
            ours, theirs = Pipe()
            with theirs:
                code = f"from {__name__} import serve; serve{theirs.fileno(), *self._options}"
                environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
                streams = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
                command = [sys.executable, "-P", "-c", code]
                self._child = psutil.Popen(command, pass_fds=[theirs.fileno()], env=environment, **streams), ours
            self._sent_host = b""
        return self._child

    def close(self) -> int:
        """Ends the child, and returns its exit status."""
        if not (child := self._child):
            return 0
        self._child = None
        with child[0], suppress(psutil.NoSuchProcess):
            child[0].kill()
        return int(child[0].wait())

    def call(
        self, name: str, function: Callable[[Any], Any], patience_s: float, abandoned: threading.Event | None = None
    ) -> Any:
        """Returns `function(host)`, or raises what that raised. If the child dies, the recording `name` is blamed."""
        for _ in range(TRIES):
            process, pipe = self.start()
            try:
                pipe.send((None if self.make_host == self._sent_host else self.make_host, function, patience_s))
                self._sent_host = self.make_host
                while not pipe.poll(0.2):
                    self._check(name, process, abandoned)
                answer = pipe.recv()
            except (EOFError, ConnectionError, psutil.NoSuchProcess):
                if (status := self.close()) == -signal.SIGALRM:
                    cause = f"its reader hung, for {patience_s:.0f} s"
                    raise TooLargeError(f"{name}: {cause}. Check the file, or allow it more time.") from None
                continue
            if isinstance(answer, Exception):
                raise answer
            return answer
        if status == -signal.SIGKILL:
            cause = "the system killed the process that read it, as it does when memory runs out"
            raise MachineError(f"{name}: {cause}. Free some memory, and try again.")
        how = signal.Signals(-status).name if status < 0 else f"exit status {status}"
        raise RecordingError(f"{name}: it crashed the process that read it ({how}). Check the file.")

    def _check(self, name: str, process: psutil.Popen, abandoned: threading.Event | None) -> None:
        if abandoned and abandoned.is_set():
            self.close()
            raise RecordingError(f"{name}: it is no longer wanted.")
        if process.memory_info().rss > self.memory_bytes:
            self.close()
            cause = f"it ran out of memory, at {self.memory_bytes / 2**30:.1f} GB"
            raise TooLargeError(f"{name}: {cause}. Use a machine with more, or split the recording.")


def serve(descriptor: int, preload: str, idle_s: float | None) -> None:
    """The child's loop. An exception is passed back in place of the call's value."""
    global _patience_s
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with suppress(Exception):  # the call that needs the module meets the error again, and reports it
        import_module(preload)
    pipe = Connection(descriptor)
    make_host = host = None
    while pipe.poll(idle_s):
        try:
            new_host, function, _patience_s = pipe.recv()
            if new_host:
                make_host, host = new_host, None
            host = host or ForkingPickler.loads(make_host or b"")()
            pipe.send(function(host))
        except Exception as error:
            pipe.send(error)


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)
