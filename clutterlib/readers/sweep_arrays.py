"""From arrays of a rotating radar's video, wherever they are stored, to a recording of sweeps."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from clutterlib.errors import RecordingError, UsageError
from clutterlib.readers.sweeps.layouts import Layout, cell_reader, even_ranges, shape_text, squeezed
from clutterlib.readers.sweeps.logged_spokes import LoggedSpokes
from clutterlib.readers.variables import Variable
from clutterlib.sensors.recording import Parts, Polarisation, Position, Recording
from clutterlib.sensors.sweeps.spokes import Spokes, Sweeps
from clutterlib.units import IPIX_CARRIER_HZ

Array = Variable | ArrayLike


def spokes_recording(
    name: str,
    format: str,
    spokes: int,
    range_m: np.ndarray,
    read_spokes: Callable[[slice], Spokes],
    read_parts: Callable[[Polarisation, slice, slice], Parts],
    **fields: Any,
) -> Recording:
    """The recording for a reader that has its own ways to its spokes and samples. `fields` go to the `Recording`."""
    if spokes < 2 or not (last_s := float(read_spokes(slice(spokes - 1, spokes)).time_s[0])) > 0:
        raise RecordingError(f"{name}: its spokes span no time. Record at least one sweep.")
    first = read_spokes(slice(0, 1))
    is_placed = np.isfinite(first.latitude[0])
    if "carrier" not in fields:  # video doesn't depend on it
        fields |= {"carrier": IPIX_CARRIER_HZ, "assumed": fields.get("assumed", {}) | {"carrier_hz": ""}}
    return Recording(
        name=name,
        format=format,
        pulses=spokes,
        cells=len(range_m),
        prf=(spokes - 1) / last_s,
        read_parts=read_parts,
        range_m=range_m,
        position=Position(float(first.latitude[0]), float(first.longitude[0])) if is_placed else None,
        sweeps=Sweeps(read_spokes),
        polarisations=(None,),
        **fields,
    )


def as_video(values: np.ndarray) -> Parts:
    """Amplitudes as `read_parts` gives them, with a Q that has no columns."""
    return values, values[:, :0]


def sweeps_recording(
    name: str,
    format: str,
    video: Array,
    *,
    azimuth_deg: Array,
    time_s: Array,
    range_m: Array,
    latitude: Array | None = None,
    longitude: Array | None = None,
    heading_deg: Array | None = None,
    start_utc: datetime | None = None,
    **fields: Any,
) -> Recording:
    """A recording from arrays in memory, or from `Variable`s, which are read only as they are needed.

    The arrays are those of `from_sweeps`. `fields` go to the `Recording`.
    """
    stored, azimuth, time, ranges = map(as_variable, (video, azimuth_deg, time_s, range_m))
    if stored.dtype.kind not in "biufc":
        raise RecordingError(f"{name}: its video holds {stored.dtype}. Save it as one array of numbers.")
    if not all(stored.shape):
        raise RecordingError(f"{name}: it holds no samples. Export the recording again.")
    if len(ranges.shape) != 1 or ranges.dtype.kind not in "iuf":
        raise RecordingError(f"{name}: its range_m is {shape_text(ranges.shape)}. Give each cell's range, in metres.")
    if (latitude is None) != (longitude is None):
        raise RecordingError(f"{name}: it has only one of latitude and longitude. Give both.")
    layout = Layout.of(name, stored, azimuth, time, ranges.shape[0])
    logs = {"latitude": latitude, "longitude": longitude, "heading_deg": heading_deg}
    spokes = LoggedSpokes(
        name,
        layout.by_spoke(name, "azimuth_deg", azimuth),
        layout.by_spoke(name, "time_s", time),
        *(None if log is None else layout.by_spoke(name, key, as_variable(log)) for key, log in logs.items()),
    )
    even_m, columns = even_ranges(name, ranges, layout.cells)
    read = cell_reader(layout.video(stored), columns)

    def read_parts(pol: Polarisation, cells: slice, pulses: slice) -> Parts:
        values = read(cells, pulses)
        return (values.real, values.imag) if values.dtype.kind == "c" else as_video(values)

    if len(even_m) != layout.cells or (columns is not None and np.any(np.abs(np.diff(columns)) != 1)):
        note = f"Its ranges are uneven, so its {layout.cells:,} cells are resampled to {len(even_m):,}."
        fields["notes"] = (*fields.get("notes", ()), note)
    fields["details"] = fields.get("details", {}) | {"samples": stored.dtype.name}
    start_utc = spokes.start_utc or start_utc
    return spokes_recording(name, format, layout.spokes, even_m, spokes, read_parts, start_utc=start_utc, **fields)


def as_variable(array: Array) -> Variable:
    """Without its axes of length 1. Masked values become NaN."""
    if isinstance(array, Variable):
        return squeezed(array)
    if np.ma.isMaskedArray(array):
        masked = np.ma.asarray(array)
        array = (
            np.ma.filled(masked.astype(np.result_type(masked, np.float32)), np.nan)
            if masked.mask.any()
            else masked.data
        )
    values = np.squeeze(np.asarray(array))
    if values.dtype == object and values.size and isinstance(values.flat[0], datetime):
        values = np.reshape([_in_utc(moment).timestamp() for moment in values.flat], values.shape)
    return Variable.of(lambda: values)


def _in_utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def from_sweeps(
    video: ArrayLike,
    *,
    azimuth_deg: ArrayLike,
    time_s: ArrayLike,
    range_m: ArrayLike,
    latitude: ArrayLike | None = None,
    longitude: ArrayLike | None = None,
    heading_deg: ArrayLike | None = None,
    start_utc: datetime | str | None = None,
    name: str = "sweeps",
) -> Recording:
    """Makes a recording from the sweeps of a rotating radar, in memory.

    Args:
        video: Amplitudes of any real type, linear or logarithmic, or complex I/Q: (spokes, cells), or (sweeps, spokes,
            cells). NaN and masked values count as missing.
        azimuth_deg: Of each spoke, clockwise from true north; or from the bow, given `heading_deg`. If all sweeps have
            the same azimuths, those of one will do.
        time_s: Of each spoke or each sweep, in seconds from any moment. Unix times and dates also give the start.
        range_m: Of each cell.
        latitude: Of the antenna, in degrees of WGS 84: one value, or one for each spoke or sweep. It may have NaN
            between its readings, as may the next two.
        longitude: Of the antenna.
        heading_deg: Of the bow, clockwise from true north.
        start_utc: The time of the first spoke, as a datetime or in ISO 8601. With no zone it is in UTC.
        name: The recording's name in the results.

    Returns:
        A recording, for `clutterlib.scan`.

    Raises:
        RecordingError: If the arrays don't fit each other, or are in other units.

    Example:
        >>> video = np.random.default_rng(0).rayleigh(size=(8, 720, 400))  # sweeps, spokes, cells
        >>> recording = clutterlib.from_sweeps(
        ...     video, azimuth_deg=np.arange(720) / 2, time_s=2.5 * np.arange(8), range_m=100 + 7.5 * np.arange(400)
        ... )
        >>> recording.kind, recording.pulses, round(recording.duration_s)
        ('sweeps', 5760, 20)
    """
    try:
        start = None if start_utc is None else _in_utc(datetime.fromisoformat(str(start_utc)))
    except ValueError:
        raise UsageError(f"start_utc {start_utc}: not a time. Give one such as 2026-05-01T12:00:00Z.") from None
    return sweeps_recording(
        name,
        "array",
        video,
        azimuth_deg=azimuth_deg,
        time_s=time_s,
        range_m=range_m,
        latitude=latitude,
        longitude=longitude,
        heading_deg=heading_deg,
        start_utc=start,
    )
