"""The tables that a scan writes. Changing one needs a new FORMAT_VERSION, and a migration."""

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any, TypedDict

import pyarrow as pa

FORMAT_VERSION = 2  # version 1 lacks plots, contacts and some columns of `recordings`; a rerun adds them
THRESHOLDS_VERSION = 4  # raise it whenever the same scores would give other thresholds, events or plots
CONVINCING = 0.01  # expected false events; under it, clutter is an unlikely cause

Row = dict[str, Any]  # of any table but `recordings`, whose row is a `Summary`

_TEXT, _FLAG, _INDEX, _COUNT = pa.string(), pa.bool_(), pa.int32(), pa.int64()
_SCORE, _REAL, _TIME = pa.float32(), pa.float64(), pa.timestamp("us", "UTC")


def _records(**fields: pa.DataType) -> pa.DataType:
    return pa.list_(pa.struct(fields))


def table_of(columns: Mapping[str, Any], schema: pa.Schema) -> pa.Table:
    """From arrays of one length. NaN becomes null, and so does a column that is not given."""
    nulls = pa.nulls(len(next(iter(columns.values()))))
    arrays = (pa.array(columns[name], from_pandas=True) if name in columns else nulls for name in schema.names)
    return pa.table(
        [array.cast(kind, safe=False) for array, kind in zip(arrays, schema.types, strict=True)], schema=schema
    )


SCORES = pa.schema(
    {
        "recording": _TEXT,
        "pol": _TEXT,
        "cell": _INDEX,
        "range_m": _REAL,
        "time_s": _REAL,
        "power_db": _SCORE,
        "score": _SCORE,
        "score_integrated": _SCORE,
        "threshold": _SCORE,
        "threshold_source": _TEXT,
        "extrapolated": _FLAG,
        "detected": _FLAG,
    }
)


def scores_schema(has_long_head: bool, has_peaks: bool, turns: bool = False) -> pa.Schema:
    """A folder's scores all come from one model, so they all have each of these columns, or none has."""
    optional = {"score_long": has_long_head or turns, "peak_range_m": has_peaks, "peak_azimuth_deg": turns}
    return pa.schema([*SCORES, *(pa.field(name, _SCORE) for name, is_held in optional.items() if is_held)])


EVENTS = pa.schema(
    {
        "recording": _TEXT,
        "rank": _INDEX,
        "pol": _TEXT,
        "cell": _INDEX,
        "range_m": _REAL,
        "first_cell": _INDEX,
        "last_cell": _INDEX,
        "start_s": _REAL,
        "end_s": _REAL,
        "start_utc": _TIME,
        "azimuth_deg": _REAL,
        "peak_score": _SCORE,
        "doppler_hz": _REAL,
        "expected_false": _REAL,
    }
)

EXCERPTS = pa.schema(
    {
        "recording": _TEXT,
        "rank": _INDEX,
        "start_s": _REAL,
        "i": pa.list_(pa.float32()),
        "q": pa.list_(pa.float32()),
        "track_s": pa.list_(_REAL),
        "track_hz": pa.list_(_REAL),
    }
)

# A plot's spectrum has this many frames, the earliest first, of this many bins, which rise in Doppler. Its middle bin
# (number 64) is the one nearest to the plot's `doppler_hz`. A byte is the level over the frame's median.
SPECTRUM_SHAPE = (4, 128)
SPECTRUM_BIN_HZ = 1 / 0.256
SPECTRUM_STEP_DB = 0.25

PLOTS = pa.schema(
    {
        "recording": _TEXT,
        "time_s": _REAL,  # the middle of its look
        "cell": _SCORE,  # fractional, as are the next three
        "width_cells": _SCORE,
        "near_skirt_cell": _SCORE,  # how far its sidelobes reach
        "far_skirt_cell": _SCORE,
        "range_m": _REAL,
        "azimuth_deg": _REAL,
        "sweep": _COUNT,  # the turn of the antenna. It and the next four are null without sweeps
        "east_m": _REAL,  # from where the radar was at the recording's start
        "north_m": _REAL,
        "width_deg": _SCORE,
        "is_extended": _FLAG,  # a piece of an echo that is larger than any ship
        "doppler_hz": _SCORE,
        "doppler_spread_hz": _SCORE,
        "score": _SCORE,
        "strength": _SCORE,  # −ln of the chance that a look at clutter scores as high
        "scr_db": _SCORE,
        "may_be_sea": _FLAG,  # if the carrier is lower than was assumed
        "is_second_line": _FLAG,  # within a stronger echo
        "spectrum": pa.binary(),
    }
)

