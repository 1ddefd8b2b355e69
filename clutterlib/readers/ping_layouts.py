"""How a sonar's samples lie in an array: I and Q, channels, and the pings of a continuous recording."""

from functools import partial
from typing import Any

import numpy as np

from clutterlib.errors import RecordingError
from clutterlib.readers.variables import Variable

FEWEST_SAMPLES = 16  # in a ping
FEW_CHANNELS = 8  # more, if they outnumber the pings, may be the pings
# A run of pings is read whole if it is this short, or at most so many times the samples wanted.
_SHORT_RUN_SAMPLES, _MOST_WASTE = 2**22, 4


def has_pairs(variable: Variable) -> bool:
    """Whether the last axis is I and Q."""
    return variable.dtype.kind in "iuf" and len(variable.shape) > 1 and variable.shape[-1] == 2


def axes_of(variable: Variable) -> tuple[int, ...]:
    """The shape without an axis of I and Q."""
    return variable.shape[:-1] if has_pairs(variable) else variable.shape


def holds_pings(variable: Variable, fewest_samples: int = FEWEST_SAMPLES) -> bool:
    axes = axes_of(variable)
    return variable.dtype.kind in "iufc" and 1 <= len(axes) <= 3 and max(axes) >= fewest_samples


def is_unlike_radar(variable: Variable) -> bool:
    """Whether an array can be neither a radar's I/Q nor its cube."""
    return variable.dtype.kind in "iuf" and len(variable.shape) <= 2 and not has_pairs(variable)


def has_long_rows(variable: Variable) -> bool:
    axes = axes_of(variable)
    return axes[-1] >= FEWEST_SAMPLES or axes[1:] == (1,)


def complex_of(in_phase: Variable, quadrature: Variable | None = None) -> Variable:
    """One complex array from I and Q: two arrays, or one with a last axis of two. Unsigned counts are centred."""
    stored = in_phase.dtype
    dtype = np.result_type(stored, np.complex64)

    def take(index: tuple[Any, ...]) -> np.ndarray:
        first = in_phase.take(index)
        parts = (first, quadrature.take(index)) if quadrature else (first[..., 0], first[..., 1])
        values = np.empty(parts[0].shape, dtype)
        values.real, values.imag = parts
        return values - (1 + 1j) * (np.iinfo(stored).max / 2) if stored.kind == "u" else values

    return Variable(in_phase.shape if quadrature else in_phase.shape[:-1], dtype, take)


def pings_by_channel(
    name: str, variable: Variable, ping_samples: int | None, told_channels: int, notes: list[str]
) -> list[Variable]:
    """Each channel as pings × samples. A continuous recording is cut every `ping_samples`.

    `told_channels` is how many channels the file or the user describes, or 0.
    """
    shape = variable.shape
    if len(shape) == 2 and 1 in shape:
        variable = variable.at(shape.index(1), 0)
    if len(variable.shape) == 1:
        return [in_pings(name, variable, ping_samples or variable.shape[0], notes)]
    if shape[-1] < FEWEST_SAMPLES:
        layout = "channels × " * (len(shape) == 3) + "pings × samples"
        raise RecordingError(f"{name}: it has {shape[-2]:,} pings of {shape[-1]} samples. Transpose it to {layout}.")
    if len(shape) == 2:
        if not ping_samples or shape[1] < 2 * ping_samples:
            return [variable]
        variable = in_pings(name, variable, ping_samples, notes)
    channels = [variable.at(0, row) for row in range(shape[0])]
    if not channels:
        raise RecordingError(f"{name}: it holds no samples. Export the recording again.")
    pings, samples = channels[0].shape
    if len(channels) > max(pings, FEW_CHANNELS) and len(channels) != told_channels:
        raise RecordingError(
            f"{name}: it reads as {len(channels):,} channels × {pings:,} pings × {samples:,} samples, so its axes may "
            "be in another order. Transpose it; or if that is right, name its `channels` in a --sonar file."
        )
    return channels


def in_pings(name: str, stream: Variable, length: int, notes: list[str]) -> Variable:
    """(..., pings, `length`), from continuous (..., samples)."""
    *channels, total = stream.shape
    if total < length:
        raise RecordingError(f"{name}: its {total:,} samples are under one ping of {length:,}. Correct ping_samples.")
    if total % length:
        notes.append(f"The last {total % length:,} samples are less than a ping, and were left out.")
    return Variable((*channels, total // length, length), stream.dtype, partial(_take_pings, stream, length))


def _take_pings(stream: Variable, length: int, index: tuple[Any, ...]) -> np.ndarray:
    """Of one channel."""
    *channel, chosen_pings, chosen_samples = index
    pings, samples = range(stream.shape[-1] // length)[chosen_pings], range(length)[chosen_samples]
    run = range(pings[0] * length, (pings[-1] + 1) * length) if pings else range(0)
    if 0 < len(run) <= max(_SHORT_RUN_SAMPLES, _MOST_WASTE * len(pings) * len(samples)):
        whole = stream.take((*channel, slice(run.start, run.stop))).reshape(-1, length)
        return np.ascontiguousarray(whole[:: pings.step, chosen_samples])
    spans = (slice(ping * length + samples.start, ping * length + samples.stop, samples.step) for ping in pings)
    return np.array([stream.take((*channel, span)) for span in spans], stream.dtype).reshape(len(pings), len(samples))
