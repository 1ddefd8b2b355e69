"""How far the antenna has turned at each spoke, counted in turns from the first spoke."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import scipy

from clutterlib.errors import RecordingError
from clutterlib.sensors.sweeps.spokes import Spokes

TURN_LIMITS_S = (0.1, 65.0)
MARK_SPOKES = 128
LONGEST_STEP_DEG = 15.0  # between two spokes with none missing
SMOOTHED_SPOKES = 7


def _steps_deg(azimuth_deg: np.ndarray) -> np.ndarray:
    return (np.diff(azimuth_deg) + 180) % 360 - 180


@dataclass
class Rotation:
    """It is given the spokes in order, and marks every 128th so that any turn's can be found again."""

    turn_s: float
    sense: int  # 1 if clockwise, and −1 if not
    spoke_deg: float  # from one spoke to the next
    coarseness_deg: float  # of the stated azimuths; at least `spoke_deg`
    spokes: int = 0  # so far
    turned: float = 0.0  # at the last of them
    seen: list[range] = field(default_factory=list)  # the runs of turns that have a spoke
    _last: tuple[float, float] | None = None  # its time and azimuth
    _marks: list[tuple[float, int, float]] = field(default_factory=list)  # the most turned so far, a spoke, and its own

    @classmethod
    def of(cls, name: str, first: Spokes) -> "Rotation":
        """From a recording's first spokes. Refuses an antenna that doesn't turn one way."""
        steps, seconds = _steps_deg(first.azimuth_deg), np.diff(first.time_s)
        is_usual = np.abs(steps) < LONGEST_STEP_DEG
        if (seconds > 0).any():
            is_usual &= seconds < 50 * np.median(seconds[seconds > 0])
        steps, seconds = steps[is_usual], seconds[is_usual]
        lasting = np.add.reduceat(steps, np.arange(0, len(steps), 16)) if len(steps) else steps  # jitter cancels
        if abs(steps.sum()) < LONGEST_STEP_DEG or abs(lasting.sum()) < 0.8 * np.abs(lasting).sum():
            raise RecordingError(
                f"{name}: its antenna doesn't turn steadily one way. "
                "Give each spoke's azimuth in degrees, from an antenna that goes round."
            )
        turn_s = 360 * seconds.sum() / abs(steps.sum())
        if not TURN_LIMITS_S[0] <= turn_s <= TURN_LIMITS_S[1]:
            raise RecordingError(
                f"{name}: a turn takes {turn_s:.3g} s, and the limits are {TURN_LIMITS_S[0]:g} and "
                f"{TURN_LIMITS_S[1]:g}. Give time_s in seconds, and azimuth_deg in degrees."
            )
        spoke_deg = float(abs(steps.mean()))
        coarseness_deg = max(float(np.median(np.abs(steps[steps != 0]))), spoke_deg)
        return cls(float(turn_s), int(np.sign(steps.sum())), spoke_deg, coarseness_deg)

    def add(self, spokes: Spokes) -> None:
        time_s, azimuth_deg = self._last or (spokes.time_s[0], spokes.azimuth_deg[0])
        turned = self.turned + self._since(np.append(time_s, spokes.time_s), np.append(azimuth_deg, spokes.azimuth_deg))
        turned = turned[1:]
        most = self._marks[-1][0] if self._marks else -np.inf
        for index in range(-self.spokes % MARK_SPOKES, len(turned), MARK_SPOKES):
            most = max(most, turned[index])
            self._marks.append((most, self.spokes + index, turned[index]))
        for turn in np.unique(turned.clip(0).astype(int)).tolist():
            if not self.seen or turn > self.seen[-1].stop:
                self.seen.append(range(turn, turn + 1))
            elif turn == self.seen[-1].stop:
                self.seen[-1] = range(self.seen[-1].start, turn + 1)
        self.spokes += len(turned)
        self.turned = float(turned[-1])
        self._last = spokes.time_s[-1], spokes.azimuth_deg[-1]

    def forget_before(self, turned: float) -> int:
        """Returns the first spoke that can still be asked for."""
        del self._marks[: self._mark_before(turned)]
        del self.seen[:-1]
        return self._marks[0][1]

    def between(
        self, start: float, stop: float, read_spokes: Callable[[slice], Spokes]
    ) -> tuple[slice, Spokes, np.ndarray]:
        """The spokes from `start` to `stop` turns, and how far the antenna had turned at each. That never falls."""
        _, first, turned = self._marks[self._mark_before(start)]
        after = bisect_right(self._marks, (stop,)) + 1
        spokes = read_spokes(slice(first, self._marks[after][1] if after < len(self._marks) else self.spokes))
        turns = self._mended(turned + self._since(spokes.time_s, spokes.azimuth_deg))
        own = slice(*turns.searchsorted([start, stop]).tolist())
        return slice(first + own.start, first + own.stop), Spokes(*(column[own] for column in spokes)), turns[own]

    def _mark_before(self, turned: float) -> int:
        return max(bisect_right(self._marks, (turned,)) - 2, 0)

    def _since(self, time_s: np.ndarray, azimuth_deg: np.ndarray) -> np.ndarray:
        """Turns from the first of these spokes. Where some are missing, the time says how many whole turns passed."""
        steps = self.sense * _steps_deg(azimuth_deg) / 360
        whole = np.rint(np.diff(time_s) / self.turn_s - steps)
        is_next = np.abs(steps) * 360 <= 2 * self.coarseness_deg  # so a clock that jumps by half a turn adds none
        whole[is_next & (np.diff(time_s) < 0.8 * self.turn_s)] = 0
        return np.append(0, np.cumsum(steps + whole))

    def _mended(self, turns: np.ndarray) -> np.ndarray:
        """Without an encoder's glitches, and its steps."""
        turns = np.maximum.accumulate(scipy.ndimage.median_filter(turns, 5, mode="nearest"))
        reach = SMOOTHED_SPOKES // 2
        padded = np.pad(turns, reach, "reflect", reflect_type="odd")
        smooth = scipy.ndimage.uniform_filter1d(padded, SMOOTHED_SPOKES)[reach:-reach]
        is_unbroken = (
            padded[2 * reach :] - padded[: -2 * reach]
        ) * 360 < 3 * reach * self.spoke_deg + self.coarseness_deg
        return np.maximum.accumulate(np.where(is_unbroken, smooth, turns))
