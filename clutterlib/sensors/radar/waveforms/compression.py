"""Range cells from raw samples: pulse compression, and the range transform of an FMCW radar's beat signal."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy

from clutterlib.errors import RecordingError, UsageError
from clutterlib.sensors.radar.waveforms.blockwise import BlockCache, block_pulses, by_blocks, read_iq
from clutterlib.sensors.radar.waveforms.keys import Chirp, Fmcw, Replica
from clutterlib.sensors.radar.waveforms.range_filter import RangeFilter
from clutterlib.sensors.recording import Polarisation, Recording
from clutterlib.units import SPEED_OF_LIGHT

CELLS_A_RESOLUTION = 2  # that are kept of samples which are finer than that
LOADING = 1e-3  # of the pulse's peak spectrum, so that the tapered filter amplifies no empty band
OVERSAMPLED_WIDTH = 0.75  # of the band, over the rate of the cells
OVERSAMPLED_TAPER = 1.3  # Hann's window on a pedestal of 1. It costs 0.3 dB
LONGEST_TAIL = 64  # samples, by which the tapered filter outlasts the pulse
EDGE_SAMPLES = 5.0  # a far sidelobe is at most what so many of the pulse's samples add up to
FEWEST_DC_CELLS = 16
LEAST_DC_GAIN = 0.3  # of the pulse's peak spectrum
STEP_TOLERANCE = 0.01
CHECKED_PULSES = 64
SHARPER = 1.5  # times the contrast, with which the other direction shows that it is the right one
CLEAR_SIDE = 1.5  # times the power of the beat's other sign
FEWEST_BEAT_SAMPLES = 8
FIRST_RANGE_ASSUMED = "The first sample is assumed to be taken as the pulse starts, at 0 m; `first_range_m` sets it."

ToCells = Callable[[np.ndarray], np.ndarray]  # finite complex64 (pulses, samples), which it may change, to cells


def compressed(raw: Recording, pulse: Chirp | Replica, *, first_range_m: float | None, cached: bool) -> Recording:
    """A cell holds the echo that begins at its range. Those whose pulse would outlast the samples are dropped."""
    if isinstance(pulse, Replica) and not pulse.i:
        raise UsageError(f"{raw.name}: its `replica` has no samples. Give its file, or its i and q.")
    waveform = pulse.waveform
    if len(waveform) > raw.cells:
        raise RecordingError(
            f"{raw.name}: the pulse lasts {len(waveform):,} samples, and only {raw.cells:,} are recorded of each. "
            "Correct the site file, or transpose the array to pulses × samples."
        )
    range_filter = _pulse_filter(waveform, raw.cells)

    def spectra_of(samples: np.ndarray) -> np.ndarray:
        samples -= _raw_dc(samples, range_filter)
        return np.asarray(scipy.fft.fft(samples, len(range_filter.echo)))

    if isinstance(pulse, Chirp) and len(probe := _probe(raw)):
        _check_direction(raw.name, pulse, spectra_of(probe), range_filter)
    range_m, assumed = _sample_ranges(raw, pulse.sample_rate, first_range_m)
    range_m = range_m[:: range_filter.stride][range_filter.kept]
    described = f"compressed from {raw.cells:,} samples, whose last {len(waveform) - 1:,} begin no whole pulse"
    result = _in_cells(raw, lambda samples: range_filter.cells_of(spectra_of(samples)), range_m, described, cached)
    return replace(result, assumed=result.assumed | assumed)


def _pulse_filter(waveform: np.ndarray, samples: int) -> RangeFilter:
    waveform = waveform / np.abs(waveform).max()
    middle, width = _band(waveform)
    stride = max(round(1 / width / CELLS_A_RESOLUTION), 1)
    padded = samples + len(waveform) + min(2 * len(waveform), LONGEST_TAIL)
    echo = np.fft.fft(waveform, stride * scipy.fft.next_fast_len(math.ceil(padded / stride)))
    hz = np.fft.fftfreq(len(echo))
    power = np.abs(echo) ** 2
    # Dividing by the pulse's own spectrum takes out its ripple, which a taper alone would leave as far sidelobes.
    hann = np.cos(np.pi * np.clip((hz - middle) / width, -0.5, 0.5)) ** 2
    tapered = hann * echo.conj() / (power + LOADING * power.max())
    # In cells finer than the resolution, nulls part the first sidelobes from their echo, so they are lowered by 7 dB.
    matched = echo.conj() * (1 + (OVERSAMPLED_TAPER * hann if width * stride < OVERSAMPLED_WIDTH else 0))
    kept = slice(0, (samples - len(waveform)) // stride + 1)
    most_sidelobe = EDGE_SAMPLES / len(waveform)
    return RangeFilter(echo, matched, tapered, hz, stride, kept, len(waveform) // stride + 2, most_sidelobe)


def _raw_dc(samples: np.ndarray, range_filter: RangeFilter) -> complex:
    """The receiver's DC, which would ring at both ends, in (pulses, samples).

    Land adds to the samples' mean. Once compressed it fills few cells, and the median of the others shows how much.
    """
    steady = samples.mean(axis=0)
    mean = complex(steady.mean())
    spectra = scipy.fft.fft(np.array([steady - mean, np.ones_like(steady)]), len(range_filter.echo))
    left, gain = range_filter.output(spectra, range_filter.tapered)[:, range_filter.kept]
    if len(left) < FEWEST_DC_CELLS or abs(range_filter.echo[0]) < LEAST_DC_GAIN * np.abs(range_filter.echo).max():
        return mean
    return mean + complex(np.median((left / gain).real), np.median((left / gain).imag))


def _band(waveform: np.ndarray) -> tuple[float, float]:
    """The middle and the width, over the sample rate, of a flat band whose energy is spread as the pulse's is."""
    power = np.fft.fftshift(np.abs(np.fft.fft(waveform, 8 * len(waveform))) ** 2)
    low, high = np.interp([0.1, 0.9], power.cumsum() / power.sum(), (np.arange(len(power)) + 0.5) / len(power) - 0.5)
    return (low + high) / 2, min((high - low) / 0.8, 1.0)


