from dataclasses import replace

import numpy as np
import pytest

from clutterlib import UsageError
from clutterlib.detectors.bundle import save_bundle
from clutterlib.scanning.survey import survey
from clutterlib.training.examples.recorded import examples_of
from clutterlib.training.roc import auc
from clutterlib.training.splits import Part
from tests.helpers import noise, recording_of, run_of, scene_iq


def made(run, part, surveys=None):
    surveys = surveys or {
        item.recording.name: survey(item.recording, item.recording.polarisations) for item in run.recordings
    }
    shards = examples_of(run, part, surveys)
    batches = [make() for make in shards.makers]
    return *(np.concatenate([batch[key] for batch in batches]) for key in ("example", "label")), shards.windows


@pytest.fixture
def sea(tmp_path):
    """The keys of a job on 2 cells × 40 s of clutter, with no labels."""
    np.save(tmp_path / "sea.npy", scene_iq(cells=2, pulses=40_000, floating=0)[0].T)
    return {"data": {"paths": str(tmp_path / "sea.npy"), "prf": 1000}}


def test_secondary_cells_are_left_out_and_every_polarisation_is_in(small_file):
    run = run_of({"data.paths": str(small_file)})
    examples, labels, expected = made(run, Part.TRAIN)
    spoilt = len({label.cell for label in run.recordings[0].truth.labels})
    windows = (6000 - 512 - 512) // 128 + 1
    assert np.bincount(labels).tolist() == [4 * (6 - spoilt) * windows, 4 * windows]
    assert examples.shape == (expected, 1, 61, 32)


def test_training_examples_are_the_same_whatever_the_held_out_time_holds(sea):
    run = run_of(sea | {"simulation.targets": 2})
    (item,) = run.recordings
    surveys, iq = {"sea.npy": survey(item.recording, [None])}, item.recording.read()
    iq[:, 20_000:] += 30 * noise(0, 2, 20_000)
    other = replace(run, recordings=(replace(item, recording=recording_of(iq, name="sea.npy")),))
    np.testing.assert_array_equal(made(other, Part.TRAIN, surveys)[0], made(run, Part.TRAIN, surveys)[0])
    assert not np.array_equal(made(other, Part.VALIDATION, surveys)[0], made(run, Part.VALIDATION, surveys)[0])


def test_clutter_alone_gets_simulated_targets_that_the_shipped_model_knows(sea, bundle):
    mix = {"floating_scr_db": [0, 5], "boat_scr_db": [0, 5], "passing_share": 0}
    examples, labels, _ = made(run_of(sea | {"model": "radar", "simulation.mix": mix}), Part.TRAIN)
    scores = bundle.detector("cpu").judge(examples)
    assert np.sum(labels == 1) == np.sum(labels == 0) > 0
    assert auc(scores[labels == 1], scores[labels == 0]) > 0.95


def test_a_simulated_target_has_its_level_and_is_in_no_reference_cell(tmp_path):
    np.save(tmp_path / "a.npy", noise(1, 20_000, 8))
    mix = {"floating_scr_db": [10, 10], "boat_share": 0, "strong_share": 0}
    run = run_of({"data": {"paths": str(tmp_path), "prf": 1000}, "detector": "hull", "simulation.mix": mix})
    examples, labels, _ = made(run, Part.TRAIN)
    assert examples[labels == 0, 0].mean() == pytest.approx(1, abs=0.01)
    assert np.mean(examples[labels == 1, 0] ** 2) == pytest.approx(11 / (np.pi / 4), rel=0.2)


def test_max_windows_thins_each_kind(sea):
    _, labels, expected = made(run_of(sea | {"simulation.targets": 8, "training.max_windows": 400}), Part.TRAIN)
    assert np.bincount(labels) == pytest.approx([400, 400], rel=0.1)
    assert expected == 800


def test_a_trial_is_judged_on_the_searchs_targets_and_not_its_own(sea):
    base = run_of(sea)
    trial = run_of(sea | {"seed": 4, "simulation.mix.floating_scr_db": [30, 30]}, held_out_job=base.job)
    np.testing.assert_array_equal(made(trial, Part.VALIDATION)[0], made(base, Part.VALIDATION)[0])


def test_a_model_is_never_measured_on_what_it_has_seen(sea, bundle, tmp_path):
    run, folder = run_of(sea | {"model": "radar"}), tmp_path / "mine"
    fields = {"radars": [(1000, 9.39e9)], "seed": 0, "job": {}, "seen": run.seen}
    save_bundle(folder, run.design, bundle.state, bundle.clutter_scores, **fields)
    assert len(run_of(sea | {"model": str(folder)}).seen) == 2
    for change in ({"split": "paper"}, {"split.test": 0.4, "split.validation": 0.1}, {"split.validation": 0.4}):
        with pytest.raises(UsageError, match="would leak"):
            run_of(sea | {"model": str(folder)} | change)


def test_editing_a_plugin_makes_another_run(sea, outside_package, monkeypatch):
    run = run_of(sea | {"detector": "steadiness"})
    before = run.recipe
    monkeypatch.setattr("inspect.getfile", lambda _: __file__)
    assert run.recipe != before
