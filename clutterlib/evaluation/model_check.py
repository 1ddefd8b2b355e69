"""The check that a model must pass to become a training's `bundle/`. It rests on no labelled target."""

from dataclasses import replace
from typing import Any

from clutterlib.detectors.bundle import Bundle, copy_bundle
from clutterlib.detectors.interface import State
from clutterlib.evaluation.acceptance import REFERENCE, TRAINED, compare
from clutterlib.evaluation.target_injection import scores_in_held_out_clutter, scores_in_simulated_clutter
from clutterlib.storage.locations import Place
from clutterlib.training.examples.recorded import Surveys
from clutterlib.training.jobs.draft import starting_model
from clutterlib.training.run import TrainingRun
from clutterlib.training.run_folder import BUNDLE

CANDIDATE = ".candidate"  # the trained bundle, until it has been checked
REJECTED = "rejected"


def is_checked(run: TrainingRun) -> bool:
    """A model of simulation alone has met no user's labels, and a table has no clutter to add targets to."""
    return run.trains and bool(run.recordings)


def reference_of(run: TrainingRun) -> Bundle | None:
    """What the user would scan with had they not trained: the starting model, or else the shipped one if it suits."""
    if run.start:
        return run.start
    shipped = starting_model(run.design.kind)
    return shipped if shipped.manifest.records == run.design.records else None


def check(run: TrainingRun, state: State, surveys: Surveys) -> dict[str, Any]:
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
    if run.start:  # at the job's window, which may differ from its own
        detectors[REFERENCE] = design.build(run.start.state, "cpu")
    elif reference:
        detectors[REFERENCE] = reference.detector("cpu")
    scores = scores_in_held_out_clutter(run, surveys, detectors)
    if scores.empty:  # the held-out clutter is shorter than the shipped model's window
        scores = scores_in_held_out_clutter(run, surveys, {TRAINED: trained})
    knows_other_seas = run.start and not run.design.polarisations  # a simulated sea has one polarisation
    figures = compare(scores, scores_in_simulated_clutter(run, detectors) if knows_other_seas else None)
    if run.start:
        failed = bool(figures["worse_at"])
    elif run.job.split.name == "paper":  # it reproduces a published detector, whatever that is worth
        failed = False
    else:
        failed = figures["is_blind"] and (bool(figures["worse_at"]) or REFERENCE not in scores)
    outcome = {"passed": not failed, "reference": reference.name if reference else None} | figures
    return outcome | {"verdict": _verdict(outcome)}


def deliver(run: TrainingRun, out: Place, *, passed: bool) -> None:
    """Puts the candidate in `bundle/`; or else in `rejected/`, and the reference, unchanged, in `bundle/`."""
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
