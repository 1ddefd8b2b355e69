"""The check that a trained model must pass to become a training's `bundle/`.

It must find simulated targets as well as a reference model does, at the same realised Pfa. No labelled target is used.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from clutterlib.detectors.bundle import Bundle, copy_bundle
from clutterlib.detectors.interface import State
from clutterlib.evaluation.intervals import bootstrap_weights
from clutterlib.evaluation.target_injection import NO_TARGET, scores_in_held_out_clutter, scores_in_simulated_clutter
from clutterlib.storage.locations import Place
from clutterlib.training.examples.recorded import Surveys
from clutterlib.training.jobs.draft import starting_model
from clutterlib.training.run import TrainingRun
from clutterlib.training.run_folder import BUNDLE

CANDIDATE = ".candidate"  # the folder of the trained bundle, until it has been checked
REJECTED = "rejected"
TRAINED = "trained"
REFERENCE = "reference"
PFA_LIMITS = (0.01, 0.1)
FEWEST_FALSE_ALARMS = 10  # that a threshold rests on; short clutter is judged at a higher Pfa
CONFIDENCE = 0.99  # one-sided, that a loss is not sampling error
# The Pd that a model may lose on a kind of target, averaged over its strengths. Fitting one sea costs some on others.
TOLERATED_LOSS = {"held_out": 0.03, "quiet": 0.03, "simulated": 0.06}
ONE_STRENGTH_FACTOR = 3  # at any one strength it may lose this many times as much
# A model is blind if, for every kind and strength of target, its Pd is under this.
BLIND_PD = 0.5


def is_checked(run: TrainingRun) -> bool:
    """Only training on recordings is checked: a simulation has no wrong labels, and a table has no clutter."""
    return run.trains and bool(run.recordings)


def reference_of(run: TrainingRun) -> Bundle | None:
    """The model that the user would otherwise scan with: the starting one, or else the shipped one if it suits."""
    model = run.start or starting_model(run.design.kind)
    return model if model.manifest.records == run.design.records else None


def check_model(run: TrainingRun, state: State, surveys: Surveys) -> dict[str, Any]:
    """The `check` of `metrics.json`, for the trained weights `state`.

    A fine-tuned model fails if it is worse than the one that it started from. A new detector was chosen by the user
    and may well be weaker than the shipped model, so it fails only if it is blind as well.
    """
    design = run.design
    if design.neighbour_cells:  # its trials are laid end to end, and the windows between them would be wasted
        design = design.model_copy(update={"window": replace(design.window, hop_s=design.window.length_s)})
    trained = design.build(state, "cpu")
    reference = reference_of(run)
    detectors = {TRAINED: trained}
    if reference:  # a starting model is run at the job's window, which may differ from its own
        detectors[REFERENCE] = design.build(reference.state, "cpu") if run.start else reference.detector("cpu")
    scores = scores_in_held_out_clutter(run, surveys, detectors)
    if scores.empty:  # the held-out clutter is shorter than the shipped model's window
        scores = scores_in_held_out_clutter(run, surveys, {TRAINED: trained})
    knows_other_seas = run.start and not run.design.polarisations  # a simulated sea has one polarisation
    figures = compare_with_reference(scores, scores_in_simulated_clutter(run, detectors) if knows_other_seas else None)
    is_useless = figures["is_blind"] and (figures["worse_at"] or REFERENCE not in scores)
    # Under the paper's split a new detector reproduces a published one, and is kept whatever it is worth.
    failed = figures["worse_at"] if run.start else is_useless and run.job.split.name != "paper"
    outcome = {"passed": not failed, "reference": reference.name if reference else None} | figures
    return outcome | {"verdict": _verdict(outcome)}


def deliver_bundle(run: TrainingRun, out: Place, *, passed: bool) -> None:
    """Copies a model that passed to `bundle/`. One that failed goes to `rejected/`, and the reference to `bundle/`."""
    copy_bundle(out / CANDIDATE, out / (BUNDLE if passed else REJECTED))
    if not passed and (reference := reference_of(run)):
        copy_bundle(reference.folder, out / BUNDLE)


def _verdict(outcome: dict[str, Any]) -> str:
    reference = outcome["reference"]
    worse_at = " and ".join(outcome["worse_at"])
    finding = f"finds fewer simulated {worse_at} than `{reference}` does"
    if outcome["passed"] and not worse_at:
        return "The trained model passed the check on simulated targets."
    if outcome["passed"]:
        return (
            f"The trained model {finding}. {BUNDLE}/ holds it all the same, as the job asks for a new detector. "
            f"Scan with `{reference}` unless you need this one."
        )
    if not worse_at:
        finding = "misses most of even the strongest simulated targets in your clutter"
    instead = f"{BUNDLE}/ holds `{reference}` unchanged" if reference else f"there is no {BUNDLE}/"
    return (
        f"REJECTED: the trained model {finding}. It is kept in {REJECTED}/, and {instead}. "
        "Label only targets that you know were there, never a scan's own events, and train on enough data and epochs."
    )


def compare_with_reference(held_out: pd.DataFrame, simulated: pd.DataFrame | None = None) -> dict[str, Any]:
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
        name: _compare_on(scores, models, TOLERATED_LOSS[name]) for name, scores in tables.items() if scores is not None
    }
    worse_at = [target for own in backgrounds.values() for target, row in own["targets"].items() if row["is_worse"]]
    return {
        "worse_at": list(dict.fromkeys(worse_at)),
        "is_blind": all(row["is_blind"] for own in backgrounds.values() for row in own["targets"].values()),
        "clutter": backgrounds,
    }


def _quieter_half(scores: pd.DataFrame, models: list[str]) -> pd.DataFrame:
    """The half of the stretches in which neither model gives the clutter a high score. This favours neither."""
    peaks = scores[scores["target"] == NO_TARGET].groupby("stretch")[models].max()
    loudness = peaks.rank(na_option="top").max(axis=1)
    return scores[scores["stretch"].isin(loudness.index[loudness <= loudness.median()])]


def _compare_on(scores: pd.DataFrame, models: list[str], tolerated_loss: float) -> dict[str, Any]:
    """Compares on one kind of clutter. Blocks of time are resampled for both models at once, thresholds included."""
    scores = scores.fillna(dict.fromkeys(models, -np.inf))  # a window with no score is no detection
    scores = scores.assign(block=pd.factorize(scores["block"])[0])
    clutter = scores[scores["target"] == NO_TARGET]
    pfa = float(np.clip(FEWEST_FALSE_ALARMS / len(clutter), *PFA_LIMITS))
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
    """The Pd of each replicate; NaN where it has drawn none of these targets."""
    weights = block_weights[:, targets["block"]]
    with np.errstate(invalid="ignore"):
        return np.sum(weights * (targets[model].to_numpy() > thresholds[:, None]), axis=1) / weights.sum(axis=1)
