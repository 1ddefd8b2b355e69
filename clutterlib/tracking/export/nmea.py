"""NMEA 0183: a TLL sentence for each row of each track, in the order of time, as a radar would have sent them.

    $RATLL,number,ddmm.mmmm,N,dddmm.mmmm,W,name,hhmmss.ss,status,*checksum

No field holds a user's text, so a sentence stays under the standard's 82 characters.
"""

import re
from collections.abc import Iterator
from itertools import count
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clutterlib.storage.schemas import CONVINCING
from clutterlib.tracking.finished_scan import FinishedScan
from clutterlib.tracking.spill import spilling

NEEDS_POSITION = True
TARGET_NUMBERS = 100  # the field has two digits
MINUTE_DECIMALS = 4  # 0.19 m
_HOUR_US = 3_600_000_000
_UTC = 0  # a recording with no start time has a clock of its own, numbered from 1
_CLOCK_HOURS = 2**32  # more than any clock counts
_FIX = np.dtype(
    [("contact", "i4"), ("clock", "i4"), ("time_us", "i8"), ("latitude", "f8"), ("longitude", "f8"), ("is_end", "?")]
)
_FIRST_SENTENCE = re.compile(rb"\$RATLL,\d+,[\d.]+,[NS],[\d.]+,[EW],contact \d+,")


def write(scan: FinishedScan, contacts: pa.Table, file: BinaryIO) -> None:
    found = contacts.filter(pc.less(contacts["expected_false_in_archive"], CONVINCING))["contact"].to_numpy()
    numbers = _TargetNumbers()
    with spilling(_FIX) as hours:
        for fixes in _fixes(scan, contacts):
            hours.add(fixes["clock"].astype(np.int64) * _CLOCK_HOURS + fixes["time_us"] // _HOUR_US, fixes)
        for hour in sorted(hours.keys):
            fixes = hours.read(hour)
            fixes = fixes[np.argsort(fixes["time_us"], kind="stable")]
            status = np.select([fixes["is_end"], np.isin(fixes["contact"], found)], ["L", "T"], "Q")
            file.write(_sentences(fixes, numbers.of(fixes), status))


def wrote(file: BinaryIO) -> bool:
    return bool(_FIRST_SENTENCE.match(file.read(82)))


def _fixes(scan: FinishedScan, contacts: pa.Table) -> Iterator[np.ndarray]:
    """The rows of the tracks that have a position, and then each track's last row again, as its end."""
    clocks: dict[str, int] = {}
    numbers = contacts["contact"].to_numpy()
    ends = np.zeros(len(numbers), _FIX)
    for piece in scan.tracks(["recording", "time_s", "utc", "latitude", "longitude"], of=contacts):
        placed = piece.filter(pc.is_finite(piece["latitude"]))
        fixes = np.zeros(len(placed), _FIX)
        for name in ("contact", "latitude", "longitude"):
            fixes[name] = placed[name].to_numpy()
        recordings = placed["recording"].combine_chunks().dictionary_encode()
        own_clocks = np.array([clocks.setdefault(name, len(clocks) + 1) for name in recordings.dictionary.to_pylist()])
        utc = placed["utc"].to_numpy()
        fixes["clock"] = np.where(np.isnat(utc), own_clocks[recordings.indices.to_numpy()], _UTC)
        fixes["time_us"] = np.where(np.isnat(utc), np.rint(1e6 * placed["time_s"].to_numpy()), utc.view(np.int64))
        latest = fixes[np.diff(fixes["contact"], append=-1) != 0]
        latest["is_end"] = True
        ends[np.searchsorted(numbers, latest["contact"])] = latest
        yield fixes
    yield ends[ends["is_end"]]


class _TargetNumbers:
    """Lends each contact a target number until its end: its own if that is free, and else the one longest free.

    Only while more than 100 contacts are tracked at once does a number have three digits.
    """

    def __init__(self) -> None:
        self.lent: dict[int, int] = {}  # by contact
        self.free = dict.fromkeys([*range(1, TARGET_NUMBERS), 0])  # an ordered set
        self.free_long: list[int] = []
        self.unused_long = count(TARGET_NUMBERS)

    def of(self, fixes: np.ndarray) -> np.ndarray:
        """The number of each fix. Fixes come in the order in which they are sent."""
        contacts, first_rows, contact_of_row = np.unique(fixes["contact"], return_index=True, return_inverse=True)
        numbers = np.zeros(len(contacts), int)
        for row in np.union1d(first_rows, np.flatnonzero(fixes["is_end"])):
            contact = int(fixes["contact"][row])
            if contact not in self.lent:
                self.lent[contact] = self._take(contact)
            numbers[contact_of_row[row]] = self.lent[contact]
            if fixes["is_end"][row]:
                self._release(self.lent.pop(contact))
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


def _sentences(fixes: np.ndarray, numbers: np.ndarray, status: np.ndarray) -> pa.Buffer:
    fields = [
        "RATLL",
        _digits(numbers, 2),
        _angle(fixes["latitude"], degree_digits=2),
        pc.if_else(fixes["latitude"] < 0, "S", "N"),
        _angle(fixes["longitude"], degree_digits=3),
        pc.if_else(fixes["longitude"] < 0, "W", "E"),
        _joined("contact ", _digits(fixes["contact"], 1)),
        pc.if_else(fixes["clock"] == _UTC, _time_of_day(fixes["time_us"]), ""),
        pa.array(status),
        "",  # it is no reference target
    ]
    bodies = pc.binary_join_element_wise(*fields, ",")
    sentences = _joined("$", bodies, "*", _checksums(bodies), "\r\n")
    return sentences.buffers()[2][: _offsets(sentences)[-1]]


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