CONTACTS = pa.schema(
    {
        "contact": _INDEX,  # from 1, in the order in which they begin
        "motion": _TEXT,
        "expected_false": _REAL,  # from the clutter of the recordings that it spans
        "expected_false_in_archive": _REAL,
        "first_recording": _TEXT,
        "last_recording": _TEXT,
        "start_s": _REAL,  # in the first recording
        "end_s": _REAL,  # in the last
        "start_utc": _TIME,
        "end_utc": _TIME,
        "duration_s": _REAL,
        "recording": _TEXT,  # where it shows best, as are `time_s`, `cell`, `azimuth_deg`, `latitude` and `longitude`
        "time_s": _REAL,
        "cell": _INDEX,
        "first_cell": _INDEX,  # the nearest and the farthest that it ever fills
        "last_cell": _INDEX,
        "start_range_m": _REAL,
        "end_range_m": _REAL,
        "azimuth_deg": _REAL,
        "range_rate_mps": _REAL,
        "speed_mps": _REAL,  # over the ground. It and the next are null without sweeps
        "course_deg": _REAL,
        "length_m": _REAL,
        "scr_db": _REAL,
        "latitude": _REAL,
        "longitude": _REAL,
        "plots": _INDEX,
    }
)

TRACKS = pa.schema(
    {
        "contact": _INDEX,
        "recording": _TEXT,
        "time_s": _REAL,
        "step_s": _REAL,  # the time that the row stands for, about `time_s`
        "utc": _TIME,
        "cell": _INDEX,
        "first_cell": _INDEX,  # the cells that it fills in that time
        "last_cell": _INDEX,
        "range_m": _REAL,
        "azimuth_deg": _REAL,
        "east_m": _REAL,
        "north_m": _REAL,
        "latitude": _REAL,
        "longitude": _REAL,
        "range_rate_mps": _REAL,
        "speed_mps": _REAL,
        "course_deg": _REAL,
        "plot": _COUNT,  # the row of its recording's plots. Null where it wasn't seen, as are the columns below
        "doppler_hz": _SCORE,
        "score": _SCORE,
        "strength": _SCORE,
    }
)

# A stream's. A contact gets a row whenever it changes.
LIVE_CONTACTS = pa.schema([*CONTACTS, ("state", _TEXT), ("ended_by", _TEXT)])
UNSCORED = pa.schema({"reason": _TEXT, "first_cell": _INDEX, "last_cell": _INDEX, "start_s": _REAL, "end_s": _REAL})

SURVEYS = pa.schema({"recording": _TEXT, "pol": _TEXT, "start_s": _REAL, "end_s": _REAL, "block": _TEXT})


