"""From labelled range gates to labelled records, whose band and length suit the pings and the object."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy import fft, ndimage, stats

from clutterlib.errors import UsageError
from clutterlib.sensors.blocks import fixed_blocks, runs
from clutterlib.sensors.interface import Unscored
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.sonar.baseband import gates_of
from clutterlib.sensors.sonar.pings import cut_into_records, read_baseband, read_records, record_starts, sonar_of
from clutterlib.sensors.sonar.records import FEWEST_BINS, MOST_SAMPLES, Records
from clutterlib.sensors.truth import Label, Truth
from clutterlib.training.jobs.job import MeasuredObject
from clutterlib.training.objects.gate_labels import GateLabels

TRIMMED_SHARE = 0.05  # of the band at each end. It holds little, and another file's may seem to be narrower
RECORD_BINS = (64, 2048)  # where the ping is long enough; it doubles until it holds the object
RECORD_ECHOES = 1.5  # a record is at least so many times as long as the object's echo,
LONGEST_SHARE = 0.25  # unless it would be more than this share of the ping
PASSING_PINGS = 5  # an unmarked echo that lasts for most of these may be an object,
PASSING_DB, PASSING_SPREADS = 3.0, 4.0  # if it is this much louder than its range usually is
_JUDGED_PINGS = 64
_SAMPLES_AT_ONCE = 2**20


class RecordLabels(NamedTuple):
    recording: Recording  # cut into records
    truth: Truth
    # Float32 (cells, pings): how far after its record's middle a labelled echo lies, in records. Elsewhere NaN.
    echo_offsets: np.ndarray


def records_for(asked: MeasuredObject, recordings: Sequence[GateLabels]) -> Records:
    """What the job doesn't set is taken from the pings."""
    sonars = [sonar_of(own.recording).of_channel(own.channel) for own in recordings]
    low, high = asked.band_hz or _shared_band(recordings, [sonar.band_hz for sonar in sonars])
    rate = asked.sample_rate or sonars[0].sample_rate
    if not asked.sample_rate and sonars[0].baseband_hz is not None:
        rate *= math.ceil(2 * high / rate)  # a record is described as a real waveform
    bin_samples = rate / (high - low)
    echo_bins = max(map(_echo_duration_s, recordings)) * (high - low)
    bins = min(2 ** math.ceil(math.log2(max(RECORD_ECHOES * echo_bins, RECORD_BINS[0]))), RECORD_BINS[1])
    longest = LONGEST_SHARE * rate * min(sonar.samples / sonar.sample_rate for sonar in sonars)
    wanted = max(min(bins * bin_samples, longest), (FEWEST_BINS + 1) * bin_samples)
    try:
        return Records(rate, asked.record_samples or min(fft.next_fast_len(round(wanted)), MOST_SAMPLES), (low, high))
    except ValueError as error:
        raise UsageError(f"object: {error}. Set it in the job.") from error


def _shared_band(recordings: Sequence[GateLabels], bands: Sequence[tuple[float, float]]) -> tuple[float, float]:
    lows, highs = np.transpose(bands)
    low, high = float(lows.max()), float(highs.min())
    if high - low < np.median(highs - lows) / 2:
        odd = int(np.argmax(np.abs(lows - lows[0]) + np.abs(highs - highs[0])))
        raise UsageError(
            f"{recordings[odd].recording.name}: its band, {lows[odd]:.0f} to {highs[odd]:.0f} Hz, is unlike the other "
            "recordings'. Give pings of one sonar and pulse."
        )
    trimmed = TRIMMED_SHARE * (high - low)
    return float(round(low + trimmed)), float(round(high - trimmed))


def _echo_duration_s(own: GateLabels) -> float:
    """How long the labelled targets' echoes are, in most of the pings that hold one; 0 if there is none."""
    if not (targets := [label for label in own.placed if label.label == "target"]):
        return 0.0
    firsts = np.unique([own.pings_of(label).start for label in targets])
    pings = firsts[:: math.ceil(len(firsts) / _JUDGED_PINGS)]
    is_target = np.zeros((len(pings), own.recording.cells), bool)
    for label in targets:
        span = own.pings_of(label)
        is_target[slice(*pings.searchsorted([span.start, max(span.stop, span.start + 1)])), label.cell] = True
    _, starts, stops = runs(is_target)
    return float(np.quantile(stops - starts, 0.75)) * gates_of(own.recording).duration_s


