"""Scoring simulated targets in held-out or simulated clutter, so that no labelled target enters the figures."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pandas as pd

from clutterlib.detectors.interface import Detector, Needs
from clutterlib.evaluation.acceptance import NO_TARGET
from clutterlib.evaluation.intervals import time_blocks
from clutterlib.scanning.plan import whole_extent
from clutterlib.scanning.score import read_tile
from clutterlib.sensors.area import Area
from clutterlib.sensors.interface import Unscored
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.tile import RadarTile, SonarTile, Tile
from clutterlib.simulate.radar.clips import Mix, clutter_clip, target_clip
from clutterlib.simulate.radar.processes import Radar
from clutterlib.simulate.sonar.pairs import Case, echo_records, paired_records
from clutterlib.simulate.sonar.setup import Setup
from clutterlib.training.examples.recorded import Surveys
from clutterlib.training.run import TrainingRun
from clutterlib.training.splits import Part
from clutterlib.training.window_classes import CLUTTER
from clutterlib.units import amplitude_of

# Over the cell's median clutter power. Boats reach lower, as most of the Doppler band holds only noise.
STRENGTHS_DB = {
    "radar": {"floats": (-15, -10, -5, 0, 10, 20), "boats": (-30, -20, -10, 0, 10, 20)},
    "sonar": {"cylinders": (-15, -10, -5, 0, 10, 20)},
}
TARGETS_A_STRENGTH = 200
MOST_CLUTTER_WINDOWS = 4_000
AREA_SHAPE = (16, 128)  # cells × windows that are read at once
MOST_AREAS = 24  # so that a large archive takes no longer than a small one
SIMULATED_CELLS = 200  # each of another sea
SIMULATED_WINDOWS = 6  # disjoint ones, in each cell

Piece = tuple[Recording, Area, np.ndarray]  # the array marks the area's held-out clutter, (cells, windows)


def scores_in_held_out_clutter(run: TrainingRun, surveys: Surveys, detectors: Mapping[str, Detector]) -> pd.DataFrame:
    """A row for each window, with every detector's score of the very same samples under that detector's key.

    The other columns are `target`, `strength_db`, `block`, which numbers independent spans of time, and `stretch`,
    which numbers each cell of each block.
    It is empty if no held-out clutter is as long as the longest of the detectors' windows.
    """
    rng = np.random.default_rng([run.held_out_job.seed, len(Part)])
    longest = replace(run.design.window, length_s=max(detector.window.length_s for detector in detectors.values()))
    run = replace(run, design=run.design.model_copy(update={"window": longest}))
    neighbour_cells = max(detector.neighbour_cells for detector in detectors.values())
    needs = SimpleNamespace(**dict(run.design), neighbour_cells=neighbour_cells, fewest_cells=run.design.fewest_cells)
    pieces = list(islice(_usable(_shuffled(rng, list(_held_out_clutter(run))), needs, surveys), MOST_AREAS))
    in_all = sum(is_usable.sum() for _, _, is_usable in pieces)
    tables = []
    for recording, area, is_usable in pieces:
        tile, _ = read_tile(recording, needs, surveys[recording.name], area)  # again, to hold one at a time
        table = _scored_windows(rng, run, detectors, tile, is_usable, share=is_usable.sum() / in_all)
        windows = whole_extent(recording, needs, [area.channel]).windows
        time_s = (area.windows.start + table["window"]) * windows.hop_s
        place = {"recording": recording.name, "cell": area.cells.start + table["cell"], "time_s": time_s}
        tables.append(table.assign(**place, window_s=windows.length_s))
    return _in_blocks(pd.concat(tables, ignore_index=True)) if tables else pd.DataFrame()


def scores_in_simulated_clutter(run: TrainingRun, detectors: Mapping[str, Detector]) -> pd.DataFrame:
    """As `scores_in_held_out_clutter`, for detectors of one cell. Each simulated sea or seabed is a block."""
    rng = np.random.default_rng([run.held_out_job.seed, len(Part) + 1])
    tile = _simulated_seabeds(rng, run.job.sonar) if run.job.sonar else _simulated_seas(rng, run)
    windows = tile.windows(run.design.window)
    is_usable = np.ones((SIMULATED_CELLS, windows.count(tile.iq.shape[-1])), bool)
    table = _scored_windows(rng, run, detectors, tile, is_usable, share=0.5)
    return table.drop(columns="window").rename(columns={"cell": "block"})


def _simulated_seas(rng: np.random.Generator, run: TrainingRun) -> Tile:
    recording = run.recordings[0].recording
    pulses = SIMULATED_WINDOWS * run.design.window.at(recording.prf).length
    radar = Radar(pulses, 1, recording.prf, recording.carrier)
    seas = np.stack([clutter_clip(rng, radar, Mix()) for _ in range(SIMULATED_CELLS)])
    return RadarTile(seas[None].astype(np.complex64), slice(None), radar.prf, radar.carrier)


def _simulated_seabeds(rng: np.random.Generator, sonar: Setup) -> Tile:
    unused = np.zeros(SIMULATED_CELLS * SIMULATED_WINDOWS)  # the rotation and TCR of each pair's other record
    seabeds = paired_records(rng, sonar, Case(negatives="clutter"), unused, unused, "unit")[0]
    baseband = sonar.records.baseband(seabeds)
    return SonarTile.of_records(sonar.records, baseband.reshape(SIMULATED_CELLS, SIMULATED_WINDOWS, -1))


def _scored_windows(
    rng: np.random.Generator,
    run: TrainingRun,
    detectors: Mapping[str, Detector],
    tile: Tile,
    is_usable: np.ndarray,
    *,
    share: float,
) -> pd.DataFrame:
    """Draws a `share` of all the windows to score from those that `is_usable`, (cells to score, windows), marks."""
    table = _draw_windows(rng, is_usable, STRENGTHS_DB[run.design.kind], share)
    neighbour_cells = max(detector.neighbour_cells for detector in detectors.values())
    trials = _with_targets(rng, run, tile, is_usable, table, neighbour_cells)
    cells = table["cell"].to_numpy()
    return table.assign(**{key: _scores(detector, trials, cells) for key, detector in detectors.items()})


def _held_out_clutter(run: TrainingRun) -> Iterator[Piece]:
    for item in run.recordings:
        classes, parts = run.roles(item)
        is_clutter = (classes == CLUTTER) & (parts > Part.TRAIN)
        extent = whole_extent(item.recording, run.design, run.channels(item))
        for area in extent.cut(AREA_SHAPE):
            if (own := is_clutter[area.within(extent.whole(area.channel))]).any():
                yield item.recording, area, own


def _shuffled(rng: np.random.Generator, pieces: list[Piece]) -> list[Piece]:
    """Those with more clutter tend to come first."""
    sizes = np.array([is_clutter.sum() for _, _, is_clutter in pieces])
    return [pieces[index] for index in np.argsort(rng.exponential(1 / sizes))]


def _usable(pieces: list[Piece], needs: Needs, surveys: Surveys) -> Iterator[Piece]:
    """Without their dead, saturated or masked windows, and without the pieces that have no others."""
    for recording, area, is_clutter in pieces:
        _, known = read_tile(recording, needs, surveys[recording.name], area)
        if (is_usable := is_clutter & (known.unscored == Unscored.NO)).any():
            yield recording, area, is_usable


def _draw_windows(
    rng: np.random.Generator, is_usable: np.ndarray, strengths_db: Mapping[str, tuple[int, ...]], share: float
) -> pd.DataFrame:
    """Each window's `cell`, `window`, `target` and `strength_db`."""
    usable = pd.DataFrame(np.argwhere(is_usable), columns=["cell", "window"])
    clutter_count = min(math.ceil(share * MOST_CLUTTER_WINDOWS), len(usable))
    target_count = math.ceil(share * TARGETS_A_STRENGTH)
    drawn = [usable.sample(clutter_count, random_state=rng).assign(target=NO_TARGET, strength_db=np.nan)]
    for target, strengths in strengths_db.items():
        for strength_db in strengths:
            windows = usable.sample(target_count, replace=True, random_state=rng)
            drawn.append(windows.assign(target=target, strength_db=strength_db))
    return pd.concat(drawn, ignore_index=True)


