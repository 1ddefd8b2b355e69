"""How a contact moves along the beam, from its walk in range and its Doppler together.

The walk is coarse but has no ambiguity. Doppler is fine but aliases, so the walk says which alias it is.
"""

from typing import NamedTuple

import numpy as np

from clutterlib.tracking.beam import Beam, wrapped

FIXED, FLOATING, MOVING = "fixed", "floating", "moving"
LOCAL_PLOTS = 13  # that a point of a track is fitted to
STILL_HZ = 1.5  # a fixed echo's line keeps this near to zero
LEAST_MOVE_M = 3.0  # a float's sway takes it no farther
LEAST_SPEED_MPS = 0.15
FASTEST_SWAY_MPS = 1.5
LEAST_WALK_CELLS = 1.5
AGREEMENT_MPS = 0.25  # between the Doppler and the walk, beyond the walk's own error
SEEN_BEYOND_CELLS = 3.0
STRAY_MPS = 2.0  # a Doppler this far from the walk is another echo's
FINEST_CELL_M = 1.0  # that a recording with no range axis is believed to have


class Line(NamedTuple):
    """A straight path through plots."""

    clock_s: float  # their mean time
    cell: float  # at that time
    slope: float  # cells a second
    slope_error: float


class Kinematics(NamedTuple):
    """Arrays have a value for each plot. NaN stands for a rate that isn't known."""

    motion: str | None
    cell: np.ndarray  # smoothed
    cells_a_second: np.ndarray
    rate_mps: np.ndarray
    mean_rate_mps: float


def fit_line(plots: np.ndarray, beam: Beam) -> Line:
    weights = 1 / beam.variance(plots)
    clock_s, cell, slope, information = _weighted_lines(plots["clock_s"], plots["cell"], weights, beam)
    residuals = plots["cell"] - cell - slope * (plots["clock_s"] - clock_s)
    # Looks overlap, so the errors of neighbours are alike.
    scatter = 2 * max(np.mean(weights * residuals**2), 1)
    return Line(float(clock_s), float(cell), float(slope), float(np.sqrt(scatter / information)))


def _weighted_lines(clock_s: np.ndarray, cell: np.ndarray, weights: np.ndarray, beam: Beam) -> tuple[np.ndarray, ...]:
    """Along the last axis: the mean time, the cell at that time, the slope, and the inverse of the slope's variance."""
    mean_s, mean_cell = (np.average(values, -1, weights) for values in (clock_s, cell))
    offset_s = clock_s - mean_s[..., None]
    information = (weights * offset_s**2).sum(-1) + (beam.look_s / (3 * beam.motion.speed)) ** 2
    return mean_s, mean_cell, (weights * offset_s * (cell - mean_cell[..., None])).sum(-1) / information, information


def kinematics(plots: np.ndarray, beam: Beam, *, is_seabed: bool = False) -> Kinematics:
    cell, walk = _smoothed(plots, beam)
    still = np.zeros(len(plots))
    if is_seabed:
        return Kinematics(FIXED, cell, still, still, 0.0)
    if len(plots) == 1 and beam.has_peaks:
        return Kinematics(None, cell, still, still + np.nan, np.nan)
    line = fit_line(plots, beam)
    duration_s = np.ptp(plots["clock_s"]) + beam.look_s
    slack_cells = np.median(plots["width_cells"] - 1) / 2  # a long object's middle wanders as its parts fade
    walks = abs(line.slope) > max((LEAST_WALK_CELLS + slack_cells) / duration_s, 3 * line.slope_error)
    walks |= np.ptp(cell) > 3 * LEAST_WALK_CELLS + 2 * slack_cells  # out and back
    doppler_mps = _unaliased(plots, beam, walk, line, (0.5 + slack_cells) / duration_s, walks)
    known_mps = walk * beam.cell_m if beam.cell_m and beam.knows_time else np.full(len(plots), np.nan)
    if doppler_mps is None:
        moves = walks
    else:
        is_clear = np.isfinite(doppler_mps)
        moves = _doppler_moves(doppler_mps, beam, line, duration_s)
        moves |= walks and np.mean(np.abs(doppler_mps[is_clear])) > 3 * LEAST_SPEED_MPS
        known_mps = np.interp(plots["clock_s"], plots["clock_s"][is_clear], doppler_mps[is_clear])
    if not moves:
        middle = np.median(plots["cell"]) if beam.has_peaks else line.cell  # so that it agrees with their range
        return Kinematics(_standing_kind(plots, beam), still + middle, still, still, 0.0)
    # Each plot stands for the time up to its neighbours, so that a fade doesn't bias the mean.
    time_s = np.gradient(plots["clock_s"]) if len(plots) > 1 else None
    return Kinematics(MOVING, cell, walk, known_mps, float(np.average(known_mps, weights=time_s)))


