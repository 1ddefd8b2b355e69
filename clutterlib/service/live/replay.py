"""A recording or a simulated scene as the page needs it to send it as a stream.

The answer is one line of JSON, and then the samples as float32 (pulses, cells, I and Q). The line holds the stream's
`opening` message, the `stretches` of pulses that were recorded as [first, count], and `notes`.
"""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from clutterlib.errors import UsageError
from clutterlib.readers.iq_arrays import from_array
from clutterlib.sensors.gaps import without_gaps
from clutterlib.sensors.recording import Polarisation, Position, Recording
from clutterlib.sensors.site import site_of
from clutterlib.service.messages import Answer
from clutterlib.service.wording import Wording
from clutterlib.simulate.radar.processes import Radar
from clutterlib.simulate.radar.scene import Scene, simulate_scene

STARING_DEG = 1.0  # the most that a beam may move, and still be given one azimuth
_SAMPLE_BYTES = 8
_SIMULATED_RADAR = Radar(pulses=90_000, cells=24)
_SIMULATED_POSITION = Position(44.6, -63.4)
_SIMULATED_AZIMUTH_DEG = 130.0


def simulated(seed: int) -> Recording:
    """A float and a boat in a moderate sea."""
    radar = _SIMULATED_RADAR
    counts = simulate_scene(Scene(seed, radar, floating=1, boats=1), ["HH"])[0]["HH"]
    name = f"simulated scene {seed}"
    return replace(
        from_array(counts.swapaxes(0, 1), prf=radar.prf, carrier=radar.carrier, name=name),
        range_m=radar.range_m,
        read_azimuth=lambda pulses: np.full(radar.pulses, _SIMULATED_AZIMUTH_DEG)[pulses],
        position=_SIMULATED_POSITION,
    )


def replay(recording: Recording, pol: Polarisation, most_bytes: int, wording: Wording) -> Answer:
    if recording.sonar:
        raise UsageError(f"{recording.name}: it is a sonar recording, and a stream is a radar's. Scan it instead.")
    if recording.sweeps:
        raise UsageError(f"{recording.name}: it holds sweeps, and only a staring radar is replayed. Scan it instead.")
    pol = recording.polarisation(pol)
    stored = without_gaps(recording)
    pulses = min(stored.pulses, max(most_bytes // (_SAMPLE_BYTES * stored.cells), 1))
    notes = [wording(remark) for remark in recording.remarks]
    if pulses < stored.pulses:
        notes.append(f"Only its first {pulses / stored.prf:,.0f} s are replayed.")
    opening = {
        "name": f"{recording.name} {pol or ''}".strip()[-200:],
        "cells": recording.cells,
        "prf": recording.prf,
        "carrier": recording.carrier,
        "radar": site_of(**_site_keys(stored)).model_dump(mode="json", exclude_defaults=True),
    }
    stretches = [[stretch.start, len(stretch)] for stretch in recording.recorded]
    line = json.dumps({"opening": opening, "stretches": stretches, "notes": notes}) + "\n"
    samples = np.stack(stored.read_parts(pol, slice(None), slice(0, pulses)), axis=-1, dtype="<f4")
    return Answer(line.encode() + samples.tobytes(), {"content-type": "application/octet-stream"})


def _site_keys(recording: Recording) -> dict[str, Any]:
    """What the recording knows of its radar, as a site file would say it."""
    keys: dict[str, Any] = {
        "start": recording.start_utc,
        "position": recording.position and recording.position._asdict(),
        "beamwidth_deg": recording.beamwidth_deg,
        "masks": [vars(zone) for zone in recording.masks],
        "samples": "iq" if recording.is_coherent else "amplitude",
    }
    if (range_m := recording.range_m) is not None and 0 <= range_m[0] < range_m[-1]:
        keys["range"] = {"first_m": float(range_m[0]), "step_m": float(np.diff(range_m).mean())}
    if recording.read_azimuth:
        azimuth_deg = np.unwrap(recording.read_azimuth(slice(None)), period=360)
        if np.ptp(azimuth_deg) <= STARING_DEG:
            keys["azimuth_deg"] = float(np.median(azimuth_deg) % 360)
    return keys