def _with_targets(
    rng: np.random.Generator,
    run: TrainingRun,
    tile: Tile,
    is_usable: np.ndarray,
    table: pd.DataFrame,
    neighbour_cells: int,
) -> list[Tile]:
    """For each row of `table`, a tile of one window: its cell, which holds the target, and that cell's neighbours."""
    samples = tile.windows(run.design.window).cut(tile.iq)  # (polarisations, cells, windows, pulses)
    cells = range(tile.iq.shape[1])[tile.cells_to_score]
    power = np.mean(np.abs(samples[:, tile.cells_to_score]).astype(float) ** 2, axis=-1)
    # Each cell's median, (polarisations,), which a target that the labels miss doesn't raise.
    levels = {row: np.sqrt(np.median(power[:, row, is_usable[row]], axis=-1)) for row in table["cell"].unique()}
    trials = []
    for row, window, target, strength_db in table.itertuples(index=False):
        first = max(cells[row] - neighbour_cells, 0)
        iq = samples[:, first : cells[row] + neighbour_cells + 1, window].copy()
        own = cells[row] - first
        if target != NO_TARGET:
            echo = _echo(rng, run, target, tile, iq.shape[-1])
            iq[:, own] += amplitude_of(strength_db) * levels[row][:, None] * echo
        trials.append(replace(tile, iq=iq, cells_to_score=slice(own, own + 1)))
    return trials


