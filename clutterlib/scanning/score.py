"""The second pass: scoring tiles of cells × time, each without sight of another."""

import io
import math
import time
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace

import numpy as np

from clutterlib.detectors.interface import Detector, Needs
from clutterlib.errors import RecordingError
from clutterlib.scanning.extent import Area, shared
from clutterlib.scanning.plan import windows_of
from clutterlib.sensors.radar.corrections.corrected import read_corrected, with_margin
from clutterlib.sensors.radar.corrections.survey import Survey
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.sonar.cutting import read_records
from clutterlib.sensors.tile import RadarTile, SonarTile, Tile
from clutterlib.sensors.unscored import Unscored, masked, record_faults, sample_faults, turning

TILE_SAMPLES = 2**19  # it changes speed and memory, never a score


@dataclass(frozen=True)
class TileScores:
    """Arrays are (cells, windows)."""

    score: np.ndarray  # float32
    power_db: np.ndarray  # float32, in the file's own units
    unscored: np.ndarray  # uint8 codes of `Unscored`
    dropped: int = 0  # samples filled in
    interference: int = 0
    seconds: float = 0.0  # that the detector took

    @classmethod
    def joined(cls, area: Area, tiles: Iterable[tuple[Area, "TileScores"]]) -> "TileScores":
        """The tiles may reach beyond `area`. Windows in none of them lie in a gap, with no score and no fault."""
        score, power_db = np.full((2, *area.shape), np.nan, np.float32)
        unscored, dropped, interference, seconds = np.zeros(area.shape, np.uint8), 0, 0, 0.0
        for own, tile in tiles:
            to, of = (own & area).within(area), (own & area).within(own)
            score[to], power_db[to], unscored[to] = tile.score[of], tile.power_db[of], tile.unscored[of]
            dropped, interference = dropped + tile.dropped, interference + tile.interference
            seconds += tile.seconds
        return cls(score, power_db, unscored, dropped, interference, seconds)

    def to_bytes(self) -> bytes:
        np.savez(file := io.BytesIO(), **vars(self))
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "TileScores":
        with np.load(io.BytesIO(content)) as held:
            values = [held[field.name] for field in fields(cls)]
        return cls(*(value if value.ndim else value.item() for value in values))


def pulses_read(recording: Recording, detector: Needs, area: Area) -> slice:
    """Those that must be read, and surveyed, to score `area`."""
    return with_margin(recording, windows_of(recording, detector).pulses_of(area.windows.start, area.windows.stop))


def _cells_read(recording: Recording, detector: Needs, area: Area) -> slice:
    cells = shared(area.widened(detector.neighbour_cells, 0).cells, range(recording.cells))
    return slice(cells.start, cells.stop)


def score_slab(recording: Recording, detector: Detector, survey: Survey, area: Area) -> TileScores:
    """Reads the file once, and corrects and scores it in tiles that stay small."""
    if detector.records:
        records = max(TILE_SAMPLES // detector.records.samples, 1)
        shape = records, max(records // len(area.cells), 1)
    else:
        wide, pulses = _cells_read(recording, detector, area), pulses_read(recording, detector, area)
        parts = {pol: recording.read_parts(pol, wide, pulses) for pol in area.channel}
        recording = recording.holding(parts, wide.start, pulses.start)
        cells = max(TILE_SAMPLES // (pulses.stop - pulses.start), detector.neighbour_cells, 1)
        shape = math.ceil(len(area.cells) / math.ceil(len(area.cells) / cells)), len(area.windows)
    return TileScores.joined(area, ((tile, score_tile(recording, detector, survey, tile)) for tile in area.cut(shape)))


def read_tile(recording: Recording, detector: Needs, survey: Survey, area: Area) -> tuple[Tile, TileScores]:
    """The corrected tile, and all that is known of its windows before they are scored."""
    windows, cells = windows_of(recording, detector), _cells_read(recording, detector, area)
    pulses = windows.pulses_of(area.windows.start, area.windows.stop)
    own = slice(area.cells.start - cells.start, area.cells.stop - cells.start)
    tile: Tile
    if records := detector.records:
        read = read_records(recording, cells, pulses)
        tile, unscored, filled = SonarTile.of_records(records, read.baseband, own), record_faults(read)[own], (0, 0)
        power = np.mean(np.abs(read.baseband[own]).astype(float) ** 2, axis=-1) * records.power_ratio
    else:
        stretches = [read_corrected(recording, survey, pol, cells, pulses) for pol in area.channel]
        tile = RadarTile(np.stack([stretch.iq for stretch in stretches]), own, recording.prf, recording.carrier)
        unscored = np.max([sample_faults(stretch, windows)[own] for stretch in stretches], axis=0)
        unscored[(unscored == Unscored.NO) & turning(recording, windows, pulses)] = Unscored.TURNING
        power = windows.cut(np.mean(np.abs(tile.iq[:, own]).astype(float) ** 2, axis=0)).mean(axis=-1)
        # Tiles overlap, so each counts only the pulses before the next one starts.
        is_last = area.windows.stop == windows.count(recording.pulses)
        counted = (own, slice(None if is_last else len(area.windows) * windows.hop))
        filled = np.sum([(one.dropped[counted].sum(), one.interference[counted].sum()) for one in stretches], axis=0)
    unscored[masked(recording, windows, slice(area.cells.start, area.cells.stop), pulses)] = Unscored.MASKED
    power_db = (10 * np.log10(np.maximum(power, np.finfo(float).tiny))).astype(np.float32)
    return tile, TileScores(np.full(area.shape, np.nan, np.float32), power_db, unscored, *map(int, filled))


def score_tile(recording: Recording, detector: Detector, survey: Survey, area: Area) -> TileScores:
    tile, known = read_tile(recording, detector, survey, area)
    if known.unscored.all():
        return known
    started = time.perf_counter()
    try:
        score = detector.score(tile)
    except RecordingError as error:
        raise RecordingError(f"{recording.name}: {error}") from error
    known.unscored[(known.unscored == Unscored.NO) & ~np.isfinite(score)] = Unscored.NO_SCORE
    return replace(known, score=score, seconds=time.perf_counter() - started)
