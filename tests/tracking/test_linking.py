"""The linker on points alone, which come from no sensor."""

import numpy as np
import pytest
from stonesoup.models.measurement.linear import LinearGaussian
from stonesoup.models.transition.linear import ConstantVelocity
from stonesoup.predictor.kalman import KalmanPredictor
from stonesoup.types.detection import Detection
from stonesoup.types.hypothesis import SingleHypothesis
from stonesoup.types.state import GaussianState
from stonesoup.updater.kalman import KalmanUpdater

from clutterlib.tracking import motion
from clutterlib.tracking.linking import ESTABLISHED, Linker, Plots
from clutterlib.tracking.motion import CRUISES, Motion
from clutterlib.tracking.pairs import best_of_each, pairs_within

SIDE = 60
DENSITY = 0.01


def plots_of(paths, seed, looks=60, seen=0.9):
    """`paths` give a position at a time, or None. Also returns whose each plot is, with -1 for clutter."""
    rng = np.random.default_rng(seed)
    dimensions = len(paths[0](0))
    rows = []
    for look in range(looks):
        rows += [(-1, look, *at) for at in rng.uniform(0, SIDE, (rng.poisson(DENSITY * SIDE**dimensions), dimensions))]
        for owner, path in enumerate(paths):
            if (at := path(look)) is not None and rng.random() < seen:
                rows.append((owner, look, *rng.normal(at, 0.3)))
    owner, time, *position = np.transpose(rows)
    same = np.ones(len(time))
    plots = Plots(
        number=np.arange(len(time)),
        time=time,
        position=np.array(position),
        variance=0.09 * same,
        radius=0 * same,
        shadow=same,
        evidence=-np.log(DENSITY) * same,
        boldness=0 * same,
        traits=np.empty((0, len(time))),
        signature=np.nan * same,
    )
    return plots, owner


def tracks_of(plots, looks_at_once=1000):
    linker = Linker(Motion(len(plots.position), 1.0, 0.01, 0.01, 0.1), longest_fade=40)
    batches = plots.time // looks_at_once
    found = [
        track for batch in np.unique(batches) for track in linker.push(plots.take(np.flatnonzero(batches == batch)))
    ]
    return sorted(found + linker.finish(), key=lambda track: track.plots[0])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "paths",
    [
        [lambda t: [30], lambda t: [5 + 0.8 * t], lambda t: [58 - 0.5 * t]],
        [lambda t: [30, 30], lambda t: [t, 30], lambda t: [30 + 20 * np.cos(t / 20), 25 + 20 * np.sin(t / 20)]],
    ],
    ids=["on a line", "in a plane, with a turn"],
)
def test_objects_that_cross_keep_a_track_each(paths, seed):
    plots, owner = plots_of(paths, seed)
    sure = [owner[track.plots] for track in tracks_of(plots) if track.merit > ESTABLISHED]
    whose = [np.median(owners) for owners in sure]
    assert sorted(whose) == [0, 1, 2]
    for own, owners in zip(whose, sure, strict=True):
        assert np.sum(owners == own) > 0.8 * np.sum(owner == own)


def test_tracks_share_no_plot_and_do_not_depend_on_how_the_looks_arrive():
    plots, _ = plots_of([lambda t: [30, 30], lambda t: [t, 30]], seed=5, seen=0.6)
    whole, in_pieces = tracks_of(plots), tracks_of(plots, looks_at_once=1)
    assert [track.plots.tolist() for track in whole] == [track.plots.tolist() for track in in_pieces]
    numbers = np.concatenate([track.plots for track in whole])
    assert len(set(numbers)) == len(numbers) > 50


def test_it_holds_only_the_plots_of_its_live_paths():
    plots, _ = plots_of([lambda t: [30, 30] if t < 20 else None], seed=6, looks=300)
    linker = Linker(Motion(2, 1.0, 0.01, 0.01, 0.1), longest_fade=10)
    assert max(track.merit for track in linker.push(plots)) > ESTABLISHED
    assert plots.time[linker.held_plots()].min() > 250


def test_one_model_alone_is_stone_soups_kalman_filter(monkeypatch):
    monkeypatch.setattr(motion, "SWITCHES", np.eye(3))
    ours = Motion(1, speed=2.0, drift=0.0, cruising=0.3, manoeuvring=1.0)
    state = ours.born(np.array([[1.0]]), np.array([0.5]))
    now = np.datetime64("2027-01-01T00:00:00")
    theirs = GaussianState([1, 0], np.diag([0.5, 4]), timestamp=now.item())
    predictor = KalmanPredictor(ConstantVelocity(0.3**2))
    updater = KalmanUpdater(LinearGaussian(2, (0,), np.array([[0.5]])))
    for looks, position in ((1, 2.5), (3, 6.0), (1, 8.1), (2, 9.0)):
        state, _ = ours.updated(ours.predicted(state, looks), np.array([[position]]), np.array([0.5]))
        now += np.timedelta64(looks, "s")
        predicted = predictor.predict(theirs, timestamp=now.item())
        theirs = updater.update(SingleHypothesis(predicted, Detection([position], timestamp=now.item())))
    expected = [*theirs.state_vector[:, 0], *theirs.covar[0], theirs.covar[1, 1]]
    assert state[:5, CRUISES, 0] == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_pairs_are_those_of_the_whole_table(seed):
    rng = np.random.default_rng(seed)
    low, values = rng.integers(20, size=8), np.sort(rng.integers(20, size=15))
    high = low + rng.integers(4, size=8)
    interval, value = pairs_within(low, high, values)
    assert np.array_equal([interval, value], np.nonzero((low[:, None] <= values) & (values <= high[:, None])))
    worth = rng.random(len(interval))
    best = [max(worth[interval == group]) for group in np.unique(interval)]
    assert worth[best_of_each(interval, worth)].tolist() == best
