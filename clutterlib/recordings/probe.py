"""Opening recordings in a process of their own, so that one which hangs or crashes its reader harms nothing."""

import math
import signal
import subprocess
import sys
from dataclasses import dataclass, replace
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any, NoReturn

from clutterlib.errors import ClutterError, RecordingError
from clutterlib.recordings.formats import Source, as_failure
from clutterlib.recordings.recording import Hints, Recording
from clutterlib.recordings.versions import Version, version_of


@dataclass(frozen=True)
class Header:
    recording: Recording  # without its samples
    version: Version


def hung(name: str, seconds: float) -> RecordingError:
    return RecordingError(f"{name}: its reader hung, for {seconds:.0f} s. Check the file, or raise --timeout.")


def crashed(name: str, how: str) -> RecordingError:
    return RecordingError(f"{name}: it crashed the process that read it ({how}). Check the file.")


class Probe:
    def __init__(self, hints: Hints) -> None:
        self.hints = hints
        self._child: tuple[subprocess.Popen[bytes], Connection] | None = None

    def __enter__(self) -> "Probe":
        return self

    def __exit__(self, *_: object) -> None:
        if self._child:
            self._child[0].kill()
            self._child[0].wait()

    def open(self, source: Source, patience_s: float) -> Header | ClutterError:
        process, pipe = self._child = self._child or _start()
        try:
            pipe.send((source, self.hints, patience_s))
            answer: Header | ClutterError = pipe.recv()
            return answer
        except (EOFError, ConnectionError):
            self._child, status = None, process.wait()
        if status == -signal.SIGALRM:
            return hung(source.name, patience_s)
        return crashed(source.name, signal.Signals(-status).name if status < 0 else f"exit status {status}")


def _start() -> tuple[subprocess.Popen[bytes], Connection]:
    ours, theirs = Pipe()
    with theirs:
        command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve({theirs.fileno()})"]
        quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        return subprocess.Popen(command, pass_fds=[theirs.fileno()], **quiet), ours


def serve(descriptor: int) -> None:
    pipe = Connection(descriptor)
    while True:
        source, hints, patience_s = pipe.recv()
        signal.alarm(math.ceil(patience_s))  # which ends the process, wherever a reader is stuck
        try:
            recording = source.open(hints)
            hollow = replace(recording, read_parts=_no_samples, read_azimuth=None)
            pipe.send(Header(hollow, version_of(source, recording)))
        except Exception as error:
            pipe.send(as_failure(source.name, error))
        signal.alarm(0)


def _no_samples(*_: object) -> NoReturn:
    raise NotImplementedError("a header holds no samples")
