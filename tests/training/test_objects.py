"""Training a detector for a user's own object, without Ray."""

from dataclasses import replace

import numpy as np
import pytest

import clutterlib
from benchmarks.sonar_objects import CORK_MARK, cork_files, planned, trained
from clutterlib import UsageError
from clutterlib.detectors.learners import Logistic
from clutterlib.simulate.sonar.setup import Setup
from clutterlib.simulate.sonar.survey_line import SurveyLine, write_line
from clutterlib.training.examples.objects import object_shards
from clutterlib.training.folders import as_begun_in, claim
from clutterlib.training.jobs.draft import Draft, default_job
from clutterlib.training.labelled_data import kind_of_data, recording_notes
from clutterlib.training.selector import screen
from clutterlib.training.splits import CLUTTER, NEITHER, TARGET, Part, Split
from tests.helpers import column, draft_of, run_of
from tests.training.turntable import IN_AIR, IN_WATER

QUICK = {"training.max_windows": 1500, "simulation.echoes": 400, "detector.rounds": 40}
MARKS = "recording,cell,start_s,end_s,label,mark,marks_version,near_ms,far_ms\n"


@pytest.fixture
def pair(tmp_path):
    return {
        "paths": IN_AIR.save(tmp_path / "object.npz", seed=1, object_at=0.6),
        "empty": IN_AIR.save(tmp_path / "empty.npz", seed=2),
    }


def with_labels(data, text, folder):
    (file := folder / f"labels-{len(list(folder.iterdir()))}.csv").write_text(text)
    return data | {"labels": str(file)}


def classes_of(run):
    return {item.recording.name: run.classes_and_parts(item)[0] for item in run.recordings}


@pytest.mark.parametrize(("sonar", "channels"), [(IN_AIR, 1), (IN_WATER, 2)])
def test_the_object_is_found_at_another_range_and_gain_and_the_rate_holds(sonar, channels, tmp_path):
    def saved(name, **options):
        return sonar.save(tmp_path / f"{name}.npz", channels=channels, **options)

    data = {"paths": saved("object", seed=1, object_at=0.6, gain=30), "empty": saved("empty", seed=2)}
    metrics = trained(planned({"data": data} | QUICK), tmp_path / "out")
    assert (metrics["split"], metrics["pd"] > 0.85, metrics["pfa_realised"] < 0.04) == ("aspect", True, True)
    moved, empty, reference = (
        clutterlib.open(saved(f"new-{seed}", seed=seed, object_at=at, gain=0.01))
        for seed, at in ((3, 0.4), (4, None), (5, None))
    )
    for given in (None, reference):
        options = {"model": tmp_path / "out" / "bundle", "pfa": 1e-2, "reference": given}
        found, nothing = (clutterlib.scan(recording, **options) for recording in (moved, empty))
        assert found.contacts["start_range_m"][0].as_py() == pytest.approx(sonar.range_m(0.4), rel=0.1)
        assert found.contacts["expected_false"][0].as_py() < 0.01
        assert column(nothing, "detected").mean() < 0.03
        assert not any(nothing.contacts["expected_false"].to_numpy() < 0.01)
        assert "transmit" in nothing.summary["unscored"]


def test_two_empty_halves_hold_no_object_whatever_their_gain_and_temperature(tmp_path):
    halves = {
        "paths": IN_WATER.save(tmp_path / "a.npz", seed=1, gain=5, warmer=1.005),
        "empty": IN_WATER.save(tmp_path / "b.npz", seed=2),
    }
    with pytest.raises(UsageError, match=r"a.npz: at no range is it clearly louder than b.npz"):
        planned({"data": halves})


def test_a_mark_on_nothing_teaches_neither_its_file_nor_its_range(tmp_path):
    halves = {
        "paths": IN_AIR.save(tmp_path / "a.npz", seed=1, gain=5),
        "empty": IN_AIR.save(tmp_path / "b.npz", seed=2),
    }
    data = with_labels(halves, MARKS + "a.npz,,0,120,target,1,1,5.6,6.4", tmp_path)
    metrics = trained(planned({"data": data} | QUICK), tmp_path / "out")
    assert metrics["pd"] < metrics["hard_clutter"]["at_its_range"]["detected"] + 0.15


def test_with_no_empty_ping_the_fixed_structure_under_the_object_is_not_taken_for_it(samples, tmp_path):
    files = cork_files(tmp_path)
    data = with_labels({"paths": files["cork"]}, CORK_MARK, tmp_path)
    trained(planned({"data": data}), tmp_path / "out")
    cork, empty = (
        clutterlib.scan(clutterlib.open(files[name]), model=tmp_path / "out" / "bundle", pfa=1e-2).scores.to_pandas()
        for name in ("cork", "empty")
    )
    assert cork.groupby("time_s")["detected"].any().mean() > 0.95
    assert empty["detected"].mean() < 0.04


