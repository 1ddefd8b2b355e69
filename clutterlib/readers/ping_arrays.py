"""From an array of real samples, pings × samples, to a sonar's recording: its rates, its pulse and its band."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from clutterlib.errors import RecordingError, TooLargeError, UsageError
from clutterlib.readers.variables import Variable
from clutterlib.sensors.recording import (
    PING_RATE_LIMITS_HZ,
    SAMPLE_RATE_LIMITS_HZ,
    Parts,
    Polarisation,
    Recording,
    Sighting,
    Sonar,
    believed,
)
from clutterlib.sensors.site import Hints, Pulse, Site

FEWEST_SAMPLES, MOST_SAMPLES = 16, 2**27  # in a ping
SOUND_SPEED = 1500.0  # m/s
PING_RATE_ASSUMED = "The ping rate is not known, so times count pings; `ping_rate` in a --sonar file sets it."
SOUND_SPEED_LIMITS = (300.0, 2000.0)
OBJECTS = "simulated_objects"  # the variable that holds a simulated file's truth

# A band is where the smoothed spectrum comes this near its top. A pulse's skirts fall more slowly than filtered pings'.
PULSE_DB, PINGS_DB = 15.0, 30.0
_JUDGED_PINGS, _JUDGED_SPANS = 8, 16  # from which the band is judged: pings, and spans in each
_SPAN_SAMPLES = 2**15
_SHORTEST_FRAME, _LONGEST_FRAME = 256, 4096
_ENVELOPE_SYMMETRY = 0.7  # a Rayleigh envelope has 0.56, and a waveform 1


def holds_pings(variable: Variable) -> bool:
    """Whether an array can be pings: real, and long enough. Two columns are taken for I and Q instead."""
    is_long = max(variable.shape, default=0) >= FEWEST_SAMPLES and variable.shape[-1] != 2
    return variable.dtype.kind in "iuf" and len(variable.shape) in (1, 2) and is_long


def ping_recording(
    name: str, format: str, variable: Variable, hints: Hints, stated: Mapping[str, Any], **fields: Any
) -> Recording:
    """A sonar's recording.

    `stated` is what the file says, under the names that docs/sonar.md lists. `fields` go to the `Recording`.
    """
    notes: list[str] = []
    assumed = fields.pop("assumed", {})
    site = hints.site or Site()
    rate = believed(stated.get("sample_rate", np.nan), hints.sample_rate, SAMPLE_RATE_LIMITS_HZ, "--sample-rate", notes)
    if rate is None:
        raise UsageError(f"{name}: it doesn't say its sample rate. Give it with --sample-rate HZ.")
    variable = _as_pings(name, variable, site.ping_samples, notes)
    pings, samples = variable.shape
    if samples > MOST_SAMPLES:
        raise TooLargeError(
            f"{name}: a ping has {samples:,} samples, and the limit is {MOST_SAMPLES:,}. "
            "If it holds many pings, give `ping_samples` in a --sonar file."
        )
    ping_rate = believed(stated.get("ping_rate", np.nan), site.ping_rate, PING_RATE_LIMITS_HZ, "ping_rate", notes)
    if not ping_rate and site.ping_samples:
        ping_rate = rate / site.ping_samples
    if not ping_rate:
        assumed["prf_hz"] = PING_RATE_ASSUMED
    pulse = _pulse_to_use(name, hints.pulse, stated, rate, notes)
    first_m, speed = stated.get("first_range_m", np.nan), stated.get("sound_speed", SOUND_SPEED)
    if site.range and not np.isfinite(first_m):
        first_m, speed = site.range.first_m, 2 * rate * site.range.step_m
    if not SOUND_SPEED_LIMITS[0] <= speed <= SOUND_SPEED_LIMITS[1] and not site.range:
        raise RecordingError(f"{name}: its sound_speed is {speed:g}. Give it in m/s.")
    if pulse is not None:
        band = _occupied(np.pad(pulse, max(len(pulse), _SHORTEST_FRAME))[None], rate, PULSE_DB)
    elif len(band := tuple(stated.get("band_hz", ()))) != 2:
        band = (0, rate / 2) if hints.wants_pulse else _band_of_pings(name, variable, rate)

    def read_parts(pol: Polarisation, samples: slice, pings: slice) -> Parts:
        values = variable.take((pings, samples))
        return values, np.zeros((len(values), 0), values.dtype)

    return Recording(
        name=name,
        format=format,
        pulses=pings,
        cells=1,
        prf=float(ping_rate or 1),
        carrier=sum(band) / 2,
        polarisations=(None,),
        read_parts=read_parts,
        range_m=np.array([first_m]) if np.isfinite(first_m) else None,
        details=fields.pop("details", {}) | {"samples": variable.dtype.name},
        assumed=assumed,
        notes=tuple(notes),
        sonar=Sonar(float(rate), samples, band, pulse, first_m, speed, _sightings(name, stated.get(OBJECTS))),
        **fields,
    )


def _as_pings(name: str, variable: Variable, ping_samples: int | None, notes: list[str]) -> Variable:
    """The array as pings × samples. A continuous recording is cut every `ping_samples`."""
    if len(variable.shape) == 2 and 1 not in variable.shape:
        rows, samples = variable.shape
        if samples < FEWEST_SAMPLES:
            raise RecordingError(
                f"{name}: it has {rows:,} pings of {samples} samples. Transpose it to pings × samples."
            )
        if ping_samples and samples >= 2 * ping_samples:
            raise RecordingError(
                f"{name}: ping_samples cuts one continuous channel, and it has {rows:,}. Save each as a file."
            )
        return variable
    total = max(variable.shape)

    def span_of(span: slice) -> np.ndarray:
        return variable.take(tuple(span if size == total else 0 for size in variable.shape))

    length = ping_samples or total
    if total < length:
        raise RecordingError(f"{name}: its {total:,} samples are under one ping of {length:,}. Correct ping_samples.")
    if total % length:
        notes.append(f"The last {total % length:,} samples are less than a ping, and were left out.")

    def take(index: tuple[Any, ...]) -> np.ndarray:
        pings, samples = range(total // length)[index[0]], range(length)[index[1]]
        spans = (slice(ping * length + samples.start, ping * length + samples.stop) for ping in pings)
        return np.array([span_of(span) for span in spans], variable.dtype).reshape(len(pings), -1)

    return Variable((total // length, length), variable.dtype, take)


def _pulse_to_use(
    name: str, given: Pulse | None, stated: Mapping[str, Any], rate: float, notes: list[str]
) -> np.ndarray | None:
    """The matched filter's pulse, at the pings' rate and with unit energy. None if the pings are already filtered."""
    is_raw = stated.get("raw")
    own = stated.get("pulse")
    if given and is_raw == 0:
        notes.append("The file says that it is already matched-filtered, so --pulse was not used.")
        return None
    if not given and own is not None and is_raw is None:
        notes.append("The file holds a pulse, but is taken as matched-filtered. If it is raw, name it in --pulse too.")
    if not (given or is_raw):
        return None
    if not given and own is None:
        raise UsageError(f"{name}: it says that it is raw, and holds no pulse. Give one with --pulse FILE.")
    rows = np.atleast_2d(np.squeeze(given.samples if given else np.asarray(own)))
    if np.iscomplexobj(rows) or (rows[1:] != rows[0]).any():
        raise RecordingError(f"{name}: its pulse is not one real waveform. Give the transmitted waveform alone.")
    pulse, pulse_rate = rows[0].astype(float), given.sample_rate if given else stated.get("pulse_rate")
    if pulse_rate and not math.isclose(pulse_rate, rate, rel_tol=1e-6):
        from scipy import signal  # it takes a second, which `clutter info` seldom needs to spend

        padded = np.pad(pulse, (0, len(pulse)))
        pulse = signal.resample(padded, max(round(len(padded) * rate / pulse_rate), 2))
        pulse = pulse[: len(pulse) // 2]
    if not 0 < (norm := np.linalg.norm(pulse)) < np.inf:
        raise RecordingError(f"{name}: its pulse is silent or not finite. Give the transmitted waveform.")
    return pulse / norm


def _sightings(name: str, truth: np.ndarray | None) -> tuple[Sighting, ...] | None:
    if truth is None:
        return None
    try:
        return tuple(Sighting(*row) for row in np.reshape(truth, (-1, len(Sighting._fields))).astype(int).tolist())
    except ValueError as error:
        raise RecordingError(
            f"{name}: its `{OBJECTS}` is not rows of {', '.join(Sighting._fields)}. Rename it."
        ) from error


def _band_of_pings(name: str, pings: Variable, rate: float) -> tuple[float, float]:
    """The band that the pings hold, in Hz. It refuses an envelope, and pings that are stored as columns."""
    count, length = pings.shape
    if not count * length:
        return 0.0, rate / 2
    sample, least = _loudest_spans(pings)
    low, middle, high = np.quantile(sample, [0.01, 0.5, 0.99])
    if least >= 0 and 0 < middle - low < _ENVELOPE_SYMMETRY * (high - middle):
        raise RecordingError(f"{name}: its samples are an envelope, never under zero. Give the waveforms.")
    band = _occupied(sample, rate, PINGS_DB)
    if not band[0] and count >= _SHORTEST_FRAME:
        columns = _finite(pings.take((slice(_LONGEST_FRAME), slice(length // 2, length // 2 + _JUDGED_PINGS))))
        if _occupied(columns.T, rate, PINGS_DB)[0]:
            raise RecordingError(
                f"{name}: its columns hold a band, and its rows don't. Transpose it to pings × samples."
            )
    return band


def _loudest_spans(pings: Variable) -> tuple[np.ndarray, float]:
    """The loudest spans, (spans, samples), from all along a few pings, and the least value in any span.

    The start alone would not do: a long recording may open with silence, or with a click.
    """
    count, length = pings.shape
    chosen = slice(None, None, math.ceil(count / _JUDGED_PINGS))
    starts = np.linspace(
        0, max(length - _SPAN_SAMPLES, 0), min(math.ceil(length / _SPAN_SAMPLES), _JUDGED_SPANS)
    ).astype(int)
    spans = np.concatenate(
        [_finite(pings.take((chosen, slice(start, start + _SPAN_SAMPLES)))) for start in starts.tolist()]
    )
    loudness = spans.var(axis=1)
    loudest = np.argsort(loudness)[-_JUDGED_PINGS:]
    return spans[loudest[loudness[loudest] >= 0.01 * loudness.max()]], float(spans.min())


def _finite(samples: np.ndarray) -> np.ndarray:
    return np.nan_to_num(samples.astype(float), nan=0, posinf=0, neginf=0).clip(-1e100, 1e100)


def _occupied(samples: np.ndarray, rate: float, within_db: float) -> tuple[float, float]:
    """The band, in Hz, in which the spectrum of (pings, samples) comes within `within_db` of its top."""
    length = samples.shape[1]
    frame = min(length, int(np.clip(length // 16 * 2, _SHORTEST_FRAME, _LONGEST_FRAME)))
    centred = samples - samples.mean(axis=1, keepdims=True)
    frames = np.lib.stride_tricks.sliding_window_view(centred, frame, axis=1)[:, :: frame // 4]
    power = np.sum(np.abs(np.fft.rfft(frames * np.blackman(frame))) ** 2, axis=(0, 1))
    # The top is that of a dozen bins, so that a tone doesn't set it.
    top = np.sort(power)[-min(12, len(power))]
    held = np.flatnonzero(power >= top * 10 ** (-within_db / 10)) * rate / frame
    return float(held[0]), float(held[-1])
