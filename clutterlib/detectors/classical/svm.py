"""A support vector machine on three features, after Li et al. (IEEE GRSL 16(8), 2019)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from clutterlib.detectors.classical.measures import amplitude_entropy, hurst_slope, per_window, spectral_peak
from clutterlib.detectors.interface import State
from clutterlib.sensors.tile import Tile
from clutterlib.sensors.windows import Windows

SCORED_AT_ONCE = 1024
FOLDS = 5


@dataclass(frozen=True)
class Svm:
    """The score is the decision value of an RBF kernel on standardised features.

    The penalties are for classes of equal size, and are scaled for others. Of several `scales` for both, the one
    that is most accurate under cross-validation within the training examples is used.
    """

    target_penalty: float = 1.0
    clutter_penalty: float = 1.0
    scales: tuple[float, ...] = (1.0,)
    gamma: float | None = None  # by default, one over the number of features
    max_examples: int = 5_000  # of each class

    def __post_init__(self) -> None:
        numbers = (self.target_penalty, self.clutter_penalty, *self.scales, self.gamma, self.max_examples)
        if not (self.scales and all(value is None or 0 < value < np.inf for value in numbers)):
            raise ValueError("the penalties, scales, gamma and max_examples must be positive")

    def measure(self, tile: Tile, windows: Windows) -> np.ndarray:
        own = tile.iq[:, tile.cells_to_score]
        return per_window(own, windows, lambda iq: [amplitude_entropy(iq), hurst_slope(iq), spectral_peak(iq)])

    def fit(self, vectors: np.ndarray, is_target: np.ndarray) -> State:
        # A scan needs only the arrays.
        from sklearn.model_selection import GridSearchCV, RepeatedStratifiedKFold
        from sklearn.svm import SVC

        clutter, targets = vectors[~is_target][: self.max_examples], vectors[is_target][: self.max_examples]
        points, labels = np.concatenate([clutter, targets]), np.repeat([0, 1], [len(clutter), len(targets)])
        scale = points.std(axis=0) + 1e-12
        penalties = np.array([self.clutter_penalty, self.target_penalty]) * len(points) / (2 * np.bincount(labels))
        machine = SVC(C=self.scales[0], gamma=self.gamma or "auto", class_weight=dict(enumerate(penalties)))
        if self.scales[1:]:
            folds = RepeatedStratifiedKFold(n_splits=min(FOLDS, *np.bincount(labels)), n_repeats=3, random_state=0)
            search = GridSearchCV(machine, {"C": self.scales}, cv=folds, refit=False).fit(points / scale, labels)
            machine.set_params(**search.best_params_)
        machine.fit(points / scale, labels)
        return {
            "scale": scale,
            "support": machine.support_vectors_,
            "coefficients": machine.dual_coef_[0],
            "intercept": machine.intercept_,
        }

    def scorer(self, state: State) -> Callable[[np.ndarray], np.ndarray]:
        scale, support, coefficients, intercept = (state[n] for n in ("scale", "support", "coefficients", "intercept"))
        gamma = self.gamma or 1 / len(scale)

        def decide(vectors: np.ndarray) -> np.ndarray:
            return np.exp(-gamma * cdist(vectors / scale, support, "sqeuclidean")) @ coefficients + intercept

        return lambda vectors: np.concatenate(
            [decide(vectors[start : start + SCORED_AT_ONCE]) for start in range(0, len(vectors), SCORED_AT_ONCE)]
        )
