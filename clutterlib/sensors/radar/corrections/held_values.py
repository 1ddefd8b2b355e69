"""Values that a receiver holds: a dead one's, or those of an echo at the converter's rails.

An exact screen on the samples' device picks the rows that may have any. Only those are searched, on the CPU.
"""

import numpy as np
import scipy  # which loads each submodule on first use
import torch
from torch import Tensor

from clutterlib.sensors.blocks import runs
from clutterlib.sensors.radar.corrections.reach import ALWAYS_STUCK, ONE_PART_STUCK, SURROUNDINGS, stuck_pulses
from clutterlib.sensors.radar.corrections.tensors import any_set, power_of

MISSED_CHANGES = 40  # that its surroundings would have made in the time that a stuck value is held
LEAST_UNFADED = 0.4  # of the largest amplitude nearby. A converter's rail is 0.7 of the way to its corner


def find_stuck(raw: Tensor, prf: float) -> Tensor:
    """Where `raw`, (I and Q, cells, pulses), holds one value in both parts or in one, for too long to be live."""
    unit = stuck_pulses(prf)
    stuck = raw.new_zeros(raw.shape[1:], dtype=torch.bool)
    for row in _rows_that_may_stick(raw, unit):
        stuck[row] = torch.from_numpy(_stuck_in_cell(raw[:, row].cpu().numpy(), unit)).to(raw.device)
    return stuck


def _rows_that_may_stick(raw: Tensor, unit: int) -> list[int]:
    """Wherever a run starts, it covers a whole block of up to half its length."""
    half = 2 ** (unit.bit_length() - 2)  # a power of two is reduced fastest
    if raw.shape[-1] < ONE_PART_STUCK * half:
        return list(range(raw.shape[1]))
    blocks = raw.unfold(-1, half, half)
    spans = blocks.amax(-1) - blocks.amin(-1)
    of_both = spans.amax(0).amin(-1)
    of_one = spans.unfold(-1, ONE_PART_STUCK, ONE_PART_STUCK).sum(-1).amin((0, -1))
    return np.flatnonzero(torch.minimum(of_both, of_one).cpu().numpy() == 0).tolist()


def _stuck_in_cell(raw: np.ndarray, unit: int) -> np.ndarray:
    """Noise of under a count holds its values too, so a run is judged by how often the values around it change."""
    in_phase, quadrature = raw[:, 1:] == raw[:, :-1]
    repeats = np.stack([in_phase & quadrature, in_phase, quadrature])
    shortest = unit * np.array([1, ONE_PART_STUCK, ONE_PART_STUCK])
    side = SURROUNDINGS * unit
    rows, starts, stops = runs(repeats)
    long = stops + 1 - starts >= shortest[rows]
    stuck = np.zeros(raw.shape[1], bool)
    for row, start, stop in zip(rows[long], starts[long], stops[long], strict=True):
        around = np.concatenate([repeats[row, max(start - side, 0) : start], repeats[row, stop : stop + side]])
        length = stop + 1 - start
        if length >= ALWAYS_STUCK * unit or length * np.count_nonzero(~around) >= MISSED_CHANGES * len(around):
            stuck[start : stop + 1] = True
    return stuck


def find_held_by_echo(raw: Tensor, echo: Tensor, suspect: Tensor, prf: float) -> Tensor:
    """Which `suspect` samples, held or zero, are those of a strong echo at the converter's rails: (cells, pulses).

    Such an echo doesn't fade as it moves from rail to rail, where a receiver that fails jumps from the sea's level.
    `raw` is (I and Q, cells, pulses), and `echo` is `raw` less its DC.
    """
    unit = stuck_pulses(prf)
    found = torch.zeros_like(suspect)
    for row in _rows_unfaded_at(suspect, echo, unit) if any_set(suspect) else ():
        held = _unfaded_in_cell(raw[:, row].cpu().numpy(), power_of(echo[:, row]).cpu().numpy(), unit)
        found[row] = suspect[row] & torch.from_numpy(held).to(raw.device)
    return found


def _rows_unfaded_at(suspect: Tensor, echo: Tensor, unit: int) -> list[int]:
    """An echo that doesn't fade near a sample doesn't fade in that sample's own block."""
    length = min(unit, suspect.shape[-1])

    def blocks(values: Tensor) -> Tensor:  # the last one overlaps, so that they cover every pulse
        return torch.cat([values.unfold(-1, length, length), values[:, None, -length:]], dim=1)

    power = blocks(power_of(echo))
    is_unfaded = power.amin(-1) > LEAST_UNFADED**2 * power.amax(-1)
    is_suspect = blocks(suspect.view(torch.uint8)).amax(-1).bool()
    return np.flatnonzero((is_unfaded & is_suspect).any(-1).cpu().numpy()).tolist()


def _unfaded_in_cell(raw: np.ndarray, power: np.ndarray, unit: int) -> np.ndarray:
    nearby = ALWAYS_STUCK * unit + 1

    def least(values: np.ndarray) -> np.ndarray:
        return np.asarray(scipy.ndimage.minimum_filter1d(values, nearby))

    def most(values: np.ndarray) -> np.ndarray:
        return np.asarray(scipy.ndimage.maximum_filter1d(values, nearby))

    if (raw == raw[:, :1]).all(axis=1).any():  # a part that never moves, as in a dead cell
        return np.zeros(len(power), bool)
    unfaded = (least(power) > LEAST_UNFADED**2 * most(power)) & (least(raw) < most(raw)).all(axis=0)
    # Zero is a corner of an unsigned converter. An echo that reaches it also has I or Q alone at zero.
    is_zero = raw == 0
    return np.asarray(unfaded & (~is_zero.all(axis=0) | most(is_zero[0] != is_zero[1])))
