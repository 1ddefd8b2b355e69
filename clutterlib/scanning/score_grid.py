"""A recording's scores, read by area from its slabs wherever those are kept."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from clutterlib.errors import RecordingError
from clutterlib.scanning.plan import Extent
from clutterlib.scanning.score import TileScores
from clutterlib.sensors.area import Area
from clutterlib.sensors.interface import Unscored
from clutterlib.sensors.recording import Recording


class AreaScores(NamedTuple):
    """Arrays are (cells, windows)."""

    score: np.ndarray  # float32; NaN where unscored
    power_db: np.ndarray


class Scores(Protocol):
    """All that deciding needs of a recording, so that it never holds more than an area."""

    name: str
    extent: Extent
    range_m: np.ndarray  # of each cell that has been read; NaN where it is not known

    def read(self, area: Area) -> AreaScores: ...


class ScoreGrid:
    """`fetch` gives the scores of each of the extent's slabs. Refuses a recording in which nothing was scored."""

    def __init__(self, recording: Recording, extent: Extent, fetch: Callable[[Area], TileScores]) -> None:
        self.name = recording.name
        self.extent = extent
        self.range_m = np.full(recording.cells, np.nan) if recording.range_m is None else recording.range_m
        self._fetch = fetch
        self._slab_shape = extent.slab_shape
        self.dropped = dict.fromkeys(extent.channels, 0)  # samples that were filled in
        self.interference = dict.fromkeys(extent.channels, 0)
        counts = {channel: np.zeros((len(extent.cells), len(Unscored)), int) for channel in extent.channels}
        for area in extent.slabs():
            slab = fetch(area)
            rows, _ = area.within(extent.whole(area.channel))
            counts[area.channel][rows] += [np.bincount(row, minlength=len(Unscored)) for row in slab.unscored]
            self.dropped[area.channel] += slab.dropped
            self.interference[area.channel] += slab.interference
        # What is left of a mostly saturated cell is clipped too, if less, and is no sample of the sea.
        self._saturated = {key: own[:, Unscored.SATURATED] > own.sum(axis=1) / 2 for key, own in counts.items()}
        self.counts = np.zeros(len(Unscored), int)  # of windows, by their `Unscored` code
        for channel, own in counts.items():
            codes = np.broadcast_to(np.arange(len(Unscored)), own.shape)
            np.add.at(self.counts, _with_saturation(codes, self._saturated[channel]), own)
        if not self.counts[Unscored.NO]:
            reasons = ", ".join(code.reason for code in Unscored if self.counts[code])
            raise RecordingError(
                f"{self.name}: no window can be scored ({reasons}). "
                "Give live pings, or live I/Q from an antenna that dwells on the sea for a window or longer."
            )

    def read(self, area: Area) -> AreaScores:
        return self.read_with_codes(area)[0]

    def read_with_codes(self, area: Area) -> tuple[AreaScores, np.ndarray]:
        """The area's scores, and the `Unscored` code of each window."""
        slabs = ((slab, self._fetch(slab)) for slab in self.extent.cut(self._slab_shape, over=area))
        joined = TileScores.joined(area, slabs)
        rows, _ = area.within(self.extent.whole(area.channel))
        codes = _with_saturation(joined.unscored, self._saturated[area.channel][rows])
        return AreaScores(np.where(codes == Unscored.NO, joined.score, np.nan), joined.power_db), codes

    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """All scores, powers and `Unscored` codes, each (channels, cells, windows)."""
        read = [self.read_with_codes(self.extent.whole(channel)) for channel in self.extent.channels]
        score, power_db, codes = zip(*((*scores, codes) for scores, codes in read), strict=True)
        return np.stack(score), np.stack(power_db), np.stack(codes)


def _with_saturation(codes: np.ndarray, saturated: np.ndarray) -> np.ndarray:
    kept = np.isin(codes, (Unscored.NOT_FINITE, Unscored.MASKED))
    return np.where(saturated[:, None] & ~kept, np.uint8(Unscored.SATURATED), codes)
