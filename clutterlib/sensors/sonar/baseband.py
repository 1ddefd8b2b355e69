"""From pings as they are stored to range gates: matched-filtered, at baseband, and GATE_SAMPLES to a gate."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy  # which loads each submodule on first use, so that opening a file loads none

from clutterlib.errors import RecordingError
from clutterlib.sensors.interface import MOST_CLIPPED, Unscored
from clutterlib.sensors.recording import Polarisation, Recording, Sonar
from clutterlib.sensors.sonar.gates import GATE_RESOLUTIONS, GATE_SAMPLES, MOST_GATES, Gates

FEWEST_GATES = 4
ENOUGH_GATES, FEWEST_RESOLUTIONS = 32, 2  # a ping that would have fewer gates gets shorter ones, down to this
MOST_BAND_RATIO = 16  # between channels that share gates
SAMPLES_AT_ONCE = 2**19
MARGIN_GATES = 16  # beyond which the band's edges ring no more
LEAST_OVERLAP = 0.2  # of the pulse's energy, that must have been recorded for an echo to be judged
FLAT_SHARE = 0.85  # of a gate's samples equal the one before, in padding or a dropout
_LARGEST_SAMPLE = 1e15  # its power still fits in single precision


class GatedPings(NamedTuple):
    """The first two axes are (pings, gates)."""

    iq: np.ndarray  # complex64, and then GATE_SAMPLES; finite
    peak: np.ndarray  # where the envelope is highest, in gates from the gate's start
    unscored: np.ndarray  # uint8 codes of `Unscored`


def gates_of(recording: Recording) -> Gates:
    assert recording.sonar is not None and recording.sonar.gates is not None  # noqa: PT018
    return recording.sonar.gates


def channel_of(recording: Recording, channel: Polarisation) -> Sonar:
    assert recording.sonar is not None
    return recording.sonar.of_channel(recording.polarisation(channel))


def bandwidth_hz(sonar: Sonar) -> float:
    return max(sonar.band_hz[1] - sonar.band_hz[0], sonar.sample_rate / sonar.samples)


def of_like_bands(recording: Recording) -> Recording:
    """Without the channels that are too narrow to share gates with the widest. A note names them."""
    channels = {channel: channel_of(recording, channel) for channel in recording.polarisations}
    least_hz = max(map(bandwidth_hz, channels.values())) / MOST_BAND_RATIO
    kept = {channel: own for channel, own in channels.items() if bandwidth_hz(own) >= least_hz}
    if not (narrow := [str(channel) for channel in channels if channel not in kept]):
        return recording
    note = f"Not scanned, as their bands are far narrower than the others': {', '.join(narrow)}. --variable scans one."
    first = next(iter(kept.values()))
    sonar = replace(first, unlike_channels={name: own for name, own in kept.items() if own is not first})
    return replace(recording, polarisations=tuple(kept), sonar=sonar, notes=(*recording.notes, note))


def cut_into_gates(recording: Recording, duration_s: float | None = None) -> Recording:
    """The same pings, with a cell for each gate. By default the widest channel's band sets their duration."""
    sonar = channel_of(recording, None)
    channels = [channel_of(recording, channel) for channel in recording.polarisations]
    ping_s = max(own.samples / own.sample_rate for own in channels)
    if any(len(pulse_span(own)) > own.samples for own in channels):
        raise RecordingError(
            f"{recording.name}: its pulse is longer than a ping of {sonar.samples:,} samples. "
            "Check the pulse, or transpose the array to pings × samples."
        )
    if duration_s is None:
        widest = max(channels, key=bandwidth_hz)
        resolution_s = 1 / bandwidth_hz(widest)
        wanted_s = min(GATE_RESOLUTIONS * resolution_s, ping_s / ENOUGH_GATES)
        shortest_s = max(FEWEST_RESOLUTIONS * resolution_s, 1 / min(map(bandwidth_hz, channels)), ping_s / MOST_GATES)
        # Whole samples, in a number that keeps the transforms fast.
        samples = max(round(max(wanted_s, shortest_s) * widest.sample_rate), 1)
        duration_s = scipy.fft.next_fast_len(samples) / widest.sample_rate
    count = round(ping_s / duration_s)
    if count < FEWEST_GATES:
        raise RecordingError(
            f"{recording.name}: a ping lasts {ping_s * 1e3:.3g} ms, and its band resolves only {duration_s * 1e3:.3g} "
            f"ms. Give pings of {FEWEST_GATES * duration_s * 1e3:.3g} ms or more, or check the band and the axes."
        )
    middles = (np.arange(count) + 0.5) * duration_s * sonar.sample_rate
    return replace(
        recording,
        cells=count,
        range_m=sonar.range_m(middles) if np.isfinite(sonar.first_range_m) else None,
        sonar=replace(sonar, gates=Gates(duration_s, count)),
    )


def pulse_span(sonar: Sonar) -> range:
    """The samples of the replica that hold its energy, as it may be padded. Empty for pings that are filtered."""
    if sonar.pulse is None:
        return range(0)
    first, last = np.cumsum(np.abs(sonar.pulse) ** 2).searchsorted([5e-4, 1 - 5e-4])
    return range(first, min(last + 1, len(sonar.pulse)))


