"""WaMoS `.pol` files. Most hold one sweep, so a recording is a run of them; `sweeps/runs.py` finds the runs."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta

import numpy as np

from clutterlib.errors import RecordingError
from clutterlib.readers.sweep_arrays import as_video, spokes_recording
from clutterlib.readers.sweeps.gap_notes import MOST_NAMED, Gaps
from clutterlib.readers.sweeps.logged_spokes import DAY_S, EPOCH
from clutterlib.readers.sweeps.logs import extended, signed_deg
from clutterlib.readers.sweeps.pol_file import FAULTS, Frame, read_pol, unpacked, video_of
from clutterlib.readers.sweeps.range_settings import RangeSetting, common_setting
from clutterlib.readers.sweeps.runs import is_member
from clutterlib.readers.variables import named_failures
from clutterlib.sensors.recording import Parts, Polarisation, Recording
from clutterlib.sensors.site import Hints
from clutterlib.sensors.sweeps.spokes import Spokes
from clutterlib.storage.locations import Place

SUFFIXES = ()
SHARED_SUFFIXES = (".pol", ".zst", ".gz", ".bz2", ".xz", ".lzma")
ONE_SWEEP = "It is one sweep. Name its folder, or a glob, to read the files around it as one recording."
LONGEST_SPAN_S = 7 * DAY_S
_CLOCK_FRAMES = 16  # on each side, over which the stamps' jitter is averaged
_FIX_FRAMES, _FIX_WIDTH_S = 12, 4.0  # the same for positions, which are rounded to about 2 m
_DETAILS = {"TOWER": "site", "USER": "radar"}


def recognises(path: Place, start: bytes) -> bool:
    if not is_member(path):
        return start.startswith(b"CC ") and b"WAMOS" in start[:200].upper()
    with suppress(*FAULTS), unpacked(path) as stream:
        start = stream.read(2**12)
        return b"WAMOS" in start.upper() or b"\nFIFO" in start
    return True  # so that its fault is told


def read(path: Place, name: str, hints: Hints) -> Recording:
    return read_run([path], name)


def read_run(paths: Sequence[Place], name: str) -> Recording:
    """The sweeps of these files, in the order of their times. A file that is damaged is a gap."""
    files = {path: read_pol(path) for path in paths}
    gaps = [f"{path.name}: {file.fault}" for path, file in files.items() if file.fault]
    frames = _in_order([frame for file in files.values() for frame in file.frames], gaps)
    if not frames:
        others = f", and none of the other {len(paths) - 1:,} files can be read" * (len(paths) > 1)
        raise RecordingError(f"{name}: {files[paths[0]].fault}{others}. Copy the original again.")
    sweeps = _Frames(frames)
    gaps += sweeps.gaps([path.name for path, file in files.items() if file.fault])
    notes = Gaps(gaps[:MOST_NAMED], len(gaps)).notes + [ONE_SWEEP] * (len(frames) == len(paths) == 1)
    if np.isnan([frame.heading_deg for frame in frames]).all():
        notes.append("The files have no heading, so bearings are from the bow.")
    settings = Counter[RangeSetting]()
    for frame in frames:
        settings[frame.setting] += len(frame.bow_deg)
    range_m = common_setting(name, settings, notes).range_m

    def read_parts(pol: Polarisation, cells: slice, pulses: slice) -> Parts:
        pieces = [np.empty((0, len(range_m[cells])), np.uint16)]
        for number, rows in sweeps.pieces(pulses):
            with named_failures(f"{name}: {frames[number].path.name}"):
                video = video_of(frames[number], name)[rows]
            pieces.append(
                frames[number].setting.resampled(video, range_m[cells]) if len(settings) > 1 else video[:, cells]
            )
        return as_video(np.concatenate(pieces)[:: pulses.step])

    header = files[frames[0].path].header
    details = {label: header[key] for key, label in _DETAILS.items() if header.get(key)}
    is_local = header.get("ZONE", "0").strip("0.+-") != ""
    return spokes_recording(
        name,
        "wamos",
        int(sweeps.first_spokes[-1]),
        range_m,
        sweeps.spokes,
        read_parts,
        start_utc=EPOCH + timedelta(seconds=sweeps.start_s),
        details=details | {"files": f"{len(paths):,}", "samples": "12 bits"},
        assumed={"start_utc": "Its ZONE is taken to be hours ahead of UTC."} if is_local else {},
        notes=tuple(notes),
        files=tuple(paths),
    )


def _in_order(frames: list[Frame], gaps: list[str]) -> list[Frame]:
    """By time, without copies, and without any whose date is far from the others'."""
    frames = sorted(frames, key=lambda frame: frame.stamp_s)
    kept = list[Frame]()
    for frame in frames:
        if abs(frame.stamp_s - frames[len(frames) // 2].stamp_s) > LONGEST_SPAN_S:
            gaps.append(f"{frame.path.name}: its date is far from that of the others")
        elif kept and frame.stamp_s - kept[-1].stamp_s < kept[-1].turn_s / 10:
            gaps.append(f"{frame.path.name}: it repeats a time of {kept[-1].path.name}")
        else:
            kept.append(frame)
    return kept


class _Frames:
    """Frames end to end, with the time, heading and place at the start of each."""

    def __init__(self, frames: list[Frame]) -> None:
        self.frames = frames
        self.first_spokes = np.cumsum([0, *(len(frame.bow_deg) for frame in frames)])
        stamps_s, turns_s = np.array([(frame.stamp_s - frames[0].stamp_s, frame.turn_s) for frame in frames]).T
        self.is_last = np.append(np.diff(stamps_s) > 1.6 * turns_s[:-1], True)  # before a gap, or of all
        ends = np.flatnonzero(self.is_last)[:-1] + 1
        starts_s = np.concatenate(list(map(_steady_starts, np.split(stamps_s, ends), np.split(turns_s, ends))))
        starts_s = np.maximum.accumulate(starts_s)
        self.start_s = frames[0].stamp_s + starts_s[0]
        self.starts_s = starts_s - starts_s[0]
        spacing_s = np.diff(self.starts_s, append=np.inf)
        self.lengths_s = np.where(self.is_last, np.minimum(turns_s, spacing_s), spacing_s)
        self.heading = self._known([frame.heading_deg for frame in frames])
        self.latitude = _smoothed_track(*self._known([frame.latitude for frame in frames]))
        self.longitude = _smoothed_track(*self._known([frame.longitude for frame in frames]))

    def _known(self, degrees: list[float]) -> tuple[np.ndarray, np.ndarray]:
        is_known = np.isfinite(degrees)
        return self.starts_s[is_known], np.unwrap(np.array(degrees)[is_known], period=360)

    def gaps(self, damaged: list[str]) -> list[str]:
        """Those that none of the `damaged` files accounts for."""
        names = [frame.path.name for frame in self.frames]
        missing_s = np.diff(self.starts_s) - self.lengths_s[:-1]
        return [
            f"{missing_s[number]:,.1f} s after a sweep of {names[number]}"
            for number in np.flatnonzero(self.is_last[:-1])
            if not any(names[number] < name < names[number + 1] for name in damaged)
        ]

    def pieces(self, spokes: slice) -> list[tuple[int, slice]]:
        """Each frame that holds some of these spokes, and its rows that do."""
        start, stop, _ = spokes.indices(int(self.first_spokes[-1]))
        numbers = range(
            np.searchsorted(self.first_spokes, start, "right") - 1, np.searchsorted(self.first_spokes, stop)
        )
        return [(n, slice(max(start - self.first_spokes[n], 0), stop - self.first_spokes[n])) for n in numbers]

    def spokes(self, spokes: slice) -> Spokes:
        pieces = [np.empty((2, 0))]
        for number, rows in self.pieces(spokes):
            bow_deg = self.frames[number].bow_deg
            time_s = self.starts_s[number] + self.lengths_s[number] * np.arange(len(bow_deg)) / len(bow_deg)
            pieces.append(np.array([time_s, bow_deg])[:, rows])
        time_s, bow_deg = np.hstack(pieces)[:, :: spokes.step]
        heading, latitude, longitude = (
            extended(time_s, *log, self.lengths_s[-1]) if len(log[0]) else np.full(len(time_s), np.nan)
            for log in (self.heading, self.latitude, self.longitude)
        )
        return Spokes(time_s, (bow_deg + np.nan_to_num(heading)) % 360, latitude, signed_deg(longitude))


def _steady_starts(stamps_s: np.ndarray, turns_s: np.ndarray) -> np.ndarray:
    """Of frames with no gap between them. A turn's length is exact, so the stamps only keep the sum from drifting."""
    summed_s = np.cumsum(turns_s) - turns_s
    return summed_s + _local_line(summed_s, stamps_s - summed_s, _CLOCK_FRAMES, _CLOCK_FRAMES * turns_s[0] / 2, 0.1)


def _smoothed_track(time_s: np.ndarray, degrees: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return time_s, _local_line(time_s, degrees, _FIX_FRAMES, _FIX_WIDTH_S, 1e-9)


def _local_line(time_s: np.ndarray, values: np.ndarray, reach: int, width_s: float, stiffness: float) -> np.ndarray:
    """Each value from a line through its neighbours, with Gaussian weights. `stiffness` shrinks the line's slope."""
    around = np.arange(len(values))[:, None] + np.arange(-reach, reach + 1)
    lags = (time_s.take(around, mode="clip") - time_s[:, None]) / width_s
    weights = np.exp(-(lags**2) / 2) * ((around >= 0) & (around < len(values)))
    weights /= weights.sum(axis=1, keepdims=True)
    rises = values.take(around, mode="clip") - values[:, None]
    mean_lag = (weights * lags).sum(axis=1, keepdims=True)
    slope = (weights * (lags - mean_lag) * rises).sum(axis=1) / (
        (weights * (lags - mean_lag) ** 2).sum(axis=1) + stiffness
    )
    return values + (weights * rises).sum(axis=1) - slope * mean_lag[:, 0]
