"""The second pass: scoring tiles of cells × time, each without sight of another."""

import io
import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields

import numpy as np

from clutterlib.detection.extent import Area, Channel, Extent, polarisations_of, shared
from clutterlib.detection.settings import Settings
from clutterlib.detection.unscored import Unscored, masked, sample_faults, turning
from clutterlib.detectors.interface import Detector, Needs, Tile
from clutterlib.errors import RecordingError, UsageError
from clutterlib.recordings.corrected import Stretch, read_corrected, with_margin
from clutterlib.recordings.recording import Recording
from clutterlib.recordings.survey import Survey

TILE_SAMPLES = 2**19  # it changes speed and memory, never a score
LONGEST_DAYS = 7
MOST_WINDOWS_IN_MEMORY = 20_000_000
_ROUNDING = 1e-9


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
        """The tiles cover `area`, and may reach beyond it."""
        score, power_db = np.empty((2, *area.shape), np.float32)
        unscored, dropped, interference, seconds = np.empty(area.shape, np.uint8), 0, 0, 0.0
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


def choose_extent(recording: Recording, detector: Needs, settings: Settings) -> Extent:
    """What to score: the polarisations, cells and time asked for, or all. Refuses a recording that has none."""
    if (days := recording.duration_s / 86_400) > LONGEST_DAYS:
        raise RecordingError(
            f"{recording.name}: too long, at {days:,.0f} days where the limit is {LONGEST_DAYS}. Split it."
        )
    windows = detector.window.at(recording.prf)
    channels, cells = _channels(recording, detector, settings.pols), range(recording.cells)[slice(*settings.cells)]
    start_s, end_s = settings.time_s
    last_pulse = min(math.inf if end_s is None else end_s * recording.prf + _ROUNDING, recording.pulses)
    first = math.ceil((start_s or 0) / windows.hop_s - _ROUNDING)
    span = shared(range(first, windows.count(int(last_pulse))), range(windows.count(recording.pulses)))
    if not cells:
        raise UsageError(f"{recording.name}: it has none of --cells, only 0:{recording.cells}. Choose among those.")
    if not span:
        raise UsageError(
            f"{recording.name}: no window lies within --time, as it lasts {recording.duration_s:g} s and a window "
            f"{windows.length_s:g} s. Choose another time."
        )
    return Extent(tuple(channels), windows, cells, span)


def in_memory(name: str, extent: Extent) -> Extent:
    """For a caller that holds all of a recording's scores."""
    if extent.size > MOST_WINDOWS_IN_MEMORY:
        raise RecordingError(
            f"{name}: it has {extent.size:,} windows, and the limit is {MOST_WINDOWS_IN_MEMORY:,} where scores are "
            "held in memory. Split the file; only `clutter scan` takes it whole."
        )
    return extent


def whole_extent(recording: Recording, detector: Needs, channels: Sequence[Channel]) -> Extent:
    windows = detector.window.at(recording.prf)
    return Extent(tuple(channels), windows, range(recording.cells), range(windows.count(recording.pulses)))


def _channels(recording: Recording, detector: Needs, pols: Sequence[str]) -> list[Channel]:
    length = detector.window.at(recording.prf).length
    if recording.pulses < length:
        swapped = " If its axes are swapped, transpose it." if recording.cells >= length else ""
        raise RecordingError(
            f"{recording.name}: too few pulses, {recording.pulses:,}, for one window of "
            f"{detector.window.length_s:g} s. Give a recording of {length:,} pulses or more.{swapped}"
        )
    if recording.cells < detector.fewest_cells:
        raise RecordingError(
            f"{recording.name}: this detector compares a cell with its neighbours, so it needs "
            f"{detector.fewest_cells} cells and the recording has {recording.cells}. Choose another detector."
        )
    channels: list[Channel]
    if detector.polarisations:
        channels = [detector.polarisations]
    elif pols and recording.polarisations != (None,):
        channels = [(pol,) for pol in dict.fromkeys(pols)]
    else:
        channels = [(pol,) for pol in recording.polarisations]
    for pol in polarisations_of(channels):
        if pol not in recording.polarisations:
            raise recording.lacks(pol)
    return channels


