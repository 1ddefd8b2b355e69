"""Cutting a sonar's pings along range into the records that a model judges."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from clutterlib.errors import RecordingError, UsageError
from clutterlib.sensors.recording import Recording, Sighting, Sonar
from clutterlib.sensors.sonar.records import Records
from clutterlib.sensors.truth import Label, Truth

BAND_TOLERANCE = 0.05  # of the model's band, that may be missing at each end
FLAT_SAMPLES = 32  # equal ones in a row are padding or a dropout, never an echo


@dataclass(frozen=True)
class RecordsRead:
    """Arrays are (cells, pings), and then bins."""

    baseband: np.ndarray  # complex64, finite
    not_finite: np.ndarray
    flat_share: np.ndarray
    clipped_share: np.ndarray


def sonar_of(recording: Recording) -> Sonar:
    assert recording.sonar is not None
    return recording.sonar


def records_of(recording: Recording) -> Records:
    """The records that `cut_into_records` has cut it into."""
    records = sonar_of(recording).records
    assert records is not None
    return records


def cut_into_records(recording: Recording, records: Records) -> Recording:
    """The same pings, with a cell for each record. Refuses those that lack what the model needs."""
    name = recording.name
    sonar = sonar_of(recording)
    low, high = records.band_hz
    own_low, own_high = sonar.band_hz
    needed = f"the model's band is {low:g} to {high:g} Hz"
    slack = BAND_TOLERANCE * (high - low)
    if sonar.sample_rate / 2 < high:
        raise UsageError(
            f"{name}: its sample rate is {sonar.sample_rate:g} Hz, and {needed}, which takes {2 * high:g} Hz or more "
            f"(it was trained at {records.sample_rate:g}). Train a model for this sonar."
        )
    if own_low > low + slack or own_high < high - slack:
        raise UsageError(
            f"{name}: its band is {own_low:.0f} to {own_high:.0f} Hz, and {needed}. "
            "Check the sample rate, or train a model for this sonar."
        )
    if sonar.samples < (length := records.samples_at(sonar.sample_rate)):
        swapped = " If its axes are swapped, transpose it." * (recording.pulses >= length)
        raise RecordingError(
            f"{name}: a ping has {sonar.samples:,} samples, and the model's record of {records.duration_s * 1e3:.4g} "
            f"ms takes {length:,} at {sonar.sample_rate:g} Hz. Give longer pings, or train a model for these.{swapped}"
        )
    starts = records.starts(sonar.samples, sonar.sample_rate)
    return replace(
        recording,
        cells=len(starts),
        range_m=sonar.range_m(starts + length / 2) if np.isfinite(sonar.first_range_m) else None,
        truth=recording.truth if sonar.objects is None else truth_of(sonar.objects, starts, length, recording.prf),
        sonar=replace(sonar, records=records),
    )


def truth_of(objects: Sequence[Sighting], starts: np.ndarray, length: int, ping_rate: float) -> Truth:
    """A cylinder is the target of the record whose middle is nearest, and spills into all that it touches."""
    labels = []
    for number, seen in enumerate(one for one in objects if one.is_cylinder):
        nearest = np.abs(starts + length / 2 - (seen.first_sample + seen.stop_sample) / 2).argmin()
        times = seen.first_ping / ping_rate, seen.stop_ping / ping_rate
        for cell in np.flatnonzero((starts < seen.stop_sample) & (starts + length > seen.first_sample)).tolist():
            if cell == nearest:
                labels.append(Label(cell, *times, "target", f"cylinder {number}"))
            else:
                labels.append(Label(cell, *times, "ignore", f"spill of cylinder {number}"))
    return Truth("simulated", tuple(labels))


class _Stretch:
    """The samples of some pings that a run of records needs, with zero for any that is not finite."""

    def __init__(self, recording: Recording, cells: slice, pings: slice) -> None:
        sonar = sonar_of(recording)
        self.layout = records_of(recording)
        self.pulse = sonar.pulse
        self.starts = self.layout.starts(sonar.samples, sonar.sample_rate)[cells]
        self.length = self.layout.samples_at(sonar.sample_rate)
        self.tail = 0 if sonar.pulse is None else len(sonar.pulse) - 1
        span = slice(self.starts[0], self.starts[-1] + self.length + self.tail)
        stored = recording.read_pings(pings=pings, samples=span)
        self.samples = stored.astype(np.result_type(stored, np.float32))
        self.is_bad = ~(np.abs(self.samples) < 1e30)
        self.samples[self.is_bad] = 0

    def cut(self, values: np.ndarray, reach: int = 0) -> np.ndarray:
        """From (pings, samples) to (cells, pings, samples of a record and `reach` more)."""
        padded = np.pad(values, ((0, 0), (0, reach))) if reach else values
        views = np.lib.stride_tricks.sliding_window_view(padded, self.length + reach, axis=1)
        return views.swapaxes(0, 1)[self.starts - self.starts[0]]

    def baseband(self) -> np.ndarray:
        filtered = self.samples if self.pulse is None else matched_filter(self.samples.astype(float), self.pulse)
        return self.layout.baseband(self.cut(filtered))


def read_baseband(recording: Recording, cells: slice, pings: slice) -> np.ndarray:
    """Complex64 (cells, pings, bins), and finite."""
    return _Stretch(recording, cells, pings).baseband()


def read_records(recording: Recording, cells: slice, pings: slice) -> RecordsRead:
    stretch = _Stretch(recording, cells, pings)
    records = stretch.cut(stretch.samples)
    top, bottom = records.max(axis=-1, keepdims=True), records.min(axis=-1, keepdims=True)
    whole = stretch.length // FLAT_SAMPLES * FLAT_SAMPLES
    pieces = records[..., :whole].reshape(*records.shape[:2], -1, FLAT_SAMPLES)
    return RecordsRead(
        baseband=stretch.baseband(),
        not_finite=np.asarray(stretch.cut(stretch.is_bad, stretch.tail).any(axis=-1)),
        flat_share=np.mean(np.all(pieces == pieces[..., :1], axis=-1), axis=-1),
        clipped_share=np.mean((records == top) | (records == bottom), axis=-1),
    )


def matched_filter(raw: np.ndarray, pulse: np.ndarray) -> np.ndarray:
    """(pings, samples), convolved with the time-reversed pulse. An echo peaks at the sample where it begins."""
    from scipy import signal  # it takes a second, which `clutter info` has no need to spend

    return signal.oaconvolve(raw, pulse[None, ::-1], axes=1)[:, len(pulse) - 1 :]
