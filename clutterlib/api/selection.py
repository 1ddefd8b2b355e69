"""What `sel` picks from a recording or a result. It goes by labels and takes both ends, as xarray does."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from clutterlib.errors import UsageError

ROUNDING = 1e-9


class Bounds(NamedTuple):
    low: float = -math.inf
    high: float = math.inf

    @classmethod
    def of(cls, name: str, given: Any) -> "Bounds":
        """From a slice of labels. Cells may also be one number, or a `range`."""
        if given is None:
            return cls()
        ends: tuple[Any, Any] = math.nan, math.nan
        if isinstance(given, slice) and given.step is None:
            ends = given.start, given.stop
        elif name == "cell" and isinstance(given, range) and given.step == 1:
            ends = given.start, given.stop - 1
        elif name == "cell" and isinstance(given, Real):
            ends = given, given
        if not all(end is None or (isinstance(end, Real) and float(end) >= 0) for end in ends):
            raise UsageError(
                f"{name}={given!r}: not a span. Give slice(FIRST, LAST), with numbers from 0 up or None, and no step."
            )
        bounds = cls(*(open_end if end is None else float(end) for end, open_end in zip(ends, cls(), strict=True)))
        if bounds.low > bounds.high:
            raise UsageError(f"{name}={given!r}: it ends before it starts. Give the lower end first.")
        return bounds

    @property
    def is_set(self) -> bool:
        return self != Bounds()

    def __and__(self, other: "Bounds") -> "Bounds":
        return Bounds(max(self.low, other.low), min(self.high, other.high))

    def __str__(self) -> str:
        if self.low == self.high:
            return f"{self.low:g}"
        return f"{max(self.low, 0):g} to {'the end' if self.high == math.inf else format(self.high, 'g')}"

    def among(self, numbers: range, step: float = 1.0) -> range:
        """Those of `numbers` whose label, which is the number times `step`, lies within these bounds."""
        first = math.ceil(min(max((self.low - ROUNDING) / step, numbers.start), numbers.stop))
        last = math.floor(min((self.high + ROUNDING) / step, numbers.stop - 1))
        return range(first, last + 1)

    def meets(self, first: Any, last: Any) -> Any:
        """Whether spans touch these bounds. It takes NumPy arrays or Arrow expressions."""
        return (last >= self.low - ROUNDING) & (first <= self.high + ROUNDING)


@dataclass(frozen=True)
class Selection:
    time: Bounds = field(default_factory=Bounds)  # seconds from a recording's start
    cell: Bounds = field(default_factory=Bounds)
    range_m: Bounds = field(default_factory=Bounds)
    pols: tuple[str, ...] | None = None

    @classmethod
    def of(cls, time: Any, cell: Any, range_m: Any, pols: tuple[str, ...] | None = None) -> "Selection":
        return cls(Bounds.of("time", time), Bounds.of("cell", cell), Bounds.of("range_m", range_m), pols)

    @property
    def limits_range(self) -> bool:
        return self.cell.is_set or self.range_m.is_set

    def __bool__(self) -> bool:
        return self != Selection()

    def __and__(self, later: "Selection") -> "Selection":
        return Selection(
            self.time & later.time, self.cell & later.cell, self.range_m & later.range_m, later.pols or self.pols
        )

    def __str__(self) -> str:
        spans = {"time": self.time, "cell": self.cell, "range_m": self.range_m}
        words = [f"{name} {bounds}" for name, bounds in spans.items() if bounds.is_set]
        return ", ".join([*words, *(self.pols or ())])

    def cells_among(self, name: str, cells: range, range_m: np.ndarray | None) -> range:
        """`range_m` is that of each of `cells`, in the recording `name`."""
        chosen = self.cell.among(cells)
        if not self.range_m.is_set:
            return chosen
        if range_m is None or not np.isfinite(range_m).any():
            raise no_ranges(name)
        inside = [cell for cell in cells.start + np.flatnonzero(self.range_m.meets(range_m, range_m)) if cell in chosen]
        return range(inside[0], inside[-1] + 1) if inside else range(0)


def no_ranges(name: str) -> UsageError:
    return UsageError(f"{name}: its ranges are not known. Select by cell, or give its ranges in a site file.")


def pols_among(name: str, asked: str | Sequence[str] | None, held: Sequence[str | None]) -> tuple[str, ...] | None:
    """The polarisations or channels that were asked for in any case, as `held` spells them."""
    if asked is None:
        return None
    spelling = {pol.upper(): pol for pol in held if pol}
    wanted = [asked] if isinstance(asked, str) else list(asked)
    if not wanted or not all(str(pol).upper() in spelling for pol in wanted):
        choice = f"only {', '.join(spelling.values())}. Choose from those" if spelling else "nor any by name. Give none"
        raise UsageError(f"{name}: it has no polarisation or channel {asked!r}, {choice}.")
    return tuple(dict.fromkeys(pol if pol in held else spelling[pol.upper()] for pol in wanted))
