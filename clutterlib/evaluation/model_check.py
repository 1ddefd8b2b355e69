"""The check that a trained model must pass to become a training's `bundle/`.

It must find simulated targets as well as a reference model does, at the same realised Pfa. No labelled target is used.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from clutterlib.detectors.bundle import Bundle, copy_bundle
from clutterlib.detectors.interface import Detector, Needs, State
from clutterlib.evaluation.metrics import bootstrap_weights, time_blocks
from clutterlib.scanning.plan import windows_of
from clutterlib.scanning.score import read_tile
from clutterlib.sensors.area import Area
from clutterlib.sensors.interface import Unscored
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.tile import Tile
from clutterlib.storage.locations import Place
from clutterlib.training.examples.recorded import Surveys, labelled_areas
from clutterlib.training.examples.sources import one_cell
from clutterlib.training.folders import BUNDLE
from clutterlib.training.jobs.draft import starting_model
from clutterlib.training.run import TrainingRun
from clutterlib.training.splits import CLUTTER, Part
from clutterlib.units import amplitude_of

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

LABELS_ADVICE = (
    "Label only targets that you know were there, never a scan's own events, and train on enough data and epochs."
)
MARKS_ADVICE = (
    "Some clutter mark may lie on a true target, or on an echo that looks just like one. Mark that as unsure."
)

NO_TARGET = "none"
TARGETS_A_STRENGTH = 200
MOST_CLUTTER_WINDOWS = 4_000
MOST_AREAS = 24  # so that a large archive takes no longer than a small one
SIMULATED_CELLS = 200  # each of another sea or seabed
SIMULATED_WINDOWS = 6  # disjoint windows in each cell


def is_checked(run: TrainingRun) -> bool:
    """A simulation has no wrong labels, a table has no clutter, and no simulated target stands for a user's object."""
    return run.trains and bool(run.recordings) and not run.job.object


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
    reference = reference_of(run)
    detectors = {TRAINED: design.build(state, "cpu")}
    if reference:  # a starting model is run at the job's window, which may differ from its own
        detectors[REFERENCE] = design.build(reference.state, "cpu") if run.start else reference.detector("cpu")
    scores = scores_in_held_out_clutter(run, surveys, detectors)
    if scores.empty:  # the held-out clutter is shorter than the shipped model's window
        scores = scores_in_held_out_clutter(run, surveys, {TRAINED: detectors[TRAINED]})
    knows_other_seas = run.start and not run.design.polarisations  # a simulated sea has one polarisation
    # Marks may hold no clutter at all.
    simulated = scores_in_simulated_clutter(run, detectors) if knows_other_seas or scores.empty else None
    figures = compare_with_reference(scores, simulated)
    is_compared = any(table is not None and REFERENCE in table for table in (scores, simulated))
    is_useless = figures["is_blind"] and (figures["worse_at"] or not is_compared)
    # Under the paper's split a new detector reproduces a published one, and is kept whatever it is worth.
    failed = figures["worse_at"] if run.start else is_useless and run.job.split.name != "paper"
    outcome = {"passed": not failed, "reference": reference.name if reference else None} | figures
    return outcome | {"verdict": _verdict(outcome, MARKS_ADVICE if run.is_on_marks else LABELS_ADVICE)}


def deliver_bundle(run: TrainingRun, out: Place, *, passed: bool) -> None:
    """Copies a model that passed to `bundle/`. One that failed goes to `rejected/`, and the reference to `bundle/`."""
    copy_bundle(out / CANDIDATE, out / (BUNDLE if passed else REJECTED))
    if not passed and (reference := reference_of(run)):
        copy_bundle(reference.folder, out / BUNDLE)


def _verdict(outcome: dict[str, Any], advice: str) -> str:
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
    return f"REJECTED: the trained model {finding}. It is kept in {REJECTED}/, and {instead}. {advice}"


def compare_with_reference(held_out: pd.DataFrame, simulated: pd.DataFrame | None = None) -> dict[str, Any]:
    """Each model's Pd on each kind of target, and whether the trained model `is_blind`, or is `worse_at` some.

    Targets that the labels miss would raise a good model's threshold, and make one that has learned to overlook them
    seem the better. So the models are also compared on the quieter half of the clutter, and on simulated clutter.

    Args:
        held_out: A row for each window of the user's clutter, with `target`, `strength_db`, `block`, `stretch`, and
            the scores `trained` and perhaps `reference`. It is empty if marks hold no such clutter.
        simulated: The same for simulated clutter, which needs no `stretch`.
    """
    tables = {} if held_out.empty else {"held_out": held_out, "quiet": _quieter_half(held_out)}
    tables |= {} if simulated is None else {"simulated": simulated}
    backgrounds = {name: _compare_on(scores, TOLERATED_LOSS[name]) for name, scores in tables.items()}
    worse_at = [target for own in backgrounds.values() for target, row in own["targets"].items() if row["is_worse"]]
    return {
        "worse_at": list(dict.fromkeys(worse_at)),
        "is_blind": all(row["is_blind"] for own in backgrounds.values() for row in own["targets"].values()),
        "clutter": backgrounds,
    }


