import numpy as np
import pytest
from ray.tune.search.sample import Categorical, Float, Integer, LogUniform

from clutterlib.pipelines.training.search_space import SearchSpace
from tests.helpers import draft_of

SPACE = {
    "training.learning_rate": {"log": ["1e-5", 0.1]},
    "training.epochs": {"integer": [1, 3]},
    "training.weight_decay": {"uniform": [0, 0.5]},
    "features": ["stft", {"name": "cwt", "reduction": "mean"}],
}


def space_of(**search):
    return SearchSpace(draft_of({"search": search}).job())


def trials_of(**search):
    space = space_of(**search)
    return [list(space.changes(point).values()) for point in space.sample]


def test_a_jobs_space_is_made_of_tunes_own_domains():
    rate, epochs, decay, features = space_of(space=SPACE).domains.values()
    assert [type(domain) for domain in (rate, epochs, decay, features)] == [Float, Integer, Float, Categorical]
    assert (isinstance(rate.sampler, LogUniform), rate.lower, rate.upper) == (True, 1e-5, 0.1)
    assert (epochs.lower, epochs.upper) == (1, 4)  # Tune leaves out the upper end


def test_trials_differ_and_lie_in_their_ranges():
    rates, epochs, _, features = zip(*trials_of(space=SPACE, trials=200), strict=True)
    assert np.quantile(np.log10(rates), [0, 0.5, 1]) == pytest.approx([-5, -3, -1], abs=0.35)
    assert set(epochs) == {1, 2, 3}
    assert sorted(features[:2], key=str) == SPACE["features"]
    assert len(trials_of(space={"seed": [1, 2, 3]})) == 3


def test_a_random_search_draws_what_release_7adb4d7_drew_so_that_its_folders_resume():
    assert trials_of(space=SPACE, trials=3) == [
        [0.00353, 2, 0.464, "stft"],
        [0.00012, 2, 0.484, {"name": "cwt", "reduction": "mean"}],
        [1.46e-05, 3, 0.00735, "stft"],
    ]


def test_every_listed_value_is_checked_before_another_searcher_may_choose_it():
    assert len(trials_of(space={"seed": [1, 2, 3]}, trials=1, searcher="optuna")) == 3
