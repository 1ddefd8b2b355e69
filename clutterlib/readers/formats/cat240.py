"""ASTERIX CAT240, the open standard for radar video: a file of its data blocks, or a pcap or pcapng of its UDP."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any

import numpy as np

from clutterlib.errors import RecordingError, UsageError
from clutterlib.readers.asterix import capture
from clutterlib.readers.asterix.messages import UNKNOWN_PACKING, ZLIB, cells_of, starts_with_video
from clutterlib.readers.asterix.spoke_index import SpokeIndex
from clutterlib.readers.asterix.survey import Stream, Survey, survey_of
from clutterlib.readers.sweep_arrays import as_video, spokes_recording
from clutterlib.readers.sweeps.logged_spokes import DAY_S, EPOCH, LoggedSpokes
from clutterlib.readers.sweeps.range_settings import RangeSetting, common_setting
from clutterlib.readers.variables import Variable, named_failures
from clutterlib.sensors.recording import Parts, Polarisation, Recording
from clutterlib.sensors.site import Hints
from clutterlib.storage.locations import Place, Stat, stat_of
from clutterlib.units import SPEED_OF_LIGHT

SUFFIXES = (".cat240", ".ast", ".asterix", ".pcap", ".pcapng")
SHARED_SUFFIXES = (".bin", ".dat", ".raw", ".cap")
_FEWEST_MESSAGES = 16  # a source or a cell's duration that has fewer, beside a common one, is a garbled field
_JUDGED_MESSAGES = 64  # for the byte order
_SAME_CLOCK_S = 60.0
_STORED = ["at", "size", "base", "extents"]


def recognises(path: Place, start: bytes) -> bool:
    is_named = bool(start) and path.suffix.lower() in SUFFIXES[:3]
    return is_named or start.startswith(capture.MARKS) or starts_with_video(start)


def read(path: Place, name: str, hints: Hints) -> Recording:
    version = stat_of(path)
    survey = survey_of(path, version)
    stream, label = _chosen_stream(survey, name, hints.variable)
    file = _File(path, version, stream, _durations_fs(survey, stream, name))
    index = file.index
    notes = [*survey.gaps.notes, *index.gaps.notes]
    if unread := sum(
        n for (own, fs, packing), n in survey.counts.items() if own == stream and not file.reads(fs, packing)
    ):
        notes.append(f"Gap: {unread:,} messages are damaged, or compressed in an unknown way.")
    settings = {fs: _setting(fs, cells) for fs, cells in index.cells_by_duration.items()}
    spokes_by_setting = {settings[fs]: count for fs, count in index.spokes_by_duration.items()}
    range_m = common_setting(name, spokes_by_setting, notes).range_m
    if len(range_m) < 2 or len(index.spokes) < 2:
        raise RecordingError(f"{name}: it holds next to no video. Record at least one sweep.")
    byte_order = file.byte_order()

    def read_parts(pol: Polarisation, cells: slice, pulses: slice) -> Parts:
        with named_failures(name):
            return as_video(file.video(pulses, range_m, cells, byte_order))

    spokes = LoggedSpokes(name, file.column("azimuth_deg"), _times(file, name, hints))
    first = index.messages[: 2**10]
    details = {"variable": label, "samples": f"{index.bits} bits" + ", little-endian" * (byte_order == "<")}
    if len(times_of_day := first["time_of_day_s"][first["time_of_day_s"] < DAY_S]):
        details["time of day"] = str(timedelta(seconds=round(times_of_day[0])))
    format = "cat240 in pcap" if survey.is_capture else "cat240"
    fields: dict[str, Any] = {"start_utc": _start_utc(first[0]), "details": details, "notes": tuple(notes)}
    return spokes_recording(name, format, len(index.spokes), range_m, spokes, read_parts, **fields)


def _common(counts: Counter[Any]) -> list[Any]:
    most = max(counts.values(), default=0)
    return [key for key, count in counts.items() if count >= _FEWEST_MESSAGES or 4 * count > most]


def _chosen_stream(survey: Survey, name: str, asked: str | None) -> tuple[Stream, str]:
    """With its label: SAC/SIC, and the port if one source sends to several."""
    counts = Counter[Stream]()
    for (stream, _, _), count in survey.counts.items():
        counts[stream] += count
    if not (streams := _common(counts)):
        cause = f" ({survey.gaps.named[0]})" if survey.gaps.named else ""
        raise RecordingError(
            f"{name}: it holds no ASTERIX CAT240 video{' in UDP' * survey.is_capture}{cause}. "
            "Record the radar's video, which is sent apart from its plots and tracks."
        )
    sources = Counter(source for source, _ in streams)
    labels = {f"{own >> 8}/{own & 255}" + f":{port}" * (sources[own] > 1): (own, port) for own, port in sorted(streams)}
    wanted = [label.strip() for label in asked.split(",")] if asked else [*labels] * (len(labels) == 1)
    if label := next((label for label in wanted if label in labels), None):
        return labels[label], label
    listed = ", ".join(f"{label} ({counts[own]:,} messages)" for label, own in list(labels.items())[:12])
    cause = f"it has no source {asked}, only" if asked else "it holds the video of several sources, as SAC/SIC:"
    raise UsageError(f"{name}: {cause} {listed}. Choose one with --variable {next(iter(labels))}.")


def _durations_fs(survey: Survey, stream: Stream, name: str) -> tuple[int, ...]:
    counts = Counter[int]()
    for (own, duration_fs, packing), count in survey.counts.items():
        counts[duration_fs] += count * (own == stream and packing != UNKNOWN_PACKING)
    if not counts.total():
        raise RecordingError(
            f"{name}: its video is compressed in the vendor's own way, and only zlib is read. "
            "Set the radar to send it uncompressed."
        )
    return tuple(_common(counts))


def _setting(duration_fs: int, cells: range) -> RangeSetting:
    step_m = duration_fs * 1e-15 * SPEED_OF_LIGHT / 2
    return RangeSetting(cells.start * step_m, step_m, len(cells))


def _times(file: "_File", name: str, hints: Hints) -> Variable:
    if file.index.clock:
        return file.column("time_s")
    if not (rate := hints.prf):
        raise UsageError(
            f"{name}: its messages have no time of day that runs. Give the spokes a second with --prf HZ, "
            "or capture them in a pcap."
        )
    count = len(file.index.spokes)
    return Variable((count,), np.dtype(float), lambda index: np.arange(*index[0].indices(count)) / rate)


def _start_utc(first: np.void) -> datetime | None:
    """The date is the capture's. So is the time, unless the radar's own clock agrees with it."""
    if not 0 < (captured_s := float(first["captured_s"])) < 2**32:
        return None
    ahead_s = (float(first["time_of_day_s"]) - captured_s + DAY_S / 2) % DAY_S - DAY_S / 2
    return EPOCH + timedelta(seconds=captured_s + (ahead_s if abs(ahead_s) < _SAME_CLOCK_S else 0))


@dataclass(frozen=True)
class _File:
    """One stream of a file. It holds no index itself, so that a recording can travel to another process."""

    path: Place
    version: Stat | None
    stream: Stream
    durations_fs: tuple[int, ...]

    @property
    def index(self) -> SpokeIndex:
        return _index_of(self)

    def reads(self, duration_fs: int, packing: int) -> bool:
        return duration_fs in self.durations_fs and packing != UNKNOWN_PACKING

    def column(self, key: str) -> Variable:
        return Variable((len(self.index.spokes),), np.dtype(float), lambda index: self.index.spokes[index[0]][key])

    def decoded(self, messages: np.ndarray, byte_order: str) -> list[np.ndarray]:
        survey = survey_of(self.path, self.version)
        codings = messages[["cells", "bits", "packing"]].tolist()
        with self.path.open("rb") as file:
            stored = (survey.stored_video(file, *place) for place in messages[_STORED].tolist())
            return [cells_of(own, *coding, byte_order) for own, coding in zip(stored, codings, strict=True)]  # type: ignore[call-arg]

    def byte_order(self) -> str:
        """The standard's is big-endian, but pycatzao writes its machine's. In the wrong order, video is far rougher."""
        if self.index.bits <= 8:
            return ">"
        count = len(self.index.messages)
        judged = np.concatenate(
            [self.index.messages[at : at + 1] for at in range(0, count, count // _JUDGED_MESSAGES + 1)]
        )
        usual, other = "<>" if judged["packing"][0] == ZLIB else "><"
        roughness = {
            order: sum(np.abs(np.diff(cells.astype(float))).sum() for cells in self.decoded(judged, order))
            for order in "<>"
        }
        return other if roughness[other] < 0.7 * roughness[usual] else usual

    def video(self, pulses: slice, range_m: np.ndarray, cells: slice, byte_order: str) -> np.ndarray:
        """(spokes, cells). A cell that no message holds is 0, as some radars send no more than they must."""
        index = self.index
        spokes = index.spokes[pulses]
        dtype = np.dtype(f"u{max(index.bits // 8, 1)}")
        is_mixed = len(index.cells_by_duration) > 1
        video = np.empty((len(spokes), len(range_m[cells])), np.float32 if is_mixed else dtype)
        for start in range(0, len(spokes), 2**10):
            own = spokes[start : start + 2**10]
            messages = index.messages[own["first_message"][0] : own["first_message"][-1] + own["messages"][-1]]
            numbers = own["first_message"][0] + np.arange(len(messages))
            rows = np.searchsorted(own["first_message"], numbers, "right") - 1
            is_wanted = numbers < (own["first_message"] + own["messages"])[rows]
            for duration_fs, held in index.cells_by_duration.items():
                chosen = is_wanted & (messages["cell_fs"] == duration_fs)
                filled, places = np.unique(rows[chosen], return_inverse=True)
                values = np.zeros((len(filled), len(held)), dtype)
                firsts = (messages["first_cell"][chosen] - held.start).tolist()
                for row, first, part in zip(
                    places.tolist(), firsts, self.decoded(messages[chosen], byte_order), strict=True
                ):
                    values[row, first : first + len(part)] = part
                setting = _setting(duration_fs, held)
                video[start + filled] = setting.resampled(values, range_m[cells]) if is_mixed else values[:, cells]
        return video


@lru_cache(maxsize=2)
def _index_of(file: _File) -> SpokeIndex:
    return SpokeIndex(survey_of(file.path, file.version), file.stream, file.durations_fs)
