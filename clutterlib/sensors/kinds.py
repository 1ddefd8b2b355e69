"""The sensors by name. A new kind of instrument is one more entry here."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from clutterlib.sensors.interface import Sensor
from clutterlib.sensors.radar.amplitude_sensor import AmplitudeRadar
from clutterlib.sensors.radar.sensor import StaringRadar
from clutterlib.sensors.recording import Recording, other_kind
from clutterlib.sensors.sonar.gated_sensor import GatedSonar
from clutterlib.sensors.sonar.records import Records
from clutterlib.sensors.sonar.sensor import ActiveSonar
from clutterlib.sensors.sweeps.sensor import RotatingRadar

SENSORS: dict[str, Sensor] = {
    sensor.name: sensor for sensor in (StaringRadar(), AmplitudeRadar(), ActiveSonar(), GatedSonar(), RotatingRadar())
}


def sensor_of(recording: Recording) -> Sensor:
    if not recording.is_coherent:
        return SENSORS[AmplitudeRadar.name]
    return SENSORS["echo" if recording.sonar and recording.sonar.gates else recording.kind]


def sensor_for(kind: str, records: Records | None) -> Sensor:
    """Of a model. A sonar's that has no records is for any band."""
    return SENSORS["echo" if kind == "sonar" and not records else kind]


def sensor_in(row: Mapping[str, Any]) -> Sensor:
    """Of a recording's row. One of format version 1 has only its kind."""
    return SENSORS[row.get("sensor") or row["kind"]]


def for_model(recording: Recording, kind: str, records: Records | None) -> Recording:
    """The recording as a model of this kind scans it. Refuses one of another kind."""
    if recording.kind != kind:
        raise other_kind(recording.name, recording.kind, kind)
    return sensor_for(kind, records).prepare(recording, records)


def header_of(recording: Recording) -> dict[str, Any]:
    """Plain values, fit for JSON. Cells count from 0, except under `*_published`."""
    truth = recording.truth
    labels = truth.labels if truth else ()
    targets = sorted({label.cell for label in labels if label.label == "target"})
    ignored = sorted({label.cell for label in labels} - set(targets))
    azimuth = recording.read_azimuth(slice(0, 1))[0] if recording.read_azimuth else np.nan  # at the start
    return {
        "recording": recording.name,
        "kind": recording.kind,
        "format": recording.format,
        "pulses": recording.pulses,
        "cells": recording.cells,
        "polarisations": [pol for pol in recording.polarisations if pol],
        "prf_hz": recording.prf,
        "carrier_hz": recording.carrier,
        "duration_s": recording.duration_s,
        "range_m": None if recording.range_m is None else recording.range_m.tolist(),
        **sensor_of(recording).header(recording),
        "details": recording.details,
        "start_utc": recording.start_utc and recording.start_utc.isoformat(),
        "azimuth_deg": float(azimuth) if np.isfinite(azimuth) else None,
        "masks": [asdict(zone) for zone in recording.masks],
        "assumed": list(recording.assumed),
        "notes": recording.remarks,
        "truth": truth
        and {
            "source": truth.source,
            "target_cells": targets,
            "target_cells_published": [cell + 1 for cell in targets],
            "ignored_cells": ignored,
            "ignored_cells_published": [cell + 1 for cell in ignored],
            "labels": [asdict(label) for label in labels],
        },
    }
