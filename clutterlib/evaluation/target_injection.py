"""Scoring simulated targets in held-out or simulated clutter, for the model check. No labelled target is used."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pandas as pd

from clutterlib.detectors.interface import Detector, Needs
from clutterlib.evaluation.intervals import time_blocks
from clutterlib.scanning.plan import windows_of
from clutterlib.scanning.score import read_tile
from clutterlib.sensors.area import Area
from clutterlib.sensors.interface import Unscored
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.tile import Tile
from clutterlib.training.examples.recorded import Surveys, labelled_areas
from clutterlib.training.examples.sources import one_cell
from clutterlib.training.run import TrainingRun
from clutterlib.training.splits import CLUTTER, Part
from clutterlib.units import amplitude_of

NO_TARGET = "none"
TARGETS_A_STRENGTH = 200
MOST_CLUTTER_WINDOWS = 4_000
MOST_AREAS = 24  # so that a large archive takes no longer than a small one
SIMULATED_CELLS = 200  # each of another sea or seabed
SIMULATED_WINDOWS = 6  # disjoint windows in each cell


def scores_in_held_out_clutter(run: TrainingRun, surveys: Surveys, detectors: Mapping[str, Detector]) -> pd.DataFrame:
    """Scores windows of the run's held-out clutter, with and without simulated targets.

    Returns:
        A row for each window, with every detector's score of the same samples under that detector's key. The other
        columns are `target`, `strength_db`, `block`, which numbers independent spans of time, and `stretch`, which
        numbers each cell of each block. It is empty if no held-out clutter is as long as the longest window.
    """
    rng = np.random.default_rng([run.held_out_job.seed, len(Part)])
    longest = replace(run.design.window, length_s=max(detector.window.length_s for detector in detectors.values()))
    run = replace(run, design=run.design.model_copy(update={"window": longest}))
    neighbour_cells = max(detector.neighbour_cells for detector in detectors.values())
    needs = SimpleNamespace(**dict(run.design), neighbour_cells=neighbour_cells, fewest_cells=run.design.fewest_cells)
    pieces = list(islice(_sound_held_out_clutter(rng, run, needs, surveys), MOST_AREAS))
    in_all = sum(is_usable.sum() for _, _, is_usable in pieces)

    def scores_of(recording: Recording, area: Area, is_usable: np.ndarray) -> pd.DataFrame:
        tile, _ = read_tile(recording, needs, surveys[recording.name], area)  # again, to hold one tile at a time
        table = _scored_windows(rng, run, detectors, tile, is_usable, share=is_usable.sum() / in_all)
        windows = windows_of(recording, needs)
        time_s = (area.windows.start + table["window"]) * windows.hop_s
        place = {"recording": recording.name, "cell": area.cells.start + table["cell"], "time_s": time_s}
        return table.assign(**place, window_s=windows.length_s)

    return (
        _in_blocks(pd.concat([scores_of(*piece) for piece in pieces], ignore_index=True)) if pieces else pd.DataFrame()
    )


def scores_in_simulated_clutter(run: TrainingRun, detectors: Mapping[str, Detector]) -> pd.DataFrame:
    """As `scores_in_held_out_clutter`, for detectors of one cell. Each simulated sea or seabed is a block."""
    rng = np.random.default_rng([run.held_out_job.seed, len(Part) + 1])
    tile = run.simulator.check_clutter(rng, run.design.window, SIMULATED_CELLS, SIMULATED_WINDOWS)
    table = _scored_windows(rng, run, detectors, tile, np.ones(tile.score_shape(run.design.window), bool), share=0.5)
    return table.drop(columns="window").rename(columns={"cell": "block"})


def _sound_held_out_clutter(
    rng: np.random.Generator, run: TrainingRun, needs: Needs, surveys: Surveys
) -> Iterator[tuple[Recording, Area, np.ndarray]]:
    """Areas in a random order, each with a mask of its sound, held-out clutter. Those with more tend to come first."""
    pieces = [
        (item.recording, area, classes == CLUTTER)
        for item in run.recordings
        for area, classes in labelled_areas(run, item, [Part.VALIDATION, Part.TEST])
        if (classes == CLUTTER).any()
    ]
    for index in np.argsort(rng.exponential([1 / mask.sum() for _, _, mask in pieces])):
        recording, area, is_clutter = pieces[index]
        _, known = read_tile(recording, needs, surveys[recording.name], area)
        if (is_usable := is_clutter & (known.unscored == Unscored.NO)).any():
            yield recording, area, is_usable


def _scored_windows(
    rng: np.random.Generator,
    run: TrainingRun,
    detectors: Mapping[str, Detector],
    tile: Tile,
    is_usable: np.ndarray,
    *,
    share: float,
) -> pd.DataFrame:
    """Draws a `share` of the check's windows from those that `is_usable`, (cells to score, windows), marks."""
    table = _draw_windows(rng, is_usable, run.simulator.check_strengths_db, share)
    neighbour_cells = max(detector.neighbour_cells for detector in detectors.values())
    samples = tile.windows(run.design.window).cut(tile.iq)  # (polarisations, cells, windows, samples)
    power = np.mean(np.abs(samples[:, tile.cells_to_score]).astype(float) ** 2, axis=-1)
    # Each cell's level, (polarisations,), is a median, so that a target which the labels miss doesn't raise it.
    levels = {row: np.sqrt(np.median(power[:, row, is_usable[row]], axis=-1)) for row in table["cell"].unique()}

    def trial(row: int, window: int, target: str, strength_db: float) -> Tile:
        cell = one_cell(replace(tile, iq=samples[:, :, window]), row, neighbour_cells)
        if target != NO_TARGET:
            echo = run.simulator.check_echo(rng, target, cell)
            echo = echo / np.sqrt(np.mean(np.abs(echo) ** 2))
            cell.iq[:, cell.cells_to_score.start] += amplitude_of(strength_db) * levels[row][:, None] * echo
        return cell

    trials = [trial(*drawn) for drawn in table.itertuples(index=False)]
    return table.assign(**{key: _scores(one, trials, table["cell"].to_numpy()) for key, one in detectors.items()})


