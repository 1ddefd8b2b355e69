"""WAV files, of integers or floats, which are read in pieces.

Each channel is a ping, or with `ping_samples` a sonar's channel. Given a pulse rate or a sonar's carrier, two channels
are I and Q. The header is parsed here, since a truncated file must be told from a streamed one, whose
length was never filled in.
"""

import struct
from dataclasses import replace
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from clutterlib.errors import UsageError
from clutterlib.readers.iq_arrays import array_recording, samples_of
from clutterlib.readers.ping_arrays import Stated, numbered_channels, ping_recording
from clutterlib.readers.ping_bands import band_of_pings
from clutterlib.readers.ping_layouts import FEWEST_SAMPLES
from clutterlib.readers.variables import UnreadableError, Variable, named_failures, stored_array
from clutterlib.sensors.recording import Recording, other_kind
from clutterlib.sensors.site import Hints
from clutterlib.storage.locations import Place

SUFFIXES = (".wav",)
# What a program that can't seek back leaves for the length of its samples: ffmpeg, arecord, SoX and others.
_UNKNOWN_LENGTHS = (0xFFFFFFFF, 0x80000000, 0x7FFFFFFF, 0x7FFFF000, 0)
_INTEGER, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_SAMPLE_BYTES = {_INTEGER: (1, 2, 3, 4, 8), _FLOAT: (4, 8)}
_MOST_CHUNKS = 1024  # before the samples


class _Header(NamedTuple):
    order: str  # of bytes: < or >
    encoding: int
    channels: int
    rate: int
    sample_bytes: int
    first_byte: int
    frames: int


def recognises(path: Place, start: bytes) -> bool:
    return start[:4] in (b"RIFF", b"RIFX", b"RF64", b"BW64") and start[8:12] == b"WAVE"


def read(path: Place, name: str, hints: Hints) -> Recording:
    with path.open("rb") as file, named_failures(name):
        header = _read_header(file, path.stat().st_size)
        if header.frames < FEWEST_SAMPLES:
            raise UnreadableError(f"it holds only {header.frames} samples. Record it again.")
    rate = float(header.rate)
    by_channel = _samples(path, header)
    if header.channels == 2:
        frames = _transposed(by_channel)
        if hints.prf and not hints.expects_sonar and (iq := samples_of(frames)):
            return array_recording(name, "wav", {None: iq}, hints, prf=rate)
        if len(hints.sonar_carriers) == 1 and not _holds_frequency(name, by_channel, rate, hints.sonar_carriers[0]):
            return ping_recording(name, "wav", frames, hints, Stated(rate))
        if hints.model_kind and not hints.expects_sonar:
            refusal = other_kind(name, "sonar", hints.model_kind)
            raise UsageError(f"{refusal} If its two channels are I and Q, give --prf {rate:g}.")
    ping_samples = hints.site and hints.site.ping_samples
    is_continuous = header.channels > 1 and ping_samples and header.frames >= 2 * ping_samples
    stated = Stated(rate, channels=numbered_channels(header.channels) if is_continuous else ())
    return ping_recording(name, "wav", by_channel, hints, stated)


def _holds_frequency(name: str, by_channel: Variable, rate: float, hz: float) -> bool:
    """Whether the channels are real waveforms about `hz`. The I and Q of a baseband would lie about 0 Hz."""
    if hz >= rate / 2:
        return False
    low, high = band_of_pings(name, by_channel, rate)
    return 0 < low <= hz <= high


def _transposed(variable: Variable) -> Variable:
    def take(index: tuple[Any, ...]) -> np.ndarray:
        return variable.take((*index, slice(None))[1::-1]).T

    return replace(variable, shape=variable.shape[::-1], take=take)


def _samples(path: Place, header: _Header) -> Variable:
    """(channels, frames). Samples of 24 bits fill the top of an int32."""
    width = header.sample_bytes
    shape = (header.channels, header.frames)
    strides = (width, width * header.channels)
    if width != 3:
        kind = "f" if header.encoding == _FLOAT else "u" if width == 1 else "i"
        return stored_array(path, header.first_byte, np.dtype(f"{header.order}{kind}{width}"), shape, strides)
    # Each is read with the byte before it, which is then dropped.
    wide = stored_array(path, header.first_byte - 1, np.dtype(f"{header.order}i4"), shape, strides)
    if header.order == "<":
        return replace(wide, take=lambda index: wide.take(index) & -256)
    return Variable(shape, np.dtype(np.int32), lambda index: wide.take(index) << 8)


def _read_header(file: BinaryIO, file_bytes: int) -> _Header:
    order = ">" if file.read(12).startswith(b"RIFX") else "<"
    chunks = {}
    for _ in range(_MOST_CHUNKS):
        mark, size = struct.unpack(f"{order}4sI", file.read(8))
        first_byte = file.tell()
        if mark == b"data":
            break
        chunks[mark] = file.read(min(size, 40))
        file.seek(first_byte + size + size % 2)
    if mark != b"data" or b"fmt " not in chunks:
        raise ValueError("it lacks its format or its samples")
    encoding, channels, rate, _, frame_bytes = struct.unpack_from(f"{order}HHIIH", chunks[b"fmt "])
    if encoding == _EXTENSIBLE:
        (encoding,) = struct.unpack_from(f"{order}I", chunks[b"fmt "], 24)
    if encoding not in _SAMPLE_BYTES:
        raise UnreadableError(f"its samples are compressed (WAV format {encoding}). Save them as PCM or as floats.")
    if not channels or frame_bytes / channels not in _SAMPLE_BYTES[encoding]:
        raise ValueError(f"it claims {channels} channels in frames of {frame_bytes} bytes")
    held = file_bytes - first_byte
    if b"ds64" in chunks:  # RF64's lengths, which are 0 if it was streamed
        size = struct.unpack_from("<QQ", chunks[b"ds64"])[1] or held
    elif any(0 <= unknown - size < frame_bytes for unknown in _UNKNOWN_LENGTHS):
        size = held
    elif held - size >= 2**32:  # a recorder went on past what 32 bits can count
        size += (held - size) // 2**32 * 2**32
    if size > held:
        raise ValueError(f"its header claims {size:,} bytes of samples, and it holds {held:,}")
    return _Header(order, encoding, channels, rate, frame_bytes // channels, first_byte, size // frame_bytes)
