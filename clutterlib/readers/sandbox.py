"""Running code in a process of its own, so that a reader that hangs, crashes or eats memory harms nothing else."""

import math
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.reduction import ForkingPickler
from typing import Any

import psutil

from clutterlib.errors import MachineError, RecordingError, TooLargeError
from clutterlib.readers.fork_server import Child, ForkServer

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
    """Child processes that each keep one object, the host, and run calls on it. A new child replaces one that dies.

    There are as many children as there have been calls at once, from different threads.

    Args:
        make_host: A `packed` function that makes the host. It may be replaced between calls.
        memory_bytes: A call fails if its child grows beyond this.
        server: Where the children come from.
        idle_s: A child ends if no call comes for this long.
    """

    def __init__(
        self,
        make_host: bytes,
        *,
        memory_bytes: float = math.inf,
        server: ForkServer | None = None,
        idle_s: float | None = None,
    ) -> None:
        self.make_host = make_host
        self.memory_bytes = memory_bytes
        self.server = server or ForkServer(__name__)
        self.idle_s = idle_s
        self._idle = list[tuple[Child, bytes]]()  # each with the `make_host` that it has; the warmest last
        self._closed = threading.Event()

    def close(self) -> None:
        """Ends the children, and so the calls in hand. A later call gets a new child."""
        self._closed.set()
        self._closed = threading.Event()
        while taken := self._take_idle():
            taken[0].end()

    def call(
        self, name: str, function: Callable[[Any], Any], patience_s: float, abandoned: threading.Event | None = None
    ) -> Any:
        """Returns `function(host)`, or raises what that raised. If the child dies, the recording `name` is blamed."""
        make_host = self.make_host
        closed = self._closed
        for _ in range(TRIES):
            child = None
            try:
                child, has_host = self._take_idle() or (self.server.fork(partial(serve, self.idle_s)), b"")
                child.pipe.send((None if make_host == has_host else make_host, function, patience_s))
                while not child.pipe.poll(0.2):
                    self._check(name, child, closed.is_set() or bool(abandoned and abandoned.is_set()))
                answer = child.pipe.recv()
            except (EOFError, ConnectionError, psutil.NoSuchProcess):
                if (status := child.end() if child else -signal.SIGKILL) == -signal.SIGALRM:
                    cause = f"its reader hung, for {patience_s:.0f} s"
                    raise TooLargeError(f"{name}: {cause}. Check the file, or allow it more time.") from None
                if closed.is_set():  # another try would start a server that nothing ends
                    raise _unwanted(name) from None
                continue
            except BaseException:
                if child:
                    child.end()
                raise
            self._idle.append((child, make_host))
            if isinstance(answer, Exception):
                raise answer
            return answer
        if status == -signal.SIGKILL:
            cause = "the system killed the process that read it, as it does when memory runs out"
            raise MachineError(f"{name}: {cause}. Free some memory, and try again.")
        how = signal.Signals(-status).name if status < 0 else f"exit status {status}"
        raise RecordingError(f"{name}: it crashed the process that read it ({how}). Check the file.")

    def _take_idle(self) -> tuple[Child, bytes] | None:
        with suppress(IndexError):
            while (taken := self._idle.pop())[0].pipe.poll():  # only a child that has ended has anything to say
                taken[0].end()
            return taken
        return None

    def _check(self, name: str, child: Child, is_abandoned: bool) -> None:
        if is_abandoned:
            raise _unwanted(name)
        if child.process.memory_info().rss > self.memory_bytes:
            cause = f"it ran out of memory, at {self.memory_bytes / 2**30:.1f} GB"
            raise TooLargeError(f"{name}: {cause}. Use a machine with more, or split the recording.")


def _unwanted(name: str) -> RecordingError:
    return RecordingError(f"{name}: it is no longer wanted.")


def serve(idle_s: float | None, pipe: Connection) -> None:
    """The child's loop. An exception is passed back in place of the call's value."""
    global _patience_s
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
