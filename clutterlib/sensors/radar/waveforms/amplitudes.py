"""Amplitudes, from a radar that records no phase or a random one."""

from dataclasses import replace

import numpy as np

from clutterlib.errors import RecordingError
from clutterlib.sensors.radar.waveforms.blockwise import (
    LARGEST_SAMPLE,
    block_pulses,
    by_blocks,
    first_pulses,
    read_iq,
)
from clutterlib.sensors.radar.waveforms.keys import SampleForm
from clutterlib.sensors.recording import Polarisation, Recording

CHECKED_PULSES = 256
CHECKED_CELLS = 256
MOST_NEGATIVE = 0.2  # of the amplitudes or powers, as where an offset or the noise was subtracted
WIDEST_SPECKLE_DB = 20.0  # between a cell's quartiles. Speckle has 6.8, and the spikiest sea about twice that
STEADIEST_SEA = 0.3  # its amplitude's deviation over the mean. Speckle has 0.52
FEWEST_JUDGED_CELLS = 8
SWAPPED_RATIO, SWAPPED_LAG, SWAPPED_CHANGE = 3, 3, 0.85
_DESCRIBED = {
    "random_phase": "the magnitude of I/Q with a random phase",
    "amplitude": "as stored",
    "power": "from power",
    "db": "from decibels",
}


def as_amplitudes(raw: Recording, form: SampleForm, db_per_count: float) -> Recording:
    """Its I is the linear amplitude, and its Q is zero."""
    notes = () if form == "random_phase" else _check_form(raw, form, db_per_count)

    def read_block(pol: Polarisation, cells: slice, pulses: slice) -> np.ndarray:
        if form == "random_phase":
            return _magnitudes(read_iq(raw, pol, cells, pulses))
        values = raw.read_parts(pol, cells, pulses)[0].astype(np.float32)
        values[values >= LARGEST_SAMPLE] = np.nan
        if form == "db":
            with np.errstate(over="ignore"):
                return np.exp(values * np.float32(db_per_count * np.log(10) / 20))
        np.maximum(values, 0, out=values)
        return np.sqrt(values) if form == "power" else values

    amplitudes = replace(
        raw,
        notes=raw.notes + notes,
        read_parts=by_blocks(read_block, block_pulses(raw), raw.pulses, raw.cells, np.float32),
        is_coherent=False,
        details=raw.details | {"amplitudes": _DESCRIBED[form]},
        assumed=raw.assumed | {key: "" for key in raw.assumed if key == "carrier_hz"},  # no result depends on it
    )
    _check_axes(amplitudes)
    return amplitudes


def _check_axes(recording: Recording) -> None:
    """Far more cells than pulses are rare. They are swapped if the amplitude lasts along a row, not down a column."""
    if recording.cells < SWAPPED_RATIO * recording.pulses or recording.pulses <= 2 * SWAPPED_LAG:
        return
    patch = recording.read(cells=slice(CHECKED_CELLS), pulses=first_pulses(recording, CHECKED_PULSES)).real
    along, down = (np.nan_to_num(np.abs(own[SWAPPED_LAG:] - own[:-SWAPPED_LAG])).mean() for own in (patch, patch.T))
    if along < SWAPPED_CHANGE * down:
        raise RecordingError(
            f"{recording.name}: its axes are swapped, as its echoes run on along the {recording.cells:,} columns and "
            f"not down the {recording.pulses:,} rows. Transpose it from cells × pulses to pulses × cells."
        )


def _magnitudes(iq: np.ndarray) -> np.ndarray:
    """Of (pulses, cells). Every echo has a random phase, so what a cell's mean holds is the receiver's DC."""
    is_live = np.isfinite(iq)
    iq -= (iq if is_live.all() else np.where(is_live, iq, 0)).sum(axis=0) / np.maximum(is_live.sum(axis=0), 1)
    return np.abs(iq)


def _check_form(raw: Recording, form: SampleForm, db_per_count: float) -> tuple[str, ...]:
    """Refuses values that can't be what the site file says. Gives a note on those that are unlikely."""
    cells = slice(None, None, raw.cells // CHECKED_CELLS + 1)
    values, quadrature = raw.read_parts(raw.polarisations[0], cells, first_pulses(raw, CHECKED_PULSES))
    if np.nan_to_num(quadrature).any():
        raise RecordingError(
            f"{raw.name}: it holds I and Q, and the site file says `samples: {form}`. "
            "Give `samples: random_phase` for a magnetron, or leave the key out for a coherent radar."
        )
    if form != "db" and np.mean(values < 0) > MOST_NEGATIVE:
        raise RecordingError(
            f"{raw.name}: it has negative values, which no {form} has. "
            "Give `samples: db` if they are decibels; if they are I alone, save I + jQ."
        )
    if not len(sound := values[np.isfinite(values).all(axis=1)].astype(float)):
        return ()
    if form == "db":
        spread_db = db_per_count * np.median(np.ptp(np.quantile(sound, [0.25, 0.75], axis=0), axis=0))
        if spread_db > WIDEST_SPECKLE_DB:
            raise RecordingError(
                f"{raw.name}: as decibels, a cell's quartiles are {spread_db:.0f} dB apart, where a sea's are 7 to 14. "
                "Give `db_per_count` in the site file, or `samples: amplitude` if the video is linear."
            )
    elif (
        sound.shape[1] >= FEWEST_JUDGED_CELLS and np.mean(sound.std(axis=0) < STEADIEST_SEA * sound.mean(axis=0)) > 0.8
    ):
        return ("Its video is steadier than a sea's, as if it were logarithmic. If it is, give `samples: db`.",)
    return ()