def _probe(raw: Recording) -> np.ndarray:
    """A few sound pulses, complex64 (pulses, samples); there may be none."""
    stretch = max(raw.recorded, key=len)
    for first in (stretch.start, stretch[len(stretch) // 2]):  # a recorder may start before the radar does
        pulses = slice(first, min(first + CHECKED_PULSES, stretch.stop))
        samples = read_iq(raw, raw.polarisations[0], slice(None), pulses)
        if len(sound := samples[np.isfinite(samples).all(axis=1)]):
            break
    return sound


def _check_direction(name: str, chirp: Chirp, spectra: np.ndarray, range_filter: RangeFilter) -> None:
    """The wrong direction smears every echo over twice the pulse, and would pass for an empty sea."""

    def contrast(echo: np.ndarray) -> float:
        # Pulses of interference are left out by the median.
        cells = replace(range_filter, echo=echo).output(spectra, echo.conj())[:, range_filter.kept]
        power = np.median(np.abs(cells), axis=0).astype(float) ** 2
        return float(np.mean(power**2) / np.mean(power) ** 2) if power.any() else 1.0

    other = np.fft.fft(chirp.waveform.conj(), len(range_filter.echo))
    if len(spectra) >= CHECKED_PULSES / 2 and contrast(other) > SHARPER * contrast(range_filter.echo):
        raise RecordingError(
            f"{name}: its echoes compress with a chirp that sweeps the other way than {chirp.direction}, as they also "
            f"do if I and Q are swapped. Give `direction: {'down' if chirp.direction == 'up' else 'up'}` in `chirp`."
        )


def _sample_ranges(raw: Recording, sample_rate: float, first_m: float | None) -> tuple[np.ndarray, dict[str, str]]:
    """The range of an echo that begins at each sample, and what had to be assumed for it."""
    step_m = SPEED_OF_LIGHT / 2 / sample_rate
    if raw.range_m is not None and "range_m" not in raw.assumed:
        stated_m = float(np.diff(raw.range_m).mean())
        if not math.isclose(stated_m, step_m, rel_tol=STEP_TOLERANCE):
            raise UsageError(
                f"{raw.name}: its samples are {stated_m:g} m apart, and the sample_rate puts them {step_m:g} m apart. "
                "Correct one; `first_range_m` needs no step."
            )
        first_m = float(raw.range_m[0])
    return (first_m or 0) + step_m * np.arange(raw.cells), {"range_m": FIRST_RANGE_ASSUMED} if first_m is None else {}


def range_transformed(raw: Recording, sweep: Fmcw, *, first_range_m: float | None, cached: bool) -> Recording:
    """A cell for each beat frequency but 0 Hz, which holds the receiver's DC. Samples after the sweep are left out."""
    if raw.cells < FEWEST_BEAT_SAMPLES or sweep.length < FEWEST_BEAT_SAMPLES:
        raise RecordingError(
            f"{raw.name}: a sweep has only {min(raw.cells, sweep.length)} samples. "
            "Correct `fmcw` in the site file, or save the beat signal as sweeps × samples."
        )
    length = min(raw.cells, sweep.length)
    probe = _probe(raw)[:, :length]
    is_real = bool(len(probe)) and not probe.imag.any()
    sign = "negative" if is_real else sweep.beat or _beat_sign(raw.name, probe)
    stop = length if sweep.beat and not is_real else (length + 1) // 2
    flat = np.ones(length)
    hann = np.sin(np.pi * np.arange(length) / length) ** 2
    range_filter = RangeFilter(flat, flat, hann, np.arange(length) / length, 1, slice(1, stop))

    def to_cells(samples: np.ndarray) -> np.ndarray:
        # A beat signal is the spectrum of the echoes. Times the conjugate of a rising sweep, its frequencies are
        # negative and its Doppler has the usual sign.
        beat = samples[:, :length]
        beat -= (beat @ (hann / hann.sum()).astype(np.complex64))[:, None]  # a plain mean would hold sidelobes
        cells = range_filter.cells_of(beat if sign == "negative" else beat.conj())
        return cells if sweep.direction == "up" else cells.conj()

    step_m = SPEED_OF_LIGHT * sweep.sample_rate / length / (2 * abs(sweep.hz_per_s))
    described = f"from {length:,} samples of a {'real' if is_real else sign} beat signal"
    return _in_cells(raw, to_cells, (first_range_m or 0) + step_m * np.arange(1, stop), described, cached)


def _beat_sign(name: str, probe: np.ndarray) -> str:
    """Of the half of the band that holds the echoes. The other holds only noise, and their faint images."""
    if len(probe):
        power = np.mean(np.abs(np.fft.fft(probe.astype(complex))) ** 2, axis=0)
        half = (len(power) + 1) // 2
        for measure in (np.median, np.mean):  # the mean finds a few echoes in noise
            positive, negative = measure(power[1:half]), measure(power[:-half:-1])
            if max(positive, negative) > CLEAR_SIDE * min(positive, negative):
                return "positive" if positive > negative else "negative"
    raise UsageError(
        f"{name}: its first sweeps don't show whether an echo's beat frequency is positive or negative. "
        "Give `beat: positive` or `beat: negative` in `fmcw`."
    )


def _in_cells(raw: Recording, to_cells: ToCells, range_m: np.ndarray, described: str, cached: bool) -> Recording:
    length = block_pulses(raw)
    cache = BlockCache(length * len(range_m) * np.dtype(np.complex64).itemsize)

    def transformed(pol: Polarisation, pulses: slice) -> np.ndarray:
        samples = read_iq(raw, pol, slice(None), pulses)
        is_sound = np.isfinite(samples.view(np.float32).sum(axis=1))
        if is_sound.all():
            return to_cells(samples)
        cells = np.full((len(samples), len(range_m)), complex(np.nan, np.nan), np.complex64)
        if is_sound.any():
            cells[is_sound] = to_cells(samples[is_sound])
        return cells

    def read_block(pol: Polarisation, cells: slice, pulses: slice) -> np.ndarray:
        if (held := cache.get((pol, pulses.start), cells, pulses.stop - pulses.start)) is not None:
            return held
        block = transformed(pol, pulses)
        if cached:
            cache.put((pol, pulses.start), block)
        return block[:, cells]

    return replace(
        raw,
        cells=len(range_m),
        range_m=range_m,
        read_parts=by_blocks(read_block, length, raw.pulses, len(range_m), np.complex64),
        has_flat_dc=True,
        truth=None,  # a file's own counts its samples
        details=raw.details | {"range cells": described},
        assumed={key: note for key, note in raw.assumed.items() if key != "range_m"},
    )
