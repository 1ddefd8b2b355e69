"""The score stage: a slab of cells × time is read once, and scored in tiles. No tile needs to see another.

A `ScoreGrid` then joins a recording's slabs for the decide stage.
"""

import io
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
from scipy import ndimage

from clutterlib.detectors.interface import LONG_WINDOWS, Detector, Needs
from clutterlib.errors import RecordingError
from clutterlib.scanning.plan import Extent, windows_of
from clutterlib.sensors.area import Area
from clutterlib.sensors.interface import Unscored, cells_read
from clutterlib.sensors.kinds import sensor_of
from clutterlib.sensors.pointing import masked
from clutterlib.sensors.radar.corrections.survey import Survey, with_margin
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.tile import Tile

PEAK_COLUMNS = ("peak_range_m", "peak_azimuth_deg")


@dataclass(frozen=True)
class TileScores:
    """The scores of a tile or a slab. Arrays are (cells, windows)."""

    score: np.ndarray  # float32
    power_db: np.ndarray  # float32, in the file's own units
    unscored: np.ndarray  # uint8 codes of `Unscored`
    long_score: np.ndarray  # float32, of the 13 windows from each one on; NaN unless a long head has scored them all
    dropped: int = 0  # samples filled in
    interference: int = 0
    seconds: float = 0.0  # that the detector took
    peak_range_m: np.ndarray | None = None  # float32, from a sensor that measures peaks
    peak_azimuth_deg: np.ndarray | None = None  # from one that turns

    @classmethod
    def joined(cls, area: Area, tiles: Iterable[tuple[Area, "TileScores"]]) -> "TileScores":
        """The tiles may reach beyond `area`. Windows in none of them lie in a gap, with no score and no fault."""
        score, power_db, long_score = np.full((3, *area.shape), np.nan, np.float32)
        unscored = np.zeros(area.shape, np.uint8)
        dropped = interference = 0
        seconds = 0.0
        peaks = dict[str, np.ndarray]()
        for own, tile in tiles:
            target = (own & area).within(area)
            source = (own & area).within(own)
            score[target] = tile.score[source]
            power_db[target] = tile.power_db[source]
            unscored[target] = tile.unscored[source]
            long_score[target] = tile.long_score[source]
            dropped += tile.dropped
            interference += tile.interference
            seconds += tile.seconds
            for name in PEAK_COLUMNS:
                if (measured := getattr(tile, name)) is not None:
                    if name not in peaks:
                        peaks[name] = np.full(area.shape, np.nan, np.float32)
                    peaks[name][target] = measured[source]
        return cls(score, power_db, unscored, long_score, dropped, interference, seconds, **peaks)

    def to_bytes(self) -> bytes:
        np.savez(file := io.BytesIO(), **{name: value for name, value in vars(self).items() if value is not None})
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "TileScores":
        with np.load(io.BytesIO(content)) as held:
            return cls(**{name: value if value.ndim else value.item() for name, value in held.items()})


def pulses_read(recording: Recording, detector: Needs, area: Area) -> slice:
    """The pulses whose survey is needed to score `area`."""
    return with_margin(recording, windows_of(recording, detector).pulses_of(area.windows.start, area.windows.stop))


def score_slab(recording: Recording, detector: Detector, survey: Survey, extent: Extent, slab: Area) -> TileScores:
    read = extent.with_lookahead(slab, detector.has_long_head)
    ahead = read.windows.stop - slab.windows.stop
    tiles = read_tiles(recording, detector, survey, read, ahead, str(detector.device))
    scored = ((area, score_tile(recording.name, detector, tile, known)) for area, tile, known in tiles)
    if detector.has_long_head:
        scored = ((area, _without_broken_runs(scores)) for area, scores in scored)
    return TileScores.joined(slab, scored)


