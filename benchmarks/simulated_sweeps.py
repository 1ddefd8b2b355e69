"""The sweeps simulator's speed, and its statistics beside those of six real WaMoS sweeps."""

import time

import numpy as np
import scipy

import clutterlib
from benchmarks.samples import samples_folder
from clutterlib.sensors.recording import Recording
from clutterlib.simulate.sweeps.scene import SweepScene

SCENES = 100
LOCAL = 41  # spokes and cells over which the mean and the deviation are taken
NAMES = (
    "Correlation from sweep to sweep, at lag 1",
    "At lag 2",
    "At lag 3",
    "Between spokes",
    "Between cells",
    "99.9% level of one sweep, in deviations",
    "That of the mean of six, as a share of it",
)


def statistics(video: np.ndarray) -> list[float]:
    """`video` is (sweeps, spokes, cells)."""
    rest = video - scipy.ndimage.uniform_filter(video.mean(axis=0), LOCAL)
    rest /= np.sqrt(scipy.ndimage.uniform_filter(np.square(rest).mean(axis=0), LOCAL) + 1e-9)

    def correlation(axis: int, lag: int) -> float:
        along = np.moveaxis(rest, axis, 0)
        return float(np.mean(along[lag:] * along[:-lag]) / np.mean(np.square(rest)))

    one, six = np.quantile(rest, 0.999), np.quantile(rest.mean(axis=0), 0.999)
    return [*(correlation(0, lag) for lag in (1, 2, 3)), correlation(1, 1), correlation(2, 1), one, six / one]


def real_video(recording: Recording) -> np.ndarray:
    """A sector that is not blank, at 290 to 1,490 m, with the same bearings in each sweep."""
    turned = np.unwrap(recording.sweeps.read_spokes(slice(None)).azimuth_deg, period=360)
    wanted = turned[0] + 360 * np.arange(6)[:, None] + np.arange(220, 355, 360 * 6 / len(turned))
    cells = slice(*np.searchsorted(recording.range_m, (290, 1490)))
    return recording.read_parts(None, cells, slice(None))[0][np.searchsorted(turned, wanted)].astype(float)


def main() -> None:
    if not (folder := samples_folder("sweeps")):
        raise SystemExit("Set CLUTTERLIB_SAMPLES to the folder that holds sweeps/. See docs/figures.md.")
    real = statistics(real_video(clutterlib.open(folder)))
    plain = {"cells": 128, "spokes_spread": 0, "interference": 0, "blank_deg": None}
    scenes = (SweepScene.drawn(np.random.default_rng(seed), **plain) for seed in range(SCENES))
    simulated = [statistics(np.array([video[:500] for video in scene.video()], float)) for scene in scenes]
    print(f"| Less the local mean | Real | Lowest of {SCENES} scenes | Median | Highest |\n|" + " --- |" * 5)
    for name, *values in zip(NAMES, real, *np.quantile(simulated, (0, 0.5, 1), axis=0), strict=True):
        print(f"| {name} | {' | '.join(f'{value:.2f}' for value in values)} |".replace("-", "−"))
    began = time.process_time()
    for seed in range(10):
        SweepScene.drawn(np.random.default_rng(seed), objects=100, spokes=800, beamwidth_deg=1.5).recording()
    print(f"Six sweeps of 800 × 256 with 100 objects take {(time.process_time() - began) / 10:.2f} s of CPU.")


if __name__ == "__main__":
    main()
