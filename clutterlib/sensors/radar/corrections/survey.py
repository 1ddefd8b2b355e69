"""Surveying what the receiver adds in each polarisation and block of time, and reading samples with it taken out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from clutterlib.sensors.radar.corrections import hum_and_imbalance, line_tracking, range_profiles, repair
from clutterlib.sensors.radar.corrections.line_tracking import MIN_SHARING_CELLS, Demodulator, LineTracks, mains_wander
from clutterlib.sensors.radar.corrections.range_profiles import Profile, SplineProfile, fit_spline
from clutterlib.sensors.recording import Polarisation, Recording

SAMPLE_CELLS = 32
NEAR_CELLS = 12  # that are all surveyed, with the last one, where the DC bends
NEAR_MISFIT = 0.1  # of the echo's RMS, in the first cell
DC_TERMS = 13  # at most, in its polynomial over range
TAPER_VARIANCE = 1.5  # of a mean under a Hann taper, over a plain mean's
SLOW_ECHO_OVER_NOISE = 30.0
MOST_AT_RAILS = 0.1  # of a cell's values. With more, clipping has moved its mean
FEWEST_CLIPPED_COUNTS = 6  # from rail to rail. The values of a fainter signal pile up at its extremes too


class Line(BaseModel):
    """DC, or one line of hum, over one block."""

    hz: float
    knots: list[complex]  # its size and phase in the file's own units, every quarter of a second
    wander: list[float] = []  # the phase in radians that the mains' changing frequency adds, at each knot
    gain: Profile | None = None  # by which each cell's differs from the knots
    mean: Profile | SplineProfile | None = None  # each cell's mean DC, which takes the place of the knots' own


class Block(BaseModel):
    """One polarisation, measured from pulse `start` up to `stop`. Where two overlap, the earlier one holds."""

    pol: Polarisation
    start: int
    stop: int
    zeros_are_dropouts: bool
    shared: list[Line] = []
    own: dict[int, list[Line]] = {}  # by cell, where too few cells agree on a DC to share one
    gain: float = 1.0  # of I over Q
    sine: float = 0.0  # of the phase error
    echo_rms: float = 0.0  # of a typical cell, to judge the offsets by
    quiet_rms: float = 0.0  # of the quieter cells in their quiet moments
    count: float = 0.0  # one step of the converter

    @property
    def shares_dc(self) -> bool:
        return bool(self.shared) and not any(line.hz == 0 for lines in self.own.values() for line in lines)

    @property
    def lines(self) -> list[Line]:
        return [*self.shared, *(line for lines in self.own.values() for line in lines)]

    def added(self, cells: np.ndarray, prf: float, pulses: slice) -> np.ndarray:
        """The DC and hum, (cells, pulses), in these `cells` at the recording's `pulses`, which lie in this block."""
        total = self._waveform(self.shared, cells, prf, pulses)
        for row, cell in enumerate(cells.tolist() if self.own else ()):
            total[row] += self._waveform(self.own.get(cell, []), cells[row : row + 1], prf, pulses)[0]
        return total

    def _waveform(self, lines: Sequence[Line], cells: np.ndarray, prf: float, pulses: slice) -> np.ndarray:
        wanted = np.arange(pulses.start, pulses.stop) - self.start
        means = np.zeros((len(cells), 1), complex)
        gains = np.ones((len(cells), len(lines)), complex)
        waves = np.empty((len(lines), len(wanted)), complex)
        for index, line in enumerate(lines):
            knots = np.array(line.knots)
            if line.mean:
                means[:, 0] += line.mean.at(cells)
                knots -= knots.mean()
            if line.gain:
                gains[:, index] = line.gain.at(cells)
            waves[index] = line_tracking.line_at(line.hz, knots, self.stop - self.start, prf, wanted, line.wander)
        return np.asarray(means + gains @ waves)


class Survey(BaseModel):
    """Small enough to travel with every tile, so that no tile needs to see another."""

    blocks: list[Block]

    def covering(self, pols: Sequence[Polarisation], pulses: slice) -> "Survey":
        return Survey(
            blocks=[b for b in self.blocks if b.pol in pols and b.start < pulses.stop and b.stop > pulses.start]
        )


