"""The first pass: what the receiver adds to every cell, for each polarisation and block of time."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from pydantic import BaseModel
from scipy import fft

from clutterlib.recordings import receiver, repair
from clutterlib.recordings.recording import Polarisation, Recording

BLOCK_S = 32.768
MAX_BLOCK_PULSES = 2**17
SAMPLE_CELLS = 32
MIN_SHARING_CELLS = 4  # with fewer, a median across cells would leak a target into the others


class Offset(BaseModel):
    """DC and hum over one block, in the file's own units."""

    knots: list[complex]  # DC, every quarter of a second
    hum_bins: list[int]  # of the block's FFT
    hum_values: list[complex]

    def waveform(self, pulses: int, prf: float) -> np.ndarray:
        offset = receiver.drift_at_pulses(np.array(self.knots), pulses, prf)
        if self.hum_bins:
            spectrum = np.zeros(pulses, complex)
            spectrum[self.hum_bins] = self.hum_values
            offset += fft.ifft(spectrum, norm="forward")
        return offset


class Block(BaseModel):
    """One polarisation, from pulse `start` up to `stop`."""

    pol: Polarisation
    start: int
    stop: int
    zeros_are_dropouts: bool
    common: Offset | None = None
    own: dict[int, Offset] = {}  # by cell, where too few cells are live to share one
    gain: float = 1.0  # of I over Q
    sine: float = 0.0  # of the phase error
    echo_rms: float = 0.0  # of a typical cell, to judge the offsets by

    @property
    def offsets(self) -> list[Offset]:
        return [self.common] if self.common else list(self.own.values())


class Survey(BaseModel):
    """Small enough to travel with every tile, so that no tile needs to see another."""

    blocks: list[Block]

    def covering(self, pols: Sequence[Polarisation], pulses: slice) -> "Survey":
        return Survey(
            blocks=[b for b in self.blocks if b.pol in pols and b.start < pulses.stop and b.stop > pulses.start]
        )


def survey(recording: Recording, pols: Sequence[Polarisation]) -> Survey:
    count = max(round(recording.pulses / min(BLOCK_S * recording.prf, MAX_BLOCK_PULSES)), 1)
    edges = np.linspace(0, recording.pulses, count + 1).astype(int).tolist()
    return Survey(blocks=[_survey_block(recording, pol, *span) for pol in pols for span in pairwise(edges)])


def _survey_block(recording: Recording, pol: Polarisation, start: int, stop: int) -> Block:
    prf, pulses = recording.prf, stop - start
    cells, raw, missing = _live_sample(recording, pol, slice(start, stop))
    block = Block(pol=pol, start=start, stop=stop, zeros_are_dropouts=repair.zeros_are_dropouts(raw[~missing]))
    if not len(cells):
        return block
    valid = ~missing  # lost pulses count as valid, once they are filled in
    if block.zeros_are_dropouts:
        missing |= raw == 0
    centres = np.array([receiver.complex_median(row[~gone]) for row, gone in zip(raw, missing, strict=True)])
    centred = np.where(missing, 0, raw - centres[:, None])
    impulses = repair.find_impulses(centred, missing)
    centred = repair.fill(centred, missing | impulses, prf)
    sharing = len(cells) >= MIN_SHARING_CELLS
    if sharing:
        quiet = _quiet_cells(centred, valid, centres)
        cells, centred, valid, centres = cells[quiet], centred[quiet], valid[quiet], centres[quiet]

    sigma_s = receiver.SHARED_SIGMA_S if sharing else receiver.OWN_SIGMA_S
    knots = centres[:, None] + receiver.own_drift(centred, valid, prf, sigma_s)
    if sharing:
        knots = receiver.complex_median(knots)[None]
    drift = np.stack([receiver.drift_at_pulses(row, pulses, prf) for row in knots])
    echo = np.where(valid, centred + (centres[:, None] - drift), 0)
    hum = np.stack([receiver.common_hum(echo, prf)] if sharing else [receiver.own_hum(row, prf) for row in echo])
    echo = np.where(valid, echo - fft.ifft(hum, norm="forward"), 0)

    offsets = [
        Offset(knots=dc.tolist(), hum_bins=np.flatnonzero(lines).tolist(), hum_values=lines[lines != 0].tolist())
        for dc, lines in zip(knots, hum, strict=True)
    ]
    if sharing:
        block.common = offsets[0]
    else:
        block.own = dict(zip(cells.tolist(), offsets, strict=True))
    block.gain, block.sine = receiver.imbalance(echo, prf)
    block.echo_rms = float(np.sqrt(np.median(np.mean(np.abs(echo) ** 2, axis=1, where=valid))))
    return block


def find_not_finite(raw: np.ndarray) -> np.ndarray:
    """NaN, infinity, and values too large to be samples, such as netCDF's fill value of 1e37."""
    return ~((np.abs(raw.real) < 1e30) & (np.abs(raw.imag) < 1e30))


def _live_sample(recording: Recording, pol: Polarisation, pulses: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Evenly spread cells that hold a signal: their numbers, their samples, and which samples are missing."""
    stride = -(-recording.cells // SAMPLE_CELLS)
    found = []
    for first in range(stride):  # goes past the first round only if nearly every cell is dead
        cells = slice(first, None, stride)
        raw = recording.read(pol, cells=cells, pulses=pulses)
        missing = find_not_finite(raw) | repair.find_stuck(raw, recording.prf)
        live = np.count_nonzero(~missing & (raw != 0), axis=1) >= repair.stuck_pulses(recording.prf)
        found.append((np.arange(recording.cells)[cells][live], raw[live], missing[live]))
        if sum(len(numbers) for numbers, _, _ in found) >= MIN_SHARING_CELLS:
            break
    numbers, samples, gaps = map(np.concatenate, zip(*found, strict=True))
    return numbers, samples, gaps


def _quiet_cells(centred: np.ndarray, valid: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The cells in which the receiver shows best: the most complete, less land and strong targets."""
    # Sea cells cluster round the true DC, while each land cell lies off in a direction of its own.
    distances = np.sort(np.abs(centres - centres[:, None]), axis=1)
    dc = centres[distances[:, max(len(centres) // 4, 1)].argmin()]
    power = np.mean(np.abs(centred) ** 2, axis=1, where=valid) + np.abs(centres - dc) ** 2
    incomplete = valid.sum(axis=1) < 0.9 * valid.sum(axis=1).max()
    quiet = ~incomplete & (power <= 4 * np.quantile(power[~incomplete], 0.25))
    return np.lexsort((power, incomplete))[: max(np.count_nonzero(quiet), MIN_SHARING_CELLS)]
