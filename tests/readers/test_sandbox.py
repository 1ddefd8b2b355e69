import operator
import time
from functools import partial

import psutil
import pytest

from clutterlib.errors import TooLargeError
from clutterlib.readers.sandbox import Sandbox, packed


def run(sandbox, function):
    return sandbox.call("a.npy", function, patience_s=5)


def test_a_call_that_eats_memory_fails_and_the_next_one_runs():
    sandbox = Sandbox(packed(partial(int, 2**28)), memory_bytes=2**27)
    with pytest.raises(TooLargeError, match=r"a\.npy: it ran out of memory"):
        run(sandbox, hold)
    assert run(sandbox, partial(operator.add, 1)) == 2**28 + 1
    sandbox.close()


def hold(size):
    return [b"x" * size, time.sleep(60)]


def test_a_process_that_is_killed_between_calls_blames_no_file():
    sandbox = Sandbox(packed(partial(int, 1)))
    sandbox.start()[0].kill()
    assert run(sandbox, partial(operator.add, 1)) == 2
    process = sandbox.start()[0]
    process.stdin.close()  # as when its parent is killed
    assert not psutil.wait_procs([process], timeout=30)[1]


def test_an_idle_process_ends_and_the_next_call_gets_a_new_one_with_the_latest_host():
    sandbox = Sandbox(packed(partial(int, 1)), idle_s=0.2)
    assert run(sandbox, partial(operator.add, 1)) == 2
    sandbox.make_host = packed(partial(int, 10))
    assert run(sandbox, partial(operator.add, 1)) == 11
    assert not psutil.wait_procs([sandbox.start()[0]], timeout=30)[1]
    assert run(sandbox, partial(operator.add, 2)) == 12
    sandbox.close()
