import numpy as np
import pytest
from scipy import stats

from clutterlib.evaluation.performance import ascr_db, classify
from clutterlib.sensors.truth import Label, Truth
from clutterlib.training.roc import auc


def test_auc_is_the_mann_whitney_statistic_ties_included():
    rng = np.random.default_rng(0)
    target, clutter = rng.integers(3, 12, 200), rng.integers(0, 9, 300)
    assert auc(target, clutter) == pytest.approx(stats.mannwhitneyu(target, clutter).statistic / 60_000)


def test_ascr():
    assert ascr_db(11.0, 1.0) == pytest.approx(10)
    assert ascr_db(0.9, 1.0) is None


def test_windows_near_a_label_are_neither_target_nor_clutter():
    truth = Truth("test", (Label(0, 10, 20, "target", "boat"), Label(1, 0, 99, "ignore", "land")))
    cell, time_s = np.array([0, 0, 0, 0, 0, 0, 1, 2]), np.array([7.9, 9, 10, 19.6, 21, 21.6, 50, 15])
    target, clutter = classify(truth, cell, time_s, window_s=0.5, integrate_s=2)
    assert np.flatnonzero(target).tolist() == [2]
    assert np.flatnonzero(clutter).tolist() == [0, 5, 7]