def test_neither_the_labels_nor_the_examples_depend_on_the_held_out_pings(pair, tmp_path):
    (tmp_path / "other").mkdir()
    other = {}
    for key, path in pair.items():
        held = dict(np.load(path))
        held["pings"][60:, 300:] = 9 * held["pings"][60:, :299:-1]
        np.savez(changed := path.replace(str(tmp_path), str(tmp_path / "other")), **held)
        other[key] = changed
    runs = [planned({"data": data} | QUICK) for data in (pair, other)]
    assert runs[0].recordings[1].truth == runs[1].recordings[1].truth
    np.testing.assert_array_equal(*(object_shards(run).makers[0]()["example"] for run in runs))


def test_the_parts_are_contiguous_with_gaps_and_the_last_ping_is_next_to_the_first(pair):
    run = planned({"data": pair})
    for item in run.recordings:
        parts = run.classes_and_parts(item)[1].max(axis=0)
        order = parts[np.flatnonzero(np.diff(parts, prepend=Part.NONE))].tolist()
        assert order == [Part.TRAIN, Part.NONE, Part.VALIDATION, Part.NONE, Part.TEST, Part.NONE]


@pytest.mark.parametrize("seed", range(8))
def test_the_pings_that_a_range_is_found_from_are_those_that_are_trained_on(seed, pair, tmp_path):
    first, length = np.random.default_rng(seed).integers([0, 4], [55, 30 if seed % 2 else 12]).tolist()
    rows = f"object.npz,5,{first},{first + length},target\nobject.npz,8,90,120,target"
    run = planned({"data": with_labels(pair, "recording,cell,start_s,end_s,label\n" + rows, tmp_path)})
    classes, parts = run.classes_and_parts(run.recordings[1])
    is_trained = ((classes == TARGET) & (parts == Part.TRAIN)).any(axis=0)
    np.testing.assert_array_equal(Split("aspect").trains_on(range(first, first + length), 120, 1)[:90], is_trained[:90])


def test_a_labels_file_gives_what_empty_does(pair, tmp_path):
    rows = "recording,cell,start_s,end_s,label\nobject.npz,,,,target\nempty.npz,,,,clutter\n"
    runs = [planned({"data": data}) for data in (pair, with_labels({"paths": [*pair.values()]}, rows, tmp_path))]
    np.testing.assert_equal(*map(classes_of, runs))
    near, far = map(float, recording_notes(list(runs[1].recordings))[0].split()[-4::2])
    assert near < IN_AIR.range_m(0.6) < far < near + IN_AIR.range_m(0.3)


def test_marks_by_gate_or_by_delay_agree_and_an_unmarked_sighting_is_not_clutter(tmp_path):
    shown = np.r_[10:40, 80:100]
    data = {"paths": IN_WATER.save(tmp_path / "a.npz", seed=1, object_at=0.6, shown=shown)}
    scan = clutterlib.scan(clutterlib.open(data["paths"]))
    first_ms, step_ms = scan.summary["cell_delays_ms"]
    gate = round((0.6 * 1e3 * IN_WATER.ping_s - first_ms) / step_ms)
    assert gate == pytest.approx(scan.contacts["cell"][0].as_py(), abs=2)
    delays = f"{gate * step_ms},{(gate + 1) * step_ms}"
    by_gate, by_delay = (
        classes_of(planned({"data": with_labels(data, MARKS + row, tmp_path)}))["a.npz"]
        for row in (f"a.npz,{gate},10,40,target,1,1,,", f"a.npz,0,10,40,target,1,1,{delays}")
    )
    np.testing.assert_array_equal(by_gate, by_delay)
    (cell,) = np.flatnonzero((by_gate == TARGET).any(axis=1))
    assert [set(by_gate[cell, pings]) for pings in (shown[:30], shown[30:], np.r_[45:75])] == [
        {TARGET},
        {NEITHER},
        {CLUTTER},
    ]


def test_marks_from_an_echo_scan_fall_on_the_cylinder_models_records(tmp_path):
    (seen,) = write_line(SurveyLine(Setup(), pings=40, targets=1), tmp_path / "a.h5")
    middle_ms = (seen.first_sample + seen.stop_sample) / 2 / 40
    row = f"a.h5,500,{seen.first_ping},{seen.stop_ping},target,1,1,{middle_ms - 0.1},{middle_ms + 0.1}"
    run = run_of({"model": "sonar", "data": with_labels({"paths": str(tmp_path / "a.h5")}, MARKS + row, tmp_path)})
    (item,) = run.recordings
    marked, true = (
        {x.cell for x in truth.labels if x.label == "target"} for truth in (item.truth, item.recording.truth)
    )
    assert marked == true


