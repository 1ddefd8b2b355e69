"""Refusing a text table whose time column shows that pulses are missing."""

from contextlib import suppress
from datetime import datetime

import numpy as np

from clutterlib.readers.formats.unpacked import UnreadableError

JITTER_STEPS = 2.5  # by which a stamp may be off without any pulse lost
SETTLING_LINES = 64  # over which a logger that stamps its pulses late, or in batches, catches up
TYPICAL_SHARE = 0.9


def check_clock(stamps: dict[int, str]) -> None:
    """`stamps` are each pulse's time by its line, in any unit. Those that can't be read are passed over."""
    times = _times(list(stamps.values()))
    pulses = np.flatnonzero(np.isfinite(times))
    steps = np.diff(times[pulses])
    ticks = np.flatnonzero(steps)  # a coarse clock stands still for many pulses
    if len(ticks) < 4:
        return
    per_pulse = steps[ticks] / np.diff(pulses)[ticks]
    tick = np.quantile(np.abs(per_pulse), TYPICAL_SHARE, method="lower")
    usual = np.abs(per_pulse) <= JITTER_STEPS * tick
    pulse_time = (steps.sum() - steps[ticks[~usual]].sum()) / (pulses[-1] - pulses[0])
    lateness = times[pulses] - pulse_time * pulses
    for jump in ticks[~usual] + 1:
        before, after = lateness[max(jump - SETTLING_LINES, 0) : jump], lateness[jump : jump + SETTLING_LINES]
        if abs(after.min() - before.min()) > abs(steps[jump - 1]) / 2:
            earlier, later = (list(stamps)[pulse] for pulse in pulses[jump - 1 : jump + 1])
            raise UnreadableError(
                f"its time jumps from {stamps[earlier]} to {stamps[later]} at line {later}. Split the file there, "
                "or add a line of nan for each lost pulse. If none was lost, delete the time column."
            )


def _times(stamps: list[str]) -> np.ndarray:
    try:
        return np.array(stamps, float)
    except ValueError:
        return np.array([_time(stamp) for stamp in stamps])


def _time(stamp: str) -> float:
    """A number, or in seconds a date with its time or a time of day."""
    with suppress(ValueError):
        return float(stamp.replace(",", "."))
    for date in ("", "2000-01-01 "):
        with suppress(ValueError):
            return (datetime.fromisoformat(date + stamp).replace(tzinfo=None) - datetime(2000, 1, 1)).total_seconds()
    return np.nan
