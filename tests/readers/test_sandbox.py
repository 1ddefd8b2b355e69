import operator
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import psutil
import pytest

from benchmarks.servers import wait_until
from clutterlib.errors import RecordingError, TooLargeError
from clutterlib.readers.fork_server import ForkServer
from clutterlib.readers.sandbox import Sandbox, packed


@pytest.fixture
def server():
    with closing(ForkServer(variable="FORKS")) as running:
        yield running


def run(sandbox, function):
    return sandbox.call("a.npy", function, patience_s=5)


def evaluated(sandbox, code):
    """With `os` imported. The tests' own modules can't be imported there."""
    sandbox.make_host = packed(partial(str, f"(lambda os: {code})(__import__('os'))"))
    return run(sandbox, eval)


def child_of(sandbox):
    return psutil.Process(evaluated(sandbox, "os.getpid()"))


def has_ended(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


def test_a_call_that_eats_memory_fails_and_the_next_one_runs(server):
    sandbox = Sandbox(b"", memory_bytes=2**27, server=server)
    with pytest.raises(TooLargeError, match=r"a\.npy: it ran out of memory"):
        evaluated(sandbox, "[b'x' * 2**28, __import__('time').sleep(60)]")
    assert evaluated(sandbox, "1 + 1") == 2


@pytest.mark.parametrize(("code", "how"), [("os._exit(3)", "exit status 3"), ("os.abort()", "SIGABRT")])
def test_a_crash_is_named(server, code, how):
    with pytest.raises(RecordingError, match=how):
        evaluated(Sandbox(b"", server=server), code)


def test_a_child_or_a_server_that_is_killed_between_calls_blames_no_file(server):
    sandbox = Sandbox(b"", server=server)
    (first := child_of(sandbox)).kill()
    second = child_of(sandbox)
    for process in (second.parent(), second):
        process.kill()
    assert len({first, second, child_of(sandbox)}) == 3


def test_a_killed_server_that_still_looks_alive_is_replaced(server, monkeypatch):
    sandbox = Sandbox(b"", server=server)
    dying = child_of(sandbox).parent()
    sandbox.close()
    monkeypatch.setattr(server._running[0], "poll", lambda: None)
    dying.kill()
    assert child_of(sandbox).parent() != dying


def test_an_idle_child_and_its_server_end_and_the_next_call_gets_new_ones_with_the_latest_host():
    sandbox = Sandbox(b"", server=ForkServer(idle_s=0.2), idle_s=0.5)
    wait_until(partial(has_ended, child_of(sandbox).parent()), "the server's end", 30)
    sandbox.make_host = packed(partial(int, 10))
    assert run(sandbox, partial(operator.add, 2)) == 12


def test_a_child_has_the_environment_and_folder_of_its_own_start(server, monkeypatch, tmp_path):
    child_of(Sandbox(b"", server=server))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    monkeypatch.chdir(tmp_path)
    assert evaluated(Sandbox(b"", server=server), "os.getenv('CUDA_VISIBLE_DEVICES') + os.getcwd()") == f"3{tmp_path}"


def test_calls_at_once_have_a_child_each_and_closing_ends_them(server, tmp_path):
    sandbox = Sandbox(b"", server=server)
    code = f"[os.mkdir(f'{tmp_path}/{{os.getpid()}}'), __import__('time').sleep(60)]"
    with ThreadPoolExecutor() as pool:
        calls = [pool.submit(evaluated, sandbox, code) for _ in range(2)]
        wait_until(lambda: len(list(tmp_path.iterdir())) == 2, "both calls", 30)
        sandbox.close()
    assert all("no longer wanted" in str(call.exception()) for call in calls)
    assert not any(psutil.pid_exists(int(folder.name)) for folder in tmp_path.iterdir())


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_busy_child_ends_when_its_owner_is_killed(server, tmp_path_factory, is_shared):
    folder = tmp_path_factory.mktemp("s")  # short, for a socket
    code = """
from functools import partial
from clutterlib.readers.sandbox import ForkServer, Sandbox, packed
busy = "import os, time; os.mkdir(f'pid-{os.getpid()}'); time.sleep(60)"
Sandbox(packed(partial(str, busy)), server=ForkServer(variable="FORKS")).call("a", exec, 5)
"""
    environment = os.environ | {
        "FORKS": str(folder / "forks") * is_shared,
        "PYTHONPATH": str(Path(__file__).parents[2]),
    }
    with (
        server.shared(folder / "forks"),
        subprocess.Popen([sys.executable, "-c", code], cwd=folder, env=environment) as owner,
    ):
        (mark,) = wait_until(lambda: list(folder.glob("pid-*")), "the call", 30)
        child = psutil.Process(int(mark.name.removeprefix("pid-")))
        assert child.parent().ppid() == (os.getpid() if is_shared else owner.pid)
        owner.kill()
        wait_until(lambda: not child.is_running(), "the child's end", 30)
