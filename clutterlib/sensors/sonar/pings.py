"""Cutting a sonar's pings along range into the records that a model judges."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from clutterlib.errors import ClutterError, RecordingError, UsageError
from clutterlib.sensors.interface import MOST_CLIPPED, MOST_FILLED, Unscored
from clutterlib.sensors.recording import Polarisation, Recording, Sighting, Sonar
from clutterlib.sensors.sonar.records import Records
from clutterlib.sensors.sonar.transmit import scorable_samples
from clutterlib.sensors.truth import Label, Truth

BAND_TOLERANCE = 0.05  # of the model's band, that may be missing at each end
FLAT_SAMPLES = 32  # equal ones in a row are padding or a dropout, never an echo
MOST_TRANSMIT = 0.25  # of a record, so that the transmit pulse stays out of the middle half, which its cell stands for
HEAD_SAMPLES = 2**20  # of a ping, in which the transmit pulse is looked for

# By channel. Every tile asks for it, and finding it means reading some pings.
_transmit_samples = WeakKeyDictionary[Recording, dict[Polarisation, int]]()


@dataclass(frozen=True)
class RecordsRead:
    """Arrays are (cells, pings), and then bins."""

    baseband: np.ndarray  # complex64, finite
    not_finite: np.ndarray
    flat_share: np.ndarray
    clipped_share: np.ndarray
    transmit_share: np.ndarray  # (cells, 1); those samples are blanked

    @property
    def unscored(self) -> np.ndarray:
        """Uint8 codes of `Unscored`."""
        causes = {
            Unscored.TRANSMIT: self.transmit_share > MOST_TRANSMIT,
            Unscored.NOT_FINITE: self.not_finite,
            Unscored.DEAD: self.flat_share > MOST_FILLED,
            Unscored.SATURATED: self.clipped_share > MOST_CLIPPED,
        }
        return np.select(list(causes.values()), list(causes)).astype(np.uint8)


def sonar_of(recording: Recording) -> Sonar:
    assert recording.sonar is not None
    return recording.sonar


def records_of(recording: Recording) -> Records:
    """The records that `cut_into_records` has cut it into."""
    records = sonar_of(recording).records
    assert records is not None
    return records


def record_starts(recording: Recording) -> np.ndarray:
    """The first sample of each of its records, in its first channel."""
    sonar = sonar_of(recording)
    return records_of(recording).starts(sonar.samples, sonar.sample_rate)


def cell_delays_ms(recording: Recording) -> list[float]:
    """From a ping's first sample to the middle of its first cell, and from each cell to the next: gates or records."""
    sonar = sonar_of(recording)
    if sonar.gates:
        return [500 * sonar.gates.duration_s, 1e3 * sonar.gates.duration_s]
    duration_s = records_of(recording).duration_s
    last_start_s = record_starts(recording)[-1] / sonar.sample_rate
    return [500 * duration_s, 1e3 * float(last_start_s / max(recording.cells - 1, 1) or duration_s)]


def cut_into_records(recording: Recording, records: Records) -> Recording:
    """The channels that suit the model, with a cell for each record. Refuses a recording in which none does."""
    recording = _suitable_channels(recording, records)
    sonar = sonar_of(recording)
    length = records.samples_at(sonar.sample_rate)
    starts = records.starts(sonar.samples, sonar.sample_rate)
    return replace(
        recording,
        cells=len(starts),
        range_m=sonar.range_m(starts + length / 2) if np.isfinite(sonar.first_range_m) else None,
        truth=recording.truth if sonar.objects is None else truth_of(sonar.objects, starts, length, recording.prf),
        sonar=replace(sonar, records=records, gates=None),
    )


def _suitable_channels(recording: Recording, records: Records) -> Recording:
    sonar = sonar_of(recording)
    faults = {channel: _fault(recording, sonar.of_channel(channel), records) for channel in recording.polarisations}
    if not (unsuitable := {channel: fault for channel, fault in faults.items() if fault}):
        return recording
    kept = {channel: sonar.of_channel(channel) for channel in faults if channel not in unsuitable}
    if not kept:
        raise next(iter(unsuitable.values()))
    note = f"The model doesn't suit the band or the pings of {', '.join(map(str, unsuitable))}, so they are left out."
    first, *others = kept
    return replace(
        recording,
        polarisations=tuple(kept),
        carrier=sum(kept[first].band_hz) / 2,
        sonar=replace(kept[first], unlike_channels={channel: kept[channel] for channel in others}),
        notes=(*recording.notes, note),
    )


def envelope_error(name: str) -> UsageError:
    return UsageError(
        f"{name}: its pings are envelopes, and an object is known by its echo's spectrum, which they lack. "
        "Give raw or complex pings, or scan these with the `echo` model."
    )


def _fault(recording: Recording, sonar: Sonar, records: Records) -> ClutterError | None:
    """Why the model can't judge the channel that `sonar` describes, if it can't."""
    name = recording.name
    low, high = records.band_hz
    own_low, own_high = sonar.band_hz
    needed = f"the model's band is {low:g} to {high:g} Hz"
    slack = BAND_TOLERANCE * (high - low)
    if sonar.is_envelope:
        return envelope_error(name)
    if "carrier_hz" in recording.assumed:
        return UsageError(f"{name}: it doesn't say its carrier, and {needed}. Give it with --carrier HZ.")
    if sonar.baseband_hz is None and sonar.sample_rate / 2 < high:
        return UsageError(
            f"{name}: its sample rate is {sonar.sample_rate:g} Hz, and {needed}, which takes {2 * high:g} Hz or more "
            f"(it was trained at {records.sample_rate:g}). Train a model for this sonar."
        )
    if own_low > low + slack or own_high < high - slack:
        return UsageError(
            f"{name}: its band is {own_low:.0f} to {own_high:.0f} Hz, and {needed}. "
            "Check the sample rate, or train a model for this sonar."
        )
    if sonar.samples < (length := records.samples_at(sonar.sample_rate)):
        swapped = " If its axes are swapped, transpose it." * (recording.pulses >= length)
        return RecordingError(
            f"{name}: a ping has {sonar.samples:,} samples, and the model's record of {records.duration_s * 1e3:.4g} "
            f"ms takes {length:,} at {sonar.sample_rate:g} Hz. Give longer pings, or train a model for these.{swapped}"
        )
    return None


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


