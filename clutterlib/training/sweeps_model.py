"""Trains the `sweeps` model on simulation alone: `python -m clutterlib.training.sweeps_model FOLDER`."""

import sys
from collections.abc import Iterator

import numpy as np

from clutterlib.detectors.bundle import save_bundle
from clutterlib.detectors.design import Design
from clutterlib.detectors.sweep_net import is_judged, vectors_at
from clutterlib.features.sweep_peaks import ONE_SWEEP_VALUES, PATH_VALUES
from clutterlib.plugins import DetectorChoice
from clutterlib.scanning.plan import whole_extent
from clutterlib.scanning.score import read_tiles
from clutterlib.sensors.kinds import for_model
from clutterlib.sensors.radar.corrections.survey import Survey
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.sweeps.grid import MARGIN, SWEEPS_SEEN
from clutterlib.sensors.sweeps.sensor import turns_of
from clutterlib.sensors.sweeps.tile import SweepTile
from clutterlib.sensors.sweeps.truth import true_pixels
from clutterlib.sensors.tile import ONE_PING
from clutterlib.simulate.sweeps.scene import SweepScene
from clutterlib.storage.locations import locate

SWEEPS, OBJECTS, SCR_DB = SWEEPS_SEEN + 2, 80, (3.0, 18.0)
TARGET_PIXELS, CLUTTER_PIXELS = 1.3, 3.0  # a peak is a target this near to an object, and clutter beyond that
CLUTTER_A_SWEEP = 250  # peaks that are kept
CALIBRATION_WINDOWS = 512  # of each scene

DESIGN = Design(
    kind="sweeps",
    window=ONE_PING,
    records=None,
    columns=None,
    detector=DetectorChoice(name="sweep-net"),
    features=None,
    polarisations=None,
    example_shape=(ONE_SWEEP_VALUES + PATH_VALUES,),
)


def tiles_of(recording: Recording) -> Iterator[tuple[int, SweepTile]]:
    """Each turn of a prepared recording, with its number."""
    extent = whole_extent(recording, DESIGN, [(None,)])
    for slab in extent.slabs():
        for area, tile, _ in read_tiles(recording, DESIGN, Survey(blocks=[]), slab):
            assert isinstance(tile, SweepTile)
            yield area.windows.start // extent.windows.turn, tile


def _scene(rng: np.random.Generator, objects: int) -> Recording:
    scene = SweepScene.drawn(rng, sweeps=SWEEPS, objects=objects, scr_db=SCR_DB)
    return for_model(scene.recording(), "sweeps", None)


def _examples(seed: tuple[int, ...]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each sweep of one scene, some peaks' vectors, and whether each is a target."""
    rng = np.random.default_rng(seed)
    recording = _scene(rng, OBJECTS)
    for turn, tile in tiles_of(recording) if turns_of(recording).grid.thresholded_at is None else ():
        wanted = is_judged(tile)
        peaks = tile.peaks
        row, pixel = (peaks.row - MARGIN + peaks.row_offset)[wanted], (peaks.pixel + peaks.pixel_offset)[wanted]
        true_row, true_pixel = true_pixels(recording, turn)
        across = (row[:, None] - true_row + tile.grid.rows / 2) % tile.grid.rows - tile.grid.rows / 2
        distance = np.hypot(across, pixel[:, None] - true_pixel).min(axis=1, initial=np.inf)
        is_target = distance < TARGET_PIXELS
        is_kept = is_target | ((distance > CLUTTER_PIXELS) & (rng.random(len(row)) * len(row) < CLUTTER_A_SWEEP))
        wanted[wanted] = is_kept
        yield vectors_at(tile, wanted), is_target[is_kept]


def train_sweeps_model(folder: str, *, scenes: int = 400, calibration_scenes: int = 40, seed: int = 0) -> None:
    """Writes its bundle."""
    parts = [part for scene in range(scenes) for part in _examples((seed, 0, scene))]
    state = DESIGN.detector.create().fit(*map(np.concatenate, zip(*parts, strict=True)))
    detector = DESIGN.build(state, "cpu")
    series = []
    for number in range(calibration_scenes):
        rng = np.random.default_rng((seed, 1, number))
        _, tile = next(tiles_of(_scene(rng, objects=0)))
        series.append(rng.choice(detector.score(tile).ravel(), CALIBRATION_WINDOWS))
    job = {"scenes": scenes, "calibration_scenes": calibration_scenes}
    save_bundle(locate(folder), DESIGN, state, np.array(series, np.float32), radars=(), seed=seed, job=job, seen=())


if __name__ == "__main__":
    train_sweeps_model(sys.argv[1])
