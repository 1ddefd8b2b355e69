import ipaddress
import os
import re
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from functools import partial

import numpy as np
import psutil
import pytest

from tests.helpers import CLUTTER, noise


def test_the_embedded_cluster_names_no_address_outside_the_machine(tmp_path, scene_file):
    tools = all(map(shutil.which, ("strace", "unshare", "ip")))
    if not tools or subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode:
        pytest.skip("needs strace, ip, and the right to make a network namespace")
    # No remedy comes from outside. The namespace has only loopback, so a failure here reaches nothing.
    bare = {key: value for key, value in os.environ.items() if not key.startswith(("RAY_", "GLOO_"))}
    (tmp_path / "home").mkdir()
    trace = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-e",
        "trace=connect,sendto,sendmsg,sendmmsg",
        "-o",
        tmp_path / "trace",
    ]
    # A scan this small starts Ray only for --stats.
    scan = [*CLUTTER, "scan", scene_file, "--stats", "--out", tmp_path / "out"]
    isolated = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    done = subprocess.run(
        [*isolated, *trace, *scan],
        env=bare | {"HOME": str(tmp_path / "home")},
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert done.returncode == 0, done.stderr
    assert len(done.stderr.splitlines()) == 1  # the progress bar, and none of Ray's logs
    named = re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"(?:::ffff:)?([^"]+)"', (tmp_path / "trace").read_text())
    assert named
    assert {address for address in named if not ipaddress.ip_address(address).is_loopback} == set()
    assert not (tmp_path / "home" / ".ray").exists()


@pytest.mark.parametrize(
    ("once_running", "stop"),
    [
        ("gcs_server", signal.SIGINT),
        ("stage_runner", signal.SIGTERM),
    ],
)
def test_no_process_is_left_behind(tmp_path, once_running, stop):
    np.save(tmp_path / "a.npy", noise(0, 400_000, 16).astype(np.complex64))
    command = [*CLUTTER, "scan", tmp_path / "a.npy", "--prf", "1000", "--stats", "--out", tmp_path / "out"]
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's background job ignores it
    with (tmp_path / "log").open("w") as log:
        scan = psutil.Popen(command, stdout=log, stderr=log, start_new_session=True, preexec_fn=heed_ctrl_c)
    started, deadline = set(), time.monotonic() + 300
    while scan.poll() is None and time.monotonic() < deadline:
        with suppress(psutil.Error):
            children = scan.children(recursive=True)
            started.update(children)
            if once_running and any(once_running in " ".join(child.cmdline()) for child in children):
                # A terminal sends Ctrl-C to the whole group.
                (os.killpg if stop == signal.SIGINT else os.kill)(scan.pid, stop)
                once_running = None
        time.sleep(0.05)
    assert scan.wait(1) in (128 + stop, stop)
    assert started
    assert [child for child in started if child.is_running() and child.status() != psutil.STATUS_ZOMBIE] == []
    assert "Traceback" not in (tmp_path / "log").read_text()
