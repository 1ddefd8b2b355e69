"""Examples and clutter scores from simulated seas. Each shard depends on its seed alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from clutterlib.detectors.design import Design
from clutterlib.detectors.interface import Detector
from clutterlib.sensors.tile import RadarTile, Tile
from clutterlib.sensors.windows import WindowSpec
from clutterlib.simulate.radar.clips import Mix, as_received, clutter_clip, target_clip
from clutterlib.simulate.radar.processes import Radar
from clutterlib.training.examples.shards import Batch, Calibration, Shards, shard_sizes
from clutterlib.training.jobs.job import SimulatedRadar, Simulation
from clutterlib.training.splits import Part

WINDOWS_A_CLIP = 8  # disjoint; each is shown once without a target and once with one
WINDOWS_A_SEA = 2 * WINDOWS_A_CLIP
SEAS_A_SHARD = 256
TARGET_WINDOWS = 4  # disjoint ones that a target lasts for, when it is added to a recording
CALIBRATION_WINDOWS = 512  # consecutive, so that they can be averaged as a scan averages them
CALIBRATION_SEAS_A_SHARD = 32


@dataclass(frozen=True)
class Seas:
    design: Design
    radars: tuple[SimulatedRadar, ...]
    simulation: Simulation
    seed: int
    is_mixed: bool  # with recordings, whose shards are small

    def shards(self, part: Part) -> Shards:
        simulation = self.simulation
        count = (simulation.train_seas, simulation.validation_seas, simulation.test_seas)[part]
        sizes = enumerate(shard_sizes(count, SEAS_A_SHARD // (8 if self.is_mixed else 1)))
        make = partial(paired_examples, self.design, self.radars, simulation.mix)
        return Shards(
            [partial(make, size, (self.seed, part, 1, index)) for index, size in sizes], count * WINDOWS_A_SEA
        )

    def calibrations(self) -> list[Calibration]:
        sizes = enumerate(shard_sizes(self.simulation.calibration_seas, CALIBRATION_SEAS_A_SHARD))
        score = partial(clutter_series, radars=self.radars, mix=self.simulation.mix)
        return [partial(score, seas=size, seed=(self.seed, Part.VALIDATION, 2, index)) for index, size in sizes]


def paired_examples(
    design: Design, radars: Sequence[SimulatedRadar], mix: Mix, seas: int, seed: tuple[int, ...]
) -> Batch:
    """Each sea's windows of clutter, then the same with a target added."""
    rng, describe, examples = np.random.default_rng(seed), design.describer(), []
    for _ in range(seas):
        chosen = _draw_radar(rng, radars)
        window_pulses = design.window.at(chosen.prf).length
        radar = Radar(WINDOWS_A_CLIP * window_pulses, 1, chosen.prf, chosen.carrier)
        clutter = clutter_clip(rng, radar, mix)
        target = target_clip(rng, radar, mix, window_pulses)
        pair = [as_received(rng, echo, mix) for echo in (clutter, clutter + target)]
        tile = RadarTile(np.reshape(pair, (1, WINDOWS_A_SEA, -1)), slice(None), radar.prf, radar.carrier)
        examples.append(describe(tile, np.ones((WINDOWS_A_SEA, 1), bool)).astype(design.example_type))
    return {"example": np.concatenate(examples), "label": np.tile(np.repeat([0, 1], WINDOWS_A_CLIP), seas)}


def clutter_series(
    detector: Detector, radars: Sequence[SimulatedRadar], mix: Mix, seas: int, seed: tuple[int, ...]
) -> np.ndarray:
    """The scores of seas without a target, (seas, consecutive windows)."""
    rng = np.random.default_rng(seed)
    clips = (_long_clip(rng, detector.window, _draw_radar(rng, radars), mix) for _ in range(seas))
    return np.concatenate([detector.score(clip) for clip in clips])


def with_targets(
    design: Design, mix: Mix, rng: np.random.Generator, tile: RadarTile, row: int, wanted: np.ndarray
) -> Tile:
    """One scored cell of a recording and its neighbours, with simulated targets in that cell alone."""
    cell, windows = range(tile.iq.shape[1])[tile.cells_to_score][row], design.window.at(tile.prf)
    first = max(cell - design.neighbour_cells, 0)
    iq = tile.iq[:, first : cell + design.neighbour_cells + 1].copy()
    own, clip = iq[:, cell - first], TARGET_WINDOWS * windows.length
    level = np.sqrt(windows.cut(np.abs(own).astype(float) ** 2)[:, wanted].mean(axis=(1, 2)))
    clips = [target_clip(rng, Radar(clip, 1, tile.prf, tile.carrier), mix) for _ in range(own.shape[1] // clip + 2)]
    own += level[:, None].astype(np.float32) * np.concatenate(clips)[rng.integers(clip) :][: own.shape[1]]
    return RadarTile(iq, slice(cell - first, cell - first + 1), tile.prf, tile.carrier)


def _long_clip(rng: np.random.Generator, window: WindowSpec, chosen: SimulatedRadar, mix: Mix) -> Tile:
    radar = Radar(window.at(chosen.prf).pulses_of(0, CALIBRATION_WINDOWS).stop, 1, chosen.prf, chosen.carrier)
    return RadarTile(
        as_received(rng, clutter_clip(rng, radar, mix), mix)[None, None], slice(None), radar.prf, radar.carrier
    )


def _draw_radar(rng: np.random.Generator, radars: Sequence[SimulatedRadar]) -> SimulatedRadar:
    weights = np.array([radar.weight for radar in radars])
    return radars[rng.choice(len(weights), p=weights / weights.sum())]
