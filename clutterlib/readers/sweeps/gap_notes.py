"""Telling the user what a recording lacks."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice

MOST_NAMED = 5


@dataclass
class Gaps:
    """The first few are named, and the rest are counted."""

    named: list[str] = field(default_factory=list)
    count: int = 0

    def add(self, gap: str) -> None:
        self.extend([gap], 1)

    def extend(self, gaps: Iterable[str], count: int) -> None:
        self.named += islice(gaps, MOST_NAMED - len(self.named))
        self.count += count

    @property
    def notes(self) -> list[str]:
        rest = self.count - len(self.named)
        return [f"Gap: {gap}." for gap in self.named] + [f"Further gaps: {rest:,}."] * (rest > 0)