def _without_broken_runs(scores: TileScores) -> TileScores:
    """A long score stands only if all of its windows are scored."""
    if not scores.unscored.any():
        return scores
    is_broken = ndimage.maximum_filter1d(scores.unscored, LONG_WINDOWS, origin=-(LONG_WINDOWS // 2)) > 0
    return replace(scores, long_score=np.where(is_broken, np.float32(np.nan), scores.long_score))


def read_tiles(
    recording: Recording, detector: Needs, survey: Survey, slab: Area, ahead: int = 0, device: str = "cpu"
) -> Iterator[tuple[Area, Tile, TileScores]]:
    """Each tile of a slab, as `read_tile` gives it."""
    windows = windows_of(recording, detector)
    loaded, shape = sensor_of(recording).load_slab(recording, windows, slab, detector.neighbour_cells)
    return ((area, *read_tile(loaded, detector, survey, area, ahead, device)) for area in slab.cut(shape))


def read_tile(
    recording: Recording, detector: Needs, survey: Survey, area: Area, ahead: int = 0, device: str = "cpu"
) -> tuple[Tile, TileScores]:
    """The corrected tile, and all that is known of its windows before they are scored.

    The last `ahead` windows are read only for the long head. On a `device` other than the CPU, the samples may stay.
    """
    windows = windows_of(recording, detector)
    cells = cells_read(recording, area, detector.neighbour_cells)
    read = sensor_of(recording).read_tile(recording, survey, windows, area, cells, ahead, device)
    pulses = windows.pulses_of(area.windows.start, area.windows.stop)
    read.unscored[masked(recording, windows, slice(area.cells.start, area.cells.stop), pulses)] = Unscored.MASKED
    power_db = (10 * np.log10(np.maximum(read.power, np.finfo(float).tiny))).astype(np.float32)
    no_scores = np.full(area.shape, np.nan, np.float32)
    known = TileScores(no_scores, power_db, read.unscored, no_scores, read.dropped, read.interference)
    return read.tile, replace(known, peak_range_m=read.peak_range_m, peak_azimuth_deg=read.peak_azimuth_deg)


def score_tile(name: str, detector: Detector, tile: Tile, known: TileScores) -> TileScores:
    """`known` with the detector's scores. `name` is the recording's."""
    if known.unscored.all():
        return known
    started = time.perf_counter()
    try:
        score, long_score = detector.score_heads(tile)
    except RecordingError as error:
        raise RecordingError(f"{name}: {error}") from error
    has_no_score = (known.unscored == Unscored.NO) & ~np.isfinite(score)
    unscored = np.where(has_no_score, np.uint8(Unscored.NO_SCORE), known.unscored)
    return replace(known, score=score, unscored=unscored, long_score=long_score, seconds=time.perf_counter() - started)


class AreaScores(NamedTuple):
    """Arrays are (cells, windows)."""

    score: np.ndarray  # float32; NaN where unscored
    power_db: np.ndarray
    long_score: np.ndarray  # as in `TileScores`, and so are the next two
    peak_range_m: np.ndarray | None = None
    peak_azimuth_deg: np.ndarray | None = None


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
        score = np.where(codes == Unscored.NO, joined.score, np.nan)
        return AreaScores(
            score, joined.power_db, joined.long_score, joined.peak_range_m, joined.peak_azimuth_deg
        ), codes

    def arrays(self) -> tuple[np.ndarray, ...]:
        """All scores, powers, `Unscored` codes and long scores, each (channels, cells, windows)."""
        read = [self.read_with_codes(self.extent.whole(channel)) for channel in self.extent.channels]
        by_channel = ((own.score, own.power_db, codes, own.long_score) for own, codes in read)
        return tuple(map(np.stack, zip(*by_channel, strict=True)))


def _with_saturation(codes: np.ndarray, saturated: np.ndarray) -> np.ndarray:
    kept = np.isin(codes, (Unscored.NOT_FINITE, Unscored.MASKED))
    return np.where(saturated[:, None] & ~kept, np.uint8(Unscored.SATURATED), codes)
