"""One WaMoS `.pol` file, plain or packed: a header of text, and then frames, each of which is one sweep."""

import bz2
import errno
import gzip
import lzma
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import count
from typing import IO, Any

import numpy as np

from clutterlib.readers.sweeps.logs import steps_deg
from clutterlib.readers.sweeps.range_settings import RangeSetting
from clutterlib.readers.variables import Inflated, stored_array
from clutterlib.sensors.sweeps.rotation import TURN_LIMITS_S
from clutterlib.storage.locations import Place, Stat, stat_of
from clutterlib.units import SPEED_OF_LIGHT

LONGEST_HEADER_BYTES = 2**20
LARGEST_FRAME_BYTES = 2**27
MOST_FRAMES = 2**12
FAULTS = (OSError, EOFError, ValueError, OverflowError, lzma.LZMAError, zlib.error)  # of a damaged file
VIDEO_BITS = 0x0FFF
_DEGREE_BIT = 13
_DEGREE_SAMPLES = slice(18, 21)  # whose top nibbles are the spoke's whole degree
_SMOOTHED_SPOKES = 15
_POSITION = re.compile(r"(\d+)\D(\d+(?:\.\d*)?)\s*([NS])\s+(\d+)\D(\d+(?:\.\d*)?)\s*([EW])")


@dataclass(frozen=True, eq=False)
class Frame:
    path: Place
    version: Stat | None
    offset: int  # of its samples, in the unpacked file
    setting: RangeSetting
    bow_deg: np.ndarray  # of each spoke, from the bow; float32
    stamp_s: float  # Unix time of its first spoke, by a clock that jitters
    turn_s: float
    heading_deg: float  # NaN if it is not known, as are the next two
    latitude: float
    longitude: float


@dataclass(frozen=True)
class PolFile:
    header: dict[str, str]
    frames: tuple[Frame, ...]
    fault: str  # why the rest of the file is not read; empty if all of it is


@contextmanager
def unpacked(path: Place) -> Iterator[Any]:
    """The file as a stream, unpacked as its first bytes call for."""
    with path.open("rb") as file:
        start = file.read(6)
        file.seek(0)
        if start.startswith(b"\x28\xb5\x2f\xfd"):
            import pyarrow as pa

            yield pa.CompressedInputStream(file, "zstd")
        elif start.startswith(b"\x1f\x8b"):
            yield gzip.GzipFile(fileobj=file)
        elif start.startswith(b"BZh"):
            yield bz2.BZ2File(file)
        elif start.startswith((b"\xfd7zXZ", b"\x5d\0\0")):
            with lzma.open(file) as stream:
                yield stream
        else:
            yield file


def read_header(stream: IO[bytes]) -> tuple[dict[str, str], int, bytes]:
    """Each key's text, the header's length, and the bytes that were read beyond it."""
    held = b""
    while not (end := re.search(rb"\nEOH[^\n]*\n", held)):
        if len(held) > LONGEST_HEADER_BYTES or not (more := stream.read(max(len(held), 2**12))):
            raise ValueError("it has no whole WaMoS header" if held else "it is empty")
        held += more
    lines = (re.split(r"\sCC\b", line)[0].split(None, 1) for line in held[: end.start()].decode("latin-1").split("\n"))
    return {line[0]: line[1].strip() for line in lines if line[1:]}, end.end(), held[end.end() :]


def read_pol(path: Place) -> PolFile:
    """All but the video. A damaged file has its sound frames, if any, and a fault."""
    return _read_pol(path, stat_of(path))