def _models_in(scores: pd.DataFrame) -> list[str]:
    return [model for model in (TRAINED, REFERENCE) if model in scores]


def _quieter_half(scores: pd.DataFrame) -> pd.DataFrame:
    """The half of the stretches in which neither model gives the clutter a high score. This favours neither."""
    peaks = scores[scores["target"] == NO_TARGET].groupby("stretch")[_models_in(scores)].max()
    loudness = peaks.rank(na_option="top").max(axis=1)
    return scores[scores["stretch"].isin(loudness.index[loudness <= loudness.median()])]


def _compare_on(scores: pd.DataFrame, tolerated_loss: float) -> dict[str, Any]:
    """Compares on one kind of clutter. Blocks of time are resampled for both models at once, thresholds included."""
    models = _models_in(scores)
    # A window with no score is no detection.
    scores = scores.fillna(dict.fromkeys(models, -np.inf)).assign(block=pd.factorize(scores["block"])[0])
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


def scores_in_held_out_clutter(run: TrainingRun, surveys: Surveys, detectors: Mapping[str, Detector]) -> pd.DataFrame:
    """Scores windows of the run's held-out clutter, with and without simulated targets.

    Returns:
        A row for each window, with every detector's score of the same samples under that detector's key. The other
        columns are `target`, `strength_db`, `block`, which numbers independent spans of time, and `stretch`, which
        numbers each cell of each block. It is empty if no held-out clutter is as long as the longest window.
    """
    rng = np.random.default_rng([run.held_out_job.seed, len(Part)])
    longest = replace(run.design.window, length_s=max(detector.window.length_s for detector in detectors.values()))
    run = replace(run, design=run.design.model_copy(update={"window": longest}))
    neighbour_cells = max(detector.neighbour_cells for detector in detectors.values())
    needs = SimpleNamespace(**dict(run.design), neighbour_cells=neighbour_cells, fewest_cells=run.design.fewest_cells)
    pieces = list(islice(_sound_held_out_clutter(rng, run, needs, surveys), MOST_AREAS))
    in_all = sum(is_usable.sum() for _, _, is_usable in pieces)

    def scores_of(recording: Recording, area: Area, is_usable: np.ndarray) -> pd.DataFrame:
        tile, _ = read_tile(recording, needs, surveys[recording.name], area)  # again, to hold one tile at a time
        table = _scored_windows(rng, run, detectors, tile, is_usable, share=is_usable.sum() / in_all)
        windows = windows_of(recording, needs)
        return table.assign(
            recording=recording.name,
            cell=area.cells.start + table["cell"],
            time_s=(area.windows.start + table["window"]) * windows.hop_s,
            window_s=windows.length_s,
        )

    return (
        _in_blocks(pd.concat([scores_of(*piece) for piece in pieces], ignore_index=True)) if pieces else pd.DataFrame()
    )


def scores_in_simulated_clutter(run: TrainingRun, detectors: Mapping[str, Detector]) -> pd.DataFrame:
    """As `scores_in_held_out_clutter`, for detectors of one cell. Each simulated sea or seabed is a block."""
    rng = np.random.default_rng([run.held_out_job.seed, len(Part) + 1])
    tile = run.simulator.check_clutter(rng, run.design.window, SIMULATED_CELLS, SIMULATED_WINDOWS)
    table = _scored_windows(rng, run, detectors, tile, np.ones(tile.score_shape(run.design.window), bool), share=0.5)
    return table.drop(columns="window").rename(columns={"cell": "block"})


def _sound_held_out_clutter(
    rng: np.random.Generator, run: TrainingRun, needs: Needs, surveys: Surveys
) -> Iterator[tuple[Recording, Area, np.ndarray]]:
    """Areas in a random order, each with a mask of its sound, held-out clutter. Those with more tend to come first."""
    pieces = [
        (item.recording, area, classes == CLUTTER)
        for item in run.recordings
        for area, classes in labelled_areas(run, item, [Part.VALIDATION, Part.TEST])
        if (classes == CLUTTER).any()
    ]
    for index in np.argsort(rng.exponential([1 / mask.sum() for _, _, mask in pieces])):
        recording, area, is_clutter = pieces[index]
        _, known = read_tile(recording, needs, surveys[recording.name], area)
        if (is_usable := is_clutter & (known.unscored == Unscored.NO)).any():
            yield recording, area, is_usable


