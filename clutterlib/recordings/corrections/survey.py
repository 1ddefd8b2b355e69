"""The first pass: what the receiver adds to every cell, for each polarisation and block of time."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from pydantic import BaseModel

from clutterlib.recordings.blocks import even_edges
from clutterlib.recordings.corrections import receiver, repair
from clutterlib.recordings.recording import Polarisation, Recording

BLOCK_S = 32.768
MAX_BLOCK_PULSES = 2**17
SAMPLE_CELLS = 32
MIN_SHARING_CELLS = 4  # with fewer, a median across cells would leak a target into the others
AGREEMENT = 10.0  # cells agree if their DCs are at most this many times farther apart, in power, than the closest two


class Line(BaseModel):
    """DC, or one line of hum, over one block."""

    hz: float
    knots: list[complex]  # its size and phase in the file's own units, every quarter of a second


class Block(BaseModel):
    """One polarisation, from pulse `start` up to `stop`."""

    pol: Polarisation
    start: int
    stop: int
    zeros_are_dropouts: bool
    shared: list[Line] = []
    own: dict[int, list[Line]] = {}  # by cell, where too few cells agree on a DC to share one
    gain: float = 1.0  # of I over Q
    sine: float = 0.0  # of the phase error
    echo_rms: float = 0.0  # of a typical cell, to judge the offsets by

    @property
    def shares_dc(self) -> bool:
        return bool(self.shared) and not self.own

    @property
    def lines(self) -> list[Line]:
        return [*self.shared, *(line for lines in self.own.values() for line in lines)]

    def waveform(self, lines: Sequence[Line], prf: float, pulses: slice) -> np.ndarray:
        """The sum of `lines` at the recording's `pulses`, which lie in this block."""
        wanted = np.arange(pulses.start, pulses.stop) - self.start
        waves = (receiver.line_at(line.hz, np.array(line.knots), self.stop - self.start, prf, wanted) for line in lines)
        return sum(waves, np.zeros(len(wanted), complex))


class Survey(BaseModel):
    """Small enough to travel with every tile, so that no tile needs to see another."""

    blocks: list[Block]

    def covering(self, pols: Sequence[Polarisation], pulses: slice) -> "Survey":
        return Survey(
            blocks=[b for b in self.blocks if b.pol in pols and b.start < pulses.stop and b.stop > pulses.start]
        )


def survey(recording: Recording, pols: Sequence[Polarisation], pulses: slice = slice(None)) -> Survey:
    spans = survey_spans(recording, pulses)
    return Survey(blocks=[survey_block(recording, pol, *span) for pol in pols for span in spans])


def survey_spans(recording: Recording, pulses: slice) -> list[tuple[int, int]]:
    """The start and stop of each block that `pulses` touch. A sonar has nothing to correct."""
    if recording.sonar:
        return []
    block_pulses = min(BLOCK_S * recording.prf, MAX_BLOCK_PULSES)
    edges = [(run.start + even_edges(len(run), len(run) / block_pulses)).tolist() for run in recording.recorded]
    first, stop, _ = pulses.indices(recording.pulses)
    return [span for own in edges for span in pairwise(own) if span[0] < stop and span[1] > first]


def survey_block(recording: Recording, pol: Polarisation, start: int, stop: int) -> Block:
    prf = recording.prf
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
    knots = centres[:, None] + receiver.slow_mean(centred, valid, prf, receiver.SHARED_SIGMA_S)
    agreeing = _cells_that_agree(knots, must_share=recording.cells > SAMPLE_CELLS)
    whole = slice(start, stop)
    if len(agreeing):
        block.shared = [Line(hz=0, knots=receiver.complex_median(knots[agreeing]).tolist())]
        valid = valid[agreeing]
        echo = centred[agreeing] + (centres[agreeing, None] - block.waveform(block.shared, prf, whole))
    else:
        knots = centres[:, None] + receiver.slow_mean(centred, valid, prf, receiver.OWN_SIGMA_S)
        block.own = {cell: [Line(hz=0, knots=row.tolist())] for cell, row in zip(cells.tolist(), knots, strict=True)}
        echo = centred + (centres[:, None] - [block.waveform(lines, prf, whole) for lines in block.own.values()])
    echo *= valid
    if len(echo) >= MIN_SHARING_CELLS:
        block.shared += _take_out(receiver.shared_lines(echo, prf), echo, valid, prf, receiver.SHARED_SIGMA_S)
    else:
        for lines, row, held in zip(block.own.values(), echo, valid, strict=True):
            lines += _take_out(receiver.mains_lines(row, prf), row[None], held[None], prf, receiver.OWN_SIGMA_S)
    block.gain, block.sine = receiver.imbalance(echo, prf)
    block.echo_rms = float(np.sqrt(np.median(np.mean(np.abs(echo) ** 2, axis=1, where=valid))))
    return block


def _take_out(frequencies: list[float], echo: np.ndarray, valid: np.ndarray, prf: float, sigma_s: float) -> list[Line]:
    """Follows each line through the cells of `echo`, and subtracts it from them in place."""
    lines, pulses = [], np.arange(echo.shape[1])
    for hz in frequencies:
        at_rest = echo * np.exp(-2j * np.pi * hz / prf * pulses)
        knots = receiver.complex_median(receiver.slow_mean(at_rest, valid, prf, sigma_s))
        echo -= valid * receiver.line_at(hz, knots, len(pulses), prf, pulses)
        lines.append(Line(hz=hz, knots=knots.tolist()))
    return lines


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


def _cells_that_agree(knots: np.ndarray, *, must_share: bool) -> np.ndarray:
    """The cells whose slow means, (cells, knots), show the receiver alone; none if too few do.

    Sea cells agree with each other to within their noise. Land and floating targets each lie off in
    a direction of their own, and would leak into the sea if they were the majority of a median.
    """
    if len(knots) < MIN_SHARING_CELLS:
        return np.arange(0)
    apart = np.mean(np.abs(knots - knots[:, None]) ** 2, axis=-1)
    ordered = np.sort(apart, axis=1)
    radii = ordered[:, max(MIN_SHARING_CELLS, len(knots) // 3) - 1]
    limit = 3 * radii.min() if must_share else AGREEMENT * ordered[:, 1].min()
    return np.flatnonzero((apart[radii.argmin()] <= limit) & (radii.min() <= limit))
