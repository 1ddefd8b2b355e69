"""Finished files that hold a sweep each wait here, until enough of them make a recording."""

import math
import time
from collections.abc import Callable

from clutterlib.readers.finding import files_of
from clutterlib.readers.opening import Source
from clutterlib.readers.sweeps.runs import FEWEST_FILES, is_member, radar_of
from clutterlib.storage.locations import Place

QUIET_S = 10.0  # with no new file, after which those that wait are scanned


class Gathering:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._waiting = dict[tuple[Place, str], dict[Place, Source]]()  # by folder and radar, as is the next
        self._due_at = dict[tuple[Place, str], float]()

    def ready(self, finished: list[Source]) -> list[Source]:
        """The files to scan now: those of other formats, and those that have waited long enough."""
        for source in finished:
            if is_member(source.path):
                self._hold(source, QUIET_S)
        due = [
            key
            for key in self._due_at
            if self._clock() >= self._due_at[key]
            or (len(self._waiting[key]) >= FEWEST_FILES and any(_key(source) == key for source in finished))
        ]
        for key in due:
            del self._due_at[key]
        gathered = [source for key in due for source in self._waiting.pop(key).values()]
        return [source for source in finished if not is_member(source.path)] + gathered

    def take_back(self, run: Source, delay_s: float | None) -> None:
        """A run whose scan failed is tried again after `delay_s`; or else, if it is short, when more files come."""
        if delay_s or len(run.later) + 1 < FEWEST_FILES:
            for source in files_of(run):
                self._hold(source, delay_s or math.inf)

    def drop(self, source: Source) -> bool:
        """Forgets a file that is gone. Returns whether it was waiting."""
        return bool(self._waiting.get(_key(source), {}).pop(source.path, None))

    def _hold(self, source: Source, wait_s: float) -> None:
        self._waiting.setdefault(_key(source), {})[source.path] = source
        self._due_at[_key(source)] = self._clock() + wait_s


def _key(source: Source) -> tuple[Place, str]:
    return source.path.parent, radar_of(source.path)
