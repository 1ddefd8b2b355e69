"""Which contacts of two scans are the same object: those whose tracks keep together while both exist."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from clutterlib.tracking.pairs import pairs_within
from clutterlib.tracking.plane.frames import BEARING_COLUMNS, on_one_bearing

# A row of a track, as it is compared.
TRACK_ROW = np.dtype(
    [
        ("contact", "i4"),
        ("time_s", "f8"),
        ("step_s", "f8"),
        ("cell", "i4"),
        ("first_cell", "i4"),
        ("last_cell", "i4"),
        ("range_rate_mps", "f4"),
        *((name, "f4") for name in BEARING_COLUMNS),
    ]
)
NEAR_CELLS = 1
SAME_RATE_MPS = 0.75  # each of two rates may be 0.3 m/s out
ENOUGH_LOOKS = 10  # together, for tracks that overlap only at their ends
COINCIDENT_SHARE = 0.8  # of the longer track; with that, differing rates are one scan's mistake about aliasing

Spans = dict[int, range]  # a contact's looks in each recording


@dataclass
class _Meeting:
    """The looks in which two tracks are in the same place."""

    looks: int = 0
    looks_with_rates: int = 0
    rate_difference_mps: float = 0.0  # summed over those

    @property
    def has_one_rate(self) -> bool:
        """True too if no rate is known."""
        return abs(self.rate_difference_mps) <= SAME_RATE_MPS * self.looks_with_rates


class Matcher:
    """Takes both scans' tracks one recording at a time. Its time and memory grow with the rows that meet."""

    def __init__(self) -> None:
        self.meetings = defaultdict[tuple[int, int], _Meeting](_Meeting)
        self.spans = (defaultdict[int, Spans](dict), defaultdict[int, Spans](dict))

    def add(self, recording: int, first: np.ndarray, second: np.ndarray) -> None:
        """`first` and `second` are each scan's TRACK_ROWs in one recording, in the same times and cells."""
        both = np.concatenate([first, second])
        if not len(both):
            return
        # Just over a half, so that a track whose rows lie halfway between two looks always goes the same way.
        looks = np.floor((both["time_s"] - both["time_s"][0]) / both["step_s"].max() + 0.500001).astype(np.int64)
        first_looks, second_looks = np.split(looks, [len(first)])
        for spans, tracks, own_looks in zip(self.spans, (first, second), (first_looks, second_looks), strict=True):
            for contact, span in _spans_of(tracks["contact"], own_looks):
                spans[contact][recording] = span
        first_rows, second_rows = _rows_that_meet(first, first_looks, second, second_looks)
        first, second = first[first_rows], second[second_rows]
        meets = on_one_bearing(first, second)
        self._count(first[meets], second[meets])

    def _count(self, first: np.ndarray, second: np.ndarray) -> None:
        """Row n of `first` meets row n of `second`."""
        pairs, pair_of_row = np.unique(first["contact"].astype(np.int64) << 32 | second["contact"], return_inverse=True)
        difference_mps = first["range_rate_mps"] - second["range_rate_mps"]
        is_known = np.isfinite(difference_mps)
        sums = (np.bincount(pair_of_row, terms) for terms in (None, is_known, np.where(is_known, difference_mps, 0)))
        for pair, looks, looks_with_rates, summed_mps in zip(pairs.tolist(), *sums, strict=True):
            meeting = self.meetings[divmod(pair, 2**32)]
            meeting.looks += int(looks)
            meeting.looks_with_rates += int(looks_with_rates)
            meeting.rate_difference_mps += float(summed_mps)

    def matches(self) -> Iterator[tuple[int, int]]:
        """Pairs of contact numbers, the first scan's and the second's. A track that was split is in several."""
        lengths = [{contact: sum(map(len, spans.values())) for contact, spans in side.items()} for side in self.spans]
        for (first, second), meeting in self.meetings.items():
            shorter, longer = sorted((lengths[0][first], lengths[1][second]))
            if meeting.looks >= COINCIDENT_SHARE * longer or (
                meeting.has_one_rate
                and meeting.looks >= min(shorter / 2, ENOUGH_LOOKS)
                and meeting.looks >= _looks_in_common(self.spans[0][first], self.spans[1][second]) / 2
            ):
                yield first, second


def _spans_of(contacts: np.ndarray, looks: np.ndarray) -> Iterator[tuple[int, range]]:
    """Rows come by contact, and then by time."""
    numbers, starts, counts = np.unique(contacts, return_index=True, return_counts=True)
    spans = map(range, looks[starts].tolist(), (looks[starts + counts - 1] + 1).tolist())
    return zip(numbers.tolist(), spans, strict=True)


def _looks_in_common(first: Spans, second: Spans) -> int:
    fewer, more = sorted((first, second), key=len)
    both = ((span, more[recording]) for recording, span in fewer.items() if recording in more)
    return sum(len(range(max(one.start, other.start), min(one.stop, other.stop))) for one, other in both)


def _rows_that_meet(
    first: np.ndarray, first_looks: np.ndarray, second: np.ndarray, second_looks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of rows, each once, of which either holds the other's cell in the same look."""
    holders, held = _rows_that_hold(first, first_looks, second, second_looks)
    second_holders, first_held = _rows_that_hold(second, second_looks, first, first_looks)
    low, high = _reach(first[first_held])
    cell = second["cell"][second_holders]
    is_new = (cell < low) | (cell > high)
    return np.r_[holders, first_held[is_new]], np.r_[held, second_holders[is_new]]


def _rows_that_hold(
    holders: np.ndarray, holder_looks: np.ndarray, others: np.ndarray, other_looks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of rows in which the other's cell is within the holder's reach, by a search of (look, cell)."""
    places = (other_looks << 32) + others["cell"]
    order = np.argsort(places)
    low, high = _reach(holders)
    holder_rows, held = pairs_within((holder_looks << 32) + low, (holder_looks << 32) + high, places[order])
    return holder_rows, order[held]


def _reach(tracks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first and last cell that count as each row's place."""
    return (
        np.minimum(tracks["first_cell"], tracks["cell"] - NEAR_CELLS),
        np.maximum(tracks["last_cell"], tracks["cell"] + NEAR_CELLS),
    )
