"""Telling the user what a recording lacks."""

from collections.abc import Sequence

MOST_NAMED = 5


def gap_notes(gaps: Sequence[str]) -> list[str]:
    """A note for each of the first few gaps, and one for the rest."""
    rest = len(gaps) - MOST_NAMED
    return [f"Gap: {gap}." for gap in gaps[:MOST_NAMED]] + [f"Further gaps: {rest:,}."] * (rest > 0)
