"""The Doppler spectra of single looks, and the pulses at a recording's two ends."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from clutterlib.sensors.interface import Spectra
from clutterlib.sensors.radar.corrections.correcting import read_corrected
from clutterlib.sensors.radar.corrections.survey import Survey
from clutterlib.sensors.radar.doppler import FRAME_S, line_spectra
from clutterlib.sensors.recording import Polarisation, Recording

FRAMES = 8  # of a look, which overlap by a half
SAMPLES_AT_ONCE = 2**24
EDGE_PULSES = 128  # whose mean is taken for the DC and the land
EDGE_CELLS = 64


def look_spectra(
    recording: Recording,
    survey: Survey,
    pols: Sequence[Polarisation],
    scanned: slice,
    cells: np.ndarray,
    pulses: np.ndarray,
) -> Spectra:
    """See `Sensor.spectra`."""
    length = min(round(FRAME_S * recording.prf), scanned.stop - scanned.start)
    offsets = (np.arange(FRAMES) - (FRAMES + 1) / 2) * length / 2
    starts = np.clip(np.rint(pulses[:, None] + offsets).astype(int), scanned.start, scanned.stop - length)
    frames = np.empty((len(pols), *starts.shape, length), np.complex64)
    band = cells // max(SAMPLES_AT_ONCE // (np.ptp(starts) + length), 1)
    for own in (band == number for number in np.unique(band)):
        numbers, row = np.unique(cells[own], return_inverse=True)
        read = slice(int(starts[own].min()), int(starts[own].max()) + length)
        for pol, framed in zip(pols, frames, strict=True):
            iq = read_corrected(recording, survey, pol, numbers, read).iq
            framed[own] = sliding_window_view(iq, length, axis=1)[row[:, None], starts[own] - read.start]
    return line_spectra(frames, recording.prf, length)


def edge_pulses(recording: Recording, pol: Polarisation) -> bytes:
    """See `Sensor.edges`. Each cell has unit power. What all the cells share, such as hum, is left out."""
    step = -(-recording.cells // EDGE_CELLS)
    last = slice(max(recording.pulses - EDGE_PULSES, 0), recording.pulses)
    edges = []
    for pulses, end in ((slice(0, EDGE_PULSES), 0), (last, -1)):
        iq = np.nan_to_num(recording.read(pol, pulses=pulses)[::step], posinf=0, neginf=0)
        iq -= iq.mean(axis=1, keepdims=True)
        rms = iq.std(axis=1)
        edge = iq[:, end] / np.where(rms > 0, rms, 1)
        edges.append(edge - edge.mean())
    return np.array(edges).view(float).astype("<f2").tobytes()
