"""The second pass: scoring tiles of cells × time, each without sight of another."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from clutterlib.detection.unscored import Unscored, masked, sample_faults, turning
from clutterlib.detectors.interface import Detector, Needs, Tile
from clutterlib.errors import RecordingError
from clutterlib.recordings.corrected import Stretch, read_corrected, with_margin
from clutterlib.recordings.recording import Polarisation, Recording
from clutterlib.recordings.survey import Survey

MAX_WINDOWS = 20_000_000  # of one recording, whose scores are decided on in memory

# The polarisations that are scored together: usually one.
Channel = tuple[Polarisation, ...]


@dataclass(frozen=True)
class TileSize:
    """It changes speed and memory, never a score."""

    cells: int = 16
    pulses: int = 2**15


class TileTask(BaseModel):
    """All that a worker needs, beside the recording and the detector. Ranges are first and stop."""

    channel: Channel
    cells: tuple[int, int]
    windows: tuple[int, int]
    survey: Survey


@dataclass(frozen=True)
class TileScores:
    """Arrays are (cells, windows)."""

    score: np.ndarray  # float32
    power_db: np.ndarray  # float32, in the file's own units
    unscored: np.ndarray  # uint8 codes of `Unscored`
    dropped: int  # samples filled in
    interference: int
    seconds: float = 0.0  # that the detector took


def channel_name(channel: Channel) -> str | None:
    return "+".join(pol for pol in channel if pol) or None


def choose_channels(recording: Recording, detector: Needs, pols: Sequence[str] = ()) -> list[Channel]:
    """What to score: the polarisations asked for, or all. Refuses a recording that can't be scored."""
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
    if (windows := count_windows(recording, detector, channels)) > MAX_WINDOWS:
        raise RecordingError(
            f"{recording.name}: it has {windows:,} windows, and the limit is {MAX_WINDOWS:,}. Split the file."
        )
    return channels


def count_windows(recording: Recording, detector: Needs, channels: Sequence[Channel]) -> int:
    return len(channels) * recording.cells * detector.window.at(recording.prf).count(recording.pulses)


def polarisations_of(channels: Sequence[Channel]) -> list[Polarisation]:
    return list(dict.fromkeys(pol for channel in channels for pol in channel))


def plan_tiles(
    recording: Recording, detector: Needs, channels: Sequence[Channel], survey: Survey, size: TileSize
) -> Iterator[TileTask]:
    windows = detector.window.at(recording.prf)
    count, step = windows.count(recording.pulses), max(size.pulses // windows.hop, 1)
    for first in range(0, count, step):
        span = (first, min(first + step, count))
        for channel in channels:
            needed = survey.covering(channel, with_margin(recording, windows.pulses_of(*span)))
            for cell in range(0, recording.cells, size.cells):
                cells = (cell, min(cell + size.cells, recording.cells))
                yield TileTask(channel=channel, cells=cells, windows=span, survey=needed)


def read_tile(recording: Recording, detector: Needs, task: TileTask) -> tuple[Tile, np.ndarray, list[Stretch]]:
    """The corrected tile, an `Unscored` code for each window to score, and what each polarisation lacked."""
    windows = detector.window.at(recording.prf)
    pulses = windows.pulses_of(*task.windows)
    first = max(task.cells[0] - detector.neighbour_cells, 0)
    cells = slice(first, min(task.cells[1] + detector.neighbour_cells, recording.cells))
    own = slice(task.cells[0] - first, task.cells[1] - first)
    stretches = [read_corrected(recording, task.survey, pol, cells, pulses) for pol in task.channel]
    iq = np.stack([stretch.iq for stretch in stretches])

    unscored = np.max([sample_faults(stretch, windows)[own] for stretch in stretches], axis=0)
    unscored[(unscored == Unscored.NO) & turning(recording, windows, pulses)] = Unscored.TURNING
    unscored[masked(recording, windows, slice(*task.cells), pulses)] = Unscored.MASKED
    return Tile(iq, recording.prf, recording.carrier, own), unscored, stretches


def score_tile(recording: Recording, detector: Detector, task: TileTask) -> TileScores:
    tile, unscored, stretches = read_tile(recording, detector, task)
    windows, own = detector.window.at(recording.prf), tile.cells_to_score
    power = windows.cut(np.mean(np.abs(tile.iq[:, own]).astype(float) ** 2, axis=0)).mean(axis=-1)
    started = time.perf_counter()
    try:
        score = detector.score(tile)
    except RecordingError as error:
        raise RecordingError(f"{recording.name}: {error}") from error
    seconds = time.perf_counter() - started
    unscored[(unscored == Unscored.NO) & ~np.isfinite(score)] = Unscored.NO_SCORE

    # Tiles overlap, so each counts only the pulses before the next one starts.
    is_last = task.windows[1] == windows.count(recording.pulses)
    counted = (own, slice(None if is_last else (task.windows[1] - task.windows[0]) * windows.hop))
    return TileScores(
        score=score,
        power_db=(10 * np.log10(np.maximum(power, np.finfo(float).tiny))).astype(np.float32),
        unscored=unscored,
        dropped=sum(int(stretch.dropped[counted].sum()) for stretch in stretches),
        interference=sum(int(stretch.interference[counted].sum()) for stretch in stretches),
        seconds=seconds,
    )
