"""Reading a recording with its receiver's faults taken out."""

from dataclasses import dataclass

import numpy as np

from clutterlib.recordings.corrections import receiver, repair
from clutterlib.recordings.corrections.survey import Survey, find_not_finite
from clutterlib.recordings.recording import Polarisation, Recording


@dataclass(frozen=True)
class Stretch:
    """Corrected samples, and what was wrong with each. Arrays are (cells, pulses)."""

    iq: np.ndarray  # complex64; zero where nothing could be filled in
    raw: np.ndarray
    not_finite: np.ndarray
    stuck: np.ndarray
    dropped: np.ndarray
    interference: np.ndarray
    echo_rms: np.ndarray  # (1, pulses): of a typical cell at that time


def with_margin(recording: Recording, pulses: slice) -> slice:
    """The pulses that must be read, and surveyed, to correct `pulses`."""
    margin = repair.reach(recording.prf)
    return slice(max(pulses.start - margin, 0), min(pulses.stop + margin, recording.pulses))


def read_corrected(recording: Recording, survey: Survey, pol: Polarisation, cells: slice, pulses: slice) -> Stretch:
    """A sample comes out the same whichever stretch it is read in."""
    wide = with_margin(recording, pulses)
    raw = recording.read(pol, cells=cells, pulses=wide)
    not_finite, stuck = find_not_finite(raw), repair.find_stuck(raw, recording.prf)
    iq = np.where(not_finite, 0, raw)
    dropped = (raw == 0) & ~stuck
    echo_rms = np.zeros((1, raw.shape[1]))
    numbers = range(recording.cells)[cells]
    for block in survey.covering([pol], wide).blocks:
        start, stop = max(block.start, wide.start), min(block.stop, wide.stop)
        here = slice(start - wide.start, stop - wide.start)
        iq[:, here] -= block.waveform(block.shared, recording.prf, slice(start, stop))
        for row, cell in enumerate(() if block.shares_dc else numbers):
            if cell in block.own:
                iq[row, here] -= block.waveform(block.own[cell], recording.prf, slice(start, stop))
            else:  # too little of it was live to find its DC
                stuck[row, here] = True
        iq[:, here] = receiver.balance(iq[:, here], block.gain, block.sine)
        echo_rms[:, here] = block.echo_rms
        dropped[:, here] &= block.zeros_are_dropouts
    missing = not_finite | stuck | dropped
    iq[missing] = 0
    interference = repair.find_impulses(iq, missing)
    iq = repair.fill(iq, missing | interference, recording.prf).astype(np.complex64)
    asked = slice(pulses.start - wide.start, pulses.stop - wide.start)
    return Stretch(*(array[:, asked] for array in (iq, raw, not_finite, stuck, dropped, interference, echo_rms)))
