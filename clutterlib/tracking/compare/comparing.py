"""What became of each contact that one scan found, in another scan of the same recordings."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clutterlib.errors import UsageError
from clutterlib.storage.locations import Place
from clutterlib.storage.schemas import CONVINCING, Summary
from clutterlib.tracking.compare.matching import TRACK_ROW, Matcher
from clutterlib.tracking.compare.recordings import COLUMNS, Pairing, pair_recordings, restated, was_scored
from clutterlib.tracking.finished_scan import FinishedScan
from clutterlib.tracking.spill import Spill, spilling

# A scan has had its chance at a contact if it scored half of the track, or this many looks of it.
FAIR_LOOKS = 100


@dataclass(frozen=True)
class Fates:
    """Of the contacts that one scan found."""

    kept: int  # the other scan found them too
    unscored: int  # the other scan didn't score enough of their tracks to say
    # The rest, by number. `expected_false_in_archive` counts the shared recordings alone, and
    # `expected_false_in_other` is that of the other scan's doubtful contact there, or null if it has none.
    missed: pa.Table
    recordings: list[Summary]  # some columns of all the scan's rows


@dataclass(frozen=True)
class Comparison:
    pairing: Pairing
    first: Fates  # its missed contacts are those lost
    second: Fates  # and these are those gained


def compare_scans(first_folder: Place, second_folder: Place) -> Comparison:
    """Matches contacts by the recordings, times and cells of their tracks."""
    first, second = _Side(FinishedScan.open(first_folder)), _Side(FinishedScan.open(second_folder))
    pairing = pair_recordings((first.recordings, second.recordings), (first.linked, second.linked))
    if not pairing.shared:
        raise UsageError(
            f"{first_folder} and {second_folder}: no recording has results in both. Give two scans of the same files."
        )
    matcher = Matcher()
    with spilling(TRACK_ROW) as first_tracks, spilling(TRACK_ROW) as second_tracks:
        first.read_tracks([pair[0] for pair in pairing.shared], first_tracks)
        second.read_tracks([pair[1] for pair in pairing.shared], second_tracks)
        for index, (first_row, second_row) in enumerate(pairing.shared):
            of_first, of_second = first_tracks.read(index), second_tracks.read(index)
            first_in_second = restated(of_first, first_row, second_row)
            second_in_first = restated(of_second, second_row, first_row)
            first.count_scored(first_in_second, was_scored(second.scan.folder, second_row, first_in_second))
            second.count_scored(second_in_first, was_scored(first.scan.folder, first_row, second_in_first))
            if first_row["cells"] <= second_row["cells"]:  # in the coarser cells
                matcher.add(index, of_first, second_in_first)
            else:
                matcher.add(index, first_in_second, of_second)
    first.scan.confirm_unchanged()
    second.scan.confirm_unchanged()
    matches = list(matcher.matches())
    return Comparison(pairing, first.fates(second, matches), second.fates(first, (pair[::-1] for pair in matches)))


class _Side:
    """One of the two scans. Its arrays are indexed by contact number."""

    def __init__(self, scan: FinishedScan) -> None:
        self.scan = scan
        self.recordings = scan.folder.recordings(COLUMNS)
        self.linked = scan.linked_among(self.recordings)
        self.numbers = scan.contacts["contact"].to_numpy()
        size = self.numbers.max(initial=0) + 1
        self.looks = np.zeros(size, int)
        self.looks_scored_by_other = np.zeros(size, int)
        self.expected_false = np.full(size, math.inf)

    def read_tracks(self, shared: list[Summary], spill: Spill) -> None:
        """Keeps the rows that lie in the `shared` recordings, under each one's place in that list."""
        self.expected_false[self.numbers] = self._expected_false_in(shared)
        names = pa.array([row["recording"] for row in shared])
        columns = [name for name in TRACK_ROW.fields or () if name != "contact"]
        for piece in self.scan.tracks(["recording", *columns]):
            np.add.at(self.looks, piece["contact"].to_numpy(), 1)
            recording = pc.index_in(piece["recording"], names).fill_null(-1).to_numpy()
            rows = np.empty(len(piece), TRACK_ROW)
            for name in ("contact", *columns):
                rows[name] = piece[name].to_numpy()
            spill.add(recording[recording >= 0], rows[recording >= 0])

    def _expected_false_in(self, shared: list[Summary]) -> np.ndarray:
        """As if the scan held these recordings alone, so that a larger archive doesn't make a contact doubtful."""
        share = sum(row["windows"] for row in shared) / sum(row["windows"] for row in self.linked)
        in_archive = self.scan.contacts["expected_false_in_archive"].to_numpy()
        own = self.scan.contacts["expected_false"].to_numpy()
        return np.asarray(np.minimum(in_archive, np.maximum(share * in_archive, own)))

    def count_scored(self, tracks: np.ndarray, is_scored: np.ndarray) -> None:
        np.add.at(self.looks_scored_by_other, tracks["contact"][is_scored], 1)

    def fates(self, other: "_Side", matches: Iterable[tuple[int, ...]]) -> Fates:
        """`matches` pair its own contact numbers with the other's."""
        own, others = np.array(list(matches), int).reshape(-1, 2).T
        in_other = np.full(len(self.expected_false), math.inf)
        np.minimum.at(in_other, own, other.expected_false[others])
        is_found = self.expected_false < CONVINCING
        is_kept = is_found & (in_other < CONVINCING)
        had_chance = self.looks_scored_by_other >= np.minimum(self.looks / 2, FAIR_LOOKS)
        is_missed = is_found & ~is_kept & had_chance
        contacts = self.scan.contacts.drop_columns("expected_false_in_archive")
        contacts = contacts.append_column("expected_false_in_archive", pa.array(self.expected_false[self.numbers]))
        theirs = in_other[self.numbers]
        contacts = contacts.append_column("expected_false_in_other", pa.array(theirs, mask=np.isinf(theirs)))
        return Fates(
            kept=int(is_kept.sum()),
            unscored=int((is_found & ~is_kept & ~had_chance).sum()),
            missed=contacts.filter(is_missed[self.numbers]).sort_by("contact"),
            recordings=self.recordings,
        )
