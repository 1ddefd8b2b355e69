"""Reading a file's counts onto a device, and what they show before any correction."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from clutterlib.sensors.radar.corrections.held_values import find_stuck
from clutterlib.sensors.radar.corrections.tensors import any_set
from clutterlib.sensors.recording import Polarisation, Recording

LARGEST_SAMPLE = 1e30  # beyond it lie fill values, such as netCDF's 1e37
FLOAT32_LEVELS = (1e-9, 1e12)  # of the largest sample, between which float32 holds the powers and their sums
ZEROS_OVER_EXPECTED = 4.0
TRANSPOSED_SAMPLES = 2**14  # at once, so that they stay in cache

Cells = slice | np.ndarray  # or their numbers, in rising order


class RawCells(NamedTuple):
    """The samples of some cells. The masks are (cells, pulses)."""

    cells: np.ndarray  # their numbers, in rising order
    raw: Tensor  # (I and Q, cells, pulses), in a float type that holds the stored values; zero where not finite
    precision: torch.dtype  # that is enough once the DC is taken out
    not_finite: Tensor
    zero: Tensor  # both I and Q are
    stuck: Tensor


def read_cells(
    recording: Recording, pol: Polarisation, cells: Cells, pulses: slice, device: torch.device | str = "cpu"
) -> RawCells:
    raw = _uploaded(recording, pol, cells, pulses, device)
    not_finite = raw.new_zeros(raw.shape[1:], dtype=torch.bool)
    if not (level := _largest(raw)) < LARGEST_SAMPLE:
        not_finite = ~(raw.abs().amax(0) < LARGEST_SAMPLE)
        level = _largest(raw.nan_to_num_(0, 0, 0).mul_(~not_finite))
    precision = torch.float32 if FLOAT32_LEVELS[0] < level < FLOAT32_LEVELS[1] else torch.float64
    raw = raw.to(torch.promote_types(raw.dtype, precision))
    zero = ~(raw[0].bool() | raw[1].bool())
    numbers = np.arange(*cells.indices(recording.cells)) if isinstance(cells, slice) else cells
    return RawCells(numbers, raw, precision, not_finite, zero, find_stuck(raw, recording.prf))


def _uploaded(
    recording: Recording, pol: Polarisation, cells: Cells, pulses: slice, device: torch.device | str
) -> Tensor:
    """The counts travel in the type that they are stored in, and are widened on the device."""
    pol = recording.polarisation(pol)
    if isinstance(cells, slice):
        parts = recording.read_parts(pol, cells, pulses)
    else:
        in_phase, quadrature = recording.read_parts(pol, slice(int(cells[0]), int(cells[-1]) + 1), pulses)
        parts = in_phase[:, cells - cells[0]], quadrature[:, cells - cells[0]]
    stored = np.result_type(*parts)  # in the machine's byte order
    is_narrow = np.can_cast(stored, np.float32)
    counts = np.empty((2, *parts[0].shape[::-1]), stored if is_narrow else np.float64)
    step = max(TRANSPOSED_SAMPLES // counts.shape[1], 1)
    for start in range(0, counts.shape[2], step):
        for by_cell, by_pulse in zip(counts, parts, strict=True):
            by_cell[:, start : start + step] = by_pulse[start : start + step].T
    return torch.from_numpy(counts).to(device).to(torch.float32 if is_narrow else torch.float64)


def _largest(raw: Tensor) -> float:
    """NaN if any value is."""
    least, most = raw.aminmax()
    return float(torch.maximum(-least, most))


def count_size(raw: Tensor, ignored: Tensor | None = None) -> float:
    """One count of the converter in the units of `raw`. It is next to 0 for unrounded samples."""
    if raw.shape[-1] < 2:
        return 0.0
    steps = raw.diff().abs_()
    if ignored is not None and any_set(ignored):
        steps *= ~(ignored[:, 1:] | ignored[:, :-1])
    smallest = torch.threshold_(steps, 0, math.inf).amin((1, 2))  # of I and of Q, but for steps of zero
    return float(smallest.nan_to_num(posinf=0).amax())


def zeros_are_dropouts(sample: RawCells, count: float) -> bool:
    """Whether exact zeros are lost pulses. In counts centred on zero they are ordinary values.

    There I and Q are zero independently, so the eight values around zero say how common it should be.
    """
    sound = ~(sample.not_finite | sample.stuck)
    if not any_set(sample.zero & sound):
        return False
    near = sound & (sample.raw.abs().amax(0) <= 1.5 * count)
    has_i, has_q = sample.raw.bool()
    both, only_i, only_q, neither = (
        int((near & i & q).count_nonzero()) for q in (~has_q, has_q) for i in (~has_i, has_i)
    )
    # The ones added keep a ratio of small numbers from deciding.
    return both * (neither + 1) > ZEROS_OVER_EXPECTED * (only_i + 1) * (only_q + 1) or not only_i + only_q + neither
