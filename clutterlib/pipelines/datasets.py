"""Simulated windows, made by Ray Data. A shard depends on its seed alone, so any may be made again."""

from collections.abc import Callable
from enum import IntEnum

import numpy as np
import ray.data
import torch

from clutterlib.detectors.interface import Detector, Tile
from clutterlib.features.scalogram import Scalogram
from clutterlib.pipelines.job import Job, SimulatedRadar
from clutterlib.simulate.clips import as_received, clutter_clip, target_clip
from clutterlib.simulate.processes import Radar

WINDOWS_A_CLIP = 8  # disjoint; each is shown once without a target and once with one
WINDOWS_A_SEA = 2 * WINDOWS_A_CLIP
SEAS_A_SHARD = 256
CALIBRATION_WINDOWS = 512  # consecutive, so that they can be averaged as a scan averages them
CALIBRATION_SEAS_A_SHARD = 32

Batch = dict[str, np.ndarray]


class Split(IntEnum):
    TRAIN = 0
    CALIBRATION = 1
    TEST = 2


def training_windows(job: Job) -> ray.data.Dataset:
    """Rows of `picture`, float16 (channels, rows, columns), and `label`, shuffled within each shard."""

    def shard(rng: np.random.Generator, seas: int) -> Batch:
        transforms: dict[SimulatedRadar, Scalogram] = {}
        pictures = []
        for _ in range(seas):
            radar, windows = _paired_windows(rng, job)
            if radar not in transforms:
                pulses = windows.shape[-1]
                transforms[radar] = Scalogram(job.features, pulses=pulses, prf=radar.prf, carrier=radar.carrier)
            pictures.append(transforms[radar](torch.from_numpy(windows[:, None])).half())
        order = rng.permutation(seas * WINDOWS_A_SEA)
        return {"picture": torch.cat(pictures).numpy()[order], "label": _labels(seas)[order]}

    return _sharded(job, Split.TRAIN, job.simulation.train_seas, SEAS_A_SHARD, shard)


def held_out_scores(job: Job, detector: Detector) -> ray.data.Dataset:
    """Rows of `score` and `label`, for disjoint windows of the test seas."""

    def shard(rng: np.random.Generator, seas: int) -> Batch:
        clips = [_paired_windows(rng, job) for _ in range(seas)]
        clips.sort(key=lambda clip: (clip[0].prf, clip[0].carrier))  # the filter bank is built once a radar
        scores = [_score(detector, radar, windows)[:, 0] for radar, windows in clips]
        return {"score": np.concatenate(scores), "label": _labels(seas)}

    return _sharded(job, Split.TEST, job.simulation.test_seas, SEAS_A_SHARD, shard)


def calibration_scores(job: Job, detector: Detector) -> ray.data.Dataset:
    """A row for each sea without a target: `scores`, (consecutive windows,)."""

    def series(rng: np.random.Generator) -> np.ndarray:
        radar = _draw_radar(rng, job)
        pulses = job.window.at(radar.prf).pulses_of(0, CALIBRATION_WINDOWS).stop
        clutter = clutter_clip(rng, Radar(pulses, 1, radar.prf, radar.carrier), job.simulation.mix)
        return _score(detector, radar, as_received(rng, clutter, job.simulation.mix)[None])[0]

    def shard(rng: np.random.Generator, seas: int) -> Batch:
        return {"scores": np.stack([series(rng) for _ in range(seas)])}

    return _sharded(job, Split.CALIBRATION, job.simulation.calibration_seas, CALIBRATION_SEAS_A_SHARD, shard)


def _sharded(
    job: Job, split: Split, seas: int, seas_a_shard: int, shard: Callable[[np.random.Generator, int], Batch]
) -> ray.data.Dataset:
    def simulate(ids: Batch) -> Batch:
        index = int(ids["id"][0])
        return shard(np.random.default_rng([job.seed, split, index]), min(seas_a_shard, seas - index * seas_a_shard))

    shards = -(-seas // seas_a_shard)
    return ray.data.range(shards, override_num_blocks=shards).map_batches(simulate, batch_size=1)


def _draw_radar(rng: np.random.Generator, job: Job) -> SimulatedRadar:
    weights = np.array([radar.weight for radar in job.simulation.radars])
    return job.simulation.radars[rng.choice(len(weights), p=weights / weights.sum())]


def _paired_windows(rng: np.random.Generator, job: Job) -> tuple[SimulatedRadar, np.ndarray]:
    """One sea's windows, (WINDOWS_A_SEA, pulses): clutter, then the same with a target added."""
    chosen, mix = _draw_radar(rng, job), job.simulation.mix
    radar = Radar(WINDOWS_A_CLIP * job.window.at(chosen.prf).length, 1, chosen.prf, chosen.carrier)
    clutter = clutter_clip(rng, radar, mix)
    pair = [as_received(rng, echo, mix) for echo in (clutter, clutter + target_clip(rng, radar, mix))]
    return chosen, np.reshape(pair, (WINDOWS_A_SEA, -1))


def _labels(seas: int) -> np.ndarray:
    return np.tile(np.repeat([0, 1], WINDOWS_A_CLIP), seas)


def _score(detector: Detector, radar: SimulatedRadar, cells: np.ndarray) -> np.ndarray:
    return detector.score(Tile(cells[None], radar.prf, radar.carrier, slice(None)))
