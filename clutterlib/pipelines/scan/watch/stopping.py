"""Ctrl-C and SIGTERM for a watch, which ends its scanning at once but completes the tables that it is writing."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager

SAME_REQUEST_S = 1.0  # a wrapper such as `uv run` passes on a signal that the terminal has sent too


class Stop:
    """The first request interrupts only an `interruptible` block. A later one interrupts anything."""

    def __init__(self) -> None:
        self.is_urgent = False
        self._asked_at: float | None = None
        self._is_interruptible = False
        self._has_ended = False

    @classmethod
    def on_signals(cls) -> "Stop":
        stop = cls()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stop.ask())
        return stop

    def ask(self) -> None:
        if self._asked_at is None:
            self._asked_at = time.monotonic()
            if self._is_interruptible:
                raise KeyboardInterrupt
        elif not (self.is_urgent or self._has_ended) and time.monotonic() - self._asked_at > SAME_REQUEST_S:
            self.is_urgent = True
            raise KeyboardInterrupt

    def end(self) -> None:
        """Nothing interrupts the clean-up that follows."""
        self._has_ended = True

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """Raises KeyboardInterrupt if a stop is asked for before the block ends."""
        self._is_interruptible = True
        try:
            if self._asked_at is not None:
                raise KeyboardInterrupt
            yield
        finally:
            self._is_interruptible = False
