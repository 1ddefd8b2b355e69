"""The service's metrics. Ray gathers them on each node, and `/metrics` joins the nodes' into one page."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import aiohttp
import ray
from ray.util.metrics import Counter, Gauge, Histogram

from clutterlib.pipelines.ray_internals import token_headers
from clutterlib.pipelines.scan.prometheus_gauges import keep_setting

PREFIX = "ray_clutter_"
LATENCIES_S = [0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 120]


class RequestMetrics:
    """The gateway's answers, their latency and the length of its queue."""

    def __init__(self, queued: Callable[[], int]) -> None:
        self._requests = Counter("clutter_requests", "Requests answered", ("route", "code"))
        self._seconds = Histogram("clutter_request_seconds", "Time to a good answer", LATENCIES_S, ("route",))
        queue = Gauge("clutter_queued_requests", "Requests that wait or are being scored")
        keep_setting(lambda: queue.set(queued()))

    def count(self, route: str, status: int, seconds: float) -> None:
        self._requests.inc(tags={"route": route, "code": str(status)})
        if status == 200:
            self._seconds.observe(seconds, {"route": route})


class StreamMetrics:
    """The streams that are open, how far behind they are, and how the others ended."""

    def __init__(self, open_streams: Callable[[], int], waiting_bytes: Callable[[], int]) -> None:
        self._ended = Counter("clutter_ended_streams", "Streams that have ended or were refused", ("code",))
        opened = Gauge("clutter_open_streams", "Streams that are open")
        waiting = Gauge("clutter_stream_waiting_bytes", "Frames that no worker has taken yet")

        def set_gauges() -> None:
            opened.set(open_streams())
            waiting.set(waiting_bytes())

        keep_setting(set_gauges)

    def count(self, status: int) -> None:
        self._ended.inc(tags={"code": str(status)})


class WindowMetrics:
    """The windows that a replica or a stream worker has scored and detected."""

    def __init__(self) -> None:
        described = {
            "clutter_windows": "Windows scored for requests and streams",
            "clutter_detected_windows": "Those that were detected",
            "clutter_allowed_windows": "Those that the Pfa asked for would let through",
        }
        self._counters = [Counter(name, words, ("model", "source")) for name, words in described.items()]

    def count(self, model: str, source: str, windows: int, detected: int, pfa: float) -> None:
        for counter, count in zip(self._counters, (windows, detected, windows * pfa), strict=True):
            counter.inc(count or 1e-12, {"model": model, "source": source})  # Ray refuses 0, and a series must exist


async def metrics_page() -> str:
    """The metrics of all nodes, in Prometheus's text format. A node that doesn't answer is left out."""

    async def lines_of(node: dict[str, str]) -> list[str]:
        with suppress(aiohttp.ClientError, TimeoutError):
            async with session.get(f"http://{node['NodeManagerAddress']}:{node['MetricsExportPort']}") as response:
                return [line for line in (await response.text()).splitlines() if PREFIX in line[: len(PREFIX) + 7]]
        return []

    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(5), headers=token_headers()) as session:
        nodes = await asyncio.to_thread(ray.nodes)
        pages = await asyncio.gather(*(lines_of(node) for node in nodes if node["Alive"]))
    return "".join(f"{line}\n" for line in dict.fromkeys(line for page in pages for line in page))
