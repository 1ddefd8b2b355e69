"""The unit of a recording's times. Without a ping rate, a sonar's `*_s` columns hold ping numbers, not seconds."""

from typing import Any, Literal

TimeUnit = Literal["s", "ping"]
TIME_UNIT_COLUMNS = ("kind", "assumed")  # of a recording's row, which `time_unit` reads


def time_unit(recording: dict[str, Any]) -> TimeUnit:
    return "ping" if recording["kind"] == "sonar" and "prf_hz" in recording["assumed"] else "s"


def format_span(start: float, end: float, unit: TimeUnit) -> str:
    """Such as "1.5 to 4.0 s", "ping 7" or "pings 7 to 9". `end` is just after the last ping."""
    if unit == "s":
        return f"{start:.1f} to {end:.1f} s"
    first, last = round(start), round(end) - 1
    return f"ping {first}" if first == last else f"pings {first} to {last}"
