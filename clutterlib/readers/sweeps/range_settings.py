"""One axis of range for a recording in which the operator changed the radar's range."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from clutterlib.errors import TooLargeError
from clutterlib.sensors.recording import MAX_CELLS


class RangeSetting(NamedTuple):
    first_m: float
    step_m: float
    cells: int

    @property
    def range_m(self) -> np.ndarray:
        return self.first_m + self.step_m * np.arange(self.cells)

    @property
    def last_m(self) -> float:
        return self.first_m + self.step_m * (self.cells - 1)

    def resampled(self, video: np.ndarray, range_m: np.ndarray) -> np.ndarray:
        """Its (spokes, cells) at the nearest cell to each range, as float32, with NaN out of its reach."""
        nearest = np.rint((range_m - self.first_m) / self.step_m).astype(int)
        values = video.take(nearest, axis=1, mode="clip").astype(np.float32)
        values[:, (nearest < 0) | (nearest >= self.cells)] = np.nan
        return values


def common_setting(name: str, spokes: Mapping[RangeSetting, int], notes: list[str]) -> RangeSetting:
    """The cells of the setting that has the most spokes, carried on as near and as far as any other reaches."""
    usual = max(spokes, key=spokes.__getitem__)
    nearer = round((usual.first_m - min(own.first_m for own in spokes)) / usual.step_m)
    cells = nearer + round((max(own.last_m for own in spokes) - usual.first_m) / usual.step_m) + 1
    if cells > MAX_CELLS:
        raise TooLargeError(
            f"{name}: its ranges need {cells:,} cells of {usual.step_m:.3g} m, and the limit is {MAX_CELLS:,}. "
            "If the radar's range was changed, split the recording there."
        )
    if others := sum(spokes.values()) - spokes[usual]:
        notes.append(f"The radar's range changes: {others:,} spokes are resampled to cells of {usual.step_m:.3g} m.")
    return RangeSetting(usual.first_m - nearer * usual.step_m, usual.step_m, cells)
