"""A process that imports a module once, and then forks a child whenever it is asked for one.

A new interpreter takes seconds to import torch, and a fork takes milliseconds. The server computes nothing, so it has
none of the threads that make a fork unsafe. The one in `multiprocessing` serves only its own family of processes, and
runs the main script again in each child.
"""

import atexit
import gc
import os
import selectors
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path

import psutil

# glibc keeps this much freed memory for the next large array, which would otherwise get each page from the kernel.
REUSING_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**27)}
# Libraries read these as they load. A child is one of several, so it starts with one thread.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_MESSAGE_BYTES = 32


class Child:
    """A forked process, and the pipe to it. The server ends it if this process ends first."""

    def __init__(self, control: socket.socket) -> None:
        self._control = control
        pid, descriptors, _, _ = socket.recv_fds(control, _MESSAGE_BYTES, 1)
        if not descriptors:
            raise ConnectionError("the fork server has ended")
        os.set_inheritable(descriptors[0], False)
        self.pipe = Connection(descriptors[0])
        self.process = psutil.Process(int(pid))

    def end(self) -> int:
        """Kills it if it still runs, and returns its exit status."""
        with self._control, self.pipe:
            with suppress(OSError, ValueError):
                self._control.shutdown(socket.SHUT_WR)
                return int(self._control.recv(_MESSAGE_BYTES))
            with suppress(psutil.NoSuchProcess):  # the server has gone
                self.process.kill()
            return -signal.SIGKILL


class ForkServer:
    """It starts when it is first needed, and ends with this process.

    Args:
        preload: The module that it imports.
        idle_s: It ends once it has had no living child for this long.
        variable: An environment variable. If that names the socket of another process's server, children come from it.
    """

    def __init__(self, preload: str = __name__, *, idle_s: float | None = None, variable: str = "") -> None:
        self._options = preload, idle_s
        self.variable = variable
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._lock = threading.RLock()
        atexit.register(self.close)

    def prepare(self) -> None:
        """Has the server begin its imports, and doesn't wait for them."""
        self._connect().close()

    def fork(self, target: Callable[[Connection], None]) -> Child:
        """A child that runs `target(pipe)`, with this process's environment, folder and import path."""
        asked = self._running
        try:
            child = Child(self._connect())
        except ConnectionError:  # a server that is dying closes its sockets before it can be seen to have ended
            with self._lock:
                if self._running is asked:
                    self.close()
            child = Child(self._connect())
        child.pipe.send((dict(os.environ), _working_folder(), sys.path))
        child.pipe.send(target)
        return child

    @contextmanager
    def shared(self, address: Path) -> Iterator[None]:
        """Serves other processes too, at a socket in a folder that only this user can enter."""

        def relay() -> None:
            while True:
                with listener.accept()[0] as control:
                    if has_ended.is_set():
                        return
                    with suppress(OSError):  # the caller finds its socket closed, and asks again
                        self._hand_over(control)

        has_ended = threading.Event()
        with socket.create_server(str(address), family=socket.AF_UNIX) as listener:
            (thread := threading.Thread(target=relay, daemon=True)).start()
            try:
                yield
            finally:
                has_ended.set()
                with suppress(OSError), socket.socket(socket.AF_UNIX) as waker:
                    waker.connect(str(address))
                    thread.join()

    def close(self) -> None:
        with self._lock:
            if running := self._running:
                self._running = None
                process, requests = running
                with suppress(psutil.Error):
                    for child in psutil.Process(process.pid).children() if process.poll() is None else ():
                        child.kill()
                requests.close()
                process.kill()
                process.wait()

    def _connect(self) -> socket.socket:
        """The socket on which the server will announce one child, and later its exit status."""
        if address := os.environ.get(self.variable):
            control = socket.socket(socket.AF_UNIX)
            if not control.connect_ex(address):
                return control
            control.close()
        control, theirs = socket.socketpair()
        with theirs:
            self._hand_over(theirs)
        return control

    def _hand_over(self, control: socket.socket) -> None:
        with self._lock:
            if not self._running or self._running[0].poll() is not None:
                self.close()
                self._running = self._start()
            socket.send_fds(self._running[1], [b"?"], [control.fileno()])

    def _start(self) -> tuple[subprocess.Popen[bytes], socket.socket]:
        requests, theirs = socket.socketpair()
        with theirs:
            code = f"from {__name__} import serve; serve{theirs.fileno(), *self._options}"
            process = subprocess.Popen(
                [sys.executable, "-P", "-c", code],
                pass_fds=[theirs.fileno()],
                env=os.environ | REUSING_MEMORY | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(sys.path)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
        return process, requests


def _working_folder() -> Path:
    with suppress(FileNotFoundError):  # it may have been deleted
        return Path.cwd()
    return Path("/")


def serve(descriptor: int, preload: str, idle_s: float | None) -> None:
    """The server's loop. A child is reaped only when its owner lets go, so its status is never lost."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # its owner decides what Ctrl-C ends
    gc.disable()
    with suppress(Exception):  # the child that needs the module meets the error again, and reports it
        import_module(preload)
    gc.freeze()  # or the collector would copy each shared page into each child
    gc.enable()
    children = dict[socket.socket, int]()
    selector = selectors.PollSelector()
    selector.register(requests := socket.socket(fileno=descriptor), selectors.EVENT_READ)
    while (ready := {key.fileobj for key, _ in selector.select(idle_s)}) or any(map(_is_alive, children.values())):
        for control in [control for control in children if control in ready]:
            selector.unregister(control)
            _reap(children.pop(control), control)
        if requests in ready:
            if not (descriptors := socket.recv_fds(requests, 1, 1)[1]):
                break
            control = socket.socket(fileno=descriptors[0])
            children[control] = _fork(control, [requests, *children])
            selector.register(control, selectors.EVENT_READ)
    for control, pid in children.items():
        _reap(pid, control)
    os._exit(0)


def _is_alive(pid: int) -> bool:
    return bool(psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)


def _fork(control: socket.socket, others: list[socket.socket]) -> int:
    owners, childs = socket.socketpair()
    if not (pid := os.fork()):
        try:
            for inherited in (owners, control, *others):
                inherited.close()
            _run_child(Connection(childs.detach()))
        finally:
            os._exit(1)
    with owners, childs, suppress(OSError):  # an owner that has gone is noticed in the loop
        socket.send_fds(control, [str(pid).encode()], [owners.fileno()])
    return pid


def _run_child(pipe: Connection) -> None:
    environment, folder, sys.path[:] = pipe.recv()
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    pipe.recv()(pipe)
    os._exit(0)


def _reap(pid: int, control: socket.socket) -> None:
    os.kill(pid, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    with control, suppress(OSError):
        control.sendall(str(status).encode())
