"""Live streams through the service: `python -m benchmarks.service_streams CASE...`. The tests use its client too."""

import json
import os
import struct
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

import clutterlib
from benchmarks.archives import sea
from benchmarks.servers import service, titled
from benchmarks.service import callers, latency, memory_mb

PATIENCE_S = 300


def stream_url(url):
    return f"{url.replace('http', 'ws', 1)}/v1/stream"


class Client:
    """Follows docs/serving.md, and keeps all that it is sent."""

    def __init__(self, url, cells, *, connection=None, **opening):
        self.socket = connect(stream_url(url), compression=None, max_size=None, proxy=None, **connection or {})
        self.socket.__enter__()
        self.updates = []
        self.sent_bytes = self.taken_bytes = self.pulses = 0
        self.ready = self.error = None
        with suppress(ConnectionClosed):
            self.socket.send(json.dumps({"prf": 1000, "cells": cells} | opening))
        self.read()

    def read(self):
        message = json.loads(self.socket.recv(PATIENCE_S))
        if message["type"] == "update":
            self.taken_bytes = message["taken_bytes"]
            self.updates.append(message)
        else:
            setattr(self, message["type"], message)

    def send(self, iq, first_pulse=None, *, heeds_limit=True):
        """`iq` is (pulses, cells) of complex64, or (pulses, cells, 2) of the stream's sample type."""
        size = 16 + iq.nbytes
        while heeds_limit and self.sent_bytes + size - self.taken_bytes > self.ready["ahead_bytes"]:
            self.read()
        first_pulse = self.pulses if first_pulse is None else first_pulse
        self.socket.send(struct.pack("<QQ", first_pulse, self.taken_bytes) + iq.tobytes())
        self.sent_bytes += size
        self.pulses = first_pulse + len(iq)

    def send_all(self, iq, pulses=100):
        for first in range(0, len(iq), pulses):
            self.send(iq[first : first + pulses])

    def catch_up(self):
        while self.taken_bytes < self.sent_bytes:
            self.read()

    def end(self):
        self.socket.send('{"type": "end"}')
        return self.close_code()

    def close_code(self):
        """Reads to the end."""
        with suppress(ConnectionClosed):
            while True:
                self.read()
        return self.socket.close_code

    def rows(self, table):
        return [row for update in self.updates for row in update[table]]

    def scores(self, name):
        """(windows, cells), with NaN for null."""
        return np.array([row for update in self.updates if update["scores"] for row in update["scores"][name]], float)


def rate(server, cells=500, seconds=60):
    """One stream as fast as it is taken, in frames of 0.1 s, beside a `Stream` in this process."""
    iq = np.tile(sea(0, 20, 1000 * seconds), cells // 20)
    stream = clutterlib.Stream(prf=1000)
    began = time.process_time()
    updates = [*(stream.push(piece) for piece in np.split(iq, 10 * seconds)), stream.close()]
    alone = time.process_time() - began
    windows = sum(len(update.scores) for update in updates)
    client = Client(server.url, cells)
    before = cpu_seconds(server)
    began = time.perf_counter()
    client.send_all(iq)
    assert (client.end(), client.scores("score").size) == (1000, windows)
    wall = time.perf_counter() - began
    used = {name: round(total - before[name], 1) for name, total in cpu_seconds(server).items()}
    print(f"{windows:,} windows: {alone:.1f} CPU s in the library; {wall:.1f} s in the service, with CPU s of {used}")


def cpu_seconds(server):
    titles = {"worker": ("ray::StreamWorker",), "gateway": ("ray::ServeReplica", "Gateway"), "proxy": ("ray::Proxy",)}
    return {name: sum(sum(one.cpu_times()[:2]) for one in titled(server, *title)) for name, title in titles.items()}


def neighbours(server, seconds=30):
    """Six radars of 50 cells at their own pace: alone, and beside a stalled client and one that floods."""
    iq = np.tile(sea(0, 10, 1000 * seconds), 5)

    def radar(_):
        client = Client(server.url, 50)
        delays = []
        began = time.perf_counter()
        for index, piece in enumerate(np.split(iq, 10 * seconds)):
            time.sleep(max((due := began + index / 10) - time.perf_counter(), 0))
            client.send(piece)
            client.catch_up()
            delays.append(time.perf_counter() - due)
        assert client.end() == 1000
        return delays

    def measure(words):
        with ThreadPoolExecutor(6) as pool:
            p50, p99 = 1e3 * np.percentile(list(pool.map(radar, range(6))), (50, 99))
        print(f"{words}: a frame is answered in p50 {p50:.0f} ms, p99 {p99:.0f} ms; {memory_mb(server)} MB in all")

    def flood():
        client = Client(server.url, 50)
        with suppress(ConnectionClosed):
            for _ in range(1000):
                client.send(iq[:10_000], heeds_limit=False)
        print(f"the flood was closed with {client.close_code()}")

    measure("alone")
    stalled = Client(server.url, 50)
    stalled.send_all(iq[:20_000])
    threading.Timer(5, flood).start()
    measure("beside them")
    print(f"the stalled one was closed with {stalled.close_code()}")


def beside_requests(server, seconds=15):
    """A request of one window: alone, and while four streams send as fast as they are taken."""
    window = sea(0, 1, 2048)[:512]
    iq = sea(0, 20, 20_000)
    callers(server.url, window, 1, 2)
    print(f"alone: {latency(callers(server.url, window, 1, seconds))}")
    clients = [Client(server.url, 20) for _ in range(4)]
    done = threading.Event()

    def send(client):
        while not done.is_set():
            client.send_all(iq, 1000)
            client.updates.clear()
        client.socket.close()

    with ThreadPoolExecutor(4) as pool:
        sending = pool.map(send, clients)
        print(f"beside streams: {latency(callers(server.url, window, 1, seconds))}")
        done.set()
        list(sending)


CASES = {case.__name__: case for case in (rate, neighbours, beside_requests)}

if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as scratch, service(folder=Path(scratch)) as running:
        for name in sys.argv[1:] or CASES:
            print(f"# {name}", flush=True)
            CASES[name](running)
