import numpy as np
import pytest
from scipy import stats

from clutterlib.tracking.beam import PLOT
from clutterlib.tracking.echo_following import rarity


def track_of(strengths, every=1):
    plots = np.zeros(len(strengths), PLOT)
    plots["strength"] = strengths
    plots["clock_s"] = every * np.arange(len(plots))
    return plots


def test_a_track_is_at_least_about_as_rare_as_its_strongest_plot():
    for count in (1, 5, 50):
        assert rarity(track_of([20] + [4.7] * (count - 1)), 1, 0.9) >= 20 - np.log(2) - 1e-6


def test_where_clutter_persists_a_run_has_the_law_of_a_beta_geometric():
    persistence, strength, steps = 0.4, 30.0, 12
    survival = stats.betanbinom(1, 1 / persistence, 1 / (1 - persistence)).sf(steps - 1)
    expected = strength - np.log(survival) - np.log(4)
    assert rarity(track_of([strength] * (steps + 1)), 1, persistence) == pytest.approx(expected, abs=1e-3)


def test_weak_plots_count_only_if_they_are_dense():
    dense, sparse = (rarity(track_of([5.0] * 20, every), 1, 0.03) for every in (1, 20))
    assert dense > 30
    assert sparse < 5
