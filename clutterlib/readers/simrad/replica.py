"""An EK80's pulse as its receiver records it: the transmitted sweep, through its WBT and PC filters."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from clutterlib.readers.variables import UnreadableError

_MOST_SAMPLES = 2**20  # of the transmitted pulse; the longest has about 25,000


class Stage(NamedTuple):
    """One of the receiver's complex band-pass filters, after which every `decimation`-th sample is kept."""

    taps: np.ndarray
    decimation: int


def exact_rate(interval_s: float, stages: Sequence[Stage]) -> float:
    """The rate of the recorded samples. The file rounds their interval, but the converter's rate is a round number."""
    decimation = math.prod(stage.decimation for stage in stages)
    rounded = round(decimation / interval_s, -1) / decimation
    return rounded if math.isclose(rounded * interval_s, 1, rel_tol=1e-5) else 1 / interval_s


def received_pulse(
    pulse_s: float, sweep_hz: tuple[float, float], slope: float, stages: Sequence[Stage], rate: float
) -> np.ndarray:
    """The tapered linear sweep, through `stages`: complex, at `rate`, and with its carrier aliased as the pings' is."""
    converter_hz = rate * math.prod(stage.decimation for stage in stages)
    if not 2 * max(sweep_hz) < converter_hz or not 1 <= pulse_s * converter_hz <= _MOST_SAMPLES:
        raise UnreadableError("its filters don't fit its pulse and sample interval. Convert its .raw file again.")
    time_s = np.arange(int(pulse_s * converter_hz + 0.01)) / converter_hz  # the length is stored in single precision
    start_hz, stop_hz = sweep_hz
    pulse = np.cos(2 * np.pi * (start_hz + (stop_hz - start_hz) * time_s / pulse_s / 2) * time_s)
    taper = np.hanning(min(round(2 * slope * pulse_s * converter_hz), len(pulse)))
    rise, fall = np.split(taper, [len(taper) // 2])
    pulse[: len(rise)] *= rise
    pulse[len(pulse) - len(fall) :] *= fall
    for taps, decimation in stages:
        pulse = np.convolve(pulse, taps)[::decimation]
    return pulse


def to_baseband(samples: np.ndarray, numbers: np.ndarray, carrier: float, rate: float) -> np.ndarray:
    """Shifts the aliased carrier to 0 Hz. `numbers` count the samples along the last axis."""
    return samples * np.exp(-2j * np.pi * carrier / rate * numbers).astype(samples.dtype)