def _doppler_moves(doppler_mps: np.ndarray, beam: Beam, line: Line, duration_s: float) -> bool:
    """Whether the Doppler is more than a float's sway. The sea may hide one half of that, so the walk has a say."""
    clear_mps = doppler_mps[np.isfinite(doppler_mps)]
    mean_mps = np.mean(clear_mps)
    hidden_share = 1 - len(clear_mps) / len(doppler_mps)
    sway_mps = max(3 * np.std(clear_mps) / np.sqrt(len(clear_mps)), hidden_share * FASTEST_SWAY_MPS)
    if beam.cell_m and abs(mean_mps) < FASTEST_SWAY_MPS and len(beam.cells) > 2:
        expected_slope = mean_mps / beam.cell_m
        if abs(expected_slope) * duration_s > 1 and line.slope / expected_slope < 0.3:
            return False
    return bool(abs(mean_mps) > max(LEAST_SPEED_MPS, LEAST_MOVE_M / duration_s, sway_mps))


def _smoothed(plots: np.ndarray, beam: Beam) -> tuple[np.ndarray, np.ndarray]:
    """The cell and its rate at each plot, from a line through the plots around it. Stray plots count for less."""
    count = min(LOCAL_PLOTS, len(plots))
    around = np.clip(np.arange(len(plots)) - count // 2, 0, len(plots) - count)[:, None] + np.arange(count)
    variance = beam.variance(plots)
    cell = plots["cell"].astype(float)
    smooth = cell
    for _ in range(2):
        weights = 1 / (variance + (cell - smooth) ** 2)
        mean_s, mean_cell, slope, _ = _weighted_lines(plots["clock_s"][around], cell[around], weights[around], beam)
        smooth = mean_cell + slope * (plots["clock_s"] - mean_s)
    return smooth, slope


def _unaliased(
    plots: np.ndarray, beam: Beam, walk: np.ndarray, line: Line, slack_cells_a_second: float, walks: bool
) -> np.ndarray | None:
    """Each plot's range rate by its Doppler, or NaN. None if the Doppler is unclear, or the walk contradicts it."""
    hz = beam.clear_doppler_hz(plots)
    is_clear = np.isfinite(hz)
    if not beam.hz_per_mps or is_clear.mean() < 1 / 3:
        return None
    aliased_mps = -hz / beam.hz_per_mps
    period_mps = beam.prf / beam.hz_per_mps
    if not beam.cell_m:
        middle_mps = np.median(aliased_mps[is_clear])
        if walks and not (beam.knows_carrier and middle_mps / line.slope >= FINEST_CELL_M):
            return None
        fits = np.abs(aliased_mps - middle_mps) < STRAY_MPS
        return np.where(fits, aliased_mps, np.nan) if fits.sum() > is_clear.sum() / 2 else None
    walk_mps = walk * beam.cell_m
    error_mps = line.slope_error * abs(beam.cell_m)
    error_mps += _held_back_mps(plots, beam, abs(np.median(aliased_mps[is_clear]))) / 3
    for sign in (1, -1):  # some receivers swap I and Q
        excess_mps = wrapped(sign * aliased_mps - walk_mps, period_mps)
        fits = np.abs(excess_mps) < STRAY_MPS + 3 * error_mps
        allowed_mps = AGREEMENT_MPS + 3 * error_mps + slack_cells_a_second * abs(beam.cell_m)
        if fits.sum() > is_clear.sum() / 2 and abs(np.mean(excess_mps[fits])) < allowed_mps:
            return np.where(fits, walk_mps + excess_mps, np.nan)
    return None


def _held_back_mps(plots: np.ndarray, beam: Beam, speed_mps: float) -> float:
    """How much of its speed the walk may lack, as an object just beyond the first or last cell shows in that cell."""
    at_edge = plots[beam.is_at_edge(plots)]
    edges = len(np.unique(at_edge["cell"] > (beam.cells[0] + beam.cells[-1]) / 2))
    unseen_m = edges * SEEN_BEYOND_CELLS / beam.cells_a_metre
    return float(min(len(at_edge) / len(plots) * speed_mps, unseen_m / (np.ptp(plots["clock_s"]) + beam.look_s)))


def _standing_kind(plots: np.ndarray, beam: Beam) -> str | None:
    """Only Doppler tells a float from land. On the seabed nothing bobs."""
    if not beam.is_on_sea:
        return FIXED
    measured = plots[np.isfinite(plots["doppler_hz"])]
    if not len(measured):
        return None
    is_still = np.abs(measured["doppler_hz"]) + measured["doppler_spread_hz"] < STILL_HZ
    lines = np.isfinite(measured["doppler_spread_hz"]).sum()
    return FIXED if is_still.sum() > lines / 2 and is_still.mean() > 0.1 else FLOATING
