"""Scoring simulated scenes once, to decide on them in several ways."""

import functools

import numpy as np

import clutterlib
from clutterlib.detection.grid import score_recording
from clutterlib.detection.pool import model_pool
from clutterlib.detection.thresholds import decide
from clutterlib.detectors.bundle import load_bundle
from clutterlib.evaluation.performance import classify
from clutterlib.recordings.truth import Truth
from clutterlib.simulate.scene import simulate_scene

bundle = functools.cache(lambda: load_bundle("radar"))


def score_scene(scene):
    """The score grid of a scene's HH, and its truth."""
    counts, labels = simulate_scene(scene, ["HH"])
    recording = clutterlib.from_array(counts["HH"].transpose(1, 0, 2), prf=scene.radar.prf)
    return score_recording(recording, bundle().detector()), Truth("simulated", labels)


def judge(grid, truth, pfa, integrate_s):
    """Which windows are detected, which are target and which are clutter: each (cells, windows)."""
    detected = decide(grid, pfa=pfa, integrate_s=integrate_s, model=model_pool(bundle())).detected[0]
    cell, window = np.indices(detected.shape).reshape(2, -1)
    span_s = grid.windows.span_s(grid.windows.within(integrate_s))
    kinds = classify(truth, cell, window * grid.windows.hop_s, window_s=grid.windows.length_s, integrate_s=span_s)
    return detected, *(kind.reshape(detected.shape) & np.isfinite(grid.score[0]) for kind in kinds)
