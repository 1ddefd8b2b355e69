"""Tracking for those who have only plots."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from clutterlib.errors import UsageError
from clutterlib.tracking.plane.bare import link_bare

NEEDED = ("time_s", "east_m", "north_m")
FARTHEST_M = 1e8
LONGEST_S = 1e8  # three years


@dataclass(frozen=True)
class Tracked:
    """What `track` found. Each is a `pyarrow.Table` with a scan's columns. Those that need a radar are null.

    Attributes:
        contacts: A row for each object, the least likely to be false first.
        tracks: A row for each contact in each turn of the antenna. `plot` is the input's row, from 0.
    """

    contacts: pa.Table
    tracks: pa.Table


def track(plots: Any) -> Tracked:
    """Links the plots of a rotating radar into contacts, in the plots' own frame and clock.

    The antenna's period, the plots' scatter and the density of clutter are found from the plots.
    [Tracking](../tracking.md) says how.

    Args:
        plots: An Arrow table, a DataFrame or a dict of columns, with `time_s`, `east_m` and `north_m`, in any order.
            A `strength` is used if there is one, in any unit in which more is stronger. Rows that lack a time or a
            place are left out.

    Returns:
        The contacts and their tracks. Keep the contacts whose `expected_false` is under 0.01.

    Raises:
        UsageError: A column is missing, or holds no numbers, or seems not to be in seconds or metres.

    Example:
        >>> plots = {"time_s": range(0, 40, 2), "east_m": range(0, 160, 8), "north_m": [500] * 20}
        >>> boat = clutterlib.track(plots).contacts.to_pylist()[0]
        >>> boat["motion"], round(boat["speed_mps"], 1), round(boat["course_deg"])
        ('moving', 4.0, 90)
    """
    names = _names_in(plots)
    if missing := [name for name in NEEDED if name not in names]:
        raise UsageError(
            f"plots: there is no column {' or '.join(missing)}, only {', '.join(map(str, names)) or 'none'}. "
            "Give time_s in seconds, and east_m and north_m in metres."
        )
    columns = [_numbers(name, plots[name]) for name in (*NEEDED, "strength") if name in names]
    if len({len(column) for column in columns}) > 1:
        lengths = ", ".join(f"{len(column):,}" for column in columns)
        raise UsageError(f"plots: its columns have {lengths} rows. Give each column a value for each plot.")
    rows = np.flatnonzero(np.isfinite(columns[:3]).all(axis=0))
    time_s, east_m, north_m, *strength = (column[rows] for column in columns)
    for name, values, most in zip(NEEDED, (time_s, east_m, north_m), (LONGEST_S, FARTHEST_M, FARTHEST_M), strict=True):
        if len(values) and np.ptp(values) > most:
            raise UsageError(
                f"plots: {name} runs from {values.min():g} to {values.max():g}, which is over {most:g} apart. "
                "Give seconds and metres, and NaN for a value that is missing."
            )
    return Tracked(*link_bare(time_s, east_m + 1j * north_m, strength[0] if strength else np.nan * time_s, rows))


def _names_in(plots: Any) -> list[Any]:
    if isinstance(plots, Mapping):
        return list(plots)
    # An Arrow table's `columns` are its values. A DataFrame's, whether of pandas or polars, are its names.
    for names in (getattr(plots, key, None) for key in ("column_names", "columns")):
        if names is not None:
            return list(names)
    if isinstance(plots, np.ndarray) and plots.dtype.names:
        return list(plots.dtype.names)
    raise UsageError(
        f"plots: it takes an Arrow table, a DataFrame or a dict of columns, and not a {type(plots).__name__}. "
        "Read a file with pandas.read_csv or read_parquet first."
    )


def _numbers(name: str, column: Any) -> np.ndarray:
    """float64, with NaN for null. Dates become seconds since 1970, and durations seconds."""
    try:
        values = column.to_pandas() if isinstance(column, pa.Array | pa.ChunkedArray) else pd.Series(column)
        if name == "time_s" and values.dtype.kind == "M":
            values = pd.to_datetime(values, utc=True) - pd.Timestamp(0, tz="UTC")
        if name == "time_s" and values.dtype.kind == "m":
            values = values.dt.total_seconds()
        return np.asarray(pd.to_numeric(values).to_numpy(float, na_value=np.nan))
    except (TypeError, ValueError) as error:
        raise UsageError(f"plots: {name} is no column of numbers ({error}). Give a number for each plot.") from error
