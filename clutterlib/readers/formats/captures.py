"""SigMF's captures, placed on one clock."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from pydantic import BaseModel, Field, field_validator

JITTER_S = 0.002  # a timestamp this near the end of the capture before it marks no gap
LARGEST_OVERLAP_S = 1.0  # timestamps cut to whole seconds run back by up to this much


class Capture(BaseModel):
    frequency: float = Field(math.nan, alias="core:frequency")
    start: datetime | None = Field(None, alias="core:datetime")
    sample_start: int = Field(0, ge=0, alias="core:sample_start")
    global_index: int | None = Field(None, alias="core:global_index")  # counts the samples that were not kept too
    header_bytes: int = Field(0, ge=0, alias="core:header_bytes")

    @field_validator("start")
    @classmethod
    def _in_utc(cls, start: datetime | None) -> datetime | None:
        """SigMF's times are in UTC, so one that names no zone is too."""
        return start and start.replace(tzinfo=start.tzinfo or UTC).astimezone(UTC)


class Timeline(NamedTuple):
    start_utc: datetime | None  # of the file's first sample
    stretches: list[range]  # of pulses on the clock, each recorded without a break
    notes: list[str]


def timeline(captures: Sequence[Capture], offset: int, pulses: int, prf: float) -> Timeline:
    """`offset` is the number of the first sample, of the `pulses` that the file holds."""
    ordered = sorted(captures, key=lambda capture: capture.sample_start)
    if ordered[0].sample_start < offset:  # some writers count from the file's start, whatever its offset
        offset = 0
    start_utc, notes = None, list[str]()
    stretches, stretch_start = list[range](), 0
    skipped = 0  # pulses in the gaps so far
    before = ordered[0]
    for capture in ordered:
        stored = capture.sample_start - offset
        if stored >= pulses:
            break
        gap = _counted_gap(before, capture)
        if gap is None and capture.start and start_utc:
            late_s = (capture.start - start_utc).total_seconds() - (stored + skipped) / prf
            is_on_time = -LARGEST_OVERLAP_S < late_s <= max(JITTER_S, 1 / prf)
            gap = 0 if is_on_time else round(late_s * prf)
        is_retuned = abs(capture.frequency - before.frequency) > 0
        if (gap or is_retuned) and stored + skipped > stretch_start:
            stretches.append(range(stretch_start, stored + skipped))
            skipped += max(gap or 0, 0)
            stretch_start = stored + skipped
        if gap and gap < 0:
            notes.append("A capture is timed before the last one ends. It is put after it, so later times may be off.")
        if is_retuned:
            notes.append("Its captures have different carriers, and all are scanned at the first one's.")
        if capture.start and not start_utc:
            start_utc = capture.start - timedelta(seconds=(stored + skipped) / prf)
        before = capture
    stretches.append(range(stretch_start, pulses + skipped))
    return Timeline(start_utc, stretches, list(dict.fromkeys(notes)))


def _counted_gap(before: Capture, capture: Capture) -> int | None:
    """The pulses that were lost between two captures, if their counts show any. A count is finer than a timestamp."""
    if capture.global_index is None:
        return None
    counted_before = before.sample_start if before.global_index is None else before.global_index
    lost = capture.global_index - counted_before - (capture.sample_start - before.sample_start)
    return lost if lost > 0 else None
