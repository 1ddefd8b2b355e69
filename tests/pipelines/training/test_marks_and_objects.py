"""The commands on a marks file and on a user's own object, each at a tiny size. They share one cluster."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from clutterlib.detectors.bundle import load_bundle
from tests.training.turntable import IN_AIR

pytestmark = pytest.mark.usefixtures("fit_in_a_task")

HEADER = "recording,cell,start_s,end_s,label,mark,marks_version\n"
TINY = ["--set=training={epochs: 1, max_windows: 130, learning_rate: 1.0e-5}"]
SEAS = ["--set=simulation={train_seas: 8, validation_seas: 4, calibration_seas: 6, test_seas: 20}"]
TINY_OBJECT = ["--set=training.max_windows=600", "--set=simulation.echoes=100", "--out=out"]


@pytest.fixture
def site(clutter, warm_cluster):
    """The options that name a recording with a pump in cell 2 and a float in cell 6, and its marks."""
    assert clutter("simulate", "radar", "--out=a.cdf", "--seed=3", "--seconds=16", "--cells=7", "--pump=2")[0] == 0
    return "--data=a.cdf", "--pol=HH", "--labels=marks.csv", "--out=out"


def test_clutter_marks_alone_train_a_bundle_whose_threshold_is_for_plain_sea(clutter, site, bundle):
    Path("marks.csv").write_text(HEADER + "a.cdf,2,0,16.4,clutter,1,1\n")
    status, said, complaint = clutter("train", *site, *TINY, *SEAS)
    assert status == 0, complaint
    metrics = json.loads(Path("out/metrics.json").read_text())
    assert metrics["start_model"]["marks"]["clutter"]["detected"] > 0.9
    assert "Marked as clutter" in said
    trained = load_bundle("out/bundle")
    assert trained.sha256 != bundle.sha256
    for kind in ("clutter_scores", "long_clutter_scores"):
        assert np.nanmedian(getattr(trained, kind)) == pytest.approx(np.nanmedian(getattr(bundle, kind)), abs=1)
    scores = pd.read_parquet("out/scores.parquet")
    assert set(scores.dropna(subset="label")["cell"]) == {2}
    status, _, complaint = clutter("evaluate", *site[:-1])
    assert (status, "no window that is marked as target" in complaint) == (2, True)


def test_an_evaluation_gives_the_share_of_each_kind_of_mark_that_is_detected(clutter, site):
    Path("marks.csv").write_text(HEADER + "a.cdf,2,0,16,clutter,1,1\na.cdf,6,0,16,target,2,1\n")
    status, _, complaint = clutter("evaluate", *site, "--detector=radar", "--detector=doppler-cfar", *SEAS)
    assert status == 0, complaint
    results = pd.read_parquet("out/results.parquet").query("scope == 'all' and pfa == 0.01").set_index("detector")
    assert results["pfa_realised"].min() > 0.5
    assert results.loc["radar", "pd"] > 0.5


def test_a_sonars_target_marks_alone_train_it(clutter, warm_cluster):
    assert clutter("simulate", "sonar", "--out=a.h5", "--pings=48", "--targets=1", "--tcr-db=6")[0] == 0
    target = pd.read_csv("a.truth.csv").query("label == 'target'")
    target.drop(columns="what").assign(mark=1, marks_version=1).to_csv("marks.csv", index=False)
    seabeds = "--set=seabed={train_pairs: 50, validation_pairs: 16, test_pairs: 16, calibration_seabeds: 2}"
    status, _, complaint = clutter("train", "--data=a.h5", "--labels=marks.csv", "--out=out", *TINY, seabeds)
    assert status == 0, complaint
    metrics = json.loads(Path("out/metrics.json").read_text())
    assert (list(metrics["marks"]), list(metrics["check"]["clutter"])) == (["target"], ["simulated"])
    assert metrics["marks"]["target"]["windows"] == 7  # the last 30% of its 24 pings


@pytest.fixture
def pair(clutter):
    IN_AIR.save("object.npz", seed=1, object_at=0.6)
    IN_AIR.save("empty.npz", seed=2)
    return "--data", "object.npz", "--empty", "empty.npz"


def test_a_file_with_the_object_and_one_without_give_a_bundle_that_scans(clutter, warm_cluster, pair):
    status, said, complaint = clutter("train", *pair, *TINY_OBJECT)
    assert status == 0, complaint
    assert all(words in said for words in ("echo lies at", "held-out aspects", "The baseline", "range without it"))
    metrics = json.loads(Path("out/metrics.json").read_text())
    assert (metrics["pd"] > 0.85, metrics["baseline"]["split"]) == (True, "aspect")
    status, said, complaint = clutter("scan", "object.npz", "--model=out/bundle", "--pfa=1e-2", "--out=scan")
    assert (status, "1 contact found" in said) == (0, True), complaint


def test_a_shuffled_split_is_evaluated_beside_the_split_by_aspect(clutter, warm_cluster, pair):
    status, _, complaint = clutter("evaluate", *pair, *TINY_OBJECT, "--detector=peak", "--split=paper")
    assert status == 0, complaint
    assert set(pd.read_parquet("out/results.parquet")["split"]) == {"paper", "aspect"}
    assert "The aspect split beside it" in Path("out/report.html").read_text()


def test_a_recording_that_may_belong_to_either_option_is_refused(clutter, pair):
    status, _, complaint = clutter("train", *pair, "another.npz")
    assert (status, "another.npz: it may belong to --data or to --empty" in complaint) == (2, True)
