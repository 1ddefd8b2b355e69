"""Reading a recording with its receiver's faults taken out."""

from dataclasses import dataclass

import numpy as np

from clutterlib.sensors.radar.corrections import hum_and_imbalance, repair
from clutterlib.sensors.radar.corrections.survey import Survey
from clutterlib.sensors.recording import Polarisation, Recording


@dataclass(frozen=True)
class Stretch:
    """Corrected samples, and what was wrong with each. Arrays are (cells, pulses)."""

    iq: np.ndarray  # complex64; zero where nothing could be filled in
    raw: np.ndarray  # zero where it was not finite
    not_finite: np.ndarray
    stuck: np.ndarray
    dropped: np.ndarray  # lost pulses, written as zero or as not finite
    interference: np.ndarray
    # These are (1, pulses): the survey's values at that time.
    echo_rms: np.ndarray
    quiet_rms: np.ndarray
    count: np.ndarray  # one step of the converter


def with_margin(recording: Recording, pulses: slice) -> slice:
    """The pulses that must be read, and surveyed, to correct `pulses`."""
    margin = repair.reach(recording.prf)
    return slice(max(pulses.start - margin, 0), min(pulses.stop + margin, recording.pulses))


def read_corrected(recording: Recording, survey: Survey, pol: Polarisation, cells: slice, pulses: slice) -> Stretch:
    """A sample comes out the same whichever stretch it is read in."""
    wide = with_margin(recording, pulses)
    raw = recording.read(pol, cells=cells, pulses=wide)
    not_finite = repair.find_not_finite(raw)
    raw[not_finite] = 0
    stuck = repair.find_stuck(raw, recording.prf)
    dropped = raw == 0
    unsurveyed = np.zeros(raw.shape, bool)
    iq = raw.copy()
    echo_rms, quiet_rms, count = np.zeros((3, 1, raw.shape[1]))
    numbers = np.arange(recording.cells)[cells]
    stop = wide.start
    for block in survey.covering([pol], wide).blocks:
        start = max(block.start, stop)  # the last block may reach back into the one before
        stop = min(block.stop, wide.stop)
        here = slice(start - wide.start, stop - wide.start)
        echo = raw[:, here] - block.added(numbers, recording.prf, slice(start, stop))
        iq[:, here] = hum_and_imbalance.balance(echo, block.gain, block.sine)
        if not block.shares_dc:  # too little of such a cell was live to find its DC
            unsurveyed[~np.isin(numbers, list(block.own)), here] = True
        dropped[:, here] &= block.zeros_are_dropouts
        echo_rms[:, here] = block.echo_rms
        # Older stored surveys lack these two.
        quiet_rms[:, here] = block.quiet_rms or block.echo_rms
        count[:, here] = block.count or repair.count_size(raw[:, here])
    held_by_echo = repair.find_held_by_echo(raw, iq, stuck | dropped, recording.prf)
    stuck = (stuck & ~held_by_echo) | unsurveyed
    dropped = ((dropped & ~held_by_echo) | not_finite) & ~stuck
    missing = stuck | dropped
    iq[missing] = 0
    interference = repair.find_impulses(iq, missing, count)
    iq = repair.fill(iq, missing | interference, recording.prf).astype(np.complex64)
    asked = slice(pulses.start - wide.start, pulses.stop - wide.start)
    arrays = (iq, raw, not_finite, stuck, dropped, interference, echo_rms, quiet_rms, count)
    return Stretch(*(array[:, asked] for array in arrays))
