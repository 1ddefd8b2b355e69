"""CAT240's data blocks, and the video messages in them."""

import re
import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from clutterlib.sensors.recording import MAX_CELLS

CATEGORY = 240
LONGEST_BLOCK_BYTES = 2**16
PLAIN, ZLIB, UNKNOWN_PACKING = range(3)
_VIDEO = 2
# The bits of a record's field mask, by item.
_SOURCE, _TYPE, _COUNTER, _TEXT, _NANO, _FEMTO, _RESOLUTION, _MORE = (0x8000 >> bit for bit in range(8))
_COUNTS, _TIME_OF_DAY, _TRAILERS = 0x80, 0x08, (0x04, 0x02)
_BLOCK_BYTES = {0x40: 4, 0x20: 64, 0x10: 256}
_HEADER = struct.Struct(">HHIIBBHBHB")  # items 040 or 041, 048 and 049, and the count of video blocks
_START = struct.Struct(">HHBI")
_BLOCK_START = re.compile(rb"(?s)\xf0(?=..[\xc7\xcb\xe7\xeb\xf7\xfb\xd0\xd1])")


class Message(NamedTuple):
    source: int  # SAC and SIC
    counter: int
    start_azimuth: int  # in 1/65,536 of a turn, as is the next
    end_azimuth: int
    first_cell: int
    cells: int
    cell_fs: int
    bits: int
    packing: int
    at: int  # where its video starts in the bytes that it was found in
    size: int  # of its video as it is stored
    time_of_day_s: float  # NaN if it has none


def _record(data: bytes, at: int) -> tuple[Message | None, int]:
    """The record's video message, if it is one, and where it ends. Raises LookupError or struct.error if unsound."""
    mask, source, kind, counter = _START.unpack_from(data, at) if data[at] & 1 else (data[at] << 8, 0, data[at + 3], 0)
    if mask & (_SOURCE | _TYPE | 1) != _SOURCE | _TYPE:
        raise LookupError
    # Video always has a counter, though pycatzao leaves its bit unset.
    at += 4 + bool(mask & _MORE) + 4 * bool(mask & _COUNTER or kind == _VIDEO)
    if mask & _TEXT:
        at += 1 + data[at]
    fields = None
    if kind == _VIDEO:
        if not (mask & _RESOLUTION and mask & _COUNTS):
            raise LookupError
        start, end, first, duration, flags, resolution, size, high, low, blocks = _HEADER.unpack_from(data, at)
        duration *= {_NANO: 10**6, _FEMTO: 1}[mask & (_NANO | _FEMTO)]
        stored, cells, bits = blocks * _BLOCK_BYTES[mask & 0x70], high << 16 | low, 1 << resolution >> 1
        is_packed = flags & 0x80
        size = size if is_packed else (cells * bits + 7) // 8
        if not (1 <= resolution <= 6 and size <= stored and duration and first + cells <= MAX_CELLS):
            raise LookupError
        at += _HEADER.size
        packing = _packing(data[at : at + size], cells * bits) if is_packed else PLAIN
        fields = source, counter, start, end, first, cells, duration, bits, packing, at, size
        at += stored
    elif kind != 1 or not mask & _TEXT:
        raise LookupError
    time_of_day_s = np.nan
    if mask & _TIME_OF_DAY:
        time_of_day_s = (data[at] << 16 | data[at + 1] << 8 | data[at + 2]) / 128
        at += 3
    for trailer in _TRAILERS if mask & 0x06 else ():
        at += data[at] if mask & trailer else 0
    return fields and Message(*fields, time_of_day_s), at


def _packing(packed: bytes, bits: int) -> int:
    try:
        return ZLIB if 8 * len(_inflated(packed, bits)) >= bits else UNKNOWN_PACKING
    except zlib.error:
        return UNKNOWN_PACKING


def _inflated(packed: bytes, bits: int) -> bytes:
    return zlib.decompressobj().decompress(packed, bits // 8 + 8)


def _block(data: bytes, at: int) -> tuple[list[Message], int]:
    """The video messages of the block that starts here, and its end; or 0 for that, unless its records fill it."""
    messages = []
    try:
        end = at + (data[at + 1] << 8 | data[at + 2])
        if data[at] != CATEGORY or not at + 3 < end <= len(data):
            return [], 0
        at += 3
        while at < end:
            message, at = _record(data, at)
            if message:
                messages.append(message)
    except (LookupError, struct.error):
        return [], 0
    return (messages, end) if at == end else ([], 0)


def blocks_in(data: bytes, start: int, stop: int) -> Iterator[tuple[list[Message], int, int]]:
    """For each sound CAT240 block that starts in this span: its video messages, its start and its end."""
    at = start
    while at < stop:
        messages, end = _block(data, at)
        if end:
            yield messages, at, end
            at = end
        else:
            at = found.start() if (found := _BLOCK_START.search(data, at + 1, stop + 3)) else stop


def starts_with_video(start: bytes) -> bool:
    """Whether a file's first bytes hold a video message, which may go on beyond them."""
    padded = start + bytes(LONGEST_BLOCK_BYTES)
    return any(messages for messages, _, _ in blocks_in(padded, 0, len(start)))


def cells_of(stored: bytes, cells: int, bits: int, packing: int, byte_order: str) -> np.ndarray:
    """A message's video. Cells of under 8 bits fill each byte from its top."""
    content = _inflated(stored, cells * bits) if packing == ZLIB else stored
    if bits >= 8:
        return np.frombuffer(content, f"{byte_order}u{bits // 8}", cells)
    shifts = np.arange(8 - bits, -1, -bits, dtype=np.uint8)
    return (np.frombuffer(content, np.uint8)[:, None] >> shifts & (1 << bits) - 1).ravel()[:cells]
