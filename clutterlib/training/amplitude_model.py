"""Trains the `amplitude` model on simulation alone: `python -m clutterlib.training.amplitude_model FOLDER`."""

import sys
from dataclasses import replace
from functools import partial

import numpy as np

from clutterlib.detectors.amplitude_net import MEASURES
from clutterlib.detectors.bundle import save_bundle
from clutterlib.detectors.design import Design, vectors_of
from clutterlib.plugins import DetectorChoice
from clutterlib.sensors.tile import RadarTile, WindowSpec
from clutterlib.simulate.radar.clips import Mix, target_clip
from clutterlib.simulate.radar.clutter import draw_sea, draw_single_line_sea, receiver_noise, sea_echo, wave_field
from clutterlib.simulate.radar.processes import Radar, log_uniform
from clutterlib.storage.locations import locate
from clutterlib.units import amplitude_of

PRF_HZ = (400.0, 2500.0)
CARRIERS_HZ = (3e9, 5.6e9, 9.4e9, 9.4e9, 9.4e9, 9.4e9, 17e9, 24e9)
CELL_M = (3.0, 30.0)
CELLS = 17
SCENE_S = 4.0
CALIBRATION_S = 16.0
LONE_SHARE = 0.25  # of the scenes, whose cells are each measured alone
OVERSAMPLED_SHARE = 0.4  # whose cells overlap
COARSE_SHARE = 0.2  # whose video is in few counts
TARGET_SPACING = 4  # cells
MIX = Mix(fixed_share=0.05, floating_scr_db=(-6.0, 10.0), boat_scr_db=(-6.0, 15.0), strong_scr_db=(10.0, 40.0))

DESIGN = Design(
    kind="radar",
    window=WindowSpec(),
    records=None,
    columns=None,
    detector=DetectorChoice(name="amplitude-net"),
    features=None,
    polarisations=None,
    example_shape=(MEASURES,),
)


class _Scene:
    """One sea as one radar sees it. Arrays are (cells, pulses)."""

    def __init__(self, rng: np.random.Generator, seconds: float) -> None:
        self.rng = rng
        prf = log_uniform(rng, *PRF_HZ)
        radar = Radar(round(seconds * prf), CELLS, prf, rng.choice(CARRIERS_HZ), cell_m=log_uniform(rng, *CELL_M))
        is_one_line = rng.random() < MIX.single_line_share
        sea = draw_single_line_sea(rng) if is_one_line else draw_sea(rng, rng.random(), radar.carrier)
        self.radar = radar
        self.spill = rng.uniform(0.2, 0.7) if rng.random() < OVERSAMPLED_SHARE else 0.0
        echo = self.spread(sea_echo(rng, sea, radar, wave_field(rng, sea, radar))) / np.sqrt(1 + 2 * self.spill**2)
        level_db = rng.normal(0, 0.3) * (np.arange(CELLS) - CELLS // 2) + rng.normal(0, rng.uniform(0, 1), CELLS)
        self.level = 10 ** (level_db[:, None] / 20)
        noise = amplitude_of(-rng.uniform(-10, 40))
        self.clutter = (self.level * echo + noise * receiver_noise(rng, radar)).astype(np.complex64)
        self.level = np.hypot(self.level, noise)
        self.count = float(self.level.mean()) / rng.uniform(2, 10) if rng.random() < COARSE_SHARE else 0.0
        self.is_lone = rng.random() < LONE_SHARE
        self.cells = slice(*sorted(rng.choice([0, 0, 0, 4, 6], 2) * [1, -1] + [0, CELLS]))

    def spread(self, echo: np.ndarray) -> np.ndarray:
        return echo + self.spill * (np.roll(echo, 1, axis=0) + np.roll(echo, -1, axis=0))

    def vectors(self, echo: np.ndarray, cells: slice) -> np.ndarray:
        """Of some cells, (cells, windows, measures)."""
        amplitude = np.abs(echo)
        amplitude = np.rint(amplitude / self.count) if self.count else amplitude
        iq = amplitude[None].astype(np.complex64)
        own = range(CELLS)[cells]
        if self.is_lone:
            tiles = [(iq[:, cell : cell + 1], slice(None)) for cell in own]
        else:
            first = min(self.cells.start, own.start)
            tiles = [(iq[:, first : max(self.cells.stop, own.stop)], slice(own.start - first, own.stop - first))]
        measure = partial(vectors_of, DESIGN.detector.create(), DESIGN.window)
        return np.concatenate([measure(RadarTile(*tile, self.radar.prf, self.radar.carrier)) for tile in tiles])


def _examples(seed: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Vectors and their labels. Targets come one at a time, so that each is among clutter alone."""
    scene = _Scene(rng := np.random.default_rng(seed), SCENE_S)
    clutter = scene.vectors(scene.clutter, scene.cells)
    targets = []
    # Every cell is as likely to hold one, or the network would learn to favour the first and the last.
    for cell in range(CELLS)[scene.cells][rng.integers(TARGET_SPACING) :: TARGET_SPACING]:
        echo = np.zeros_like(scene.clutter)
        echo[cell] = scene.level[cell] * target_clip(rng, replace(scene.radar, cells=1), MIX)
        targets.append(scene.vectors(scene.clutter + scene.spread(echo), slice(cell, cell + 1)))
    vectors = np.concatenate([clutter, *targets])[:, ::2]  # neighbouring windows are much alike
    is_target = np.broadcast_to((np.arange(len(vectors)) >= len(clutter))[:, None], vectors.shape[:2])
    is_finite = np.isfinite(vectors).all(axis=-1)
    return vectors[is_finite], is_target[is_finite]


def train_amplitude_model(folder: str, *, scenes: int = 2000, calibration_scenes: int = 400, seed: int = 0) -> None:
    """Writes its bundle."""
    parts = [_examples((seed, 0, scene)) for scene in range(scenes)]
    state = DESIGN.detector.create().fit(*map(np.concatenate, zip(*parts, strict=True)))
    detector = DESIGN.build(state, "cpu")
    series = []
    for number in range(calibration_scenes):
        scene = _Scene(np.random.default_rng((seed, 1, number)), CALIBRATION_S)
        series.append(detector.judge(scene.vectors(scene.clutter, slice(CELLS // 2, CELLS // 2 + 1))[0]))
    shortest = min(map(len, series))
    job = {"scenes": scenes, "calibration_scenes": calibration_scenes}
    scores = np.array([own[:shortest] for own in series])
    save_bundle(locate(folder), DESIGN, state, scores, radars=(), seed=seed, job=job, seen=())


if __name__ == "__main__":
    train_amplitude_model(sys.argv[1])