class Summary(TypedDict, total=False):
    """A recording's row: what was scanned, corrected, assumed and found. docs/reference/output.md explains each key.

    Each stage adds its keys. A recording that failed has only `recording`, `path`, `status`, `error` and `windows`.
    """

    recording: Annotated[str, _TEXT]
    status: Annotated[str, _TEXT]
    error: Annotated[str | None, _TEXT]
    windows: Annotated[int, _COUNT]
    detections: Annotated[int, _COUNT]
    events: Annotated[int, _COUNT]
    least_expected_false: Annotated[float | None, _REAL]
    clutter_runs: Annotated[float, _REAL]
    plots: Annotated[int, _COUNT]
    looks: Annotated[int, _COUNT]
    unscored_windows: Annotated[int, _COUNT]
    unscored: Annotated[str | None, _TEXT]
    unscored_stretches: Annotated[
        list[Row], _records(pol=_TEXT, reason=_TEXT, first_cell=_INDEX, last_cell=_INDEX, start_s=_REAL, end_s=_REAL)
    ]
    path: Annotated[str, _TEXT]
    files: Annotated[list[Row], _records(name=_TEXT, bytes=_COUNT, modified_ns=_COUNT)]
    kind: Annotated[str, _TEXT]
    sensor: Annotated[str, _TEXT]
    sonar: Annotated[
        Row | None,
        pa.struct(
            {
                "sample_rate_hz": _REAL,
                "ping_samples": _COUNT,
                "was_raw": _FLAG,
                "record_s": _REAL,
                "lowest_hz": _REAL,
                "echogram": pa.binary(),
                "echogram_pings": _INDEX,
                "echogram_db": _REAL,
                # The rest is null in rows of release 0.1.0.
                "echogram_top_db": pa.list_(_REAL),  # for each of `pols`
                "echogram_cells": pa.list_(_REAL),  # at its near and far edge, as is the next
                "echogram_range_m": pa.list_(_REAL),
                "sound_speed": _REAL,
                "channels_lowest_hz": pa.list_(_REAL),  # for each of `pols`; null where an excerpt has no spectrum
            }
        ),
    ]
    sweeps: Annotated[
        Row | None,
        pa.struct(
            {
                "turn_s": _REAL,
                "sectors": _INDEX,  # windows of one cell in a turn
                "first_azimuth_deg": _REAL,  # where window 0 begins
                "clockwise": _FLAG,
                "beamwidth_deg": _REAL,
                "resolution_m": _REAL,
                "thresholded": _FLAG,
                "latitude": _REAL,  # of the radar at the start, as is the next
                "longitude": _REAL,
            }
        ),
    ]
    frames: Annotated[  # plan-position pictures of a few sweeps, each a `Frame`
        list[Row] | None, _records(time_s=_REAL, east_m=_REAL, north_m=_REAL, reach_m=_REAL, jpeg=pa.binary())
    ]
    format: Annotated[str, _TEXT]
    variable: Annotated[str | None, _TEXT]
    pols: Annotated[list[str | None], pa.list_(_TEXT)]
    cells: Annotated[int, _INDEX]
    pulses: Annotated[int, _COUNT]
    stretches: Annotated[list[Row] | None, _records(first_pulse=_COUNT, pulses=_COUNT)]
    first_cell: Annotated[int, _INDEX]
    last_cell: Annotated[int, _INDEX]
    first_window: Annotated[int, _COUNT]
    last_window: Annotated[int, _COUNT]
    prf_hz: Annotated[float, _REAL]
    carrier_hz: Annotated[float, _REAL]
    start_utc: Annotated[datetime | None, _TIME]
    first_range_m: Annotated[float | None, _REAL]
    cell_m: Annotated[float | None, _REAL]
    cell_delays_ms: Annotated[list[float] | None, pa.list_(_REAL)]
    pulse_cells: Annotated[float | None, _REAL]
    sidelobe_db: Annotated[float | None, _REAL]
    persistence: Annotated[float | None, _REAL]
    azimuth_deg: Annotated[float | None, _REAL]
    edges: Annotated[bytes | None, pa.binary()]
    assumed: Annotated[list[str], pa.list_(_TEXT)]
    window_s: Annotated[float, _REAL]
    hop_s: Annotated[float, _REAL]
    turn_windows: Annotated[int | None, _INDEX]
    integrate_s: Annotated[float, _REAL]
    integrate_asked_s: Annotated[float, _REAL]
    pfa: Annotated[float, _REAL]
    thresholds_version: Annotated[int, _INDEX]
    corrections: Annotated[
        list[Row],
        _records(
            pol=_TEXT,
            dc_i=_REAL,
            dc_q=_REAL,
            dc_drift=_REAL,
            dc_from=_TEXT,
            gain_error_db=_REAL,
            phase_error_deg=_REAL,
            hum_hz=pa.list_(_REAL),
            hum_db=pa.list_(_REAL),
            dropped_samples=_COUNT,
            interference_samples=_COUNT,
        ),
    ]
    thresholds: Annotated[
        list[Row],
        _records(
            pol=_TEXT,
            source=_TEXT,
            windows=_COUNT,
            extrapolated_windows=_COUNT,
            pool_windows=_COUNT,
            lowest=_REAL,
            highest=_REAL,
        ),
    ]
    notes: Annotated[list[str], pa.list_(_TEXT)]
    truth_source: Annotated[str | None, _TEXT]
    truth: Annotated[list[Row] | None, _records(cell=_INDEX, start_s=_REAL, end_s=_REAL, label=_TEXT, what=_TEXT)]
    performance: Annotated[
        list[Row] | None,
        _records(
            pol=_TEXT,
            pd=_REAL,
            pfa_realised=_REAL,
            ascr_db=_REAL,
            target_windows=_COUNT,
            clutter_windows=_COUNT,
        ),
    ]


RECORDINGS = pa.schema({key: hint.__metadata__[0] for key, hint in Summary.__annotations__.items()})
# The columns that say which windows of a recording are scanned.
EXTENT_COLUMNS = (
    "kind",
    "sensor",
    "pols",
    "prf_hz",
    "window_s",
    "hop_s",
    "turn_windows",
    "first_cell",
    "last_cell",
    "first_window",
    "last_window",
    "stretches",
)
