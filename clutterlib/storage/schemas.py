"""The tables that a scan writes. Changing one needs a new FORMAT_VERSION, and a migration."""

from typing import Any

import pyarrow as pa

FORMAT_VERSION = 2  # version 1 lacks `stretches` and `thresholds_version`; `ScanFolder.begin` adds them
THRESHOLDS_VERSION = 2  # raise it whenever the same scores would give other thresholds or events
CONVINCING = 0.01  # expected false events; under it, clutter is an unlikely cause

Row = dict[str, Any]

_TEXT, _FLAG, _INDEX, _COUNT = pa.string(), pa.bool_(), pa.int32(), pa.int64()
_SCORE, _REAL, _TIME = pa.float32(), pa.float64(), pa.timestamp("us", "UTC")


def _records(**fields: pa.DataType) -> pa.DataType:
    return pa.list_(pa.struct(fields))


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

SURVEYS = pa.schema({"recording": _TEXT, "pol": _TEXT, "start_s": _REAL, "end_s": _REAL, "block": _TEXT})

RECORDINGS = pa.schema(
    {
        "recording": _TEXT,
        "status": _TEXT,
        "error": _TEXT,
        "windows": _COUNT,
        "detections": _COUNT,
        "events": _COUNT,
        "least_expected_false": _REAL,
        "clutter_runs": _REAL,
        "unscored_windows": _COUNT,
        "unscored": _TEXT,
        "unscored_stretches": _records(
            pol=_TEXT, reason=_TEXT, first_cell=_INDEX, last_cell=_INDEX, start_s=_REAL, end_s=_REAL
        ),
        "path": _TEXT,
        "files": _records(name=_TEXT, bytes=_COUNT, modified_ns=_COUNT),
        "kind": _TEXT,
        "sonar": pa.struct(
            {
                "sample_rate_hz": _REAL,
                "ping_samples": _COUNT,
                "was_raw": _FLAG,
                "record_s": _REAL,
                "lowest_hz": _REAL,
                "echogram": pa.binary(),
                "echogram_pings": _INDEX,
                "echogram_db": _REAL,
            }
        ),
        "format": _TEXT,
        "variable": _TEXT,
        "pols": pa.list_(_TEXT),
        "cells": _INDEX,
        "pulses": _COUNT,
        "stretches": _records(first_pulse=_COUNT, pulses=_COUNT),
        "first_cell": _INDEX,
        "last_cell": _INDEX,
        "first_window": _COUNT,
        "last_window": _COUNT,
        "prf_hz": _REAL,
        "carrier_hz": _REAL,
        "start_utc": _TIME,
        "assumed": pa.list_(_TEXT),
        "window_s": _REAL,
        "hop_s": _REAL,
        "integrate_s": _REAL,
        "integrate_asked_s": _REAL,
        "pfa": _REAL,
        "thresholds_version": _INDEX,
        "corrections": _records(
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
        "thresholds": _records(
            pol=_TEXT,
            source=_TEXT,
            windows=_COUNT,
            extrapolated_windows=_COUNT,
            pool_windows=_COUNT,
            lowest=_REAL,
            highest=_REAL,
        ),
        "notes": pa.list_(_TEXT),
        "truth_source": _TEXT,
        "truth": _records(cell=_INDEX, start_s=_REAL, end_s=_REAL, label=_TEXT, what=_TEXT),
        "performance": _records(
            pol=_TEXT,
            pd=_REAL,
            pfa_realised=_REAL,
            ascr_db=_REAL,
            target_windows=_COUNT,
            clutter_windows=_COUNT,
        ),
    }
)
