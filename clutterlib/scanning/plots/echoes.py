"""The echoes in each ping of one channel. A run of high gates is one echo, with its sidelobes and its tail."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from clutterlib.quantiles import row_medians, row_quantiles
from clutterlib.scanning.plots.looks import Looks
from clutterlib.scanning.plots.measuring import Columns
from clutterlib.sensors.blocks import runs
from clutterlib.tracking.echo_beam import EchoBeam
from clutterlib.tracking.pairs import best_of_each

SKIRT_EXCESS = -1.5  # down to which a gate beside an echo belongs to it
BOLD_EXCESS = 6.0
PEAK_EXCESS = 2.0  # under an echo's highest, or under BOLD_EXCESS, a gate is not its peak however loud
GAP_SHARE, WIDEST_GAP = 0.25, 8  # of a run's length, and in gates, across which it takes in the next
PATCH_GATES = 8  # clutter is seldom high for longer, so each further patch of an echo adds to its strength
# Real sidelobes are far above a replica's. They reach about a pulse, or this far where the pulse is not known.
SIDELOBE_DB, SIDELOBE_PULSES, SIDELOBE_GATES = 28.0, 1.2, 64
OWN_PEAK_DB = 18.0  # over the lower gates on each side, for a peak to be an object within another's echo or sidelobes
VALLEY_DB = 16.0
NULL_DB = -3.0  # a faint plot so far under the gates around it is the noise in a null of fixed structure
TAIL_DB = 8.0  # by which the level behind an echo is over that before it
SIDE_GATES = np.arange(2, 10)
BODY_SHARE = 0.9  # of an echo's energy lies within its width


class _Runs(NamedTuple):
    """Places count gates along the pings laid end to end."""

    start: np.ndarray
    stop: np.ndarray

    def gates(self) -> tuple[np.ndarray, np.ndarray]:
        """The place of each gate in them, and its run."""
        lengths = self.stop - self.start
        run = np.arange(len(lengths)).repeat(lengths)
        return np.arange(len(run)) + (self.stop - lengths.cumsum())[run], run


def echoes_in(looks: Looks, pulse_gates: float | None, sidelobe_db: float | None) -> Columns:
    """Their columns as plots. `cell` and `look` count from the first of `looks`.

    `sidelobe_db` is how far the replica's own sidelobes lie under its peak.
    """
    margin = SIDE_GATES[-1] + 1
    score, excess, power_db, range_m = (
        np.ascontiguousarray(np.pad(array.T, ((0, 0), (margin, margin)), constant_values=np.nan))
        for array in (looks.score, looks.excess, looks.power_db, looks.peak_range_m)
    )
    gates = excess.shape[1]
    reach = round(SIDELOBE_PULSES * pulse_gates) + 1 if pulse_gates else SIDELOBE_GATES
    bold_db = np.where(excess > BOLD_EXCESS, power_db, np.float32(-np.inf))
    shadow_db = ndimage.maximum_filter1d(bold_db, 2 * reach + 1) - min(SIDELOBE_DB, sidelobe_db or np.inf)
    echoes = _high_runs(excess)
    place, echo = echoes.gates()
    peak = _peaks(place, echo, score, excess, power_db)
    is_own_peak = _is_own_peak(place, excess, power_db) & (np.abs(place - peak[echo]) > 2)
    is_own_peak[is_own_peak] = _has_valley(place[is_own_peak], peak[echo[is_own_peak]], power_db)
    inner = place[is_own_peak]
    is_kept = (power_db.take(peak) > shadow_db.take(peak)) | _is_own_peak(peak, excess, power_db)
    is_body = ~ndimage.maximum_filter1d(is_own_peak, 5)
    width = _widths(place, echo, np.where(is_body, power_db.take(place) - power_db.take(peak)[echo], np.nan))
    patches = np.bincount(echo, np.fmax(excess.take(place), 0).clip(max=BOLD_EXCESS)) / PATCH_GATES
    strongest = np.fmax.reduceat(excess.take(place), np.flatnonzero(np.diff(echo, prepend=-1)))
    strongest = strongest + np.maximum(patches - BOLD_EXCESS, 0)

    def with_inner(of_echoes: np.ndarray, of_inner: np.ndarray) -> np.ndarray:
        return np.append(of_echoes[is_kept], of_inner)

    peak = with_inner(peak, inner)
    near, far = with_inner(echoes.start, inner - 1), with_inner(echoes.stop - 1, inner + 1)
    width = with_inner(width, np.ones(len(inner)))
    before_db = row_medians(power_db.take(near[:, None] - SIDE_GATES))
    after_db = row_medians(power_db.take(far[:, None] + SIDE_GATES))
    # A seabed's tail goes on as background, and what is high just behind its front is a part of it.
    has_tail = (after_db > before_db + TAIL_DB) & (width > 2)
    far = np.minimum(far + has_tail * 2 * width, peak - peak % gates + gates - margin - 1)
    around_db = np.where(has_tail, before_db, row_medians(np.column_stack([before_db, after_db])))
    plots = {
        "look": peak // gates,
        "cell": peak % gates - float(margin),
        "near_skirt_cell": near % gates - float(margin),
        "far_skirt_cell": far % gates - float(margin),
        "width_cells": width,
        "peak_range_m": range_m.take(peak),
        "score": score.take(peak),
        "strength": EchoBeam.least_strength + with_inner(strongest, excess.take(inner)),
        "scr_db": power_db.take(peak) - around_db,
        "is_second_line": np.arange(len(peak)) >= is_kept.sum(),
    }
    is_in_null = (plots["scr_db"] < NULL_DB) & (plots["strength"] < EchoBeam.least_strength + BOLD_EXCESS)
    return {name: values[~is_in_null] for name, values in plots.items()}


def _high_runs(excess: np.ndarray) -> _Runs:
    """Those of (pings, gates) that make a plot. A long one takes in those close behind it, as its tail."""
    ping, start, stop = runs(excess > SKIRT_EXCESS)
    start, stop = start + ping * excess.shape[1], stop + ping * excess.shape[1]
    is_high = np.fmax.reduceat(excess.ravel(), start) > 0 if len(start) else np.zeros(0, bool)
    ping, start, stop = ping[is_high], start[is_high], stop[is_high]
    while len(start):
        most_gap = np.minimum(1 + GAP_SHARE * (stop - start)[:-1], WIDEST_GAP)
        is_apart = (start[1:] - stop[:-1] > most_gap) | (np.diff(ping) > 0)
        if is_apart.all():
            break
        begins = np.append(True, is_apart)
        ping, start, stop = ping[begins], start[begins], stop[np.append(is_apart, True)]
    return _Runs(start, stop)


def _peaks(
    place: np.ndarray, echo: np.ndarray, score: np.ndarray, excess: np.ndarray, power_db: np.ndarray
) -> np.ndarray:
    """The place of each echo's peak: its loudest gate that is not just fixed structure, or one beside that."""
    own = np.nan_to_num(excess.take(place), nan=-np.inf)
    least = np.minimum(own[best_of_each(echo, own)], BOLD_EXCESS) - PEAK_EXCESS
    loudest = place[best_of_each(echo, np.where(own >= least[echo], power_db.take(place), -np.inf))]
    # An echo that lies across two gates leaves less mean power in each than its tail may have.
    around = loudest[:, None] + np.array([0, -1, 1])
    is_as_loud = power_db.take(around) > power_db.take(loudest)[:, None] - 3
    return around[np.arange(len(around)), np.where(is_as_loud, score.take(around), -np.inf).argmax(axis=1)]


