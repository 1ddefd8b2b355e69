"""Logistic regression, the sonar paper's detector."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from clutterlib.detectors.interface import State
from clutterlib.features.options import option


@dataclass(frozen=True)
class Logistic:
    """The score is the logit βᵀx + b, fitted by liblinear. The steps before the fit are folded into β and b."""

    penalty: float = option(1.0, gt=0, lt=math.inf)  # liblinear's C
    energetic_share: float = option(
        1.0, gt=0, le=1
    )  # of the values that are kept: those with the most energy in the targets
    standardise: bool = False
    variance: float | None = option(None, gt=0, lt=1)  # the share of it that a PCA keeps

    def fit(self, vectors: np.ndarray, is_target: np.ndarray) -> State:
        # A scan needs only the arrays.
        from sklearn.decomposition import PCA
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression

        count, energy = vectors.shape[1], np.mean(vectors[is_target] ** 2, axis=0)
        kept = np.sort(np.argsort(-energy, kind="stable")[: math.ceil(self.energetic_share * count)])
        inputs = vectors[:, kept] if len(kept) < count else vectors
        centre, axes = np.zeros(len(kept)), np.eye(len(kept))
        if self.standardise:
            centre, scale = inputs.mean(axis=0), inputs.std(axis=0) + 1e-12
            inputs, axes = (inputs - centre) / scale, axes / scale
        if self.variance:
            pca = PCA(self.variance, svd_solver="covariance_eigh")
            inputs = pca.fit_transform(inputs)
            centre, axes = centre + pca.mean_ / axes.diagonal(), axes @ pca.components_.T
        # The paper's protocol is liblinear as it comes, which on features of very unlike levels stops at its limit.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fitted = LogisticRegression(C=self.penalty, solver="liblinear", random_state=0).fit(inputs, is_target)
        weights = np.zeros(count)
        weights[kept] = axes @ fitted.coef_[0]
        intercept = fitted.intercept_ - centre @ weights[kept]
        return {"weights": weights, "intercept": intercept, "components": np.array([inputs.shape[1]])}

    def scorer(self, state: State) -> Callable[[np.ndarray], np.ndarray]:
        weights, intercept = state["weights"], state["intercept"]
        return lambda vectors: vectors @ weights + intercept