def test_pings_that_suit_the_cylinder_model_fine_tune_it_unless_an_empty_file_is_given(pair, tmp_path):
    write_line(SurveyLine(Setup(), pings=8), in_band := tmp_path / "a.h5")
    inputs = [{"paths": str(in_band)}, {"paths": str(in_band), "empty": pair["empty"]}, {"paths": pair["paths"]}]
    assert [kind_of_data(Draft("", {"data": data}).inputs()) for data in inputs] == ["sonar", "object", "object"]


def test_a_folder_that_was_begun_with_the_cylinder_model_on_a_wider_band_goes_on_with_it(tmp_path):
    write_line(
        SurveyLine(Setup(sample_rate=96e3, sweep_hz=(2e3, 40e3), record_samples=4000), pings=40), tmp_path / "a.h5"
    )
    rows = "recording,cell,start_s,end_s,label\na.h5,,,,clutter"
    data = with_labels({"paths": str(tmp_path / "a.h5")}, rows, tmp_path)
    begun = run_of({"model": "sonar", "data": data})
    with claim(tmp_path / "out", "train", begun.recipe, writes=()):
        today = default_job(begun.job.data, kind_of_data(begun.job), trains=True).changed({"data": data})
        assert today.job().object
        assert as_begun_in(tmp_path / "out", today).job() == begun.job


def test_a_simulated_file_in_another_band_brings_its_own_truth(tmp_path):
    setup = Setup(sweep_hz=(2e3, 9e3), length_m=4, rock_size_m=(1, 4))
    seen = write_line(SurveyLine(setup, pings=64, targets=2, ping_samples=6000), tmp_path / "a.h5")
    is_target = classes_of(planned({"data.paths": str(tmp_path / "a.h5")}))["a.h5"] == TARGET
    assert np.flatnonzero(is_target.any(axis=0)).tolist() == [p for x in seen for p in range(x.first_ping, x.stop_ping)]


def test_a_model_is_not_tested_on_the_pings_that_it_was_trained_on(pair, tmp_path):
    trained(run := planned({"data": pair} | QUICK), tmp_path / "out")
    again = {"data": pair, "model": str(tmp_path / "out" / "bundle")}
    assert run_of(again).design == run.design
    with pytest.raises(UsageError, match="would leak"):
        run_of(again | {"split": "paper"})


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"data.empty": []}, "no object is labelled.*--empty"),
        ({"data.paths": []}, "no recording of the object"),
        ({"sonar": "sea"}, "Leave out one of them"),
        ({"split": "time"}, "Choose from aspect"),
        ({"features": {"name": "spectrum", "normalise": False}}, "learn each file's gain"),
        ({"object.record_samples": 20}, "8 or more bins"),
    ],
)
def test_a_job_that_cannot_work_is_refused(pair, changes, cause):
    with pytest.raises(UsageError, match=cause):
        planned({"data": pair} | changes)


def test_too_few_pings_and_unlike_bands_are_refused(pair, tmp_path):
    with pytest.raises(UsageError, match="Give more pings"):
        planned({"data": pair | {"paths": IN_AIR.save(tmp_path / "b.npz", seed=1, object_at=0.6, pings=6)}})
    other = replace(IN_AIR, band_hz=(25e3, 30e3)).save(tmp_path / "c.npz", seed=1)
    with pytest.raises(UsageError, match="unlike the other"):
        planned({"data": with_labels(pair | {"empty": other}, MARKS + "object.npz,7,0,120,target,1,1,,", tmp_path)})


def test_empty_alone_makes_a_job_one_on_an_object(pair):
    assert draft_of({"data": pair}).job().object is not None


def test_the_selector_accepts_the_simulated_vectors_that_lie_with_the_measured_object():
    rng = np.random.default_rng(0)
    own, others, like, unlike = (rng.normal(centre, 0.3, (50, 3)) for centre in (1, -1, 1, -1))
    accepted, _ = screen(Logistic(), np.concatenate([like, unlike]), own, others)
    assert accepted.tolist() == [True] * 50 + [False] * 50


def test_the_real_cork_is_learned_and_the_empty_tables_halves_are_refused(samples, tmp_path):
    files = cork_files(tmp_path)
    metrics = trained(planned({"data": {"paths": files["cork"], "empty": files["empty"]}}), tmp_path / "out")
    assert (metrics["pd"] >= 0.95, metrics["pfa_realised"] <= 0.03) == (True, True)
    held = dict(np.load(files["empty"]))
    for name, pings in (("a", 3 * held["pings"][:180]), ("b", held["pings"][180:])):
        np.savez(tmp_path / name, **held | {"pings": pings})
    for one, other in ("ab", "ba"):
        with pytest.raises(UsageError, match="no object to learn"):
            planned({"data": {"paths": str(tmp_path / f"{one}.npz"), "empty": str(tmp_path / f"{other}.npz")}})
