"""NMEA 0183's TLL sentence, which tells a chart plotter where a target is, and the numbers of its targets.

    $RATLL,number,ddmm.mmmm,N,dddmm.mmmm,W,name,hhmmss.ss,status,*checksum

No field holds a user's text, so a sentence stays under the standard's 82 characters.
"""

from collections.abc import Hashable
from itertools import count

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

TARGET_NUMBERS = 100  # the field has two digits
MINUTE_DECIMALS = 4  # 0.19 m
UTC = 0  # a recording with no start time has a clock of its own, numbered from 1
FIX = np.dtype(
    [("contact", "i4"), ("clock", "i4"), ("time_us", "i8"), ("latitude", "f8"), ("longitude", "f8"), ("is_end", "?")]
)
TRACK_COLUMNS = ["recording", "time_s", "utc", "latitude", "longitude"]  # that a fix needs, beside `contact`


def fixes_of(tracks: pa.Table, clocks: dict[str, int]) -> np.ndarray:
    """A `FIX` for each row of `tracks` that has a position. `clocks` numbers the recordings, and gains the new ones."""
    placed = tracks.filter(pc.is_finite(tracks["latitude"]))
    fixes = np.zeros(len(placed), FIX)
    for name in ("contact", "latitude", "longitude"):
        fixes[name] = placed[name].to_numpy()
    recordings = placed["recording"].combine_chunks().dictionary_encode()
    own_clocks = np.array([clocks.setdefault(name, len(clocks) + 1) for name in recordings.dictionary.to_pylist()])
    utc = placed["utc"].to_numpy()
    fixes["clock"] = np.where(np.isnat(utc), own_clocks[recordings.indices.to_numpy()], UTC)
    fixes["time_us"] = np.where(np.isnat(utc), np.rint(1e6 * placed["time_s"].to_numpy()), utc.view(np.int64))
    return fixes


class TargetNumbers:
    """Lends each contact a target number until its end: its own if that is free, and else the one longest free.

    Only while more than 100 contacts are tracked at once does a number have three digits.
    """

    def __init__(self) -> None:
        self.lent: dict[tuple[Hashable, int], int] = {}  # by source and contact
        self.free = dict.fromkeys([*range(1, TARGET_NUMBERS), 0])  # an ordered set
        self.free_long: list[int] = []
        self.unused_long = count(TARGET_NUMBERS)

    def of(self, fixes: np.ndarray, source: Hashable = None) -> np.ndarray:
        """The number of each fix. Fixes come in the order in which they are sent.

        `source` tells apart streams, each of which numbers its contacts from 1.
        """
        contacts, first_rows, contact_of_row = np.unique(fixes["contact"], return_index=True, return_inverse=True)
        numbers = np.zeros(len(contacts), int)
        for row in np.union1d(first_rows, np.flatnonzero(fixes["is_end"])):
            contact = int(fixes["contact"][row])
            if (source, contact) not in self.lent:
                self.lent[source, contact] = self._take(contact)
            numbers[contact_of_row[row]] = self.lent[source, contact]
            if fixes["is_end"][row]:
                self._release(self.lent.pop((source, contact)))
        return numbers[contact_of_row]

    def _take(self, contact: int) -> int:
        if not self.free:
            return self.free_long.pop() if self.free_long else next(self.unused_long)
        number = contact if contact in self.free else next(iter(self.free))
        del self.free[number]
        return number

    def _release(self, number: int) -> None:
        if number < TARGET_NUMBERS:
            self.free[number] = None
        else:
            self.free_long.append(number)


def sentences(fixes: np.ndarray, numbers: np.ndarray, found: np.ndarray) -> pa.Buffer:
    """A sentence for each fix: lost at an end, tracking for the contacts in `found`, and else a query."""
    status = np.select([fixes["is_end"], np.isin(fixes["contact"], found)], ["L", "T"], "Q")
    fields = [
        "RATLL",
        _digits(numbers, 2),
        _angle(fixes["latitude"], degree_digits=2),
        pc.if_else(fixes["latitude"] < 0, "S", "N"),
        _angle(fixes["longitude"], degree_digits=3),
        pc.if_else(fixes["longitude"] < 0, "W", "E"),
        _joined("contact ", _digits(fixes["contact"], 1)),
        pc.if_else(fixes["clock"] == UTC, _time_of_day(fixes["time_us"]), ""),
        pa.array(status),
        "",  # it is no reference target
    ]
    bodies = pc.binary_join_element_wise(*fields, ",")
    lines = _joined("$", bodies, "*", _checksums(bodies), "\r\n")
    return lines.buffers()[2][: _offsets(lines)[-1]]


def _angle(degrees: np.ndarray, degree_digits: int) -> pa.Array:
    """Rounded before it is split, so that 59.99996 minutes carry into the degrees."""
    steps = np.rint(np.abs(degrees) * 60 * 10**MINUTE_DECIMALS).astype(np.int64)
    minutes, fraction = np.divmod(steps, 10**MINUTE_DECIMALS)
    whole = minutes // 60 * 100 + minutes % 60
    return _joined(_digits(whole, degree_digits + 2), ".", _digits(fraction, MINUTE_DECIMALS))


def _time_of_day(time_us: np.ndarray) -> pa.Array:
    seconds, hundredths = np.divmod((time_us + 5_000) // 10_000, 100)
    hhmmss = seconds // 3600 % 24 * 10_000 + seconds // 60 % 60 * 100 + seconds % 60
    return _joined(_digits(hhmmss, 6), ".", _digits(hundredths, 2))


def _checksums(bodies: pa.Array) -> pa.Array:
    """The exclusive or of each text's bytes, as two hexadecimal digits."""
    offsets = _offsets(bodies)
    letters = np.frombuffer(bodies.buffers()[2], np.uint8, offsets[-1])
    checksums = np.bitwise_xor.reduceat(letters, offsets[:-1])
    return pa.array(np.frombuffer(checksums.tobytes().hex().upper().encode(), "S2"), pa.string())


def _offsets(texts: pa.Array) -> np.ndarray:
    """Where each text starts in the array's one buffer of bytes, and where the last ends."""
    return np.frombuffer(texts.buffers()[1], np.int32, len(texts) + 1)


def _digits(numbers: np.ndarray, width: int) -> pa.Array:
    return pc.ascii_lpad(pa.array(numbers).cast(pa.string()), width, "0")


def _joined(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")
