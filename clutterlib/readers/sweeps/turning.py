"""A coherent radar's I/Q, from an antenna that turns round, as complex sweeps."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from clutterlib.errors import UsageError
from clutterlib.readers.sweeps.layouts import cell_reader, even_ranges
from clutterlib.readers.sweeps.logged_spokes import LoggedSpokes
from clutterlib.readers.variables import Variable
from clutterlib.sensors.pointing import azimuth_deg
from clutterlib.sensors.recording import Parts, Polarisation, Recording
from clutterlib.sensors.sweeps.resolution import FEWEST_CELLS
from clutterlib.sensors.sweeps.rotation import TURN_LIMITS_S
from clutterlib.sensors.sweeps.spokes import Sweeps

LEAST_TRAVEL_DEG = 350.0
_PARTS_A_TURN = 60
_JUDGED_PULSES = 2**18
_DC_SAMPLES = 2**20


def turns_round(degrees: np.ndarray) -> bool:
    """Whether the antenna makes a whole turn without dwelling, as opposed to staring, stepping or slewing."""
    known = degrees[np.isfinite(degrees)]
    unwrapped = np.unwrap(known, period=360)
    if len(known) < 3 or (travel := abs(unwrapped[-1] - unwrapped[0])) < LEAST_TRAVEL_DEG:
        return False
    stride = max(int(len(known) * 360 / travel / _PARTS_A_TURN), 1)
    steps = np.diff(unwrapped[::stride]) * np.sign(unwrapped[-1] - unwrapped[0])
    return bool(np.mean(steps > steps.mean() / 4) > 0.8)


def as_sweeps_if_turning(recording: Recording, variable: str | None) -> Recording:
    """Any other recording comes back as it is. `variable` may name the polarisation to read."""
    if recording.kind != "radar" or recording.cells < 2 or not _is_moving(recording):
        return recording
    judged = _azimuth(recording, (slice(_JUDGED_PULSES),))
    travel_deg = np.ptp(np.unwrap(np.nan_to_num(judged), period=360))
    if not turns_round(judged) or 360 / travel_deg * len(judged) / recording.prf > TURN_LIMITS_S[1]:
        return recording
    if recording.range_m is None:
        if recording.cells < FEWEST_CELLS:  # ranges wouldn't help
            return recording
        raise UsageError(
            f"{recording.name}: its antenna turns round, and sweeps need ranges, which it doesn't say. "
            "Give `range` in a site file, with --radar."
        )
    count, rate = recording.pulses, recording.prf
    time = Variable((count,), np.dtype(float), lambda index: np.arange(*index[0].indices(count)) / rate)
    spokes = LoggedSpokes(recording.name, Variable((count,), np.dtype(float), partial(_azimuth, recording)), time)
    range_m, columns = even_ranges(recording.name, Variable.of(partial(np.asarray, recording.range_m)), recording.cells)
    pol, details, notes = _chosen_polarisation(recording, variable)
    dc = _receiver_dc(recording, pol)

    def take(index: tuple[Any, ...]) -> np.ndarray:
        return (recording.read(pol, pulses=index[0], cells=index[1]).T - dc).astype(np.complex64)

    read = cell_reader(Variable((count, recording.cells), np.dtype(np.complex64), take), columns)

    def read_parts(_: Polarisation, cells: slice, pulses: slice) -> Parts:
        iq = read(cells, pulses)
        return iq.real, iq.imag

    return replace(
        recording,
        cells=len(range_m),
        range_m=range_m,
        polarisations=(pol,),
        read_parts=read_parts,
        sweeps=Sweeps(spokes),
        truth=None,  # which is by cell, for a beam that stares
        details=details,
        notes=notes,
    )


def _is_moving(recording: Recording) -> bool:
    """A cheap test, which spares a staring file the others."""
    if not recording.read_azimuth:
        return False
    middle = recording.pulses // 2
    stated = recording.read_azimuth(slice(max(middle - round(recording.prf), 0), middle + round(recording.prf)))
    return bool(np.ptp(np.percentile(np.nan_to_num(stated), [25, 75])) > 1)


def _azimuth(recording: Recording, index: tuple[Any, ...]) -> np.ndarray:
    """Without the encoder's glitches."""
    return np.asarray(azimuth_deg(recording, slice(*index[0].indices(recording.pulses)[:2])))


def _chosen_polarisation(
    recording: Recording, asked: str | None
) -> tuple[Polarisation, dict[str, str], tuple[str, ...]]:
    """With the recording's details and notes. Sweeps are scanned in one polarisation."""
    first, *others = recording.polarisations
    if not others:
        return first, recording.details, recording.notes
    if asked and asked.upper() in recording.polarisations:
        return asked.upper(), recording.details | {"variable": asked.upper()}, recording.notes
    note = f"Sweeps are read in one polarisation, here {first}. --variable chooses {' or '.join(map(str, others))}."
    return first, recording.details, (*recording.notes, note)


def _receiver_dc(recording: Recording, pol: Polarisation) -> complex:
    """What most cells share, and land in a few doesn't."""
    pulses = int(np.clip(_DC_SAMPLES // recording.cells, 64, 2**13))
    means = np.ma.masked_invalid(recording.read(pol, pulses=slice(pulses))).mean(axis=1).compressed()
    return complex(np.median(means.real), np.median(means.imag)) if len(means) else 0j