def record_labels(own: GateLabels, records: Records) -> RecordLabels:
    """An echo labels the record that it lies most nearly in the middle of. The others that it touches are left out."""
    recording = cut_into_records(own.recording, records)
    middles_s = record_starts(recording) / sonar_of(recording).sample_rate + records.duration_s / 2
    target_offsets, near_target = _echoes(own, middles_s, records, "target")
    clutter_offsets, near_clutter = _echoes(own, middles_s, records, "clutter")
    is_target = np.isfinite(target_offsets)
    is_clutter = np.isfinite(clutter_offsets) & ~near_target
    is_spill = near_target | _echoes(own, middles_s, records, "spill")[1]
    # A mark is split by its own pings, so the records that overlap its own can't go with the background.
    is_spill |= (near_clutter | ndimage.maximum_filter1d(is_target | is_clutter, 3, axis=0)) & ~is_clutter
    is_spill |= read_records(recording, slice(None), slice(1), own.channel).unscored == Unscored.TRANSMIT
    if own.is_marked:
        is_spill |= _passing_echoes(recording, own) & ~is_clutter
    labels = (
        *_labels(recording, np.broadcast_to(own.is_background, is_target.shape), "clutter", "the background"),
        *_labels(recording, is_clutter, "clutter", "labelled clutter"),
        *_labels(recording, is_target, "target", "the object"),
        *_labels(recording, is_spill, "spill", "an echo nearby"),
        *_labels(recording, _echoes(own, middles_s, records, "ignore")[1], "ignore", "what is unsure or ignored"),
    )
    offsets = np.select([is_target, is_clutter], [target_offsets, clutter_offsets], np.nan)
    return RecordLabels(recording, Truth(own.source, labels), offsets.astype(np.float32))


def _echoes(own: GateLabels, middles_s: np.ndarray, records: Records, kind: str) -> tuple[np.ndarray, np.ndarray]:
    """For the gates of one label: their `echo_offsets`, and which records they touch. Both are (cells, pings)."""
    gate_s = gates_of(own.recording).duration_s
    count, closeness, offsets = np.zeros((3, len(middles_s), own.recording.pulses), np.float32)
    for label in (label for label in own.placed if label.label == kind):
        middle_s = (label.cell + 0.5) * gate_s
        cells = slice(*middles_s.searchsorted(middle_s + np.array([-0.5, 0.5]) * records.duration_s))
        offset = (middle_s - middles_s[cells, None]) / records.duration_s
        place = cells, own.pings_of(label)
        count[place] += 1
        closeness[place] += 1 - 2 * np.abs(offset)
        offsets[place] += offset
    is_best = (closeness > 0) & (closeness == ndimage.maximum_filter1d(closeness, 3, axis=0))
    return np.where(is_best, offsets / np.maximum(count, 1), np.nan), count > 0


def _passing_echoes(recording: Recording, own: GateLabels) -> np.ndarray:
    """The records, (cells, pings), that hold an echo which comes and goes. Nobody has said that it isn't the object."""
    blocks = fixed_blocks(range(recording.pulses), max(_SAMPLES_AT_ONCE // sonar_of(recording).samples, 1))
    reads = (read_baseband(recording, slice(None), slice(pings.start, pings.stop), own.channel) for pings in blocks)
    peak_db = 20 * np.log10(np.hstack([np.abs(baseband).max(axis=-1) for baseband in reads]).astype(float) + 1e-300)
    lasting_db = ndimage.median_filter(peak_db, (1, PASSING_PINGS), mode="mirror")
    spread_db = stats.median_abs_deviation(lasting_db, axis=1, scale="normal")
    level_db = np.median(lasting_db, axis=1) + np.maximum(PASSING_DB, PASSING_SPREADS * spread_db)
    return ndimage.maximum_filter(lasting_db > level_db[:, None], (3, PASSING_PINGS))


def _labels(
    recording: Recording, mask: np.ndarray, kind: Literal["target", "clutter", "ignore", "spill"], what: str
) -> Iterator[Label]:
    """Each patch of `mask`, (cells, pings), gets a name of its own, by which it is split."""
    patches, _ = ndimage.label(mask, np.ones((3, 3)))
    firsts = [(cells.start, pings.start) for cells, pings in ndimage.find_objects(patches)]
    for cell, start, stop in zip(*(array.tolist() for array in runs(mask)), strict=True):
        name = "{} from cell {} and ping {}".format(what, *firsts[patches[cell, start] - 1])
        yield Label(cell, start / recording.prf, stop / recording.prf, kind, name)
