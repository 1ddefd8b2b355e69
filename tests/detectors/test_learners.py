"""The stored arrays score as scikit-learn's own objects do."""

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from clutterlib.detectors.learners import Boosting, Logistic

VECTORS, LABELS = make_classification(1200, 12, n_informative=6, shift=3.0, random_state=0)
LINEAR = LogisticRegression(solver="liblinear")


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (Logistic(), LINEAR),
        (Logistic(variance=0.9), make_pipeline(PCA(0.9), LINEAR)),
        (Logistic(standardise=True, variance=0.9), make_pipeline(StandardScaler(), PCA(0.9), LINEAR)),
        (Boosting(rounds=30), HistGradientBoostingClassifier(max_iter=30)),
    ],
)
def test_scores_are_scikit_learns(ours, theirs):
    scores = ours.scorer(ours.fit(VECTORS[:600], LABELS[:600] == 1))(VECTORS[600:])
    np.testing.assert_allclose(
        scores, theirs.fit(VECTORS[:600], LABELS[:600]).decision_function(VECTORS[600:]), atol=1e-6
    )


def test_only_the_energetic_values_get_a_weight():
    vectors = VECTORS * np.tile([1, 1e-2], 6)
    assert (Logistic(energetic_share=0.5).fit(vectors, LABELS == 1)["weights"] != 0).tolist() == [True, False] * 6


def test_trees_that_go_round_in_a_circle_are_refused():
    state = Boosting(rounds=2).fit(VECTORS, LABELS == 1)
    state["children"][1] = 0
    with pytest.raises(ValueError, match="not trees"):
        Boosting().scorer(state)
