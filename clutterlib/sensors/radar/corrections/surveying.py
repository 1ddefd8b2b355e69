"""Measuring what the receiver adds in one polarisation and block of time, from a sample of the cells, on the CPU."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from clutterlib.sensors.radar import window_statistics
from clutterlib.sensors.radar.corrections import hum_and_imbalance, line_tracking, range_profiles, repair
from clutterlib.sensors.radar.corrections.correcting import subtract_drift_and_hum
from clutterlib.sensors.radar.corrections.line_tracking import MIN_SHARING_CELLS, Demodulator, LineTracks, mains_wanders
from clutterlib.sensors.radar.corrections.range_profiles import SplineProfile, fit_spline
from clutterlib.sensors.radar.corrections.raw_cells import RawCells, count_size, read_cells, zeros_are_dropouts
from clutterlib.sensors.radar.corrections.reach import stuck_pulses
from clutterlib.sensors.radar.corrections.survey import Block, Line
from clutterlib.sensors.radar.corrections.tensors import any_set, as_complex
from clutterlib.sensors.recording import Polarisation, Recording
from clutterlib.sensors.tile import Windows

SAMPLE_CELLS = 32
NEAR_CELLS = 12  # that are all surveyed, with the last one, where the DC bends
NEAR_MISFIT = 0.1  # of the echo's RMS, in the first cell
DC_TERMS = 13  # at most, in its polynomial over range
TAPER_VARIANCE = 1.5  # of a mean under a Hann taper, over a plain mean's
SLOW_ECHO_OVER_NOISE = 30.0
BURST_OVER_USUAL = 1000.0  # in amplitude, over a cell's median
MOST_AT_RAILS = 0.1  # of a cell's values. With more, clipping has moved its mean


@torch.inference_mode()
def survey_block(recording: Recording, pol: Polarisation, start: int, stop: int) -> Block:
    pulses = slice(int(start), int(stop))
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
    first_mean = as_complex(sample.raw[:, 0].double().mean(-1))
    return bool(abs(first_mean - curve.at(sample.cells)[0]) > NEAR_MISFIT * block.echo_rms)


def _survey_sample(recording: Recording, pol: Polarisation, pulses: slice, sample: RawCells) -> Block:
    prf = recording.prf
    cells, raw, _, not_finite, zero, stuck = sample
    block = Block(pol=pol, start=pulses.start, stop=pulses.stop, zeros_are_dropouts=True)
    if not len(cells):
        return block
    block.count = count_size(raw, ignored=stuck | zero) or count_size(raw)
    block.zeros_are_dropouts = zeros_are_dropouts(sample, block.count)
    missing = stuck | (zero if block.zeros_are_dropouts else not_finite)
    centres, centred = _centred_and_repaired(sample, missing, block.count, prf)
    repair.blank(centred, stuck)
    valid = ~stuck.numpy()  # lost pulses count as valid, once they are filled in

    at_rest = Demodulator(as_complex(centred), valid, prf).at(0).less(-as_complex(centres))
    # Clipping moves a cell's mean and mirrors its echo, so the other cells speak for the receiver.
    clipped = _are_clipped(raw, centres, missing, block.count, prf)
    trusted = ~clipped | clipped.all()
    if len(cells) >= MIN_SHARING_CELLS and recording.has_flat_dc:
        block.shared = _flat_dc(at_rest.of(trusted), cells[trusted])
    elif len(cells) >= MIN_SHARING_CELLS:
        block.shared = _shared_dc(at_rest.of(trusted), cells[trusted], must_share=recording.cells > SAMPLE_CELLS)
    if not block.shared:
        knots = at_rest.means[:, None] + line_tracking.track_each_cell(at_rest.less_means())
        block.own = {cell: [Line(hz=0, knots=row.tolist())] for cell, row in zip(cells.tolist(), knots, strict=True)}

    if not trusted.all():
        cells, centred, stuck, valid = cells[trusted], centred[:, trusted], stuck[trusted], valid[trusted]
    echo = _fluctuations(centred, stuck, block, cells, prf)
    hum = _hum(block, cells, echo, valid, prf)
    if hum.lines:
        echo = _fluctuations(centred, stuck, hum, cells, prf)
        block.shared += hum.shared
        block.own = {cell: block.own.get(cell, []) + hum.own.get(cell, []) for cell in block.own | hum.own}
    moments = line_tracking.KnotMoments.of(echo, valid, prf)
    block.gain, block.sine = hum_and_imbalance.imbalance(moments)
    block.echo_rms = float(np.sqrt(np.median(moments.powers.sum(axis=1) / moments.counts.sum(axis=1))))
    block.quiet_rms = float(np.sqrt(np.quantile(moments.quiet_variances(), 0.25, method="higher")))
    return block


def _mean_without(samples: Tensor, blanked: Tensor) -> Tensor:
    """Each cell's mean, (I and Q, cells, 1), of samples that are zero where they are `blanked`."""
    counts = blanked.shape[1] - np.array([np.count_nonzero(row) for row in blanked.numpy()])
    return samples.sum(-1, keepdim=True) / torch.from_numpy(counts)[:, None]


