"""The service under load: `python -m benchmarks.service CASE...`. The callers share the machine's cores with it."""

import os
import subprocess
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
from benchmarks.archive import LIBRARY
from benchmarks.archives import sea, write_long
from benchmarks.servers import infer, replicas_of, scores_in, service, wait_until

CORES = psutil.cpu_count()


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


def rate(server, work):
    np.save(work / "large.npy", iq := sea(0, 14, 2**17))
    callers(server.url, iq, 2 * CORES, 1)
    began = time.perf_counter()
    answers = callers(server.url, iq, 2 * CORES, 40)
    served = sum(scores.size for _, _, scores in answers) / (time.perf_counter() - began)
    command = [sys.executable, "-c", LIBRARY, "1", *[work / "large.npy"] * 12]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(CORES)]
    library = 12 * CORES * answers[0][2].size / max(float(process.communicate()[0]) for process in processes)
    print(f"14 cells × 131 s: {served:,.0f} windows a second, {served / library:.0%} of the library's {library:,.0f}")


def one_window(server, work):
    iq = sea(0, 1, 2048)[:512]
    callers(server.url, iq, 4, 2)
    for count in (1, 16):
        answers = callers(server.url, iq, count, 15)
        print(f"{count} callers: {latency(answers)}, {len(answers) / 15:.0f} requests a second")
    write_long(work / "archive" / "long.npy", 64, 1_000_000)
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


CASES = {case.__name__: case for case in (rate, one_window, overload, killed)}

if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "archive").mkdir()
        with service("--archive=archive", folder=scratch) as running:
            for name in sys.argv[1:] or CASES:
                print(f"# {name}", flush=True)
                CASES[name](running, Path(scratch))