def read_gates(recording: Recording, channel: Polarisation, pings: range, cells: range | None = None) -> GatedPings:
    """By default, every gate."""
    gates = gates_of(recording)
    cells = cells or range(gates.count)
    sonar = channel_of(recording, channel)
    gate_samples = gates.duration_s * sonar.sample_rate
    shape = len(pings), len(cells)
    read = GatedPings(np.empty((*shape, GATE_SAMPLES), np.complex64), np.empty(shape, "f4"), np.empty(shape, np.uint8))
    gates_at_once = max(int(SAMPLES_AT_ONCE / gate_samples), 4 * MARGIN_GATES)
    for first in range(0, len(cells), gates_at_once):
        columns = slice(first, first + gates_at_once)
        stretch = _Stretch(sonar, gate_samples, cells[columns])
        step = max(SAMPLES_AT_ONCE // stretch.length, 1)
        for rows in (slice(start, start + step) for start in range(0, len(pings), step)):
            some = slice(pings[rows].start, pings[rows].stop, pings.step)
            stored = recording.read_pings(channel, pings=some, samples=stretch.stored)
            for whole, part in zip(read, stretch.gated(stored), strict=True):
                whole[rows, columns] = part
    return read


class _Stretch:
    """Some consecutive gates, with the margins that filtering them needs."""

    def __init__(self, sonar: Sonar, gate_samples: float, cells: range) -> None:
        self.sonar = sonar
        self.gate_samples = gate_samples
        self.cells = cells
        pulse_gates = 0 if sonar.pulse is None else math.ceil(len(sonar.pulse) / gate_samples)
        self.gates = scipy.fft.next_fast_len(len(cells) + pulse_gates + 2 * MARGIN_GATES)
        self.length = round(self.gates * gate_samples)
        self.start = round((cells.start - MARGIN_GATES) * gate_samples)  # before the ping's own, for its first gates
        self.stored = slice(*np.clip([self.start, self.start + self.length], 0, sonar.samples).tolist())
        # A gate that holds more resolutions than usual keeps only the highest of so many samples.
        self.held = max(round(gate_samples / sonar.sample_rate * bandwidth_hz(sonar) / GATE_RESOLUTIONS), 1)
        self.outputs = self.gates * GATE_SAMPLES * self.held
        if not sonar.is_envelope:
            self._design_filter()

    def _design_filter(self) -> None:
        """The bins about the band, and their weights. The edges are soft, as a transmit pulse would ring far."""
        sonar = self.sonar
        bin_hz = sonar.sample_rate / self.length
        low, high = ((hz - (sonar.baseband_hz or 0)) / bin_hz for hz in sonar.band_hz)
        middle = round((low + high) / 2)
        is_real = sonar.baseband_hz is None
        lowest, highest = (0, self.length // 2) if is_real else middle + np.array([-1, 1]) * (self.length // 2 - 1)
        first = max(middle - self.outputs // 2 + 1, lowest, math.floor(low - (high - low) / 2))
        last = min(middle + self.outputs // 2 - 1, highest, math.ceil(high + (high - low) / 2))
        bins = np.arange(first, last + 1)
        least_edge = (last - first) / 16
        rise = np.clip((bins - first) / max(low - first, least_edge), 0, 1)
        fall = np.clip((last - bins) / max(last - high, least_edge), 0, 1)
        weights = _smooth_step(rise) * _smooth_step(fall) * (1 + is_real) * self.outputs / self.length
        if sonar.pulse is not None:
            weights = weights * np.fft.fft(sonar.pulse, self.length)[bins].conj()
        self.bins = bins
        self.output_bins = bins - middle
        self.weights = weights.astype(np.complex64)

    def gated(self, stored: np.ndarray) -> GatedPings:
        """`stored` is (pings, the samples `self.stored`)."""
        is_bad = ~(np.abs(stored) < _LARGEST_SAMPLE)
        samples = np.zeros((len(stored), self.length), np.complex64 if np.iscomplexobj(stored) else np.float32)
        own = samples[:, self.stored.start - self.start :][:, : stored.shape[1]]
        own[:] = np.where(is_bad, 0, stored) if is_bad.any() else stored
        unscored = self._unscored(own, is_bad)
        if self.sonar.is_envelope:
            places = np.arange(self.outputs) * self.length / self.outputs
            fine = np.array([np.interp(places, np.arange(self.length), ping) for ping in samples], np.complex64)
        else:
            fine = self._filtered(samples, own)
        kept = slice(MARGIN_GATES, MARGIN_GATES + len(self.cells))
        fine = fine.reshape(len(stored), self.gates, -1)
        amplitude = np.abs(fine)
        # A channel whose gates are no whole number of samples long is off by a fraction of a sample.
        scale = self.length / self.gates / self.gate_samples
        offset = self.start / self.gate_samples + np.arange(self.gates)[kept] * scale - np.array(self.cells)
        peak = peak_places(amplitude)[:, kept] + offset
        if self.held > 1:
            groups = (len(stored), self.gates, GATE_SAMPLES, self.held)
            fine = np.take_along_axis(fine.reshape(groups), amplitude.reshape(groups).argmax(-1)[..., None], -1)[..., 0]
        return GatedPings(fine[:, kept], peak, unscored)

    def _filtered(self, samples: np.ndarray, own: np.ndarray) -> np.ndarray:
        """`own` is the part of `samples` that was recorded."""
        if own.size:  # an offset, or hum, would make a step at each end, which is as broad as any pulse
            own -= _offsets(_some_of(own))
            after = samples[:, self.stored.stop - self.start :]
            last = own[:, -max(round(self.gate_samples), 1) :].mean(axis=1, keepdims=True)
            after[:] = last * _smooth_step(np.linspace(1, 0, after.shape[1]))
        spectrum = (scipy.fft.fft if np.iscomplexobj(samples) else scipy.fft.rfft)(samples)
        shifted = np.zeros((len(samples), self.outputs), np.complex64)
        shifted[:, self.output_bins] = spectrum[:, self.bins] * self.weights
        return scipy.fft.ifft(shifted, overwrite_x=True)

    def _unscored(self, own: np.ndarray, is_bad: np.ndarray) -> np.ndarray:
        """A gate is judged by the samples that hold the first of an echo from it."""
        sonar = self.sonar
        energy = np.cumsum(np.abs(sonar.pulse) ** 2) if sonar.pulse is not None else np.ones(1)
        delay = energy.searchsorted(LEAST_OVERLAP)
        edges = np.arange(self.cells.start, self.cells.stop + 1) * self.gate_samples + delay
        recorded = np.count_nonzero(edges[:-1] + self.gate_samples / 2 < sonar.samples)
        codes = np.full((len(own), len(self.cells)), Unscored.ROLL_OFF, np.uint8)
        if not recorded:
            return codes
        edges = np.minimum(edges[: recorded + 1].astype(int) - self.stored.start, own.shape[1])

        def share_of(flags: np.ndarray) -> np.ndarray:
            if not flags.any():
                return np.zeros((len(own), recorded))
            return np.add.reduceat(flags[:, : edges[-1]], edges[:-1], axis=1, dtype=int) / np.maximum(np.diff(edges), 1)

        repeats = np.zeros(own.shape, bool)
        repeats[:, 1:] = own[:, 1:] == own[:, :-1]
        if sonar.is_envelope:  # a clipped one is flat too
            repeats &= (own < own.max(axis=1, keepdims=True)) | (own == 0)
        some = _some_of(own.real)
        at_limits = (some == some.max(axis=1, keepdims=True)) | (some == some.min(axis=1, keepdims=True))
        causes = {
            Unscored.NOT_FINITE: share_of(is_bad) > 0,
            Unscored.DEAD: share_of(repeats) >= FLAT_SHARE,
            # A clipped echo is still an echo, so only a ping that is clipped all along is left out.
            Unscored.SATURATED: ((at_limits & (some != 0)).mean(axis=1) > MOST_CLIPPED)[:, None],
        }
        codes[:, :recorded] = np.select(list(causes.values()), list(causes))
        return codes


def _some_of(samples: np.ndarray) -> np.ndarray:
    """A few hundred of each ping's. The step is odd, as a carrier may be a quarter of the sample rate."""
    return samples[:, :: samples.shape[1] // 256 | 1]


def _offsets(samples: np.ndarray) -> np.ndarray:
    """(pings, 1). A complex ping's lies in its band, as would any error in it, so it must be beyond doubt."""
    if not np.iscomplexobj(samples):
        return np.median(samples, axis=1, keepdims=True)
    offsets = np.median(samples.real, axis=1, keepdims=True) + 1j * np.median(samples.imag, axis=1, keepdims=True)
    return offsets * (2 * np.abs(offsets) > np.median(np.abs(samples - offsets), axis=1, keepdims=True))


def _smooth_step(share: np.ndarray) -> np.ndarray:
    return share - np.sin(2 * np.pi * share) / (2 * np.pi)


def peak_places(amplitude: np.ndarray) -> np.ndarray:
    """Where each gate of (pings, gates, samples) is highest, in gates from its start, by a parabola."""
    pings, gates, samples = amplitude.shape
    highest = amplitude.argmax(axis=-1)
    index = highest + samples * np.arange(pings * gates).reshape(pings, gates)
    before, top, after = (amplitude.take(index + step, mode="clip") for step in (-1, 0, 1))
    curvature = np.maximum(2 * top - before - after, 1e-6 * top + 1e-30)
    return ((highest + np.clip((after - before) / (2 * curvature), -1, 1)) / samples).astype(np.float32)


def power_db(iq: np.ndarray) -> np.ndarray:
    """The mean over each gate of (pings, gates, GATE_SAMPLES)."""
    parts = iq.view(np.float32)
    return 10 * np.log10(np.einsum("pgs,pgs->pg", parts, parts) / GATE_SAMPLES + np.finfo(np.float32).tiny)
