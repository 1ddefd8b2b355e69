import operator
import time
from functools import partial

import psutil

from clutterlib.readers.sandbox import Call, Sandbox, packed, unpacked


def run(sandbox, function):
    return unpacked(sandbox.run(Call("a.npy", packed(function), patience_s=5)))


def test_a_call_that_eats_memory_fails_and_the_next_one_runs():
    sandbox = Sandbox(packed(partial(int, 2**28)), memory_bytes=2**27)
    assert "a.npy: it ran out of memory" in str(run(sandbox, hold))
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
