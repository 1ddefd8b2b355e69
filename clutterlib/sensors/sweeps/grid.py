"""The grid of a scan of sweeps."""

from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Grid:
    rows: int
