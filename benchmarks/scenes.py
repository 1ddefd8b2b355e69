"""Scoring simulated scenes once, to decide on them in several ways."""

import functools

import numpy as np

import clutterlib
from clutterlib.detectors.bundle import load_bundle
from clutterlib.evaluation.performance import classify
from clutterlib.scanning.decide import decide
from clutterlib.scanning.plan import plan
from clutterlib.scanning.scan import survey_and_score
from clutterlib.scanning.settings import Settings
from clutterlib.scanning.thresholds.pool import ModelPool
from clutterlib.sensors.truth import Truth
from clutterlib.simulate.radar.scene import simulate_scene

bundle = functools.cache(lambda: load_bundle("radar"))


def score_scene(scene):
    """The score grid of a scene's HH, and its truth."""
    counts, labels = simulate_scene(scene, ["HH"])
    recording = clutterlib.from_array(counts["HH"].transpose(1, 0, 2), prf=scene.radar.prf)
    detector = bundle().detector()
    return survey_and_score(recording, detector, plan(recording, detector, Settings()))[0], Truth("simulated", labels)


def judge(grid, truth, pfa, integrate_s):
    """Which windows are detected, which are target and which are clutter: each (cells, windows)."""
    whole, windows = grid.extent.whole(grid.extent.channels[0]), grid.extent.windows
    detected = np.zeros(whole.shape, bool)

    def keep(decisions):
        detected[decisions.area.within(whole)] = decisions.detected

    decide(grid, 9.39e9, Settings(pfa, integrate_s), ModelPool(bundle()), None, keep)
    cell, window = np.indices(detected.shape).reshape(2, -1)
    span_s = windows.span_s(windows.within(integrate_s))
    kinds = classify(truth, cell, window * windows.hop_s, window_s=windows.length_s, integrate_s=span_s)
    return detected, *(kind.reshape(detected.shape) & np.isfinite(grid.read(whole).score) for kind in kinds)