@lru_cache(maxsize=512)  # every worker opens a run many times, and the azimuths lie among the packed samples
def _read_pol(path: Place, version: Stat | None) -> PolFile:
    header = dict[str, str]()
    frames = list[Frame]()
    try:
        with unpacked(path) as stream:
            header, offset, held = read_header(stream)
            setting = _range_setting(header)
            listed = sum(bool(re.fullmatch(r"F\d+", key)) for key in header)
            for number in count(1):
                held += stream.read(max(10 - len(held), 0))
                if number > max(listed, 1) and not held.strip(b"\0\r\n\x1a "):
                    break
                size = _frame_bytes(held[:10], number, setting.cells)
                held = held[10:] + stream.read(max(size + 10 - len(held), 0))
                if len(held) < size:
                    raise ValueError(f"it ends within frame {number}")
                words = np.frombuffer(held, "<u2", size // 2).reshape(-1, setting.cells)
                bow_deg = _bow_deg(words) + _number(header, "BO2RA", 0) + _number(header, "HDGDL", 0)
                facts = _navigation(header, number)
                frames.append(Frame(path, version, offset + 10, setting, bow_deg.astype(np.float32), *facts))
                offset, held = offset + 10 + size, held[size:]
    except FAULTS as error:
        if getattr(error, "errno", None) not in (None, errno.ENOENT):  # it may be sound, and read the next time
            raise
        is_ours = type(error) is ValueError
        cause = " ".join((getattr(error, "strerror", None) or str(error)).split())
        # A packed stream fails its checksum only at its end, and by then any frame may have been garbled.
        is_garbled = not is_ours and not isinstance(error, EOFError) and "runcated" not in cause
        return PolFile(header, () if is_garbled else tuple(frames), cause if is_ours else f"it can't be read ({cause})")
    return PolFile(header, tuple(frames), "")


def _frame_bytes(stated: bytes, number: int, cells: int) -> int:
    if len(stated) < 10:
        raise ValueError(f"it ends before frame {number}")
    if number > MOST_FRAMES:
        raise ValueError(f"it has over {MOST_FRAMES:,} frames")
    size = int(stated) if stated.strip(b"\0 ").isdigit() and b"\0" not in stated else 0
    if size > LARGEST_FRAME_BYTES:
        raise ValueError(f"frame {number} claims {size:,} bytes, and the limit is {LARGEST_FRAME_BYTES:,}")
    if size < 4 * cells or size % (2 * cells):
        raise ValueError(f"the length of frame {number} is no whole number of spokes of {cells} cells")
    return size


def _number(header: dict[str, str], key: str, default: float | None = None) -> float:
    if match := re.fullmatch(r"[-+]?\d{1,9}(\.\d*)?", header.get(key, "").replace(",", ".")):
        return float(match[0])
    if default is None:
        raise ValueError(f"its header has no sound {key}")
    return default


def _range_setting(header: dict[str, str]) -> RangeSetting:
    if (bits := _number(header, "DABIT", 12)) != 12:
        raise ValueError(f"its video has {bits:g} bits, and only WaMoS's 12-bit layout is known")
    for key, (low, high) in {"SDRNG": (-1e3, 1e5), "SFREQ": (1, 1e3), "FIFO": (2, 2**15)}.items():
        if not low <= _number(header, key) <= high:
            raise ValueError(f"its header has no sound {key}")
    step_m = SPEED_OF_LIGHT / (2e6 * _number(header, "SFREQ"))
    return RangeSetting(_number(header, "SDRNG"), step_m, int(_number(header, "FIFO")))


def start_of(header: dict[str, str], number: int = 1) -> datetime:
    """Of a frame, by its own line, or else by the header's time and the length of a turn."""
    line = header.get(f"F{number:04}")
    stamp = " ".join(line.split()[:2]) if line else f"{header.get('DATE')} {header.get('TIME')}"
    try:
        start = datetime.strptime(stamp, "%m-%d-%Y %H:%M:%S" + ".%f" * ("." in stamp)).replace(tzinfo=UTC)
    except ValueError:
        raise ValueError(f"frame {number} has no sound time") from None
    later_s = 0 if line else (number - 1) * _number(header, "RPT")
    return start + timedelta(seconds=later_s, hours=-_number(header, "ZONE", 0))


def _navigation(header: dict[str, str], number: int) -> tuple[float, float, float, float, float]:
    """A frame's stamp, turn, heading, latitude and longitude. WaMoS writes −9 for what it doesn't know."""
    line = header.get(f"F{number:04}", "")
    own = dict(zip(("GYROC", "SHIPS", "RPT"), line.split()[2:], strict=False))
    turns = [_number(source, "RPT", 0) for source in (own, header)]
    if not (turns := [turn_s for turn_s in turns if TURN_LIMITS_S[0] <= turn_s <= TURN_LIMITS_S[1]]):
        raise ValueError("its header has no sound RPT")
    heading = _number(own, "GYROC", _number(header, "GYROC", -9))
    latitude = longitude = np.nan
    if place := _POSITION.search(line) or _POSITION.search(f"{header.get('LAT')} {header.get('LONG')}"):
        north, east = (float(place[first]) + float(place[first + 1]) / 60 for first in (1, 4))
        if north <= 90 and east <= 180 and north + east > 0:
            latitude, longitude = north if place[3] == "N" else -north, east if place[6] == "E" else -east
    return (
        start_of(header, number).timestamp(),
        turns[0],
        heading if 0 <= heading <= 360 else np.nan,
        latitude,
        longitude,
    )


def _bow_deg(words: np.ndarray) -> np.ndarray:
    """Each spoke's angle, unwrapped: by its counter of degrees, or the bit that flips at each, or else evenly."""
    even = (np.arange(len(words)) + 0.5) * 360 / len(words)
    counted = np.cumsum(np.diff(words[:, 0] >> _DEGREE_BIT & 1, prepend=words[0, 0] >> _DEGREE_BIT & 1) != 0)
    if words.shape[1] >= _DEGREE_SAMPLES.stop:
        stated = (words[:, _DEGREE_SAMPLES] >> 12) @ np.array([256, 16, 1])
        if stated.max() <= 361 and np.ptp(stated) > 90 and np.mean(steps_deg(stated) >= 0) > 0.99:
            return _smoothed(np.unwrap(stated, period=360) + 0.5)
    return _smoothed(counted + 0.5) if 355 <= counted[-1] <= 361 else even


def _smoothed(whole_deg: np.ndarray) -> np.ndarray:
    """Without the steps of one degree."""
    line = np.linspace(whole_deg[0], whole_deg[-1], len(whole_deg))
    padded = np.pad(whole_deg - line, _SMOOTHED_SPOKES // 2, "reflect")
    smooth = line + np.convolve(padded, np.ones(_SMOOTHED_SPOKES) / _SMOOTHED_SPOKES, "valid")
    return np.clip(smooth, whole_deg - 0.5, whole_deg + 0.5)


@lru_cache(maxsize=12)
def video_of(frame: Frame, name: str) -> np.ndarray:
    """(spokes, cells) of uint16. `name` is the recording's."""
    shape = len(frame.bow_deg), frame.setting.cells
    with unpacked(frame.path) as stream:
        if frame.offset < LONGEST_HEADER_BYTES:
            content = stream.read(frame.offset + 2 * shape[0] * shape[1])
            return np.frombuffer(content, "<u2", offset=frame.offset).reshape(shape) & VIDEO_BITS
        is_plain = stream.read(6) == _start(frame.path)
    source = frame.path if is_plain else Inflated(frame.path, name, 0, _sound_chunks)
    return stored_array(source, frame.offset, np.dtype("<u2"), shape).whole() & VIDEO_BITS


def _start(path: Place) -> bytes:
    with path.open("rb") as file:
        return file.read(6)


def _sound_chunks(path: Place, _: str | int) -> Iterator[bytes]:
    """Up to the end of the last frame that is whole."""
    last = read_pol(path).frames[-1]
    whole, rest = divmod(last.offset + 2 * len(last.bow_deg) * last.setting.cells, 2**23)
    with unpacked(path) as stream:
        yield from map(stream.read, [2**23] * whole + [rest])
