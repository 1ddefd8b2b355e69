"""WAV files, of integers or floats. Each channel is a ping; but given a pulse rate, two channels are I and Q."""

import io
import warnings
from typing import Literal

import numpy as np

from clutterlib.errors import UsageError
from clutterlib.readers.iq_arrays import array_recording, samples_of
from clutterlib.readers.ping_arrays import holds_pings, ping_recording
from clutterlib.readers.variables import UnreadableError, check_size, named_failures, unpacked_variables
from clutterlib.sensors.recording import Recording, other_kind
from clutterlib.sensors.site import Hints
from clutterlib.storage.locations import Place

SUFFIXES = (".wav",)
# What a program that can't seek back leaves for the length of its samples: ffmpeg, arecord, SoX and others.
_UNKNOWN_LENGTHS = (0xFFFFFFFF, 0x80000000, 0x7FFFFFFF, 0x7FFFF000, 0)


def recognises(path: Place, start: bytes) -> bool:
    return start[:4] in (b"RIFF", b"RIFX", b"RF64") and start[8:12] == b"WAVE"


def read(path: Place, name: str, hints: Hints) -> Recording:
    with named_failures(name):
        held = unpacked_variables(path, _unpack)
        pings, rate = held["pings"], float(held["rate"].whole())
        if not holds_pings(pings):
            raise UnreadableError(f"it holds only {pings.shape[-1]} samples. Record it again.")
    if not hints.expects_sonar and (iq := samples_of(held["frames"])):
        if hints.prf:
            return array_recording(name, "wav", {None: iq}, hints, prf=rate)
        if hints.model_kind:
            refusal = other_kind(name, "sonar", hints.model_kind)
            raise UsageError(f"{refusal} If its two channels are I and Q, give --prf {rate:g}.")
    return ping_recording(name, "wav", pings, hints, {"sample_rate": rate})


def _unpack(path: Place) -> dict[str, np.ndarray]:
    from scipy.io import wavfile  # only these files need it, and it is slow to load

    check_size(path.stat().st_size)
    with warnings.catch_warnings(action="ignore", category=wavfile.WavFileWarning):
        warnings.filterwarnings("error", "Reached EOF")  # the others are for chunks of metadata
        rate, frames = wavfile.read(io.BytesIO(_with_lengths(path.read_bytes())))
    return {"frames": frames, "pings": np.atleast_2d(frames.T), "rate": np.array(rate)}


def _with_lengths(content: bytes) -> bytes:
    """Fills in the lengths that a streamed file leaves open: its samples run to its last whole frame."""
    order: Literal["big", "little"] = "big" if content.startswith(b"RIFX") else "little"

    def number(start: int, size: int = 4) -> int:
        return int.from_bytes(content[start : start + size], order)

    chunk = 12
    frame_bytes = 1
    while content[chunk : chunk + 4] not in (b"data", b""):
        if content.startswith(b"fmt ", chunk):
            frame_bytes = max(number(chunk + 20, 2), 1)
        chunk += 8 + number(chunk + 4) + number(chunk + 4) % 2
    first = chunk + 8
    is_open = any(0 <= unknown - number(chunk + 4) < frame_bytes for unknown in _UNKNOWN_LENGTHS)
    if content.startswith(b"RF64") or first > len(content) or not is_open:
        return content
    size = (len(content) - first) // frame_bytes * frame_bytes
    header = content[:4] + (first + size - 8).to_bytes(4, order) + content[8 : chunk + 4] + size.to_bytes(4, order)
    return header + memoryview(content)[first : first + size]
