"""Gradient-boosted trees."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from clutterlib.detectors.interface import State
from clutterlib.features.options import option

SCORED_AT_ONCE = 256


@dataclass(frozen=True)
class Boosting:
    """The score is the logit of scikit-learn's histogram boosting. All trees' nodes lie in one set of arrays."""

    rounds: int = option(100, ge=1, le=10_000)
    learning_rate: float = option(0.1, gt=0, le=1)
    leaves: int = option(31, ge=2, le=4096)
    leaf_examples: int = option(20, ge=1)  # at least

    def fit(self, vectors: np.ndarray, is_target: np.ndarray) -> State:
        from sklearn.ensemble import HistGradientBoostingClassifier  # a scan needs only the arrays

        fitted = HistGradientBoostingClassifier(
            max_iter=self.rounds,
            learning_rate=self.learning_rate,
            max_leaf_nodes=self.leaves,
            min_samples_leaf=self.leaf_examples,
            early_stopping=False,
            random_state=0,
        ).fit(vectors, is_target)
        trees = [tree.nodes for (tree,) in fitted._predictors]  # it has no public way to its trees
        roots, nodes = np.cumsum([0, *map(len, trees[:-1])]), np.concatenate(trees)
        children = np.stack([nodes["left"], nodes["right"]], 1) + np.repeat(roots, list(map(len, trees)))[:, None]
        state = {
            "roots": roots,
            "children": np.where(nodes["is_leaf"][:, None], np.arange(len(nodes))[:, None], children),
            "feature": nodes["feature_idx"].astype(np.int64),
            "threshold": nodes["num_threshold"].copy(),
            "value": nodes["value"].copy(),
            "intercept": fitted._baseline_prediction.ravel(),
        }
        # So a scikit-learn that stores its trees in another way can't give a wrong model.
        np.testing.assert_allclose(self.scorer(state)(vectors[:64]), fitted.decision_function(vectors[:64]), atol=1e-9)
        return state

    def scorer(self, state: State) -> Callable[[np.ndarray], np.ndarray]:
        names = ("roots", "children", "feature", "threshold", "value", "intercept")
        roots, children, feature, threshold, value, intercept = (state[name] for name in names)
        # A leaf is its own child, and any other child comes later, so every descent ends.
        if np.any((children < np.arange(len(value))[:, None]) | (children >= len(value))):
            raise ValueError("its trees are not trees")

        def descend(vectors: np.ndarray) -> np.ndarray:
            nodes, rows = np.tile(roots, (len(vectors), 1)), np.arange(len(vectors))[:, None]
            while True:
                before, nodes = nodes, children[nodes, (vectors[rows, feature[nodes]] > threshold[nodes]).view(np.int8)]
                if np.array_equal(before, nodes):
                    return value[nodes].sum(axis=1) + intercept

        return lambda vectors: np.concatenate(
            [descend(part) for part in np.array_split(vectors, -(-len(vectors) // SCORED_AT_ONCE))]
        )