class RawCells(NamedTuple):
    """The numbers of some cells, in rising order, and their samples. The other arrays are (cells, pulses)."""

    cells: np.ndarray
    raw: np.ndarray
    not_finite: np.ndarray
    stuck: np.ndarray


def survey_block(recording: Recording, pol: Polarisation, start: int, stop: int) -> Block:
    pulses = slice(start, stop)
    sample = _live_sample(recording, pol, pulses)
    block = _survey_sample(recording, pol, pulses, sample)
    if recording.cells > SAMPLE_CELLS and _may_bend_between_cells(block, sample):
        ends = [
            _live_cells(recording, pol, cells, pulses)
            for cells in (slice(NEAR_CELLS), slice(recording.cells - 1, None))
        ]
        return _survey_sample(recording, pol, pulses, _joined([sample, *ends]))
    return block


def _may_bend_between_cells(block: Block, sample: RawCells) -> bool:
    """A DC bends most at near range, and a bent curve can't be carried on past the last cell of the sample."""
    if not (curve := block.shared[0].mean if block.shares_dc else None):
        return False
    if isinstance(curve, SplineProfile) or len(curve.terms) > 2:
        return True
    return bool(abs(sample.raw[0].mean(dtype=complex) - curve.at(sample.cells)[0]) > NEAR_MISFIT * block.echo_rms)


def _survey_sample(recording: Recording, pol: Polarisation, pulses: slice, sample: RawCells) -> Block:
    prf = recording.prf
    cells, raw, not_finite, stuck = sample
    block = Block(pol=pol, start=pulses.start, stop=pulses.stop, zeros_are_dropouts=True)
    if not len(cells):
        return block
    block.count = repair.count_size(np.where(not_finite | stuck | (raw == 0), np.nan, raw)) or repair.count_size(raw)
    block.zeros_are_dropouts = repair.zeros_are_dropouts(raw[~(not_finite | stuck)], block.count)
    missing = stuck | not_finite | ((raw == 0) & block.zeros_are_dropouts)
    valid = ~stuck  # lost pulses count as valid, once they are filled in
    centres, centred = _centred_and_repaired(raw, missing, block.count, prf)
    centred *= valid

    # Clipping moves a cell's mean and mirrors its echo, so the other cells speak for the receiver.
    clipped = _is_clipped(raw, missing, block.count)
    trusted = ~clipped | clipped.all()
    at_rest = Demodulator(centred, valid, prf).at(0).less(-centres[:, None])
    if len(cells) >= MIN_SHARING_CELLS:
        block.shared = _shared_dc(at_rest.of(trusted), cells[trusted], must_share=recording.cells > SAMPLE_CELLS)
    if not block.shared:
        knots = at_rest.means[:, None] + line_tracking.track_each_cell(at_rest.less_means())
        block.own = {cell: [Line(hz=0, knots=row.tolist())] for cell, row in zip(cells.tolist(), knots, strict=True)}

    cells, valid, repaired = cells[trusted], valid[trusted], (centred + centres[:, None])[trusted]
    _add_hum(block, cells, _fluctuations(repaired - block.added(cells, prf, pulses), valid), valid, prf)
    echo = _fluctuations(repaired - block.added(cells, prf, pulses), valid)
    block.gain, block.sine = hum_and_imbalance.imbalance(echo, prf)
    block.echo_rms = float(np.sqrt(np.median(np.mean(echo.real**2 + echo.imag**2, axis=1, where=valid))))
    quiet = np.nanquantile(line_tracking.knot_variances(echo, valid, prf), 0.1, axis=1)
    block.quiet_rms = float(np.sqrt(np.quantile(quiet, 0.25, method="higher")))
    return block


