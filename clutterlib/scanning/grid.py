"""A recording's scores, read by area from its tiles wherever those are kept."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from clutterlib.detectors.interface import Detector
from clutterlib.errors import RecordingError
from clutterlib.scanning.extent import Area, Extent, polarisations_of
from clutterlib.scanning.score import TileScores, score_slab
from clutterlib.sensors.radar.corrections.corrected import with_margin
from clutterlib.sensors.radar.corrections.survey import Survey, survey
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.unscored import Unscored


@dataclass(frozen=True)
class Patch:
    """Arrays are (cells, windows)."""

    score: np.ndarray  # float32; NaN where unscored
    power_db: np.ndarray


class Scores(Protocol):
    """All that deciding needs, so that it never holds more than an area."""

    @property
    def extent(self) -> Extent: ...

    def read(self, area: Area) -> Patch: ...


class ScoreGrid:
    """`fetch` gives each tile of `extent.cut(shape)`. Refuses a recording in which nothing was scored."""

    def __init__(self, name: str, extent: Extent, shape: tuple[int, int], fetch: Callable[[Area], TileScores]) -> None:
        self.extent, self.shape, self.fetch = extent, shape, fetch
        # Samples that were filled in, by channel.
        self.dropped, self.interference = dict.fromkeys(extent.channels, 0), dict.fromkeys(extent.channels, 0)
        counts = {channel: np.zeros((len(extent.cells), len(Unscored)), int) for channel in extent.channels}
        for area in extent.cut(shape):
            tile, (rows, _) = fetch(area), area.within(extent.whole(area.channel))
            counts[area.channel][rows] += [np.bincount(row, minlength=len(Unscored)) for row in tile.unscored]
            self.dropped[area.channel] += tile.dropped
            self.interference[area.channel] += tile.interference
        # What is left of a mostly saturated cell is clipped too, if less, and is no sample of the sea.
        self._saturated = {key: own[:, Unscored.SATURATED] > own.sum(axis=1) / 2 for key, own in counts.items()}
        self.counts = np.zeros(len(Unscored), int)  # of windows, by their `Unscored` code
        for channel, own in counts.items():
            codes = np.broadcast_to(np.arange(len(Unscored)), own.shape)
            np.add.at(self.counts, _with_saturation(codes, self._saturated[channel]), own)
        if not self.counts[Unscored.NO]:
            reasons = ", ".join(code.reason for code in Unscored if self.counts[code])
            raise RecordingError(
                f"{name}: no window can be scored ({reasons}). "
                "Give live pings, or live I/Q from an antenna that dwells on the sea for a window or longer."
            )

    def read(self, area: Area) -> Patch:
        return self.read_with_codes(area)[0]

    def read_with_codes(self, area: Area) -> tuple[Patch, np.ndarray]:
        whole = self.extent.whole(area.channel)
        tiles = ((piece, self.fetch(piece)) for piece in self.extent.cut(self.shape, over=area))
        joined = TileScores.joined(area, tiles)
        codes = _with_saturation(joined.unscored, self._saturated[area.channel][area.within(whole)[0]])
        return Patch(np.where(codes == Unscored.NO, joined.score, np.nan), joined.power_db), codes

    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """All scores, powers and `Unscored` codes, each (channels, cells, windows)."""
        read = [self.read_with_codes(self.extent.whole(channel)) for channel in self.extent.channels]
        score, power_db, codes = zip(*((patch.score, patch.power_db, codes) for patch, codes in read), strict=True)
        return np.stack(score), np.stack(power_db), np.stack(codes)


def _with_saturation(codes: np.ndarray, saturated: np.ndarray) -> np.ndarray:
    kept = np.isin(codes, (Unscored.NOT_FINITE, Unscored.MASKED))
    return np.where(saturated[:, None] & ~kept, np.uint8(Unscored.SATURATED), codes)


def score_recording(recording: Recording, detector: Detector, extent: Extent) -> tuple[ScoreGrid, Survey]:
    """The first two passes, in this process."""
    surveyed = survey(recording, polarisations_of(extent.channels), with_margin(recording, extent.pulses))
    tiles = {area: score_slab(recording, detector, surveyed, area) for area in extent.cut(extent.slab_shape)}
    return ScoreGrid(recording.name, extent, extent.slab_shape, tiles.__getitem__), surveyed
