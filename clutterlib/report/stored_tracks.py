"""A scan's tracks, to look up by contact or by recording. They may be larger than memory."""

import tempfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_PLACE = ("cell", "first_cell", "last_cell", "range_m", "east_m", "north_m", "latitude", "longitude")
_NUMBERS = ("time_s", "step_s", "utc", *_PLACE, "speed_mps", "course_deg", "plot", "doppler_hz", "strength")
TRACK_COLUMNS = ("contact", "recording", *_NUMBERS)
_ROW = np.dtype([(name, np.float64) for name in _NUMBERS])  # null is NaN, and `utc` is in microseconds
_MEETING_S = 0.002  # two steps that are no farther apart than this meet


@dataclass
class Part:
    """The rows of one contact in one recording."""

    contact: int
    recording: str
    start: int
    stop: int
    checksum: int = 0


class Tracks:
    """The rows lie in a mapped temporary file, and only the list of parts is held in memory.

    Args:
        pieces: The table of tracks, in the order of contacts and then of time.
    """

    def __init__(self, pieces: Iterable[pa.Table]) -> None:
        self.of_contact = defaultdict[int, list[Part]](list)
        self.of_recording = defaultdict[str, list[Part]](list)
        count = 0
        with tempfile.TemporaryFile() as file:
            for piece in (piece for piece in pieces if len(piece)):
                rows = _as_rows(piece)
                file.write(rows.data)
                self._add_parts(piece, rows, count)
                count += len(rows)
            file.flush()
            self.rows = np.asarray(np.memmap(file, _ROW, "r")) if count else np.empty(0, _ROW)

    def _add_parts(self, piece: pa.Table, rows: np.ndarray, offset: int) -> None:
        contact = piece["contact"].to_numpy()
        name = piece["recording"].combine_chunks()
        is_new = (np.diff(contact) != 0) | pc.not_equal(name[1:], name[:-1]).to_numpy(zero_copy_only=False)
        for start, stop in pairwise([0, *(np.flatnonzero(is_new) + 1).tolist(), len(rows)]):
            number = int(contact[start])
            recording = name[start].as_py()
            parts = self.of_contact[number]
            if not parts or parts[-1].recording != recording:  # else it goes on from the piece before
                parts.append(Part(number, recording, offset + start, offset + start))
                self.of_recording[recording].append(parts[-1])
            parts[-1].stop = offset + stop
            parts[-1].checksum = zlib.crc32(rows[start:stop].data, parts[-1].checksum)

    def select(self, parts: Sequence[Part], indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows of consecutive parts, and the part that each is in. Times count from the first recording's start."""
        firsts = self.rows[[part.start for part in parts]]
        began_s = firsts["utc"] / 1e6 - firsts["time_s"]
        if np.isnan(began_s).any():  # with no clock, each part goes on where the one before ends
            lasts = self.rows[[part.stop - 1 for part in parts[:-1]]]
            began_s = np.cumsum([0, *(lasts["time_s"] + lasts["step_s"] - firsts["time_s"][1:])])
        own_part = np.searchsorted([part.stop for part in parts], indices, side="right")
        rows = self.rows[indices]
        rows["time_s"] += (began_s - began_s[0])[own_part]
        return rows, own_part

    def boxes(self, part: Part) -> list[tuple[int, int, float, float]]:
        """The first cell, last cell, start and end of each stretch of time in which a track fills the same cells."""
        rows = self.rows[part.start : part.stop]
        start_s = np.maximum(rows["time_s"] - rows["step_s"] / 2, 0).round(3)
        end_s = (rows["time_s"] + rows["step_s"] / 2).round(3)
        first_cell = rows["first_cell"].astype(int)
        last_cell = rows["last_cell"].astype(int)
        changes = (np.diff(first_cell) != 0) | (np.diff(last_cell) != 0) | (start_s[1:] > end_s[:-1] + _MEETING_S)
        begins = np.append(True, changes)
        ends = np.append(changes, True)
        columns = (first_cell[begins], last_cell[begins], start_s[begins], end_s[ends])
        return list(zip(*(column.tolist() for column in columns), strict=True))


def _as_rows(piece: pa.Table) -> np.ndarray:
    rows = np.empty(len(piece), _ROW)
    for name in _NUMBERS:
        rows[name] = (piece[name].cast(pa.int64()) if name == "utc" else piece[name]).to_numpy()
    return rows
