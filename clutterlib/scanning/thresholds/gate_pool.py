"""The clutter of a sonar's range gates. They have been equalised, so one pool serves them all."""

from functools import cached_property, lru_cache
from typing import Self

import numpy as np
from scipy import ndimage

from clutterlib.quantiles import row_quantiles
from clutterlib.scanning.score import AreaScores
from clutterlib.scanning.thresholds.false_alarm_control import Threshold
from clutterlib.scanning.thresholds.pool import Pool, Tail
from clutterlib.sensors.interface import Sensor
from clutterlib.sensors.tile import Windows
from clutterlib.tracking.echo_beam import ECHO_PLOT_SHARE

MODEL_SCORES = 1000  # of the model's own clutter are added, so that a small pool has a tail
# In the model's clutter a score of s has the chance exp(−s). Clutter may be wider than that. But if it is much
# narrower it is fixed structure, whose slightest drift would then be detected.
LEAST_WIDTH = 0.6
LEAST_PLOT_WIDTH = 0.85  # as one noisy gate among steady ones would make a contact
OBJECT_CHANCE = 0.02  # that clutter reaches the level of an object anywhere in the pool
HIGH_SHARE = 0.05
OBJECT_REACH = (5, 5)  # the gates and pings about an object, in which it may lie under that level
FEWEST_STANDING_PINGS = 8
TRAIL_REACH, TRAIL_SCORE = (5, 15), 4.6  # the mean over those pings of the highest of those gates; clutter's is 2.3
FEWEST_TRAIL_GATES = 64  # among fewer, clutter's own lasting glints would leave too mild a pool
PERSISTING_REACH = (5, 3)  # the gates about a high score, and the pings after it
LEAST_PERSISTENCE = 0.03


class GatePool(Pool):
    """`clutter` is (gates, pings), and NaN where there is none."""

    def __init__(self, clutter: np.ndarray, model: Pool) -> None:
        self.clutter = clutter
        own = int(np.isfinite(clutter).sum())
        self.rests_on_model = own < MODEL_SCORES
        pings = clutter.shape[1]
        rows = np.pad(_spread_sample(model), (0, -MODEL_SCORES % pings), constant_values=np.nan).reshape(-1, pings)
        super().__init__(np.vstack([clutter, rows]), overlap=1.0)

    @classmethod
    def of_scan(cls, given: AreaScores, sensor: Sensor, windows: Windows, model: Pool) -> Self:
        """Objects are left out: those that stand, that leave a trail, or that clutter is unlikely to match."""
        scores = given.score
        high = model.threshold(HIGH_SHARE).value
        is_standing = (row_quantiles(scores, 0.5) > high)[:, None] & (scores.shape[1] >= FEWEST_STANDING_PINGS)
        rest = np.where(ndimage.maximum_filter1d(is_standing, OBJECT_REACH[0], axis=0), np.nan, scores)
        rest[_trails(rest)] = np.nan
        clutter = np.where(_objects(rest, high, _object_level(rest, 1.0)), np.nan, rest)
        if (width := _width(clutter)) > 1:
            clutter = np.where(_objects(rest, high, _object_level(rest, width)), np.nan, rest)
        return cls(clutter, model)

    @classmethod
    def of_reference(cls, scores: np.ndarray, model: Pool) -> Self:
        """The user says that it is clutter, so only what is far beyond the rest is left out."""
        if scores.shape[1] == 1:  # it had no other half to be scored against
            return cls(scores * np.nan, model)
        level = _object_level(scores, 2 * _width(scores))
        return cls(np.where(_objects(scores, model.threshold(HIGH_SHARE).value, level), np.nan, scores), model)

    def threshold(self, pfa: float, length: int = 1) -> Threshold:
        own = super().threshold(pfa, length)
        return own._replace(value=max(own.value, -LEAST_WIDTH * np.log(pfa) / length))

    def tail(self, share: float, length: int) -> Tail:
        level, scale, shape = super().tail(share, length)
        return Tail(max(level, -LEAST_PLOT_WIDTH * np.log(share)), max(scale, LEAST_PLOT_WIDTH), shape)

    def pool_for(self, cell: int) -> Self:
        return self

    @cached_property
    def persistence(self) -> float:
        """The chance that a plot of clutter is soon followed by another at about its range, beyond coincidence."""
        is_high = self.clutter > self.tail(ECHO_PLOT_SHARE, 1).level
        gates, pings = PERSISTING_REACH
        is_near = ndimage.maximum_filter1d(is_high, gates, axis=0)
        is_followed = np.zeros_like(is_high)
        for later in range(1, pings + 1):
            is_followed[:, :-later] |= is_near[:, later:]
        followed = ((is_high & is_followed).sum() + 1) / (is_high[:, :-1].sum() + 2)
        by_chance = 1 - (1 - ECHO_PLOT_SHARE) ** (gates * pings)
        return float(max((followed - by_chance) / (1 - by_chance), LEAST_PERSISTENCE))


@lru_cache(maxsize=4)
def _spread_sample(model: Pool) -> np.ndarray:
    """Evenly spaced quantiles of the model's clutter, in no order."""
    shares = (np.arange(MODEL_SCORES) + 0.5) / MODEL_SCORES
    return np.random.default_rng(0).permutation(np.nanquantile(model.series, shares)).astype(np.float32)


def _trails(scores: np.ndarray) -> np.ndarray:
    """Where a faint object keeps near one range for many pings. No one score of it is beyond clutter."""
    gates, pings = TRAIL_REACH
    if scores.shape[1] < pings or len(scores) < FEWEST_TRAIL_GATES:
        return np.zeros(scores.shape, bool)
    highest = ndimage.maximum_filter1d(np.fmax(scores, 0).clip(max=2 * TRAIL_SCORE), gates, axis=0)
    if not (is_trail := ndimage.uniform_filter1d(highest, pings, mode="constant") > TRAIL_SCORE).any():
        return is_trail
    return ndimage.maximum_filter(is_trail, TRAIL_REACH)


def _width(scores: np.ndarray) -> float:
    """The scale of their tail, and at least that of the model's."""
    known = scores[np.isfinite(scores)]
    if len(known) < MODEL_SCORES:
        return 1.0
    lower, upper = np.quantile(known, [0.9, 0.99])
    return max(float(upper - lower) / np.log(10), 1.0)


def _object_level(scores: np.ndarray, width: float) -> float:
    return width * np.log(max(np.isfinite(scores).sum(), MODEL_SCORES) / OBJECT_CHANCE)


def _objects(scores: np.ndarray, high: float, level: float) -> np.ndarray:
    """The patches of scores over `high` that reach `level`, and the windows about them."""
    if not (is_object := scores > level).any():
        return is_object
    patches, count = ndimage.label(scores > high, np.ones((3, 3)))
    holds_object = np.bincount(patches[is_object], minlength=count + 1) > 0
    return ndimage.maximum_filter(holds_object[patches], OBJECT_REACH)
