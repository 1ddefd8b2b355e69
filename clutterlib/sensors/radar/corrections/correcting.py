"""Reading samples with the surveyed faults taken out, and with single bad ones filled in."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from clutterlib.sensors.radar.corrections import repair
from clutterlib.sensors.radar.corrections.held_values import find_held_by_echo
from clutterlib.sensors.radar.corrections.raw_cells import Cells, count_size, read_cells
from clutterlib.sensors.radar.corrections.survey import Block, Survey, with_margin
from clutterlib.sensors.radar.corrections.tensors import as_complex, as_parts
from clutterlib.sensors.recording import Polarisation, Recording


@dataclass(frozen=True)
class Stretch:
    """Corrected samples, and what was wrong with each, on one device. The masks are (cells, pulses)."""

    echo: Tensor  # (I and Q, cells, pulses); zero where nothing could be filled in
    raw: Tensor  # the same before correction; zero where it was not finite
    not_finite: Tensor
    stuck: Tensor
    dropped: Tensor  # lost pulses, written as zero or as not finite
    interference: Tensor
    levels: Tensor  # (3, pulses): the survey's `echo_rms`, `quiet_rms` and `count` at that time

    @property
    def iq(self) -> np.ndarray:
        """The corrected samples in the host's memory, complex64 (cells, pulses)."""
        return as_complex(self.echo.float())


@torch.inference_mode()
def read_corrected(
    recording: Recording,
    survey: Survey,
    pol: Polarisation,
    cells: Cells,
    pulses: slice,
    device: torch.device | str = "cpu",
) -> Stretch:
    """A sample comes out the same whichever stretch it is read in."""
    prf = recording.prf
    wide = with_margin(recording, pulses)
    numbers, raw, precision, not_finite, dropped, stuck = read_cells(recording, pol, cells, wide, device)
    echo = raw.new_zeros(raw.shape, dtype=precision)
    unsurveyed = torch.zeros_like(stuck)
    levels = echo.new_zeros(3, raw.shape[-1])
    stop = wide.start
    for block in survey.covering([pol], wide).blocks:
        start = max(block.start, stop)  # the last block may reach back into the one before
        stop = min(block.stop, wide.stop)
        here = slice(start - wide.start, stop - wide.start)
        torch.sub(raw[..., here], as_parts(block.steady(numbers)[:, None], raw), out=echo[..., here])
        subtract_drift_and_hum(echo[..., here], block, numbers, prf, slice(start, stop))
        _balance(echo[..., here], block.gain, block.sine)
        for row, cell in enumerate([] if block.shares_dc else numbers.tolist()):
            if cell not in block.own:  # too little of it was live to find its DC
                unsurveyed[row, here] = True
        if not block.zeros_are_dropouts:
            dropped[:, here] = False
        # Older stored surveys lack the last two.
        known = [block.echo_rms, block.quiet_rms or block.echo_rms, block.count or count_size(raw[..., here])]
        levels[:, here] = levels.new_tensor(known)[:, None]

    is_no_echo = ~find_held_by_echo(raw, echo, stuck | dropped, prf)
    stuck = (stuck & is_no_echo) | unsurveyed
    dropped = ((dropped & is_no_echo) | not_finite) & ~stuck
    missing = stuck | dropped
    repair.blank(echo, missing)
    interference = repair.find_impulses(echo, missing, levels[-1])
    repair.blank(echo, interference)
    repair.fill(echo, missing | interference, prf)
    asked = slice(pulses.start - wide.start, pulses.stop - wide.start)
    return Stretch(*(values[..., asked] for values in (echo, raw, not_finite, stuck, dropped, interference, levels)))


def subtract_drift_and_hum(echo: Tensor, block: Block, cells: np.ndarray, prf: float, pulses: slice) -> None:
    """In place, from `echo`, (I and Q, cells, pulses), at the recording's `pulses`, which lie in `block`."""
    if alike := [line for line in block.shared if not line.gain]:
        echo -= as_parts(block.changing(alike, prf, pulses)[None], echo)
    for line in block.shared:
        if line.gain:
            wave = block.changing([line], prf, pulses)[None]
            real_gain, imaginary_gain = as_parts(line.gain.at(cells)[:, None], echo)
            echo -= real_gain * as_parts(wave, echo)
            echo -= imaginary_gain * as_parts(1j * wave, echo)
    for row, cell in enumerate(cells.tolist()):
        if own := block.own.get(cell):
            echo[:, row].sub_(as_parts(block.changing(own, prf, pulses), echo))


def _balance(echo: Tensor, gain: float, sine: float) -> None:
    """Undoes the imbalance in place, as McMaster's `auto` mode does, but keeps the level: cells stay comparable."""
    in_phase, quadrature = echo
    cosine = math.sqrt(1 - sine**2)
    quadrature *= math.sqrt(gain)
    in_phase /= math.sqrt(gain) * cosine
    in_phase -= quadrature * (sine / cosine)
