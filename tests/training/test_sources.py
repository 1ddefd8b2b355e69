"""Simulated seabeds, a table's rows and the pond, without Ray."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from clutterlib import UsageError
from clutterlib.evaluation.metrics import delong_interval
from clutterlib.sensors.radar.corrections.survey import Survey
from clutterlib.simulate.sonar.setup import Setup
from clutterlib.simulate.sonar.survey_line import SurveyLine, write_line
from clutterlib.training.examples.recorded import examples_of
from clutterlib.training.folders import RunFolder, Scoring
from clutterlib.training.planning import EXAMPLE_SOURCES
from clutterlib.training.splits import Part
from tests.helpers import draft_of, run_of


def examples(run, part):
    surveys = {item.recording.name: Survey(blocks=[]) for item in run.recordings}
    batches = [make() for make in examples_of(run, part, surveys).makers]
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def accuracy_and_auc(run):
    training, test = examples(run, Part.TRAIN), examples(run, Part.TEST)
    state = run.design.detector.create().fit(training["example"].astype(float), training["label"] == 1)
    scores = run.design.build(state, "cpu").judge(test["example"])
    return np.mean((scores > 0) == test["label"]), roc_auc_score(test["label"], scores)


def test_the_papers_detector_and_protocol_at_the_unit_level():
    assert 0.91 < accuracy_and_auc(run_of({}, job="sonar-paper"))[1] < 0.95


@pytest.mark.parametrize(("split", "tested"), [("paper", 88), ("halves", 220)])
def test_the_papers_splits_share_out_one_set_of_records(split, tested):
    runs = [
        run_of({"split.name": split, "seabed.train_pairs": 220, "seed": seed}, job="sonar-paper") for seed in (0, 1)
    ]
    (train, test), (other_train, other_test) = (
        [{row.tobytes() for row in examples(run, part)["example"]} for part in (Part.TRAIN, Part.TEST)] for run in runs
    )
    assert (len(train | test), len(test), train & test) == (440, tested, set())
    assert (train | test == other_train | other_test, test == other_test) == (True, False)
    if split == "halves":
        rows = pd.DataFrame({key: value for key, value in examples(runs[0], Part.TEST).items() if key != "example"})
        assert set(rows.value_counts(["label", "rotation_deg", "tcr_db"])) == {1}


def test_a_model_trained_by_angle_has_seen_none_of_the_papers_test_records():
    angle, paper = (
        run_of({"split.name": name, "seabed.train_pairs": 110}, "sonar-paper") for name in ("angle", "paper")
    )
    assert not np.isin(examples(paper, Part.TEST)["example"][:, 9], examples(angle, Part.TRAIN)["example"][:, 9]).any()


def test_a_model_knows_its_training_rows_in_any_table(tmp_path):
    table = pd.DataFrame({"a": np.random.default_rng(0).random(120), "label": np.arange(120) % 2})
    for name, rows in {
        "first": table[:60],
        "shuffled": table[:60].sample(frac=1, random_state=0),
        "new": table[60:],
    }.items():
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    run = run_of({"data.paths": str(tmp_path / "first.csv")})
    state = run.design.detector.create().fit(run.source.table.values.astype(float), run.source.table.labels == 1)
    RunFolder(tmp_path).commit(run, state, Scoring(np.ones((1, 9))), [])
    assert run_of({"model": str(tmp_path / "bundle"), "data.paths": str(tmp_path / "new.csv")}).start
    with pytest.raises(UsageError, match=r"trained on \d+ of the rows"):
        run_of({"model": str(tmp_path / "bundle"), "data.paths": str(tmp_path / "shuffled.csv")})


@pytest.mark.parametrize("step", [None, 10, 2])
def test_no_test_angle_is_trained_or_validated_on(monkeypatch, step):
    seabed = {"rotation_step_deg": step, "train_pairs": 2000, "validation_pairs": 1000, "test_pairs": 1000}
    run, drawn = run_of({"sonar": "sea", "detector": "logistic", "seabed": seabed}), []

    def spy(rng, setup, case, rotation_deg, tcr_db, level):
        drawn[-1].extend(rotation_deg)
        return np.ones((2, len(tcr_db), 1501))

    monkeypatch.setattr("clutterlib.training.examples.seabeds.paired_records", spy)
    for part in (Part.TRAIN, Part.VALIDATION, Part.TEST):
        drawn.append([])
        examples(run, part)
    assert (run.job.split.name, len(drawn[0])) == ("angle", 2000)
    assert np.abs(np.subtract.outer(drawn[0] + drawn[1], np.unique(drawn[2]))).min() >= 0.5


def test_pings_without_labels_get_simulated_cylinders_that_the_shipped_model_finds(tmp_path):
    write_line(SurveyLine(Setup(), pings=40, ping_samples=6000, targets=0), tmp_path / "a.h5")
    run = run_of({"model": "sonar", "data.paths": str(tmp_path / "a.h5")})
    test = examples(run, Part.TEST)
    assert roc_auc_score(test["label"], run.start.detector("cpu").judge(test["example"])) > 0.9


def test_mines_and_rocks_on_the_published_split(samples):
    table = {"data.paths": str(samples.parent / "sonar/mines_vs_rocks.csv")}
    assert accuracy_and_auc(run_of(table))[0] == pytest.approx(81 / 104)
    assert accuracy_and_auc(run_of(table | {"detector": {"name": "svm", "scales": [1, 10, 100]}}))[0] > 0.84


def test_a_table_without_a_split_is_tested_on_whole_blocks(tmp_path):
    table = pd.DataFrame({"a": np.arange(60) / 7, "label": np.arange(60) % 2})
    table.to_csv(path := tmp_path / "t.csv", index=False)
    folds = [examples(run_of({"data.paths": str(path), "split.fold": fold}), Part.TEST)["row"] for fold in range(5)]
    assert np.concatenate(folds).tolist() == list(range(60))


def test_the_auc_interval_covers_the_truth():
    rng, truth = np.random.default_rng(0), 0.7602  # Φ(1/√2)
    intervals = [delong_interval(rng.normal(1, 1, 60), rng.normal(0, 1, 40)) for _ in range(400)]
    assert 0.92 < np.mean([low < truth < high for low, high in intervals]) < 0.985


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"sonar": "sea", "features": "velocity"}, "velocity is for radar"),
        ({"sonar": "sea", "split": "time"}, "Choose from angle"),
        ({"sonar": "sea", "window.length_s": 1}, "record_samples"),
        ({"sonar": "pond", "model": "sonar"}, "has the records"),
        ({"detector": "highlight-net", "simulation.train_seas": 1}, "highlights is for sonar"),
        ({"transfer": {}}, "needs a `sonar`"),
        ({"model": "sonar", "seabed.rotation_step_deg": 2}, "test angles"),
    ],
)
def test_a_job_whose_parts_do_not_fit_is_refused(changes, cause):
    with pytest.raises(UsageError, match=cause):
        run_of(changes)


def test_a_sonar_job_survives_being_written_out():
    job = draft_of({"sonar": "pond", "sonar.length_m": 1}).job()
    assert (job.sonar.length_m, job.sonar.height_m) == (1, 3.8)
    assert draft_of(job.as_trained()).job() == job


@pytest.mark.parametrize("kind", sorted(EXAMPLE_SOURCES.keys() - {"object"}))  # whose examples are its recordings'
def test_every_source_makes_the_same_examples_again_in_its_designs_shape(kind, tmp_path):
    pd.DataFrame({"a": np.arange(60) / 7, "label": np.arange(60) % 2}).to_csv(tmp_path / "t.csv", index=False)
    jobs = {
        "radar": {"simulation": {"train_seas": 2, "test_seas": 2}},
        "sonar": {"sonar": "sea", "seabed": {"train_pairs": 16, "test_pairs": 16}},
        "table": {"data.paths": str(tmp_path / "t.csv")},
    }
    run = run_of(jobs[kind] | {"detector": "logistic"})
    sent = pickle.loads(pickle.dumps(run))  # as to a worker
    train, test = (examples(run, part)["example"] for part in (Part.TRAIN, Part.TEST))
    assert (run.design.kind, train.shape[1:]) == (kind, run.design.example_shape)
    assert len(train) == run.source.shards(run.design, Part.TRAIN).windows
    np.testing.assert_array_equal(examples(sent, Part.TRAIN)["example"], train)
    assert not {row.tobytes() for row in train} & {row.tobytes() for row in test}