def _centred_and_repaired(
    raw: np.ndarray, missing: np.ndarray, count: float, prf: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's mean, (cells,), and `raw`, (cells, pulses), less that mean, with gaps and impulses filled in."""
    centres = np.mean(raw, axis=1, where=~missing)
    centred = np.where(missing, 0, raw - centres[:, None])
    # Replacing a peak of the noise would shift the DC, by enough to show as a line in an AC coupling's notch.
    impulses = repair.find_impulses(centred, missing, count, over_median=repair.CERTAIN_IMPULSE_OVER_MEDIAN)
    # Impulses move the mean, and gaps must be filled about the true one.
    shifts = np.mean(centred, axis=1, where=~(missing | impulses))
    return centres + shifts, repair.fill(centred - shifts[:, None], missing | impulses, prf)


def _fluctuations(iq: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """`iq`, (cells, pulses), less each cell's mean: land would pass for an imbalance, or for a loud sea."""
    return np.asarray((iq - np.mean(iq, axis=1, where=valid, keepdims=True)) * valid)


def _add_hum(block: Block, cells: np.ndarray, echo: np.ndarray, valid: np.ndarray, prf: float) -> None:
    """Adds to the block's lines the hum in `echo`, (cells, pulses), which is free of DC."""
    if len(cells) < MIN_SHARING_CELLS:
        for cell, row, is_valid in zip(cells.tolist(), echo, valid, strict=True):
            for hz in hum_and_imbalance.mains_lines(row, prf):
                demodulator = Demodulator(row[None], is_valid[None], prf)
                wander = mains_wander(demodulator, hz)
                (knots,) = line_tracking.track_each_cell(demodulator.at(hz, wander))
                block.own.setdefault(cell, []).append(Line(hz=hz, knots=knots.tolist(), wander=wander))
    elif lines := hum_and_imbalance.shared_lines(echo, prf):
        demodulator = Demodulator(echo, valid, prf)
        for hz, is_mains in lines.items():
            wander = mains_wander(demodulator, hz) if is_mains else []
            knots, gain = line_tracking.track_shared_line(demodulator.at(hz, wander), cells, is_mains=is_mains)
            if knots.any():
                block.shared.append(Line(hz=hz, knots=knots.tolist(), wander=wander, gain=gain))


def _shared_dc(tracks: LineTracks, cells: np.ndarray, *, must_share: bool) -> list[Line]:
    """The DC as a smooth curve over range plus a drift; no line if the cells' means lie on no curve."""
    drift, gain = line_tracking.track_shared_line(tracks.less_means(), cells)
    drift -= drift.mean()
    steady = tracks.less(np.outer(gain.at(cells), drift) if gain else drift)
    variances = TAPER_VARIANCE * line_tracking.raised_to_neighbours(tracks.variances)
    # A slow echo doesn't average out over a block, so its cell's mean says little.
    slow = steady.power(line_tracking.track_each_cell(steady.less_means()))
    still = slow < SLOW_ECHO_OVER_NOISE * variances
    used = still | (still.sum() < MIN_SHARING_CELLS)
    cells, means, variances = cells[used], steady.means[used], variances[used]
    errors = variances + slow[used]
    # One cell at zero is likelier a DC that has yet to settle than the only cell without a perfectly steady echo.
    fit = range_profiles.fit_receiver(
        cells, means, errors, tracks.may_be_dead[used], most_terms=DC_TERMS, fewest_in_rival=2
    )
    spline = fit_spline(fit, cells, means, errors)
    fit = replace(fit, holds=fit.holds & still[used])
    if not spline and not must_share and not range_profiles.is_beyond_chance(fit, cells, means, variances):
        return []
    curve = spline or fit.profile
    return [Line(hz=0, knots=(drift + curve.at(cells).mean()).tolist(), gain=gain, mean=curve)]


def _is_clipped(raw: np.ndarray, missing: np.ndarray, count: float) -> np.ndarray:
    """For each cell of `raw`, (cells, pulses), whether its values pile up at their extremes."""
    clipped = np.zeros(len(raw), bool)
    for part in (raw.real, raw.imag):
        top = part.max(axis=1, where=~missing, initial=-np.inf, keepdims=True)
        bottom = part.min(axis=1, where=~missing, initial=np.inf, keepdims=True)
        at_rails = np.mean((part == top) | (part == bottom), axis=1, where=~missing)
        clipped |= (at_rails > MOST_AT_RAILS) & ((top - bottom)[:, 0] >= FEWEST_CLIPPED_COUNTS * count)
    return clipped


def _live_sample(recording: Recording, pol: Polarisation, pulses: slice) -> RawCells:
    """Evenly spread over the range."""
    stride = -(-recording.cells // SAMPLE_CELLS)
    found = []
    for first in range(stride):  # goes past the first round only if nearly every cell is dead
        found.append(_live_cells(recording, pol, slice(first, None, stride), pulses))
        if sum(len(sample.cells) for sample in found) >= MIN_SHARING_CELLS:
            break
    return _joined(found) if len(found) > 1 else found[0]


def _live_cells(recording: Recording, pol: Polarisation, cells: slice, pulses: slice) -> RawCells:
    read = _read_cells(recording, pol, cells, pulses)
    live = np.count_nonzero(~read.stuck & (read.raw != 0), axis=1) >= repair.stuck_pulses(recording.prf)
    return RawCells(*(array[live] for array in read))


def _read_cells(recording: Recording, pol: Polarisation, cells: slice, pulses: slice) -> RawCells:
    raw = recording.read(pol, cells=cells, pulses=pulses)
    not_finite = repair.find_not_finite(raw)
    raw[not_finite] = 0
    return RawCells(np.arange(recording.cells)[cells], raw, not_finite, repair.find_stuck(raw, recording.prf))


def _joined(samples: Sequence[RawCells]) -> RawCells:
    order = np.unique(np.concatenate([sample.cells for sample in samples]), return_index=True)[1]
    return RawCells(*(np.concatenate(arrays)[order] for arrays in zip(*samples, strict=True)))


@dataclass(frozen=True)
class Stretch:
    """Corrected samples, and what was wrong with each. Arrays are (cells, pulses)."""

    iq: np.ndarray  # complex64; zero where nothing could be filled in
    raw: np.ndarray  # zero where it was not finite
    not_finite: np.ndarray
    stuck: np.ndarray
    dropped: np.ndarray  # lost pulses, written as zero or as not finite
    interference: np.ndarray
    # These are (1, pulses): the survey's values at that time.
    echo_rms: np.ndarray
    quiet_rms: np.ndarray
    count: np.ndarray  # one step of the converter


def with_margin(recording: Recording, pulses: slice) -> slice:
    """The pulses that must be read, and surveyed, to correct `pulses`."""
    margin = repair.reach(recording.prf)
    return slice(max(pulses.start - margin, 0), min(pulses.stop + margin, recording.pulses))


def read_corrected(recording: Recording, survey: Survey, pol: Polarisation, cells: slice, pulses: slice) -> Stretch:
    """A sample comes out the same whichever stretch it is read in."""
    wide = with_margin(recording, pulses)
    numbers, raw, not_finite, stuck = _read_cells(recording, pol, cells, wide)
    dropped = raw == 0
    unsurveyed = np.zeros(raw.shape, bool)
    iq = raw.copy()
    echo_rms, quiet_rms, count = np.zeros((3, 1, raw.shape[1]))
    stop = wide.start
    for block in survey.covering([pol], wide).blocks:
        start = max(block.start, stop)  # the last block may reach back into the one before
        stop = min(block.stop, wide.stop)
        here = slice(start - wide.start, stop - wide.start)
        echo = raw[:, here] - block.added(numbers, recording.prf, slice(start, stop))
        iq[:, here] = hum_and_imbalance.balance(echo, block.gain, block.sine)
        if not block.shares_dc:  # too little of such a cell was live to find its DC
            unsurveyed[~np.isin(numbers, list(block.own)), here] = True
        dropped[:, here] &= block.zeros_are_dropouts
        echo_rms[:, here] = block.echo_rms
        # Older stored surveys lack these two.
        quiet_rms[:, here] = block.quiet_rms or block.echo_rms
        count[:, here] = block.count or repair.count_size(raw[:, here])
    held_by_echo = repair.find_held_by_echo(raw, iq, stuck | dropped, recording.prf)
    stuck = (stuck & ~held_by_echo) | unsurveyed
    dropped = ((dropped & ~held_by_echo) | not_finite) & ~stuck
    missing = stuck | dropped
    iq[missing] = 0
    interference = repair.find_impulses(iq, missing, count)
    iq = repair.fill(iq, missing | interference, recording.prf).astype(np.complex64)
    asked = slice(pulses.start - wide.start, pulses.stop - wide.start)
    arrays = (iq, raw, not_finite, stuck, dropped, interference, echo_rms, quiet_rms, count)
    return Stretch(*(array[:, asked] for array in arrays))