def _is_own_peak(place: np.ndarray, excess: np.ndarray, power_db: np.ndarray) -> np.ndarray:
    own_db = power_db.take(place)
    is_peak = (excess.take(place) > 0) & ~(power_db.take(place - 1) > own_db) & ~(power_db.take(place + 1) >= own_db)
    sides = -SIDE_GATES, SIDE_GATES
    before_db, after_db = (row_quantiles(power_db.take(place[is_peak, None] + side), 0.25) for side in sides)
    is_peak[is_peak] = own_db[is_peak] > np.fmax(before_db, after_db) + OWN_PEAK_DB
    return is_peak


def _has_valley(place: np.ndarray, main: np.ndarray, power_db: np.ndarray) -> np.ndarray:
    """Between each peak and its echo's `main` one. The speckle of one long echo has none so deep."""
    steps = np.minimum(np.arange(1, SIDE_GATES[-1] + 1), np.abs(main - place)[:, None])
    between_db = power_db.take(place[:, None] + np.sign(main - place)[:, None] * steps)
    return np.fmin.reduce(between_db, axis=1) < power_db.take(place) - VALLEY_DB


def _widths(place: np.ndarray, echo: np.ndarray, level_db: np.ndarray) -> np.ndarray:
    """How many gates hold the middle BODY_SHARE of each echo's energy."""
    energy = np.nan_to_num(10 ** (np.minimum(level_db, 0).astype(float) / 10)) + 1e-12
    rising = np.cumsum(energy / np.bincount(echo, energy)[echo])  # from each echo's index to the next
    indices = np.arange(echo.max(initial=-1) + 1)
    first, last = (place[rising.searchsorted(indices + (1 + side * BODY_SHARE) / 2)] for side in (-1, 1))
    return last - first + 1.0
