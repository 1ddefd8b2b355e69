"""A recording's scores, gathered from its tiles."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from clutterlib.detection.tiles import (
    Channel,
    TileScores,
    TileSize,
    TileTask,
    choose_channels,
    plan_tiles,
    polarisations_of,
    score_tile,
)
from clutterlib.detection.unscored import Unscored
from clutterlib.detectors.interface import Detector
from clutterlib.errors import RecordingError
from clutterlib.features.windows import Windows
from clutterlib.recordings.recording import Recording
from clutterlib.recordings.survey import Survey, survey


@dataclass(frozen=True)
class ScoreGrid:
    """Arrays are (channels, cells, windows)."""

    channels: Sequence[Channel]
    windows: Windows
    survey: Survey
    score: np.ndarray  # float32; NaN where unscored
    power_db: np.ndarray
    unscored: np.ndarray  # codes of `Unscored`
    dropped: np.ndarray  # (channels,): samples filled in
    interference: np.ndarray


def assemble(
    recording: Recording,
    windows: Windows,
    channels: Sequence[Channel],
    surveyed: Survey,
    tiles: Iterable[tuple[TileTask, TileScores]],
) -> ScoreGrid:
    shape = (len(channels), recording.cells, windows.count(recording.pulses))
    score, power_db = np.full((2, *shape), np.nan, np.float32)
    unscored = np.zeros(shape, np.uint8)
    dropped, interference = np.zeros((2, len(channels)), int)
    for task, tile in tiles:
        channel = channels.index(task.channel)
        place = (channel, slice(*task.cells), slice(*task.windows))
        score[place], power_db[place], unscored[place] = tile.score, tile.power_db, tile.unscored
        dropped[channel] += tile.dropped
        interference[channel] += tile.interference
    # What is left of a mostly saturated cell is clipped too, if less, and is no sample of the sea.
    saturated = np.mean(unscored == Unscored.SATURATED, axis=-1, keepdims=True) > 0.5
    unscored[saturated & ~np.isin(unscored, (Unscored.NOT_FINITE, Unscored.MASKED))] = Unscored.SATURATED
    if unscored.all():
        reasons = ", ".join(Unscored(code).reason for code in np.unique(unscored))
        raise RecordingError(
            f"{recording.name}: no window can be scored ({reasons}). "
            "Give live I/Q from an antenna that dwells on the sea for a window or longer."
        )
    score[unscored != Unscored.NO] = np.nan
    return ScoreGrid(channels, windows, surveyed, score, power_db, unscored, dropped, interference)


def score_recording(
    recording: Recording, detector: Detector, pols: Sequence[str] = (), size: TileSize | None = None
) -> ScoreGrid:
    """The first two passes, in this process."""
    channels = choose_channels(recording, detector, pols)
    surveyed = survey(recording, polarisations_of(channels))
    tasks = plan_tiles(recording, detector, channels, surveyed, size or TileSize())
    tiles = ((task, score_tile(recording, detector, task)) for task in tasks)
    return assemble(recording, detector.window.at(recording.prf), channels, surveyed, tiles)
