"""Detectors that scikit-learn fits to any features. Each is stored as plain arrays, and scores without it."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from clutterlib.detectors.interface import State
from clutterlib.features.options import option

SCORED_AT_ONCE = 256


@dataclass(frozen=True)
class Logistic:
    """Logistic regression, the sonar paper's detector.

    The score is the logit βᵀx + b, fitted by liblinear. The steps before the fit are folded into β and b.
    """

    penalty: float = option(1.0, gt=0, lt=math.inf)  # liblinear's C
    energetic_share: float = option(
        1.0, gt=0, le=1
    )  # of the values that are kept: those with the most energy in the targets
    standardise: bool = False
    variance: float | None = option(None, gt=0, lt=1)  # the share of it that a PCA keeps

    def fit(self, vectors: np.ndarray, is_target: np.ndarray) -> State:
        # A scan needs only the arrays.
        from sklearn import decomposition, exceptions, linear_model

        energy = np.mean(vectors[is_target] ** 2, axis=0)
        kept = np.sort(np.argsort(-energy, kind="stable")[: math.ceil(self.energetic_share * len(energy))])
        inputs = vectors[:, kept] if len(kept) < len(energy) else vectors
        centre, axes = np.zeros(len(kept)), np.eye(len(kept))
        if self.standardise:
            centre, scale = inputs.mean(axis=0), inputs.std(axis=0) + 1e-12
            inputs = (inputs - centre) / scale
            axes = axes / scale
        if self.variance:
            pca = decomposition.PCA(self.variance, svd_solver="covariance_eigh")
            inputs = pca.fit_transform(inputs)
            centre, axes = centre + pca.mean_ / axes.diagonal(), axes @ pca.components_.T
        # The paper's protocol is liblinear as it comes, which on features of very unlike levels stops at its limit.
        with warnings.catch_warnings(action="ignore", category=exceptions.ConvergenceWarning):
            fitted = linear_model.LogisticRegression(C=self.penalty, solver="liblinear", random_state=0).fit(
                inputs, is_target
            )
        weights = np.zeros(len(energy))
        weights[kept] = axes @ fitted.coef_[0]
        intercept = fitted.intercept_ - centre @ weights[kept]
        return {"weights": weights, "intercept": intercept, "components": np.array([inputs.shape[1]])}

    def scorer(self, state: State) -> Callable[[np.ndarray], np.ndarray]:
        return lambda vectors: vectors @ state["weights"] + state["intercept"]


@dataclass(frozen=True)
class Boosting:
    """Gradient-boosted trees.

    The score is the logit of scikit-learn's histogram boosting. All trees' nodes lie in one set of arrays.
    """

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
        roots = np.cumsum([0, *map(len, trees[:-1])])
        nodes = np.concatenate(trees)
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
            nodes = np.tile(roots, (len(vectors), 1))
            rows = np.arange(len(vectors))[:, None]
            while True:
                before, nodes = nodes, children[nodes, (vectors[rows, feature[nodes]] > threshold[nodes]).view(np.int8)]
                if np.array_equal(before, nodes):
                    return value[nodes].sum(axis=1) + intercept

        return lambda vectors: np.concatenate(
            [descend(part) for part in np.array_split(vectors, -(-len(vectors) // SCORED_AT_ONCE))]
        )