def _draw_windows(
    rng: np.random.Generator, is_usable: np.ndarray, strengths_db: Mapping[str, tuple[int, ...]], share: float
) -> pd.DataFrame:
    """Each drawn window's `cell`, `window`, `target` and `strength_db`."""
    usable = pd.DataFrame(np.argwhere(is_usable), columns=["cell", "window"])
    clutter = usable.sample(min(math.ceil(share * MOST_CLUTTER_WINDOWS), len(usable)), random_state=rng)
    count = math.ceil(share * TARGETS_A_STRENGTH)
    targets = [
        usable.sample(count, replace=True, random_state=rng).assign(target=target, strength_db=strength_db)
        for target, strengths in strengths_db.items()
        for strength_db in strengths
    ]
    return pd.concat([clutter.assign(target=NO_TARGET, strength_db=np.nan), *targets], ignore_index=True)


def _scores(detector: Detector, trials: list[Tile], cells: np.ndarray) -> np.ndarray:
    """Scores tiles of one window, joined into a few large ones for speed. `cells` says where each was cut from.

    A detector that takes a shorter window, or fewer polarisations, gets the first of each.
    """
    windows = trials[0].windows(detector.window)
    samples = [trial.iq[: len(detector.polarisations or [None]), :, : windows.length] for trial in trials]
    if not detector.neighbour_cells:  # they lie side by side, as the cells of one tile
        iq = np.concatenate([own[:, trial.cells_to_score] for own, trial in zip(samples, trials, strict=True)], axis=1)
        return detector.score(replace(trials[0], iq=iq, cells_to_score=slice(None)))[:, 0]
    # The trials of one cell lie end to end, each starting on a window's edge.
    hops = math.ceil(windows.length / windows.hop)
    padding = ((0, 0), (0, 0), (0, hops * windows.hop - windows.length))
    scores = np.empty(len(trials), np.float32)
    for rows in (np.flatnonzero(cells == cell) for cell in np.unique(cells)):
        iq = np.concatenate([np.pad(samples[row], padding, "wrap") for row in rows], axis=-1)
        iq = iq[..., windows.pulses_of(0, (len(rows) - 1) * hops + 1)]
        scores[rows] = detector.score(replace(trials[rows[0]], iq=iq))[0, ::hops]
    return scores


def _in_blocks(table: pd.DataFrame) -> pd.DataFrame:
    own_block = table.groupby("recording")["time_s"].transform(
        lambda time_s: time_blocks(time_s.to_numpy(), table["window_s"][time_s.index[0]])
    )
    block = table.groupby(["recording", own_block]).ngroup()
    stretch = table.groupby(["cell", block]).ngroup()
    return table.drop(columns=["recording", "cell", "window", "time_s", "window_s"]).assign(
        block=block, stretch=stretch
    )