def transmit_samples(recording: Recording, channel: Polarisation) -> int:
    """How many of a ping's first samples the transmit pulse fills."""
    known = _transmit_samples.setdefault(recording, {})
    if (channel := recording.polarisation(channel)) not in known:
        sonar = sonar_of(recording).of_channel(channel)
        head = replace(sonar, samples=min(sonar.samples, HEAD_SAMPLES), unlike_channels={})
        known[channel] = scorable_samples(replace(recording, polarisations=(channel,), sonar=head), channel).start
    return known[channel]


class _Stretch:
    """The samples of some pings that some records need, with zero for any that is not finite or not recorded."""

    def __init__(self, recording: Recording, channel: Polarisation, starts: np.ndarray, pings: slice) -> None:
        """`starts` rise, and count the samples of the recording's first channel."""
        self.sonar = sonar = sonar_of(recording).of_channel(channel)
        self.layout = records_of(recording)
        self.starts = np.rint(starts * (sonar.sample_rate / sonar_of(recording).sample_rate)).astype(int)
        self.length = self.layout.samples_at(sonar.sample_rate)
        # A ping of one record has been gated about its echo, which may then be the first and loudest thing in it.
        transmit = transmit_samples(recording, channel) if recording.cells > 1 else 0
        self.blanked = (transmit - self.starts).clip(0, self.length)  # of each record
        self.tail = 0 if sonar.pulse is None else len(sonar.pulse) - 1
        stop = self.starts[-1] + self.length
        stored = recording.read_pings(channel, pings=pings, samples=slice(self.starts[0], stop + self.tail))
        self.samples = stored.astype(np.result_type(stored, np.float32))
        if (missing := stop - self.starts[0] - stored.shape[1]) > 0:  # this channel ends before the first one does
            self.samples = np.pad(self.samples, ((0, 0), (0, missing)))
        self.is_bad = ~(np.abs(self.samples) < 1e30)
        self.samples[self.is_bad] = 0

    def cut(self, values: np.ndarray, reach: int = 0) -> np.ndarray:
        """From (pings, samples) to (cells, pings, samples of a record and `reach` more)."""
        padded = np.pad(values, ((0, 0), (0, reach))) if reach else values
        views = np.lib.stride_tricks.sliding_window_view(padded, self.length + reach, axis=1)
        return views.swapaxes(0, 1)[self.starts - self.starts[0]]

    def baseband(self) -> np.ndarray:
        sonar = self.sonar
        filtered = self.samples if sonar.pulse is None else matched_filter(self.samples, sonar.pulse)
        records = self.cut(filtered)
        for cell in np.flatnonzero(self.blanked):  # with the mean of the rest, as an offset would make a step
            blanked, rest = np.split(records[cell], [self.blanked[cell]], axis=-1)
            blanked[:] = rest.mean(axis=-1, keepdims=True) if rest.size else 0
        if sonar.baseband_hz is None:
            return self.layout.baseband(records)
        return self.layout.baseband_of_complex(records, sonar.sample_rate, sonar.baseband_hz)


def read_baseband(recording: Recording, cells: slice, pings: slice, channel: Polarisation = None) -> np.ndarray:
    """Complex64 (cells, pings, bins), and finite. `channel` defaults to the first."""
    return _Stretch(recording, channel, record_starts(recording)[cells], pings).baseband()


def read_records(recording: Recording, cells: slice, pings: slice, channel: Polarisation = None) -> RecordsRead:
    return read_records_at(recording, record_starts(recording)[cells], pings, channel)


def read_records_at(recording: Recording, starts: np.ndarray, pings: slice, channel: Polarisation) -> RecordsRead:
    """Records that begin at any rising samples of the first channel, and not only where the cells do."""
    stretch = _Stretch(recording, channel, starts, pings)
    records = stretch.cut(stretch.samples)
    in_phase = records.real
    top, bottom = in_phase.max(axis=-1, keepdims=True), in_phase.min(axis=-1, keepdims=True)
    piece = min(FLAT_SAMPLES, stretch.length)
    pieces = records[..., : stretch.length // piece * piece].reshape(*records.shape[:2], -1, piece)
    return RecordsRead(
        baseband=stretch.baseband(),
        not_finite=np.asarray(stretch.cut(stretch.is_bad, stretch.tail).any(axis=-1)),
        flat_share=np.mean(np.all(pieces == pieces[..., :1], axis=-1), axis=-1),
        clipped_share=np.mean((in_phase == top) | (in_phase == bottom), axis=-1),
        transmit_share=stretch.blanked[:, None] / stretch.length,
    )


def matched_filter(raw: np.ndarray, pulse: np.ndarray) -> np.ndarray:
    """(pings, samples), correlated with the pulse. An echo peaks at the sample where it begins."""
    from scipy import signal  # it takes a second, which `clutter info` has no need to spend

    precise = raw.astype(np.result_type(raw, float))
    return signal.oaconvolve(precise, pulse[None, ::-1].conj(), axes=1)[:, len(pulse) - 1 :]
