"""The times of an echosounder's pings, and one numbering of them for channels that ping in turn."""

from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np

from clutterlib.readers.variables import Variable

_DUE_SHARE = 0.95  # of the time between pings, which varies a little
_SECONDS = {"nanoseconds": 1e-9, "microseconds": 1e-6, "milliseconds": 1e-3, "seconds": 1.0}


def unix_times_s(times: Variable) -> np.ndarray:
    """Seconds since 1970, from counts with units such as "nanoseconds since 1970-01-01"."""
    if times.dtype.kind == "M":
        return (times.whole() - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    unit, _, since = times.units.partition(" since ")
    epoch = datetime.fromisoformat(since.strip())
    return epoch.replace(tzinfo=epoch.tzinfo or UTC).timestamp() + times.whole() * _SECONDS[unit]


def on_one_clock(times_s: Sequence[np.ndarray]) -> tuple[np.ndarray, list[list[int]]]:
    """The time of each of the recording's pings, and for each channel the numbers that its own pings get.

    Channels that ping together or in turn share a number. A round ends when one pings again, or is due to.
    """
    period_s = min((np.median(np.diff(own)) for own in times_s if len(own) > 1), default=np.inf)
    clock = list[float]()
    numbers = [list[int]() for _ in times_s]
    for time_s, channel in sorted((time_s, channel) for channel, own in enumerate(times_s) for time_s in own.tolist()):
        if not clock or numbers[channel][-1:] == [len(clock) - 1] or time_s - clock[-1] > _DUE_SHARE * period_s:
            clock.append(time_s)
        numbers[channel].append(len(clock) - 1)
    return np.array(clock), numbers


def rate_of(clock: np.ndarray, notes: list[str]) -> float | None:
    """The mean ping rate, in Hz; None for one ping."""
    if len(clock) < 2:
        return None
    interval_s = (clock[-1] - clock[0]) / (len(clock) - 1)
    if (error_s := np.abs(clock - np.linspace(clock[0], clock[-1], len(clock))).max()) > interval_s:
        notes.append(f"Its pings are not evenly spaced, so times are off by up to {error_s:.3g} s.")
    return float(1 / interval_s)
