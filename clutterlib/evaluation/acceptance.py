"""Whether a trained model finds simulated targets as well as a reference does, at the same realised Pfa."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from clutterlib.evaluation.intervals import bootstrap_weights

NO_TARGET = "none"
TRAINED, REFERENCE = "trained", "reference"
LOWEST_PFA, HIGHEST_PFA = 0.01, 0.1
FEWEST_FALSE_ALARMS = 10  # that a threshold rests on; short clutter is judged at a higher Pfa
CONFIDENCE = 0.99  # one-sided, that a loss is not sampling error
# The Pd that a model may lose on a kind of target, averaged over its strengths. Fitting one sea costs some on others.
TOLERATED_LOSS = {"held_out": 0.03, "quiet": 0.03, "simulated": 0.06}
ONE_STRENGTH_FACTOR = 3  # at any one strength it may lose this many times as much
# A model is blind if, for every kind and strength of target, its Pd is under this.
BLIND_PD = 0.5


def compare(held_out: pd.DataFrame, simulated: pd.DataFrame | None = None) -> dict[str, Any]:
    """Each model's Pd on each kind of target, and whether the trained model `is_blind`, or is `worse_at` some.

    Targets that the labels miss would raise a good model's threshold, and make one that has learned to overlook them
    seem the better. So the models are also compared on the quieter half of the clutter, and on simulated clutter.

    Args:
        held_out: A row for each window of the user's clutter, with `target`, `strength_db`, `block`, `stretch`, and
            the scores `trained` and perhaps `reference`.
        simulated: The same for simulated clutter, which needs no `stretch`.
    """
    models = [model for model in (TRAINED, REFERENCE) if model in held_out]
    tables = {"held_out": held_out, "quiet": _quieter_half(held_out, models), "simulated": simulated}
    backgrounds = {
        name: _compared(scores, models, TOLERATED_LOSS[name]) for name, scores in tables.items() if scores is not None
    }
    worse_at = [target for own in backgrounds.values() for target, row in own["targets"].items() if row["is_worse"]]
    return {
        "worse_at": list(dict.fromkeys(worse_at)),
        "is_blind": all(row["is_blind"] for own in backgrounds.values() for row in own["targets"].values()),
        "clutter": backgrounds,
    }


def _quieter_half(scores: pd.DataFrame, models: list[str]) -> pd.DataFrame:
    """The stretches in which neither model's highest score of clutter stands out. It favours neither model."""
    peaks = scores[scores["target"] == NO_TARGET].groupby("stretch")[models].max()
    loudness = peaks.rank(na_option="top").max(axis=1)
    return scores[scores["stretch"].isin(loudness.index[loudness <= loudness.median()])]


def _compared(scores: pd.DataFrame, models: list[str], tolerated_loss: float) -> dict[str, Any]:
    """Blocks of time are resampled for both models at once, thresholds included, to allow for sampling error."""
    scores = scores.fillna(dict.fromkeys(models, -np.inf))  # a window with no score is no detection
    scores = scores.assign(block=pd.factorize(scores["block"])[0])
    clutter = scores[scores["target"] == NO_TARGET]
    pfa = float(np.clip(FEWEST_FALSE_ALARMS / len(clutter), LOWEST_PFA, HIGHEST_PFA))
    blocks = scores["block"].nunique()
    block_weights = bootstrap_weights(np.random.default_rng(0), [blocks])
    thresholds = {model: _thresholds(clutter, model, block_weights, pfa) for model in models}

    def at_least(replicates: np.ndarray) -> np.ndarray:
        """The lower confidence bound of `replicates[0]`."""
        return replicates[0] - stats.t.ppf(CONFIDENCE, max(blocks - 1, 1)) * np.nanstd(replicates, axis=0)

    targets = {}
    for target, rows in scores[scores["target"] != NO_TARGET].groupby("target", sort=False):
        by_strength = dict(list(rows.groupby("strength_db")))
        found = {  # (replicates + 1, strengths)
            model: np.column_stack([_pd(own, model, block_weights, thresholds[model]) for own in by_strength.values()])
            for model in models
        }
        loss = found.get(REFERENCE, found[TRAINED]) - found[TRAINED]
        least_loss = max(at_least(loss.mean(axis=1)).item(), at_least(loss).max() / ONE_STRENGTH_FACTOR)
        targets[target] = {
            "strength_db": list(by_strength),
            **{f"{model}_pd": found[model][0].round(3).tolist() for model in models},
            "is_worse": bool(least_loss > tolerated_loss),
            "is_blind": bool(np.all(found[TRAINED][0] < BLIND_PD)),
        }
    return {"pfa": pfa, "windows": len(clutter), "targets": targets}


def _thresholds(clutter: pd.DataFrame, model: str, block_weights: np.ndarray, pfa: float) -> np.ndarray:
    """For each replicate, the lowest score that no more than a share `pfa` of its clutter exceeds."""
    ranked = clutter.sort_values(model, ascending=False)
    weight_so_far = np.cumsum(block_weights[:, ranked["block"]], axis=1)
    return ranked[model].to_numpy()[np.argmax(weight_so_far > pfa * weight_so_far[:, -1:], axis=1)]


def _pd(targets: pd.DataFrame, model: str, block_weights: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """For each replicate; NaN where it has drawn none of these targets."""
    weights = block_weights[:, targets["block"]]
    with np.errstate(invalid="ignore"):
        return np.sum(weights * (targets[model].to_numpy() > thresholds[:, None]), axis=1) / weights.sum(axis=1)
