"""How times, ranges and counts are written. A radar's cell may be 15 m long, and a sonar's a centimetre."""

import math
from collections.abc import Mapping
from typing import Any, Literal, TypedDict

from clutterlib.storage.schemas import Summary

# Without a ping rate, a sonar's `*_s` columns hold ping numbers, not seconds.
TimeUnit = Literal["s", "ping"]
MOST_DECIMALS = 4


class Notation(TypedDict):
    """Of one recording. Its events and contacts get these keys, so the functions below take any of them."""

    time_unit: TimeUnit
    time_decimals: int
    range_decimals: int
    length_decimals: int
    rate_decimals: int


def decimals_for(step: float | None) -> int:
    """The fewest that tell apart two values so far apart."""
    return min(max(math.ceil(-math.log10(abs(step)) - 1e-6), 0), MOST_DECIMALS) if step else 0


def cell_edges_m(row: Summary, first_cell: int, last_cell: int) -> tuple[float, float] | None:
    """The ranges at which these cells of a recording begin and end, if they are known."""
    first_range_m = row.get("first_range_m")
    if first_range_m is None or not (cell_m := row.get("cell_m")):
        return None
    return first_range_m + (first_cell - 0.5) * cell_m, first_range_m + (last_cell + 0.5) * cell_m


def format_time(seconds: float, notation: Mapping[str, Any]) -> str:
    return f"{seconds:.{notation['time_decimals']}f}"


def format_span(start: float, end: float, notation: Mapping[str, Any]) -> str:
    """Such as "1.5 to 4.0 s", "ping 7" or "pings 7 to 9". `end` is just after the last ping."""
    if notation["time_unit"] == "s":
        return " to ".join(dict.fromkeys(format_time(seconds, notation) for seconds in (start, end))) + " s"
    first, last = round(start), round(end) - 1
    return f"ping {first}" if first == last else f"pings {first} to {last}"


def format_range(metres: float, notation: Mapping[str, Any]) -> str:
    return f"{metres:z.{notation['range_decimals']}f}"


def format_length(metres: float, notation: Mapping[str, Any]) -> str:
    """Also for the edges of cells."""
    return f"{metres:z.{notation['length_decimals']}f}"


def format_bearing(degrees: float | None) -> str:
    """In three figures, as at sea."""
    return "" if degrees is None else f"{round(degrees) % 360:03d}"


def format_expected(expected: float) -> str:
    """An expected number of false events. The estimate is not good to more digits, nor far into its tail."""
    return "< 1e-6" if expected < 1e-6 else f"{expected:.2g}" if expected < 10 else f"{expected:.0f}"
