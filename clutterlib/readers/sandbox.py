"""Running code in a process of its own, so that a reader that hangs, crashes or eats memory harms nothing else."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from multiprocessing.reduction import ForkingPickler
from typing import Any

import psutil

from clutterlib.errors import MachineError, RecordingError, TooLargeError

TRIES = 2  # as a process may be killed for a reason that is not its file's

_patience_s = 0.0  # of the call in hand, inside a sandbox; elsewhere 0, which sets no alarm


def packed(value: Any) -> bytes:
    """Calls and answers travel as bytes, so that a process which only passes them on imports nothing for them."""
    return bytes(ForkingPickler.dumps(value))


unpacked = ForkingPickler.loads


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


@dataclass(frozen=True)
class Call:
    recording: str  # which is blamed if the process dies
    function: bytes  # packed; it is given the sandbox's host
    patience_s: float


class Sandbox:
    """`make_host` is a packed function, which each new process calls once."""

    def __init__(self, make_host: bytes, memory_bytes: float = float("inf")) -> None:
        self.make_host, self.memory_bytes = make_host, memory_bytes
        self._child: tuple[psutil.Popen, Connection] | None = None

    def start(self) -> tuple[psutil.Popen, Connection]:
        if not self._child:
            ours, theirs = Pipe()
            with theirs:
                command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve({theirs.fileno()})"]
                environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
                streams = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
                self._child = psutil.Popen(command, pass_fds=[theirs.fileno()], env=environment, **streams), ours
            with suppress(ConnectionError):
                ours.send_bytes(self.make_host)
        return self._child

    def close(self) -> int | None:
        """Returns the process's exit status."""
        child, self._child = self._child, None
        if not child:
            return None
        with child[0], suppress(psutil.NoSuchProcess):
            child[0].kill()
        return int(child[0].wait())

    def run(self, call: Call, abandoned: threading.Event | None = None) -> bytes:
        """The packed value of the call, or the error that its recording is to be given."""
        for _ in range(TRIES):
            process, pipe = self.start()
            try:
                pipe.send(call)
                while not pipe.poll(0.2):
                    if abandoned and abandoned.is_set():
                        self.close()
                        return packed(RecordingError(f"{call.recording}: it is no longer wanted."))
                    if process.memory_info().rss > self.memory_bytes:
                        self.close()
                        cause = f"it ran out of memory, at {self.memory_bytes / 2**30:.1f} GB"
                        remedy = "Use a machine with more, or split the recording."
                        return packed(TooLargeError(f"{call.recording}: {cause}. {remedy}"))
                return pipe.recv_bytes()
            except (EOFError, ConnectionError, psutil.NoSuchProcess):
                status = self.close() or 0
            if status == -signal.SIGALRM:
                cause = f"its reader hung, for {call.patience_s:.0f} s"
                return packed(TooLargeError(f"{call.recording}: {cause}. Check the file, or allow it more time."))
        if status == -signal.SIGKILL:
            cause = "the system killed the process that read it, as it does when memory runs out"
            return packed(MachineError(f"{call.recording}: {cause}. Free some memory, and try again."))
        how = signal.Signals(-status).name if status < 0 else f"exit status {status}"
        return packed(RecordingError(f"{call.recording}: it crashed the process that read it ({how}). Check the file."))


def serve(descriptor: int) -> None:
    """An exception is passed back as the call's value."""
    global _patience_s
    threading.Thread(target=_end_with_parent, daemon=True).start()
    pipe, failure = Connection(descriptor), None
    try:
        host = unpacked(pipe.recv_bytes())()
    except Exception as error:
        failure = RuntimeError(f"it could not start, with {type(error).__name__}: {error}")
    while True:
        call = pipe.recv()
        _patience_s = call.patience_s
        try:
            pipe.send_bytes(packed(failure or unpacked(call.function)(host)))
        except Exception as error:
            pipe.send_bytes(packed(error))


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)
