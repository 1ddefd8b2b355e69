"""Which of a radar's windows can't be trusted, and why."""

import numpy as np

from clutterlib.sensors.interface import MOST_CLIPPED, MOST_FILLED, Unscored
from clutterlib.sensors.radar.corrections.survey import FEWEST_CLIPPED_COUNTS, Stretch
from clutterlib.sensors.tile import Windows

FLICKER_COUNTS = 2  # from a window's least value to its greatest
FLICKER_POWER = 0.1  # of the quieter cells'. Where they span as few counts, it is the converter that is coarse
PHASE_LAG_S = 0.032
LEAST_STEADINESS = 0.45  # of a clipped window's phase, for it to be scored


def sample_faults(stretch: Stretch, windows: Windows) -> np.ndarray:
    """An `Unscored` code for each window of `stretch`, uint8 (cells, windows)."""
    raw = stretch.raw
    parts = windows.cut(np.stack([raw.real, raw.imag]))  # (2, cells, windows, pulses)
    top = parts.max(axis=-1, keepdims=True)
    bottom = parts.min(axis=-1, keepdims=True)
    span = (top - bottom).max(axis=(0, -1))
    count = windows.cut(stretch.count).max(axis=-1)
    # Clipped values pile up at a window's extremes, so the converter's limits need not be known.
    repeats = np.diff(raw, prepend=raw[:, :1]) == 0
    lost = windows.cut(stretch.dropped | (stretch.stuck & repeats))
    at_extremes = (parts == top) | (parts == bottom)
    at_rails = np.mean(at_extremes & (top > bottom) & ~lost, axis=(0, -1))
    at_rails[span < FEWEST_CLIPPED_COUNTS * count] = 0
    # A clipped target is scored. Either it never fades from the rails, or its phase is steadier than a sea's.
    clipped = at_rails > MOST_CLIPPED
    clipped[clipped] = ~(at_extremes[:, clipped].any(axis=0) | lost[clipped]).all(axis=-1)
    clipped[clipped] = phase_steadiness(windows.cut(stretch.iq)[clipped], windows.prf) < LEAST_STEADINESS

    steady = np.abs(windows.cut(stretch.iq.astype(complex)).mean(axis=-1)) ** 2
    moving = windows.cut(np.abs(stretch.iq).astype(float) ** 2).mean(axis=-1) - steady
    typical, quiet = (windows.cut(rms).max(axis=-1) ** 2 for rms in (stretch.echo_rms, stretch.quiet_rms))
    flickers = (span < (FLICKER_COUNTS + 0.5) * count) & (moving < FLICKER_POWER * quiet)
    # A dead receiver may also flicker about a DC of its own, which would pass for a steady target.
    flickers |= (moving < np.where(steady > 10 * moving, 1e-2, 1e-6) * typical) & (at_rails <= MOST_CLIPPED)

    stuck = windows.cut(stretch.stuck).any(axis=-1)
    too_many_filled = windows.cut(stretch.dropped | stretch.interference).mean(axis=-1) > MOST_FILLED
    causes = {
        Unscored.NOT_FINITE: windows.cut(stretch.not_finite).any(axis=-1) & (stuck | too_many_filled),
        Unscored.SATURATED: clipped | (stuck & ~flickers & (at_rails > 0.05)),
        Unscored.DEAD: stuck | flickers,
        Unscored.DROPPED: too_many_filled,
    }
    return np.select(list(causes.values()), list(causes)).astype(np.uint8)


def phase_steadiness(iq: np.ndarray, prf: float) -> np.ndarray:
    """From 0 to 1, how well the phase of `iq`, (windows, pulses), follows that of one accelerating body.

    Clipping takes the amplitude's fades away, but leaves the phase: a sea's wanders, and a target's doesn't.
    """
    lag = max(min(round(PHASE_LAG_S * prf), iq.shape[1] // 4), 1)
    advance = iq[:, lag:].astype(complex) * iq[:, :-lag].conj()
    bend = advance[:, lag:] * advance[:, :-lag].conj()
    return np.asarray(np.abs(bend.sum(axis=1)) / np.maximum(np.abs(bend).sum(axis=1), np.finfo(float).tiny))
