"""From arrays of I/Q, wherever they are stored, to a radar's recording."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from clutterlib.errors import RecordingError, UsageError
from clutterlib.readers.ping_arrays import holds_pings, ping_recording
from clutterlib.readers.variables import Variable
from clutterlib.sensors.recording import (
    CARRIER_ASSUMED,
    CARRIER_LIMITS_HZ,
    PRF_LIMITS_HZ,
    Polarisation,
    Recording,
    believed,
    other_kind,
)
from clutterlib.sensors.site import Hints, Pulse
from clutterlib.units import IPIX_CARRIER_HZ


@dataclass(frozen=True)
class Samples:
    """One polarisation's I/Q."""

    pulses: int
    cells: int
    type_name: str
    parts: Callable[[slice, slice], tuple[np.ndarray, np.ndarray]]  # cells and pulses to I and Q, (pulses, cells)


def samples_of(variable: Variable, quadrature: Variable | None = None) -> Samples | None:
    """The I/Q in an array, or None if it holds none.

    I/Q is pulses or pulses × cells: complex, real with a last axis of I and Q, or two real arrays.
    """
    kinds = {part.dtype.kind for part in (variable, quadrature or variable)}
    if quadrature:
        grid = variable.shape if variable.shape == quadrature.shape and kinds <= set("iuf") else ()
    else:
        has_pairs = kinds <= set("iuf") and variable.shape[-1:] == (2,)
        grid = variable.shape if kinds == {"c"} else variable.shape[:-1] if has_pairs else ()
    if len(grid) not in (1, 2):
        return None

    def parts(cells: slice, pulses: slice) -> tuple[np.ndarray, np.ndarray]:
        def sliced(stored: Variable) -> np.ndarray:
            return stored.take((pulses, cells)) if len(grid) == 2 else stored.take((pulses,))[:, None][:, cells]

        values = sliced(variable)
        if quadrature:
            return values, sliced(quadrature)
        return (values.real, values.imag) if kinds == {"c"} else (values[..., 0], values[..., 1])

    return Samples(grid[0], grid[1] if len(grid) == 2 else 1, variable.dtype.name, parts)


def is_cube(variable: Variable) -> bool:
    """Whether an array has more axes than pulses × cells, not counting a last axis of I and Q."""
    has_pairs = variable.dtype.kind != "c" and variable.shape[-1:] == (2,)
    return variable.dtype.kind in "iufc" and len(variable.shape) - has_pairs > 2


def cube_error(name: str, subject: str, cube: Variable, remedy: str = "") -> RecordingError:
    return RecordingError(
        f"{name}: {subject} is a radar cube of {' × '.join(f'{length:,}' for length in cube.shape)}, with more axes "
        "than pulses × cells. Save one channel or beam, with its frames joined, as pulses × cells. "
        f"An FMCW radar's chirps need their range transform first.{remedy}"
    )


def array_recording(
    name: str,
    format: str,
    channels: dict[Polarisation, Samples],
    hints: Hints,
    *,
    prf: float = np.nan,
    carrier: float = np.nan,
    **fields: Any,
) -> Recording:
    """A radar's recording. `prf` and `carrier` are what the file says, in Hz, and `fields` go to the `Recording`."""
    notes: list[str] = []
    assumed = fields.pop("assumed", {})
    first = next(iter(channels.values()))
    if hints.model_kind == "sonar":
        raise other_kind(name, "radar", hints.model_kind)
    if (rate := believed(prf, hints.prf, PRF_LIMITS_HZ, "--prf", notes)) is None:
        raise UsageError(f"{name}: it doesn't say its pulse rate. Give it with --prf HZ.")
    if (frequency := believed(carrier, hints.carrier, CARRIER_LIMITS_HZ, "--carrier", notes)) is None:
        assumed["carrier_hz"] = CARRIER_ASSUMED
    return Recording(
        name=name,
        format=format,
        pulses=first.pulses,
        cells=first.cells,
        prf=float(rate),
        carrier=float(frequency or IPIX_CARRIER_HZ),
        polarisations=tuple(channels),
        read_parts=lambda pol, cells, pulses: channels[pol].parts(cells, pulses),
        details=fields.pop("details", {}) | {"samples": first.type_name},
        assumed=assumed,
        notes=tuple(notes),
        **fields,
    )


def lone_array(name: str, format: str, variable: Variable, hints: Hints) -> Recording:
    """The recording in a file of one array, which may be a radar's I/Q or a sonar's pings."""
    if holds_pings(variable) and hints.expects_sonar:
        return ping_recording(name, format, variable, hints, {})
    if is_cube(variable):
        raise cube_error(name, "its array", variable)
    if not (samples := samples_of(variable)):
        raise RecordingError(
            f"{name}: its array is not I/Q ({variable.dtype}, of the shape {variable.shape}). Save pulses or "
            "pulses × cells, either complex or real with a last axis of I and Q. "
            "A sonar's pings × samples need --sample-rate and a sonar model, not a radar model."
        )
    return array_recording(name, format, {None: samples}, hints)


def from_array(
    samples: np.ndarray,
    *,
    prf: float | None = None,
    carrier: float | None = None,
    sample_rate: float | None = None,
    pulse: np.ndarray | None = None,
    name: str = "array",
) -> Recording:
    """Makes a recording from samples in memory. Masked samples count as missing.

    Args:
        samples: A radar's I/Q, (pulses,) or (pulses, cells), complex or real with a last axis of I and Q. Or a sonar's
            pings, real (pings, samples).
        prf: The radar's pulse rate, in Hz.
        carrier: The radar's carrier, in Hz. By default 9.39e9.
        sample_rate: The sonar's sample rate, in Hz. Give it in place of `prf`.
        pulse: The sonar's transmitted waveform, at the same rate, if the pings are not yet matched-filtered.
        name: The recording's name in the results.

    Returns:
        A recording, for `clutterlib.scan`.

    Raises:
        UsageError: If neither rate is given.
        RecordingError: If the array holds neither I/Q nor pings.

    Example:
        >>> iq = np.random.default_rng(0).normal(size=(8000, 14, 2))
        >>> recording = clutterlib.from_array(iq, prf=1000)
        >>> recording.cells, recording.duration_s
        (14, 8.0)
    """
    if np.ma.isMaskedArray(samples):
        samples = np.ma.filled(samples.astype(np.result_type(samples, np.float32)), np.nan)
    samples = np.asarray(samples)
    transmitted = None if pulse is None else Pulse(tuple(np.ravel(pulse).tolist()), None)
    hints = Hints(prf, carrier, sample_rate=sample_rate, pulse=transmitted)
    return lone_array(name, "array", Variable.of(lambda: samples), hints)
