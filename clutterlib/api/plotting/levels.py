"""The level of a recording's echo over range and time, from as few of its samples as a picture needs."""

import math
from typing import NamedTuple

import numpy as np

from clutterlib.api.plotting.axes import edges_of
from clutterlib.api.recording_parts import Part
from clutterlib.sensors.recording import Polarisation, Recording
from clutterlib.sensors.sonar.baseband import channel_of, cut_into_gates, gates_of, read_gates
from clutterlib.sensors.sonar.gates import GATE_SAMPLES

MOST_ROWS, MOST_COLUMNS = 600, 800
MOST_SAMPLES = 2**24  # that are read; a longer recording is read at evenly spread times
SHORTEST_COLUMN_S = 0.128
FEWEST_COLUMN_PULSES = 16
FEWEST_CELLS_FOR_DC = 3


class LevelMap(NamedTuple):
    time_edges: np.ndarray
    range_edges: np.ndarray
    level_db: np.ndarray  # (range, time), in the file's own units
    range_label: str


def radar_power(part: Part, pol: Polarisation) -> LevelMap:
    """The mean power, less the receiver's DC. What most cells share is taken for that, so land keeps its echo."""
    recording = part.recording()
    cells = part.columns[pol]
    columns = min(MOST_COLUMNS, math.ceil(recording.duration_s / SHORTEST_COLUMN_S))
    edges = np.linspace(0, recording.pulses, columns + 1).astype(int)
    most = max(MOST_SAMPLES // columns // len(cells), FEWEST_COLUMN_PULSES)
    mean = np.full((len(cells), columns), np.nan, complex)
    variance = np.full(mean.shape, np.nan)
    for column, (start, stop) in enumerate(zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True)):
        if any(run.start <= start and stop <= run.stop for run in recording.recorded):
            iq = recording.read(pol, pulses=slice(start, min(stop, start + most)))
            sound = np.ma.masked_invalid(iq) if not np.isfinite(iq).all() else iq
            mean[:, column] = np.ma.filled(sound.mean(axis=1), np.nan)
            variance[:, column] = np.ma.filled(sound.var(axis=1), np.nan)
    across = 0 if len(cells) >= FEWEST_CELLS_FOR_DC else None
    in_phase, quadrature = (np.ma.median(np.ma.masked_invalid(own), across) for own in (mean.real, mean.imag))
    power = variance + np.abs(mean - np.ma.filled(in_phase + 1j * quadrature, 0)) ** 2
    range_edges = edges_of(np.array(cells) if recording.range_m is None else recording.range_m)
    range_edges, power = _peaks(range_edges, power)
    label = "Cell" if recording.range_m is None else "Range (m)"
    return LevelMap((part.pulses.start + edges) / recording.prf, range_edges, _db(power), label)


def echogram(recording: Recording, channel: Polarisation, pings: range, delays_s: tuple[float, float]) -> LevelMap:
    """The matched-filtered envelope between two delays from a ping's first sample."""
    gated = cut_into_gates(recording)
    sonar = channel_of(gated, channel)
    gate_s = gates_of(gated).duration_s
    first = min(max(int(delays_s[0] / gate_s), 0), gated.cells - 1)
    gates = range(first, min(max(math.ceil(delays_s[1] / gate_s), first + 1), gated.cells))
    ping_samples = math.ceil(len(gates) * gate_s * sonar.sample_rate)
    read = pings[:: math.ceil(len(pings) / min(MOST_COLUMNS, max(MOST_SAMPLES // ping_samples, 1)))]
    envelope = np.abs(read_gates(gated, channel, read, gates).iq).reshape(len(read), -1).T
    edges_s = (gates.start + (np.arange(len(envelope) + 1) - 0.5) / GATE_SAMPLES) * gate_s
    edges_s, power = _peaks(edges_s, envelope.astype(float) ** 2)
    time_edges = (np.append(read, pings.stop) - 0.5) / recording.prf
    if np.isfinite(sonar.first_range_m):
        return LevelMap(time_edges, sonar.range_m(edges_s * sonar.sample_rate), _db(power), "Range (m)")
    return LevelMap(time_edges, 1e3 * edges_s, _db(power), "Delay (ms)")


def _peaks(edges: np.ndarray, power: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With at most MOST_ROWS rows, each the highest of those that it stands for."""
    firsts = np.arange(0, len(power), math.ceil(len(power) / MOST_ROWS))
    return np.append(edges[firsts], edges[-1]), np.fmax.reduceat(power, firsts)


def _db(power: np.ndarray) -> np.ndarray:
    return 10 * np.log10(np.where(power > 0, power, np.nan))
