"""The check that decides what a training's `bundle/` holds."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from clutterlib.detectors.bundle import load_bundle, save_bundle
from clutterlib.detectors.design import state_of
from clutterlib.detectors.interface import Detector
from clutterlib.evaluation import model_check
from clutterlib.evaluation.model_check import CANDIDATE, NO_TARGET, check_model, compare_with_reference, deliver_bundle
from tests.helpers import noise, run_of, scored
from tests.released.training.inputs import sea
from tests.training.in_process import fit_in_process, surveys_of

QUICK = {"training": {"epochs": 1, "batch_size": 32, "max_windows": 200}, "simulation.train_seas": 16}


@pytest.fixture(autouse=True)
def small_check(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(model_check, "TARGETS_A_STRENGTH", 30)
    monkeypatch.setattr(model_check, "MOST_CLUTTER_WINDOWS", 400)
    monkeypatch.setattr(model_check, "SIMULATED_CELLS", 30)


def run_on(iq, rows, changes):
    np.save("sea.npy", iq.T)
    Path("labels.csv").write_text(f"recording,cell,start_s,end_s,label\n{rows}")
    return run_of({"data": {"paths": "sea.npy", "labels": "labels.csv", "prf": 1000}} | changes)


class Energy(Detector):
    judge = None

    def score(self, tile):
        return self.window.at(tile.prf).cut(np.abs(tile.iq[0, tile.cells_to_score]) ** 2).sum(axis=-1)


def test_targets_have_their_strength_and_meet_only_held_out_clutter(monkeypatch):
    monkeypatch.setattr(model_check, "TARGETS_A_STRENGTH", 150)
    monkeypatch.setattr(model_check, "MOST_CLUTTER_WINDOWS", 4000)
    iq = 7 * noise(0, 6, 80_000)
    iq[:, :35_000] *= 3  # the training part
    iq[0] *= 3  # the labelled target
    run = run_on(iq, "sea.npy,0,,,target", {"detector": "hurst"})
    scores = model_check.scores_in_held_out_clutter(run, surveys_of(run), {"trained": Energy(run.design)})
    held_out = compare_with_reference(scores)["clutter"]["held_out"]
    for row in held_out["targets"].values():  # the energy of 512 samples is a noncentral chi-square
        centrality = 1024 * 10 ** (np.array(row["strength_db"]) / 10)
        assert row["trained_pd"] == pytest.approx(stats.ncx2.sf(stats.chi2.isf(0.01, 1024), 1024, centrality), abs=0.17)


def test_dead_cells_take_no_trials_from_the_live_ones(monkeypatch):
    monkeypatch.setattr("clutterlib.training.examples.recorded.AREA_SHAPE", (1, 128))
    monkeypatch.setattr(model_check, "MOST_AREAS", 2)
    iq = noise(0, 20, 12_000)
    iq[3:] = 0
    run = run_on(iq, "sea.npy,0,,,target", {"detector": "hurst"})
    scores = model_check.scores_in_held_out_clutter(run, surveys_of(run), {"trained": Energy(run.design)})
    assert scores.groupby(["target", "strength_db"]).size().min() >= model_check.TARGETS_A_STRENGTH
    assert scores["trained"].min() > 0


@pytest.mark.parametrize("hop_s", [0.1, 0.7])
def test_a_detector_with_neighbours_gives_the_scores_that_it_gives_in_a_scan(hop_s):
    run = run_on(sea(0, 14, 40_000), "sea.npy,3,,,target", {"detector": "ca-cfar", "window.hop_s": hop_s})
    detector = run.design.build({}, "cpu")
    scores = model_check.scores_in_held_out_clutter(run, surveys_of(run), {"trained": detector})
    scanned = scored(run.recordings[0].recording, detector).arrays()[0].ravel()
    clutter = scores.loc[scores["target"] == NO_TARGET, "trained"].to_numpy()
    assert np.abs(clutter[:, None] - scanned).min(axis=1).max() < 1e-6


def test_a_fine_tune_on_right_labels_passes():
    run = run_on(sea(0, 6, 24_000), "sea.npy,3,,,target", {"model": "radar", "training.keep": "last"} | QUICK)
    outcome = check_model(run, fit_in_process(run, Path("out")), surveys_of(run))
    assert (outcome["passed"], outcome["worse_at"], len(outcome["clutter"])) == (True, [], 3)


def test_a_fine_tune_on_wrong_labels_is_rejected(bundle):
    iq = sea(0, 5, 30_000)[3:]  # the first cell holds a float, which the labels call clutter
    wrong = {
        "simulation": {"targets": 0, "train_seas": 0},
        "training": {"epochs": 3, "batch_size": 16, "learning_rate": 5e-3, "keep": "last"},
    }
    run = run_on(iq, "sea.npy,1,,,target\nsea.npy,0,,,clutter", {"model": "radar"} | wrong)
    state = fit_in_process(run, Path("out"))
    outcome = check_model(run, state, surveys_of(run))
    assert (outcome["passed"], "floats" in outcome["worse_at"]) == (False, True)
    save_bundle(Path("out", CANDIDATE), run.design, state, np.ones((1, 9)), radars=(), seed=0, job={}, seen=())
    deliver_bundle(run, Path("out"), passed=False)
    assert load_bundle("out/bundle").sha256 == bundle.sha256
    assert all(np.array_equal(value, state[name]) for name, value in load_bundle("out/rejected").state.items())


def test_a_new_detector_is_kept_though_weaker_than_the_shipped_one_unless_it_is_blind():
    run = run_on(sea(0, 10, 24_000), "sea.npy,3,,,target", {"detector": "hull", "window.length_s": 0.256})
    outcome = check_model(run, fit_in_process(run, Path("out")), surveys_of(run))
    assert (outcome["passed"], "Scan with `radar`" in outcome["verdict"]) == (True, True)
    for split, passes in (("time", False), ("paper", True)):
        run = run_on(sea(0, 6, 24_000), "sea.npy,3,,,target", {"detector": "repvgg-small", "split": split})
        silent = {name: 0 * value for name, value in state_of(run.design.network()).items()}
        outcome = check_model(run, silent, surveys_of(run))
        assert (outcome["is_blind"], outcome["passed"]) == (True, passes)


def test_a_sonar_model_is_checked_on_cylinders():
    np.save("pings.npy", np.random.default_rng(0).normal(size=(40, 8000)))
    run = run_of({"model": "sonar", "data": {"paths": "pings.npy", "sample_rate": 40_000}})
    kept = check_model(run, run.start.state, surveys_of(run))
    for clutter in kept["clutter"].values():
        weakest, *_, strongest = clutter["targets"]["cylinders"]["trained_pd"]
        assert weakest < strongest > 0.9
    untrained = check_model(run, state_of(run.design.network()), surveys_of(run))
    assert (kept["passed"], untrained["passed"], untrained["worse_at"]) == (True, False, ["cylinders"])
