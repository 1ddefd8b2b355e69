"""Scoring simulated scenes once, to decide on them in several ways."""

import functools

import numpy as np

import clutterlib
from clutterlib.detectors.bundle import load_bundle
from clutterlib.evaluation.performance import classify
from clutterlib.scanning.grid import score_recording
from clutterlib.scanning.plan import choose_extent
from clutterlib.scanning.settings import Settings
from clutterlib.scanning.thresholds.cfar import decide
from clutterlib.scanning.thresholds.pool import model_pool
from clutterlib.sensors.truth import Truth
from clutterlib.simulate.radar.scene import simulate_scene

bundle = functools.cache(lambda: load_bundle("radar"))


def score_scene(scene):
    """The score grid of a scene's HH, and its truth."""
    counts, labels = simulate_scene(scene, ["HH"])
    recording = clutterlib.from_array(counts["HH"].transpose(1, 0, 2), prf=scene.radar.prf)
    detector = bundle().detector()
    return score_recording(recording, detector, choose_extent(recording, detector, Settings()))[0], Truth(
        "simulated", labels
    )


def judge(grid, truth, pfa, integrate_s):
    """Which windows are detected, which are target and which are clutter: each (cells, windows)."""
    whole, windows = grid.extent.whole(grid.extent.channels[0]), grid.extent.windows
    detected = np.zeros(whole.shape, bool)
    for decisions in decide(grid, pfa=pfa, integrate_s=integrate_s, model=model_pool(bundle())):
        detected[decisions.area.within(whole)] = decisions.detected
    cell, window = np.indices(detected.shape).reshape(2, -1)
    span_s = windows.span_s(windows.within(integrate_s))
    kinds = classify(truth, cell, window * windows.hop_s, window_s=windows.length_s, integrate_s=span_s)
    return detected, *(kind.reshape(detected.shape) & np.isfinite(grid.read(whole).score) for kind in kinds)