def _echo(rng: np.random.Generator, run: TrainingRun, target: str, tile: Tile, pulses: int) -> np.ndarray:
    """Complex (pulses,), of unit power. The job's `mix` has no say, so a job can't choose an easier check."""
    if sonar := run.job.sonar:
        (echo,) = sonar.records.baseband(echo_records(rng, sonar, 1))
    else:
        assert isinstance(tile, RadarTile)
        echo = target_clip(rng, Radar(pulses, 1, tile.prf, tile.carrier), Mix(boat_share=float(target == "boats")))
    return echo / np.sqrt(np.mean(np.abs(echo) ** 2))


def _scores(detector: Detector, trials: list[Tile], cells: np.ndarray) -> np.ndarray:
    """Joins the trials into few tiles, as each call has its cost. `cells` says which cell each was cut from.

    A detector that takes a shorter window, or fewer polarisations, gets the first of each.
    """
    windows = trials[0].windows(detector.window)
    samples = [trial.iq[: len(detector.polarisations or [None]), :, : windows.length] for trial in trials]
    if not detector.neighbour_cells:  # side by side, as the cells of one tile
        iq = np.concatenate([own[:, trial.cells_to_score] for own, trial in zip(samples, trials, strict=True)], axis=1)
        return detector.score(replace(trials[0], iq=iq, cells_to_score=slice(None)))[:, 0]
    # Those of one cell end to end, each starting on a window's edge.
    hops = math.ceil(windows.length / windows.hop)
    padding = ((0, 0), (0, 0), (0, hops * windows.hop - windows.length))
    scores = np.empty(len(trials), np.float32)
    for cell in np.unique(cells):
        rows = np.flatnonzero(cells == cell)
        iq = np.concatenate([np.pad(samples[row], padding, "wrap") for row in rows], axis=-1)
        iq = iq[..., windows.pulses_of(0, (len(rows) - 1) * hops + 1)]
        scores[rows] = detector.score(replace(trials[rows[0]], iq=iq))[0, ::hops]
    return scores


def _in_blocks(table: pd.DataFrame) -> pd.DataFrame:
    block = pd.Series(0, table.index)
    for _, own in table.groupby("recording"):
        block[own.index] = time_blocks(own["time_s"].to_numpy(), own["window_s"].iloc[0])
    block = table.groupby(["recording", block]).ngroup()
    stretch = table.groupby(["cell", block]).ngroup()
    table = table.drop(columns=["recording", "cell", "window", "time_s", "window_s"])
    return table.assign(block=block, stretch=stretch)
