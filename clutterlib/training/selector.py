"""The sonar paper's selector, which keeps the simulated echoes that resemble a measured object's."""

import numpy as np

from clutterlib.detectors.interface import Learner, State


def fit_against(learner: Learner, positives: np.ndarray, *negatives: np.ndarray) -> State:
    """Each array is (examples, values)."""
    vectors = np.concatenate([positives, *negatives], dtype=float)
    return learner.fit(vectors, np.arange(len(vectors)) < len(positives))


def screen(
    learner: Learner, simulated: np.ndarray, measured_object: np.ndarray, measured_others: np.ndarray
) -> tuple[np.ndarray, State]:
    """Which of the simulated vectors a selector takes for the object, and that selector."""
    selector = fit_against(learner, measured_object, measured_others)
    return learner.scorer(selector)(simulated) > 0, selector
