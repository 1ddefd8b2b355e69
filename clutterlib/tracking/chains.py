"""Chains of consecutive recordings of one site and beam. Plots are linked along a chain, and never between two."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from difflib import SequenceMatcher
from itertools import pairwise

import numpy as np

from clutterlib.storage.schemas import Summary
from clutterlib.tracking.beam import Beam, wrapped
from clutterlib.tracking.plane.frames import origin_of, shift_m

LONGEST_PAUSE_S = 60.0  # between two files
MOST_OVERLAP_S = 2.0  # as times in names are rounded
LONGEST_CHAIN_S = 86_400.0  # which bounds the memory that a contact takes, and the work that a new file makes
SAME_BEAM_DEG = 2.0
SAME_TURN = 0.1  # of its period
FASTEST_PLATFORM_MPS = 30.0
MOST_RADARS = 32  # of one kind, that record at once
# For the last pulse of one file to run on into the first of the next, they must be alike across the cells.
LEAST_COHERENCE = 0.6
LEAST_SURPRISE = 9.0  # −ln of the chance that unrelated pulses agree as well

_ALIKE = (
    "kind",
    "sensor",
    "cells",
    "first_cell",
    "last_cell",
    "pols",
    "carrier_hz",
    "window_s",
    "hop_s",
    "prf_hz",
    "cell_m",
)
_ALIKE_IN_SWEEPS = ("kind", "sensor", "pols", "carrier_hz")  # their grids are fitted to each recording
CHAIN_COLUMNS = (
    *_ALIKE,
    "recording",
    "first_window",
    "last_window",
    "first_range_m",
    "azimuth_deg",
    "start_utc",
    "pulses",
    "edges",
    "assumed",
    "looks",
    "persistence",
    "sweeps",
)


@dataclass
class Chain:
    rows: list[Summary]  # with at least the CHAIN_COLUMNS

    @property
    def looks(self) -> int:
        return sum(row["looks"] for row in self.rows)

    def starts_s(self) -> np.ndarray:
        """When each recording starts, from the first one's start. Those without times lie end to end."""
        starts = [0.0]
        for before, row in pairwise(self.rows):
            starts.append(starts[-1] + duration_s(before) + (_pause_s(before, row) or 0))
        return np.array(starts)


def duration_s(row: Summary) -> float:
    return row["pulses"] / row["prf_hz"]


def chains_of(rows: Iterable[Summary]) -> list[Chain]:
    """Each recording is in one chain. The chains are in the order of their starts, and then of their names."""
    by_radar = defaultdict[str, list[Summary]](list)
    for row in sorted(rows, key=_order):
        by_radar[_radar(row)].append(row)
    return sorted((chain for own in by_radar.values() for chain in _chains(own)), key=lambda one: _order(one.rows[0]))


def _order(row: Summary) -> tuple[datetime, str]:
    """In a name, 10 comes after 9."""
    name = re.sub(r"\d+", lambda number: number[0].zfill(24), row["recording"])
    return row["start_utc"] or datetime.max.replace(tzinfo=UTC), name + row["recording"]


def _radar(row: Summary) -> str:
    """What the recordings of one radar share. Their folders may differ in their numbers, as dated ones do."""
    values = [row.get(key) for key in (_ALIKE_IN_SWEEPS if row.get("sweeps") else (*_ALIKE, "first_range_m"))]
    folder = re.sub(r"\d+", "", row["recording"].rpartition("/")[0])
    return repr([folder, *(f"{value:.4g}" if isinstance(value, float) else value for value in values)])


def _chains(rows: Sequence[Summary]) -> Iterable[Chain]:
    growing = list[tuple[Chain, float]]()  # each with its length so far
    for row in rows:
        fitting = [one for one in growing if one[1] < LONGEST_CHAIN_S and _follows(one[0].rows[-1], row)]
        if fitting:
            # Several radars of one kind may record at once. The names of one radar's files are the most alike.
            own = fitting[0]
            if fitting[1:]:
                own = max(fitting, key=lambda one: _likeness(one[0].rows[-1]["recording"], row["recording"]))
            growing = [one for one in growing if one is not own]
        else:
            own = Chain([]), 0.0
            yield own[0]
        own[0].rows.append(row)
        growing = [one for one in growing if _may_go_on(one[0].rows[-1], row)][-MOST_RADARS:]
        growing.append((own[0], own[1] + duration_s(row)))


def _likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, one, other).ratio()


def _pause_s(before: Summary, after: Summary) -> float | None:
    """None if their times say nothing: one has none, or a site file gives both the same."""
    if not before["start_utc"] or not after["start_utc"] or before["start_utc"] == after["start_utc"]:
        return None
    return (after["start_utc"] - before["start_utc"]).total_seconds() - duration_s(before)


def _may_go_on(last: Summary, now: Summary) -> bool:
    """Whether a recording that comes after `now` may still follow `last`."""
    return bool(now["start_utc"]) and (_pause_s(last, now) or 0) <= LONGEST_PAUSE_S


def _follows(before: Summary, after: Summary) -> bool:
    if before.get("sweeps") and not _may_be_one_antenna(before, after):
        return False
    one_deg, other_deg = before["azimuth_deg"], after["azimuth_deg"]
    if one_deg is not None and other_deg is not None and abs(wrapped(one_deg - other_deg, 360)) > SAME_BEAM_DEG:
        return False
    if (pause_s := _pause_s(before, after)) is not None:
        return Beam.of(before).knows_time and -MOST_OVERLAP_S <= pause_s <= LONGEST_PAUSE_S
    if not before["edges"] or not after["edges"]:
        return False
    (first, last), (next_first, _) = _pulses_in(before["edges"]), _pulses_in(after["edges"])
    return _agree(last, next_first) and not _agree(first, next_first)  # the second would be a copy


def _may_be_one_antenna(before: Summary, after: Summary) -> bool:
    """Whether it turns as fast in both recordings of sweeps, and a ship could have carried it from one to the other."""
    one, other = before["sweeps"], after["sweeps"]
    if not one or not other or (origin_of(before) is None) != (origin_of(after) is None):
        return False
    reach_m = FASTEST_PLATFORM_MPS * (duration_s(before) + max(_pause_s(before, after) or 0, MOST_OVERLAP_S))
    return abs(other["turn_s"] / one["turn_s"] - 1) <= SAME_TURN and abs(shift_m(before, after)) <= reach_m


def _pulses_in(edges: bytes) -> np.ndarray:
    """Complex (first and last, cells)."""
    return np.frombuffer(edges, "<f2").astype(float).view(complex).reshape(2, -1)


def _agree(one: np.ndarray, other: np.ndarray) -> bool:
    """The squared coherence of unrelated pulses follows a beta law. Each has lost one degree of freedom to its mean."""
    coherence = abs(np.vdot(one, other)) / (np.linalg.norm(one) * np.linalg.norm(other) + 1e-3)
    surprise = -(np.count_nonzero(one) - 2) * np.log1p(-(coherence**2))
    return bool(coherence > LEAST_COHERENCE and surprise > LEAST_SURPRISE)
