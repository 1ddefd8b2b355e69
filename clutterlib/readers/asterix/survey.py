"""One pass over a file, which lists its video messages in the order in which they were stored."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from math import nan
from typing import BinaryIO

import numpy as np

from clutterlib.readers.asterix import capture
from clutterlib.readers.asterix.messages import CATEGORY, LONGEST_BLOCK_BYTES, Message, blocks_in
from clutterlib.readers.asterix.spool import Spool
from clutterlib.readers.sweeps.gap_notes import Gaps
from clutterlib.storage.locations import Place, Stat

BATCH_MESSAGES = 2**15
PIECE_BYTES = 2**22
_UDP_HEADER_BYTES = 8
# A message's `at` counts from `base` in the file; or, in a datagram of several fragments, along its `extents`,
# of which `base` is the first.
MESSAGE = np.dtype(
    [
        *zip(Message._fields, ("u2", "u4", "u2", "u2", "i4", "i4", "i8", "u1", "u1", "i4", "i4", "f8"), strict=True),
        *[("base", "i8"), ("extents", "i4"), ("port", "u2"), ("captured_s", "f8")],
    ]
)
_EXTENT = np.dtype([("offset", "i8"), ("size", "i8")])

Stream = tuple[int, int]  # the source, and the UDP port that it was sent to or 0


@dataclass(eq=False)
class Survey:
    messages: Spool = field(default_factory=lambda: Spool(MESSAGE))
    extents: Spool = field(default_factory=lambda: Spool(_EXTENT))
    # How many messages each stream has of each cell duration and packing.
    counts: Counter[tuple[Stream, int, int]] = field(default_factory=Counter)
    gaps: Gaps = field(default_factory=Gaps)
    is_capture: bool = False

    def stored_video(self, file: BinaryIO, at: int, size: int, base: int, extents: int) -> bytes:
        if not extents:
            file.seek(base + at)
            return file.read(size)
        parts = []
        for offset, length in self.extents[base : base + extents].tolist():
            file.seek(offset)
            parts.append(file.read(length))
        return b"".join(parts)[at : at + size]


@lru_cache(maxsize=2)  # a worker opens the same file for each of its slabs
def survey_of(path: Place, version: Stat | None) -> Survey:
    survey = Survey()
    extents = list[capture.Extent]()
    with path.open("rb") as file:
        survey.is_capture = file.read(4) in capture.MARKS
        file.seek(0)
        rows = _in_capture(file, survey.gaps, extents) if survey.is_capture else _in_blocks(file, survey.gaps)
        while batch := list(islice(rows, BATCH_MESSAGES)):
            survey.messages.append(messages := np.array(batch, MESSAGE))
            survey.extents.append(np.array(extents, _EXTENT))
            extents.clear()
            streams = zip(messages["source"].tolist(), messages["port"].tolist(), strict=True)
            survey.counts.update(zip(streams, messages["cell_fs"].tolist(), messages["packing"].tolist(), strict=True))
    return survey


def _in_capture(file: BinaryIO, gaps: Gaps, extents: list[capture.Extent]) -> Iterator[tuple]:
    """The extents of fragments are added to `extents`, which the caller may empty."""
    losses = Counter[str]()
    listed = 0
    try:
        for content, own, time_s in capture.datagrams(file, losses):
            found = [one for block in blocks_in(content, _UDP_HEADER_BYTES, len(content)) for one in block[0]]
            place = own[0][0], 0
            if found and own[1:]:
                extents += own
                place, listed = (listed, len(own)), listed + len(own)
            for message in found:
                yield *message, *place, content[2] << 8 | content[3], time_s
    except capture.DamagedCaptureError as error:
        gaps.add(str(error))
    for cause, count in losses.items():
        gaps.add(f"{count:,} packets {cause}")


def _in_blocks(file: BinaryIO, gaps: Gaps) -> Iterator[tuple]:
    base = sound_end = 0  # in the file: where the piece starts, and where the last sound block ends
    while piece := file.read(PIECE_BYTES + LONGEST_BLOCK_BYTES):
        for messages, start, end in blocks_in(piece, 0, min(PIECE_BYTES, len(piece))):
            if base + start > sound_end:
                _check_between(file, sound_end, base + start, gaps)
            sound_end = base + end
            for message in messages:
                yield *message, base, 0, 0, nan
        base = file.seek(max(sound_end, base + min(PIECE_BYTES, len(piece))))
    _check_between(file, sound_end, base, gaps)


def _check_between(file: BinaryIO, start: int, stop: int, gaps: Gaps) -> None:
    """Bytes between CAT240's blocks are a gap, unless they are whole blocks of other categories."""
    at = start
    while at < stop:
        file.seek(at)
        head = file.read(3)
        length = int.from_bytes(head[1:])
        if head[:1] == bytes([CATEGORY]) or length < 4 or at + length > stop:
            gaps.add(f"{stop - at:,} bytes from byte {at:,} are cut or damaged")
            return
        at += length
