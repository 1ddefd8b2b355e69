"""The service under load: `python -m benchmarks.service CASE...`. The callers share the machine's cores with it."""

import functools
import os
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import requests

import clutterlib
from benchmarks.archive import CORES, library_rate, windows_in, write_a_file_a_core
from benchmarks.archives import sea, write_long
from benchmarks.servers import infer, replicas_of, scores_in, service, tensor_request, wait_until


def library_scores(iq):
    return clutterlib.scan(clutterlib.from_array(iq, prf=1000)).scores["score"].to_numpy().reshape(iq.shape[1], -1).T


def callers(url, iq, count, seconds):
    """Each sends one request after another. Returns every answer's status, latency and scores."""

    def call(_):
        session = requests.Session()
        answers = []
        end = time.perf_counter() + seconds
        while (began := time.perf_counter()) < end:
            answer = infer(session, url, iq)
            answers.append((answer.status_code, time.perf_counter() - began, answer.ok and scores_in(answer)))
        return answers

    with ThreadPoolExecutor(count) as pool:
        return [answer for answers in pool.map(call, range(count)) for answer in answers]


def latency(answers):
    seconds = [seconds for status, seconds, _ in answers if status == 200]
    return "p50 {:.0f} ms, p99 {:.0f} ms".format(*1e3 * np.percentile(seconds, (50, 99)))


def served(work):
    (work / "archive").mkdir(exist_ok=True)
    return service("--archive=archive", folder=work)


def with_service(case):
    @functools.wraps(case)
    def run(work):
        with served(work) as server:
            case(server, work)

    return run


def requests_a_second(url, request, seconds):
    """Of callers who keep every replica busy, until the last answer."""

    def call(_):
        session = requests.Session()
        answers = 0
        while time.perf_counter() < began + seconds:
            session.post(url, **request).raise_for_status()
            answers += 1
        return answers

    began = time.perf_counter()
    with ThreadPoolExecutor(2 * CORES) as pool:
        return sum(pool.map(call, range(2 * CORES))) / (time.perf_counter() - began)


def rate(work, seconds=30):
    """14 cells × 131 s a request, which each caller has ready. The library runs before the service, and after it."""
    np.save(file := work / "large.npy", iq := np.ascontiguousarray(sea(0, 14, 2**17)))
    windows = library_scores(iq).size
    parts = iq.view("<f4").reshape(*iq.shape, 2)
    routes = {
        "/v2/models/radar/infer": tensor_request("iq", parts, {"prf": 1000, "binary_data_output": True}),
        "/v1/detect?prf=1000": {"data": file.read_bytes()},
    }
    scans = [file] * round(seconds * 2 / 3)
    before = library_rate(scans)
    rates = {}
    with served(work) as server:
        for route, request in routes.items():
            requests_a_second(server.url + route, request, seconds / 6)
            rates[route] = windows * requests_a_second(server.url + route, request, seconds)
    after = library_rate(scans)
    print(f"library, a process on each core: {before:,.0f} windows a second before, and {after:,.0f} after")
    for route, own in rates.items():
        print(f"{route}: {own:,.0f} windows a second, {2 * own / (before + after):.0%} of the library's rate")


def archive_scan(work, pulses=2_600_000):
    """A scan that is started over HTTP, from that request until the scan has finished."""
    library = library_rate([write_a_file_a_core(work / "archive", pulses)])
    with served(work) as server:
        began = time.perf_counter()
        scan = requests.post(f"{server.url}/v1/scans", json={"prf": 1000}).json()
        while scan["state"] in ("queued", "running"):
            time.sleep(0.5)
            scan = requests.get(f"{server.url}/v1/scans/{scan['id']}").json()
        seconds = time.perf_counter() - began
    assert scan["state"] == "finished", scan
    windows = windows_in(work / "scans" / scan["id"] / "out")
    print(f"library, a process on each core: {library:,.0f} windows a second")
    print(f"the scan: {windows:,} windows in {seconds:.1f} s, {windows / seconds / library:.0%} of the library's rate")


@with_service
def one_window(server, work):
    iq = sea(0, 1, 2048)[:512]
    callers(server.url, iq, 4, 2)
    for count in (1, 16):
        answers = callers(server.url, iq, count, 15)
        print(f"{count} callers: {latency(answers)}, {len(answers) / 15:.0f} requests a second")
    write_long(work / "archive" / "long.npy", 64, 2_000_000)
    scan = f"{server.url}/v1/scans/{requests.post(f'{server.url}/v1/scans', json={'prf': 1000}).json()['id']}"
    wait_until(lambda: time.sleep(1) or requests.get(scan).json()["progress"] > 0, "the scan")
    print(f"1 caller, during a scan: {latency(callers(server.url, iq, 1, 15))}")
    requests.delete(scan)
    time.sleep(5)


def memory_mb(server):
    total = 0
    for process in (server, *server.children(recursive=True)):
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return round(total / 2**20)


@with_service
def overload(server, work, seconds=300):
    """Requests are sent on the clock, whether or not earlier ones were answered."""
    iq = sea(0, 14, 16_384)
    began = time.perf_counter()
    answers = callers(server.url, iq, 4 * CORES, 15)
    capacity = len(answers) / (time.perf_counter() - began)
    before = latency(callers(server.url, iq, 1, 5))
    expected = library_scores(iq)
    sent = []
    memory = []

    def call():
        began = time.perf_counter()
        answer = infer(requests, server.url, iq)
        assert not answer.ok or np.allclose(scores_in(answer), expected, atol=1e-4)
        return answer.status_code, time.perf_counter() - began, None

    with ThreadPoolExecutor(200) as pool:
        began = time.perf_counter()
        while (now := time.perf_counter() - began) < seconds:
            sent += [pool.submit(call) for _ in range(int(3 * capacity * now) - len(sent))]
            memory += [memory_mb(server)] if now > 30 * (len(memory) + 1) else []
            time.sleep(0.02)
    answers = [future.result() for future in sent]
    refusals = [seconds for status, seconds, _ in answers if status == 429]
    print(f"capacity {capacity:.1f} a second; statuses {dict(Counter(status for status, _, _ in answers))}")
    print(f"200: {latency(answers)}; 429: p99 {1e3 * np.percentile(refusals, 99):.0f} ms; MB every 30 s: {memory}")
    print(f"one caller before: {before}; after: {latency(callers(server.url, iq, 1, 5))}")


@with_service
def killed(server, work):
    iq = sea(0, 14, 16_384)
    expected = library_scores(iq)
    victim = replicas_of(server, "Detectors")[0]
    threading.Timer(5, victim.kill).start()
    answers = callers(server.url, iq, 4 * CORES, 40)
    wrong = sum(status == 200 and not np.allclose(scores, expected, atol=1e-4) for status, _, scores in answers)
    statuses = dict(Counter(status for status, _, _ in answers))
    replicas = len(replicas_of(server, "Detectors"))
    print(f"statuses {statuses}, {wrong} wrong; {latency(answers)}; {replicas} replicas after")


CASES = {case.__name__: case for case in (rate, archive_scan, one_window, overload, killed)}

if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    for name in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as scratch:
            print(f"# {name}", flush=True)
            CASES[name](Path(scratch))