def _scored_windows(
    rng: np.random.Generator,
    run: TrainingRun,
    detectors: Mapping[str, Detector],
    tile: Tile,
    is_usable: np.ndarray,
    *,
    share: float,
) -> pd.DataFrame:
    """Draws a `share` of the check's windows from those that `is_usable`, (cells to score, windows), marks."""
    table = _draw_windows(rng, is_usable, run.simulator.check_strengths_db, share)
    neighbour_cells = max(detector.neighbour_cells for detector in detectors.values())
    samples = tile.windows(run.design.window).cut(tile.iq)  # (polarisations, cells, windows, samples)
    power = np.mean(np.abs(samples[:, tile.cells_to_score]).astype(float) ** 2, axis=-1)
    # Each cell's level, (polarisations,), is a median, so that a target which the labels miss doesn't raise it.
    levels = {row: np.sqrt(np.median(power[:, row, is_usable[row]], axis=-1)) for row in table["cell"].unique()}

    def trial(row: int, window: int, target: str, strength_db: float) -> Tile:
        cell = one_cell(replace(tile, iq=samples[:, :, window]), row, neighbour_cells)
        if target != NO_TARGET:
            echo = run.simulator.check_echo(rng, target, cell)
            echo = echo / np.sqrt(np.mean(np.abs(echo) ** 2))
            cell.iq[:, cell.cells_to_score.start] += amplitude_of(strength_db) * levels[row][:, None] * echo
        return cell

    trials = [trial(*drawn) for drawn in table.itertuples(index=False)]
    return table.assign(**{key: _scores(one, trials, table["cell"].to_numpy()) for key, one in detectors.items()})


def _draw_windows(
    rng: np.random.Generator, is_usable: np.ndarray, strengths_db: Mapping[str, tuple[int, ...]], share: float
) -> pd.DataFrame:
    """Each drawn window's `cell`, `window`, `target` and `strength_db`."""
    usable = pd.DataFrame(np.argwhere(is_usable), columns=["cell", "window"])
    clutter = usable.sample(min(math.ceil(share * MOST_CLUTTER_WINDOWS), len(usable)), random_state=rng)
    count = math.ceil(share * TARGETS_A_STRENGTH)
    targets = [
        usable.sample(count, replace=True, random_state=rng).assign(target=target, strength_db=strength_db)
        for target, strengths in strengths_db.items()
        for strength_db in strengths
    ]
    return pd.concat([clutter.assign(target=NO_TARGET, strength_db=np.nan), *targets], ignore_index=True)


def _scores(detector: Detector, trials: list[Tile], cells: np.ndarray) -> np.ndarray:
    """Scores tiles of one window, joined into a few large ones for speed. `cells` says where each was cut from.

    A detector that takes a shorter window, or fewer polarisations, gets the first of each.
    """
    windows = trials[0].windows(detector.window)
    samples = [trial.iq[: len(detector.polarisations or [None]), :, : windows.length] for trial in trials]
    if not detector.neighbour_cells:  # they lie side by side, as the cells of one tile
        iq = np.concatenate([own[:, trial.cells_to_score] for own, trial in zip(samples, trials, strict=True)], axis=1)
        return detector.score(replace(trials[0], iq=iq, cells_to_score=slice(None)))[:, 0]
    # The trials of one cell lie end to end, each starting on a window's edge.
    hops = math.ceil(windows.length / windows.hop)
    padding = ((0, 0), (0, 0), (0, hops * windows.hop - windows.length))
    scores = np.empty(len(trials), np.float32)
    for rows in (np.flatnonzero(cells == cell) for cell in np.unique(cells)):
        iq = np.concatenate([np.pad(samples[row], padding, "wrap") for row in rows], axis=-1)
        iq = iq[..., windows.pulses_of(0, (len(rows) - 1) * hops + 1)]
        scores[rows] = detector.score(replace(trials[rows[0]], iq=iq))[0, ::hops]
    return scores


def _in_blocks(table: pd.DataFrame) -> pd.DataFrame:
    own_block = table.groupby("recording")["time_s"].transform(
        lambda time_s: time_blocks(time_s.to_numpy(), table["window_s"][time_s.index[0]])
    )
    block = table.groupby(["recording", own_block]).ngroup()
    return table.drop(columns=["recording", "cell", "window", "time_s", "window_s"]).assign(
        block=block, stretch=table.groupby(["cell", block]).ngroup()
    )
