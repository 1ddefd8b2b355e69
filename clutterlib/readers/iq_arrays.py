"""From arrays of I/Q, wherever they are stored, to a radar's recording."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clutterlib.errors import RecordingError, UsageError
from clutterlib.readers.ping_arrays import Stated, is_sonars, ping_recording
from clutterlib.readers.ping_layouts import FEWEST_SAMPLES, has_long_rows, holds_pings, is_unlike_radar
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
from clutterlib.sensors.site import Hints, Pulse, check_radar_carrier, site_of
from clutterlib.units import IPIX_CARRIER_HZ

REAL_REMEDY = "A radar's real samples need `samples: amplitude`, `power` or `db`, or `fmcw`, in a --radar file."


@dataclass(frozen=True)
class Samples:
    """One polarisation's I/Q."""

    pulses: int
    cells: int
    type_name: str
    parts: Callable[[slice, slice], tuple[np.ndarray, np.ndarray]]  # cells and pulses to I and Q, (pulses, cells)


def are_parts(in_phase: Variable, quadrature: Variable) -> bool:
    """Whether two arrays can be the I and the Q of one."""
    is_real = {in_phase.dtype.kind, quadrature.dtype.kind} <= set("iuf")
    return is_real and in_phase.shape == quadrature.shape != ()


def samples_of(variable: Variable, quadrature: Variable | None = None) -> Samples | None:
    """The I/Q in an array, or None if it holds none.

    I/Q is pulses or pulses × cells: complex, real with a last axis of I and Q, or two real arrays.
    """
    kinds = {part.dtype.kind for part in (variable, quadrature or variable)}
    if quadrature:
        grid = variable.shape if are_parts(variable, quadrature) else ()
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


def real_samples_of(variable: Variable) -> Samples | None:
    """Real pulses, or pulses × cells, with a Q of zeros. None for any other array."""
    if variable.dtype.kind not in "iuf" or len(variable.shape) not in (1, 2):
        return None
    zero = np.zeros((), variable.dtype)
    return samples_of(variable, replace(variable, take=lambda index: np.broadcast_to(zero, _shape_at(variable, index))))


def _shape_at(variable: Variable, index: tuple[slice, ...]) -> tuple[int, ...]:
    return tuple(len(range(length)[own]) for length, own in zip(variable.shape, index, strict=True))


def is_cube(variable: Variable) -> bool:
    """Whether an array has more axes than pulses × cells, not counting a last axis of I and Q."""
    has_pairs = variable.dtype.kind != "c" and variable.shape[-1:] == (2,)
    return variable.dtype.kind in "iufc" and len(variable.shape) - has_pairs > 2


def cube_error(name: str, subject: str, cube: Variable, remedy: str = "") -> RecordingError:
    return RecordingError(
        f"{name}: {subject} is a radar cube of {' × '.join(f'{length:,}' for length in cube.shape)}, with more axes "
        "than pulses × cells. Save one channel or beam, with its frames joined, as pulses × cells. "
        "An FMCW radar's sweeps × samples need `fmcw` in a --radar file. "
        f"A sonar's channels × pings × samples need --sample-rate.{remedy}"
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
    rate = believed(prf, hints.prf, PRF_LIMITS_HZ, "--prf", notes)
    may_be_pings = not (carrier >= CARRIER_LIMITS_HZ[0] or rate) and not 1 < first.cells < FEWEST_SAMPLES
    for_pings = " If it holds a sonar's complex pings, give --sample-rate HZ and --carrier HZ." * may_be_pings
    if hints.model_kind == "sonar":
        raise UsageError(f"{other_kind(name, 'radar', hints.model_kind)}{for_pings}")
    if rate is None:
        raise UsageError(f"{name}: it doesn't say its pulse rate. Give it with --prf HZ.{for_pings}")
    check_radar_carrier(hints.carrier)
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
    if not hints.has_waveform and _is_pings(name, variable, hints):
        return ping_recording(name, format, variable, hints, Stated())
    if is_cube(variable):
        raise cube_error(name, "its array", variable)
    if not (samples := (hints.takes_real_samples and real_samples_of(variable)) or samples_of(variable)):
        raise RecordingError(
            f"{name}: its array is not I/Q ({variable.dtype}, of the shape {variable.shape}). Save pulses or "
            "pulses × cells, either complex or real with a last axis of I and Q. "
            f"{REAL_REMEDY} A sonar's pings × samples need --sample-rate."
        )
    return array_recording(name, format, {None: samples}, hints)


def _is_pings(name: str, variable: Variable, hints: Hints) -> bool:
    if hints.wants_pulse:
        return holds_pings(variable, fewest_samples=2)
    if not holds_pings(variable):
        return False
    if is_unlike_radar(variable):
        return hints.expects_sonar
    return is_sonars(name, Stated(), hints) and bool(hints.sonar_carriers or has_long_rows(variable))


def from_array(
    samples: np.ndarray,
    *,
    prf: float | None = None,
    carrier: float | Sequence[float] | None = None,
    sample_rate: float | None = None,
    pulse: np.ndarray | None = None,
    ping_rate: float | None = None,
    sound_speed: float | None = None,
    first_range_m: float | None = None,
    channels: Sequence[str] | None = None,
    name: str = "array",
) -> Recording:
    """Makes a recording from samples in memory. Masked samples count as missing.

    Args:
        samples: A radar's I/Q, (pulses,) or (pulses, cells), complex or real with a last axis of I and Q. Or a sonar's
            pings, real or complex: (samples,), (pings, samples) or (channels, pings, samples).
        prf: The radar's pulse rate, in Hz.
        carrier: In Hz. A radar's is by default 9.39e9. Complex pings are at baseband about it, and may have one for
            each channel.
        sample_rate: The sonar's sample rate, in Hz. Give it in place of `prf`.
        pulse: The sonar's transmitted waveform, at the same rate, if the pings are not yet matched-filtered. It may
            have a row for each channel.
        ping_rate: In Hz. Without it, times are counted in pings.
        sound_speed: In m/s. By default 1,500.
        first_range_m: The range of a ping's first sample. By default 0, given a pulse or a sound speed.
        channels: The names of the sonar's channels. By default ch0, ch1 and so on.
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
    carriers = [] if carrier is None else np.ravel(carrier).tolist()
    site = site_of(
        ping_rate=ping_rate,
        sound_speed=sound_speed,
        first_range_m=first_range_m,
        channels=() if channels is None else channels,
        carriers=carriers if carriers[1:] else (),
    )
    transmitted = None if pulse is None else Pulse.of(np.asarray(pulse), None)
    hints = Hints(prf, carriers[0] if len(carriers) == 1 else None, None, site, sample_rate, transmitted)
    return lone_array(name, "array", Variable.of(lambda: samples), hints)
