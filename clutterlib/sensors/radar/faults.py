"""Which of a radar's windows can't be trusted, and why."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from clutterlib.sensors.interface import MOST_CLIPPED, MOST_FILLED, Unscored
from clutterlib.sensors.radar import window_statistics
from clutterlib.sensors.radar.corrections.correcting import Stretch
from clutterlib.sensors.radar.corrections.tensors import any_set, as_complex
from clutterlib.sensors.radar.window_statistics import FEWEST_CLIPPED_COUNTS, Extremes, share_set
from clutterlib.sensors.tile import Windows

FLICKER_COUNTS = 2  # from a window's least value to its greatest
FLICKER_POWER = 0.1  # of the quieter cells'. Where they span as few counts, it is the converter that is coarse
PHASE_LAG_S = 0.032
LEAST_STEADINESS = 0.45  # of a clipped window's phase, for it to be scored


class WindowCheck(NamedTuple):
    """Arrays are (cells, windows)."""

    unscored: np.ndarray  # uint8 codes of `Unscored`
    power: np.ndarray  # of the corrected samples


@torch.inference_mode()
def check_windows(stretch: Stretch, windows: Windows) -> WindowCheck:
    echo_rms, quiet_rms, count = window_statistics.largest(stretch.levels, windows)
    lost = _lost_samples(stretch)
    extremes = window_statistics.extremes(stretch.raw, lost, windows)
    span = extremes.span.max(axis=0)
    at_rails = extremes.share_at_either.mean(axis=0) * (span >= FEWEST_CLIPPED_COUNTS * count)
    clipped = at_rails > MOST_CLIPPED
    if clipped.any():
        clipped[clipped] = ~_holds_clipped_target(stretch, lost, extremes, clipped, windows)

    steady, moving = window_statistics.steady_and_moving_power(stretch.echo, windows)
    flickers = (span < (FLICKER_COUNTS + 0.5) * count) & (moving < FLICKER_POWER * quiet_rms**2)
    # A dead receiver may also flicker about a DC of its own, which would pass for a steady target.
    flickers |= (moving < np.where(steady > 10 * moving, 1e-2, 1e-6) * echo_rms**2) & (at_rails <= MOST_CLIPPED)

    stuck = share_set(stretch.stuck, windows) > 0
    too_many_filled = share_set(stretch.dropped | stretch.interference, windows) > MOST_FILLED
    causes = {
        Unscored.NOT_FINITE: (share_set(stretch.not_finite, windows) > 0) & (stuck | too_many_filled),
        Unscored.SATURATED: clipped | (stuck & ~flickers & (at_rails > 0.05)),
        Unscored.DEAD: stuck | flickers,
        Unscored.DROPPED: too_many_filled,
    }
    return WindowCheck(np.select(list(causes.values()), list(causes)).astype(np.uint8), steady + moving)


def _lost_samples(stretch: Stretch) -> Tensor:
    """The dropped ones, and the stuck ones in which neither I nor Q moves: (cells, pulses)."""
    if not any_set(stretch.stuck):
        return stretch.dropped
    in_phase_moves, quadrature_moves = stretch.raw.diff(prepend=stretch.raw[..., :1]).bool()
    return stretch.dropped | (stretch.stuck & ~(in_phase_moves | quadrature_moves))


def _holds_clipped_target(
    stretch: Stretch, lost: Tensor, extremes: Extremes, clipped: np.ndarray, windows: Windows
) -> np.ndarray:
    """For each `clipped` window, whether it never fades from the rails, or its phase is steadier than a sea's."""
    rows, columns = torch.from_numpy(np.array(clipped.nonzero())).to(lost.device)

    def cut(samples: Tensor) -> Tensor:
        return samples.unfold(-1, windows.length, windows.hop)[..., rows, columns, :].cpu()

    raw = cut(stretch.raw).numpy()
    at_extremes = (raw == extremes.top[:, clipped, None]) | (raw == extremes.bottom[:, clipped, None])
    never_fades = (at_extremes.any(axis=0) | cut(lost).numpy()).all(axis=-1)
    return np.asarray(never_fades | (phase_steadiness(as_complex(cut(stretch.echo)), windows.prf) >= LEAST_STEADINESS))


def phase_steadiness(iq: np.ndarray, prf: float) -> np.ndarray:
    """From 0 to 1, how well the phase of `iq`, (windows, pulses), follows that of one accelerating body.

    Clipping takes the amplitude's fades away, but leaves the phase: a sea's wanders, and a target's doesn't.
    """
    lag = max(min(round(PHASE_LAG_S * prf), iq.shape[1] // 4), 1)
    advance = iq[:, lag:].astype(complex) * iq[:, :-lag].conj()
    bend = advance[:, lag:] * advance[:, :-lag].conj()
    return np.asarray(np.abs(bend.sum(axis=1)) / np.maximum(np.abs(bend).sum(axis=1), np.finfo(float).tiny))
