"""Examples and clutter scores from simulated seas. Each shard depends on its seed alone."""

import math
from collections.abc import Sequence

import numpy as np

from clutterlib.detectors.design import Design
from clutterlib.detectors.interface import Detector, Tile
from clutterlib.features.windows import WindowSpec
from clutterlib.simulate.clips import Mix, as_received, clutter_clip, target_clip
from clutterlib.simulate.processes import Radar
from clutterlib.training.job import SimulatedRadar

WINDOWS_A_CLIP = 8  # disjoint; each is shown once without a target and once with one
WINDOWS_A_SEA = 2 * WINDOWS_A_CLIP
SEAS_A_SHARD = 256
CALIBRATION_WINDOWS = 512  # consecutive, so that they can be averaged as a scan averages them
CALIBRATION_SEAS_A_SHARD = 32


def shard_sizes(seas: int, seas_a_shard: int) -> list[int]:
    return [min(seas_a_shard, seas - first) for first in range(0, seas, seas_a_shard)]


def paired_examples(
    design: Design, radars: Sequence[SimulatedRadar], mix: Mix, seas: int, seed: tuple[int, ...]
) -> dict[str, np.ndarray]:
    """Each sea's windows of clutter, then the same with a target added."""
    rng, describe, examples = np.random.default_rng(seed), design.describer(), []
    for _ in range(seas):
        chosen = _draw_radar(rng, radars)
        radar = Radar(WINDOWS_A_CLIP * design.window.at(chosen.prf).length, 1, chosen.prf, chosen.carrier)
        clutter = clutter_clip(rng, radar, mix)
        pair = [as_received(rng, echo, mix) for echo in (clutter, clutter + target_clip(rng, radar, mix))]
        tile = Tile(np.reshape(pair, (1, WINDOWS_A_SEA, -1)), radar.prf, radar.carrier, slice(None))
        examples.append(describe(tile, np.ones((WINDOWS_A_SEA, 1), bool)).astype(design.example_type))
    return {"example": np.concatenate(examples), "label": np.tile(np.repeat([0, 1], WINDOWS_A_CLIP), seas)}


def clutter_series(
    detector: Detector, radars: Sequence[SimulatedRadar], mix: Mix, seas: int, seed: tuple[int, ...]
) -> np.ndarray:
    """The scores of seas without a target, (seas, consecutive windows)."""
    rng = np.random.default_rng(seed)
    clips = (_long_clip(rng, detector.window, _draw_radar(rng, radars), mix) for _ in range(seas))
    return np.concatenate([detector.score(clip) for clip in clips])


def hardest(series: np.ndarray, share: float) -> np.ndarray:
    """The seas with the highest scores, so that their threshold errs on the safe side for the rest."""
    order = np.argsort(-np.quantile(series, 0.99, axis=1), kind="stable")
    return series[order[: math.ceil(share * len(series))]]


def _long_clip(rng: np.random.Generator, window: WindowSpec, chosen: SimulatedRadar, mix: Mix) -> Tile:
    radar = Radar(window.at(chosen.prf).pulses_of(0, CALIBRATION_WINDOWS).stop, 1, chosen.prf, chosen.carrier)
    return Tile(as_received(rng, clutter_clip(rng, radar, mix), mix)[None, None], radar.prf, radar.carrier, slice(None))


def _draw_radar(rng: np.random.Generator, radars: Sequence[SimulatedRadar]) -> SimulatedRadar:
    weights = np.array([radar.weight for radar in radars])
    return radars[rng.choice(len(weights), p=weights / weights.sum())]
