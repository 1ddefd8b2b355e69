"""The model beside classical detectors. All get the same pixels, windows and rule for thresholds."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from scipy import ndimage

from benchmarks.sweeps.painting import painted
from clutterlib.detectors.bundle import load_bundle
from clutterlib.features.sweep_peaks import along_paths
from clutterlib.scanning.thresholds.zones import ZonePool
from clutterlib.sensors.area import Area
from clutterlib.sensors.kinds import for_model
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.sweeps.grid import SWEEPS_SEEN, WINDOW_PIXELS, by_window
from clutterlib.sensors.sweeps.peaks import peaks_of
from clutterlib.sensors.sweeps.truth import true_pixels
from clutterlib.sensors.sweeps.turns import CORE
from clutterlib.simulate.sweeps.scene import SweepScene
from clutterlib.training.sweeps_model import tiles_of

PFA = 1e-3
TRAINING_PIXELS, GUARD_PIXELS = 25, 7


def _cell_averaged(video: np.ndarray) -> np.ndarray:
    """In deviations over the mean of the training cells, which suits logarithmic video as well as linear."""
    known = np.isfinite(video)
    video = np.nan_to_num(video).astype(float)

    def ring(image: np.ndarray) -> np.ndarray:
        outer, inner = (size**2 * ndimage.uniform_filter(image, size) for size in (TRAINING_PIXELS, GUARD_PIXELS))
        return outer - inner

    count = np.maximum(ring(known.astype(float)), 1)
    mean = ring(video) / count
    deviation = np.sqrt(np.maximum(ring(video**2) / count - mean**2, 1e-2))
    return ndimage.gaussian_filter(np.where(known, (video - mean) / deviation, 0), 0.6).astype(np.float32)


def _at_peaks(image: np.ndarray) -> np.ndarray:
    """An echo is one detection, as it is for the model."""
    peaks = peaks_of(image)
    return np.where(peaks.is_peak, peaks.height, np.minimum(peaks.height, 0))


def _scores(tile, detector, standardised: list[np.ndarray]) -> dict[str, np.ndarray]:
    """`standardised` has this sweep, and then those before it."""
    peaks = peaks_of(standardised[0])
    row, pixel = peaks.row.ravel(), peaks.pixel.ravel()
    met = [along_paths(tile, lag, standardised[lag], row, pixel)[2] for lag in range(1, len(standardised))]
    paths = np.stack(np.broadcast_arrays(peaks.height.reshape(-1, 1), *met))
    searched = (paths.mean(axis=0) - 0.7 * paths.std(axis=0)).max(axis=1).reshape(peaks.row.shape)
    one_sweep, several = detector.score_heads(tile)
    return {
        "CA-CFAR": _at_peaks(standardised[0]),
        "OS-CFAR": _at_peaks(tile.turns[0].smooth),
        "scan-to-scan": _at_peaks(np.mean(standardised, axis=0)),
        "velocity search": np.where(peaks.is_peak, searched, np.minimum(searched, 0)),
        "sweeps, one sweep": one_sweep,
        "sweeps": several,
    }


def _counts(recording: Recording, detector) -> dict[str, np.ndarray]:
    """For each detector: looks at objects that were detected, all of them, and the same two for clutter's windows."""
    recording = for_model(recording, "sweeps", None)
    scores, places, standardised = defaultdict(list), [], []
    for turn, tile in tiles_of(recording):
        standardised = [_cell_averaged(tile.turns[0].video), *standardised[: SWEEPS_SEEN - 1]]
        sectors = tile.grid.sectors
        if len(standardised) < SWEEPS_SEEN or tile.peaks.row.shape[1] < sectors:
            continue
        is_lost = by_window(np.isnan(tile.turns[0].video[CORE]).astype(float)).sum(axis=-1) > 0
        for name, own in _scores(tile, detector, standardised).items():
            scores[name].append(np.where(is_lost, np.nan, own))
        places += [(len(scores[name]) - 1, *place) for place in zip(*true_pixels(recording, turn), strict=True)]
    counts = {}
    for name, own in scores.items():
        own = np.hstack(own)
        is_clutter = np.isfinite(own)
        for place in places:
            is_clutter[_windows_near(*place, 6, sectors)] = False
        area = Area((None,), range(len(own)), range(own.shape[1]))
        threshold, _ = ZonePool(np.where(is_clutter, own, np.nan), area, sectors).thresholds(PFA, area)
        hits = [(own > threshold)[_windows_near(*place, 1.5, sectors)].any() for place in places]
        counts[name] = np.array([sum(hits), len(hits), (own > threshold)[is_clutter].sum(), is_clutter.sum()])
    return counts


def _windows_near(turn: int, row: float, pixel: float, reach: float, sectors: int) -> tuple[slice, slice]:
    ends = (np.maximum((middle + 0.5 + np.array([-reach, reach])) // WINDOW_PIXELS, 0) for middle in (pixel, row))
    (near, far), (first, last) = (own.astype(int) for own in ends)
    return slice(near, far + 1), slice(turn * sectors + first, turn * sectors + last + 1)


def compare(title: str, recordings: Iterable[Recording], model: str = "sweeps") -> None:
    detector = load_bundle(model).detector()
    counted = [_counts(recording, detector) for recording in recordings]
    print(f"{title}: Pd (realised Pfa), with {PFA:g} asked")
    for name in counted[0]:
        hits, looks, alarms, windows = np.sum([counts[name] for counts in counted], axis=0)
        print(f"  {name:20}{hits / looks:.3f} ({alarms / windows:.1e})")


def main(seed: int) -> None:
    for counts in (1600, 1300):
        compare(f"WaMoS, {counts} counts", (painted(seed + n, counts) for n in range(20)))
    for scr_db in (8, 12):
        draws = (np.random.default_rng((seed, 2, n)) for n in range(40))
        scenes = (SweepScene.drawn(rng, sweeps=8, objects=12, scr_db=(scr_db, scr_db)) for rng in draws)
        compare(f"Simulated, {scr_db} dB", (scene.recording() for scene in scenes))
