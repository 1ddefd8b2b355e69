"""A scan's progress as Ray metrics, wherever its driver runs."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ray.util.metrics import Gauge

if TYPE_CHECKING:
    from clutterlib.pipelines.scan.waves import ScanProgress

SET_EVERY_S = 1.0


def keep_setting(set_gauges: Callable[[], None]) -> threading.Event:
    """Ray drops a gauge that was not set since its last export. Returns the event that ends this."""
    ended = threading.Event()

    def repeat() -> None:
        while not ended.wait(SET_EVERY_S):
            set_gauges()

    threading.Thread(target=repeat, daemon=True).start()
    return ended


@contextmanager
def metered(progress: "ScanProgress", name: str) -> Iterator[None]:
    readings: dict[tuple[str, str], Callable[[], float]] = {
        ("progress", "Share of the work that is done"): lambda: progress.done_weight / progress.total_weight,
        ("finished_recordings", "Recordings that have ended"): lambda: progress.finished,
        ("failed_recordings", "Those that failed"): lambda: progress.failed,
        ("idle_seconds", "Time since a row last ended"): lambda: time.monotonic() - progress.advanced_at,
    }
    gauges = {Gauge(f"clutter_scan_{key}", words, ("scan",)): read for (key, words), read in readings.items()}

    def set_gauges() -> None:
        for gauge, read in gauges.items():
            gauge.set(read(), {"scan": name})

    ended = keep_setting(set_gauges)
    try:
        yield
    finally:
        ended.set()
        set_gauges()