def _centred_and_repaired(sample: RawCells, missing: Tensor, count: float, prf: float) -> tuple[Tensor, Tensor]:
    """Each cell's mean, float64 (I and Q, cells, 1), and the samples less it, with gaps and impulses filled in."""
    present = sample.raw * ~missing if any_set(missing) else sample.raw
    centres = _mean_without(present, missing)
    centred = (present - centres).to(sample.precision)
    repair.blank(centred, missing)
    counts = centred.new_full(centred.shape[-1:], count)
    # Replacing a peak of the noise would shift the DC, by enough to show as a line in an AC coupling's notch.
    impulses = repair.find_impulses(centred, missing, counts, over_median=repair.CERTAIN_IMPULSE_OVER_MEDIAN)
    repair.blank(centred, impulses)
    # Impulses move the mean, and gaps must be filled about the true one.
    gaps = missing | impulses
    shifts = _mean_without(centred, gaps)
    repair.blank(centred.sub_(shifts), gaps)
    repair.fill(centred, gaps, prf)
    return centres.double() + shifts, centred


def _are_clipped(raw: Tensor, centres: Tensor, missing: Tensor, count: float, prf: float) -> np.ndarray:
    """For each cell, whether the values of I or of Q pile up at their extremes over the whole block."""
    block = Windows(raw.shape[-1], raw.shape[-1], prf)
    if any_set(missing):  # which must set no extreme
        raw = raw * ~missing + centres.to(raw.dtype) * missing
    extremes = window_statistics.extremes(raw, missing, block)
    piles_up = extremes.share_at_either > MOST_AT_RAILS * (1 - window_statistics.share_set(missing, block))
    return np.asarray(np.any(piles_up & (extremes.span >= window_statistics.FEWEST_CLIPPED_COUNTS * count), (0, 2)))


def _fluctuations(centred: Tensor, stuck: Tensor, block: Block, cells: np.ndarray, prf: float) -> np.ndarray:
    """Takes the block's lines out of `centred`, and each cell's mean: land would pass for an imbalance, or a loud sea.

    It works in place, and also returns the result as complex (cells, pulses).
    """
    subtract_drift_and_hum(centred, block, cells, prf, slice(block.start, block.stop))
    repair.blank(centred, stuck)
    repair.blank(centred.sub_(_mean_without(centred, stuck)), stuck)
    return as_complex(centred)


def _hum(block: Block, cells: np.ndarray, echo: np.ndarray, valid: np.ndarray, prf: float) -> Block:
    """A copy of `block` whose only lines are the hum in `echo`, (cells, pulses), which is free of DC."""
    hum = replace(block, shared=[], own={})
    if len(cells) < MIN_SHARING_CELLS:
        for cell, row, is_valid in zip(cells.tolist(), echo, valid, strict=True):
            if frequencies := hum_and_imbalance.mains_lines(row, prf):
                demodulator = Demodulator(row[None], is_valid[None], prf)
                wanders = mains_wanders(demodulator, frequencies)
                hum.own[cell] = [_own_hum_line(demodulator, hz, wander) for hz, wander in wanders.items()]
    elif lines := hum_and_imbalance.shared_lines(echo, prf):
        demodulator = Demodulator(echo, valid, prf)
        wanders = mains_wanders(demodulator, (hz for hz, is_mains in lines.items() if is_mains))
        for hz, is_mains in lines.items():
            wander = wanders[hz] if is_mains else []
            knots, gain = line_tracking.track_shared_line(demodulator.at(hz, wander), cells, is_mains=is_mains)
            if knots.any():
                hum.shared.append(Line(hz=hz, knots=knots.tolist(), wander=wander, gain=gain))
    return hum


def _own_hum_line(demodulator: Demodulator, hz: float, wander: list[float]) -> Line:
    (knots,) = line_tracking.track_each_cell(demodulator.at(hz, wander))
    return Line(hz=hz, knots=knots.tolist(), wander=wander)


def _flat_dc(tracks: LineTracks, cells: np.ndarray) -> list[Line]:
    """One DC for all cells, plus a drift. A curve would follow the range sidelobes of land."""
    drift, gain = line_tracking.track_shared_line(tracks.less_means(), cells)
    mean = complex(np.median(tracks.means.real), np.median(tracks.means.imag))
    return [Line(hz=0, knots=(drift - drift.mean() + mean).tolist(), gain=gain)]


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
    read = _without_bursts(read_cells(recording, pol, cells, pulses))
    live_pulses = np.array([np.count_nonzero(row) for row in ~(read.stuck | read.zero).numpy()])
    is_live = live_pulses >= stuck_pulses(recording.prf)
    return read if is_live.all() else _rows_of(read, np.flatnonzero(is_live))


def _without_bursts(sample: RawCells) -> RawCells:
    """A corrupt packet would outweigh the whole block. It is left out as a dead stretch is."""
    some = sample.raw[..., :: max(sample.raw.shape[-1] // 256, 1)]
    centres = some.median(-1, keepdim=True).values
    limits = BURST_OVER_USUAL * (some - centres).abs().amax(0).median(-1, keepdim=True).values
    limits[limits == 0] = torch.inf
    if (sample.raw.amax(-1, keepdim=True) - sample.raw.amin(-1, keepdim=True) < limits).all():
        return sample
    is_burst = ((sample.raw - centres).abs().amax(0) > limits) & ~sample.zero
    return sample._replace(raw=sample.raw * ~is_burst, stuck=sample.stuck | is_burst)


def _rows_of(sample: RawCells, rows: np.ndarray) -> RawCells:
    cells, raw, precision, *masks = sample
    return RawCells(cells[rows], raw[:, rows], precision, *(mask[rows] for mask in masks))


def _joined(samples: Sequence[RawCells]) -> RawCells:
    cells, raws, precisions, *masks = zip(*samples, strict=True)
    precision = torch.float64 if torch.float64 in precisions else torch.float32
    joined = RawCells(np.concatenate(cells), torch.cat(raws, dim=1), precision, *map(torch.cat, masks))
    return _rows_of(joined, np.unique(joined.cells, return_index=True)[1])
