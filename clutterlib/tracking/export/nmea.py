"""NMEA 0183: a TLL sentence for each row of each track, in the order of time, as a radar would have sent them."""

import re
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clutterlib.storage.schemas import CONVINCING
from clutterlib.tracking.export import tll
from clutterlib.tracking.finished_scan import FinishedScan
from clutterlib.tracking.spill import spilling

NEEDS_POSITION = True
_HOUR_US = 3_600_000_000
_CLOCK_HOURS = 2**32  # more than any clock counts
_FIRST_SENTENCE = re.compile(rb"\$RATLL,\d+,[\d.]+,[NS],[\d.]+,[EW],contact \d+,")


def write(scan: FinishedScan, contacts: pa.Table, file: BinaryIO) -> None:
    found = contacts.filter(pc.less(contacts["expected_false_in_archive"], CONVINCING))["contact"].to_numpy()
    numbers = tll.TargetNumbers()
    with spilling(tll.FIX) as hours:
        for fixes in _fixes(scan, contacts):
            hours.add(fixes["clock"].astype(np.int64) * _CLOCK_HOURS + fixes["time_us"] // _HOUR_US, fixes)
        for hour in sorted(hours.keys):
            fixes = hours.read(hour)
            fixes = fixes[np.argsort(fixes["time_us"], kind="stable")]
            file.write(tll.sentences(fixes, numbers.of(fixes), found))


def wrote(file: BinaryIO) -> bool:
    return bool(_FIRST_SENTENCE.match(file.read(82)))


def _fixes(scan: FinishedScan, contacts: pa.Table) -> Iterator[np.ndarray]:
    """The rows of the tracks that have a position, and then each track's last row again, as its end."""
    clocks: dict[str, int] = {}
    numbers = contacts["contact"].to_numpy()
    ends = np.zeros(len(numbers), tll.FIX)
    for piece in scan.tracks(tll.TRACK_COLUMNS, of=contacts):
        fixes = tll.fixes_of(piece, clocks)
        latest = fixes[np.diff(fixes["contact"], append=-1) != 0]
        latest["is_end"] = True
        ends[np.searchsorted(numbers, latest["contact"])] = latest
        yield fixes
    yield ends[ends["is_end"]]