def pulses_read(recording: Recording, detector: Needs, area: Area) -> slice:
    """Those that must be read, and surveyed, to score `area`."""
    return with_margin(recording, detector.window.at(recording.prf).pulses_of(area.windows.start, area.windows.stop))


def _cells_read(recording: Recording, detector: Needs, area: Area) -> slice:
    cells = shared(area.widened(detector.neighbour_cells, 0).cells, range(recording.cells))
    return slice(cells.start, cells.stop)


def score_slab(recording: Recording, detector: Detector, survey: Survey, area: Area) -> TileScores:
    """Reads the file once, and corrects and scores it in tiles that stay small."""
    wide, pulses = _cells_read(recording, detector, area), pulses_read(recording, detector, area)
    parts = {pol: recording.read_parts(pol, wide, pulses) for pol in area.channel}
    held = recording.holding(parts, wide.start, pulses.start)
    cells = max(TILE_SAMPLES // (pulses.stop - pulses.start), detector.neighbour_cells, 1)
    tiles = area.cut((math.ceil(len(area.cells) / math.ceil(len(area.cells) / cells)), len(area.windows)))
    return TileScores.joined(area, ((tile, score_tile(held, detector, survey, tile)) for tile in tiles))


def read_tile(
    recording: Recording, detector: Needs, survey: Survey, area: Area
) -> tuple[Tile, np.ndarray, list[Stretch]]:
    """The corrected tile, an `Unscored` code for each window to score, and what each polarisation lacked."""
    windows, cells = detector.window.at(recording.prf), _cells_read(recording, detector, area)
    pulses = windows.pulses_of(area.windows.start, area.windows.stop)
    own = slice(area.cells.start - cells.start, area.cells.stop - cells.start)
    stretches = [read_corrected(recording, survey, pol, cells, pulses) for pol in area.channel]
    iq = np.stack([stretch.iq for stretch in stretches])

    unscored = np.max([sample_faults(stretch, windows)[own] for stretch in stretches], axis=0)
    unscored[(unscored == Unscored.NO) & turning(recording, windows, pulses)] = Unscored.TURNING
    unscored[masked(recording, windows, slice(area.cells.start, area.cells.stop), pulses)] = Unscored.MASKED
    return Tile(iq, recording.prf, recording.carrier, own), unscored, stretches


def score_tile(recording: Recording, detector: Detector, survey: Survey, area: Area) -> TileScores:
    tile, unscored, stretches = read_tile(recording, detector, survey, area)
    windows, own = detector.window.at(recording.prf), tile.cells_to_score
    power = windows.cut(np.mean(np.abs(tile.iq[:, own]).astype(float) ** 2, axis=0)).mean(axis=-1)
    started = time.perf_counter()
    try:
        score = np.full(area.shape, np.nan, np.float32) if unscored.all() else detector.score(tile)
    except RecordingError as error:
        raise RecordingError(f"{recording.name}: {error}") from error
    seconds = time.perf_counter() - started
    unscored[(unscored == Unscored.NO) & ~np.isfinite(score)] = Unscored.NO_SCORE

    # Tiles overlap, so each counts only the pulses before the next one starts.
    is_last = area.windows.stop == windows.count(recording.pulses)
    counted = (own, slice(None if is_last else len(area.windows) * windows.hop))
    return TileScores(
        score=score,
        power_db=(10 * np.log10(np.maximum(power, np.finfo(float).tiny))).astype(np.float32),
        unscored=unscored,
        dropped=sum(int(stretch.dropped[counted].sum()) for stretch in stretches),
        interference=sum(int(stretch.interference[counted].sum()) for stretch in stretches),
        seconds=seconds,
    )
