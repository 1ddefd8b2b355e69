"""The commands on a marks file, each at a tiny size."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from clutterlib.detectors.bundle import load_bundle

HEADER = "recording,cell,start_s,end_s,label,mark,marks_version\n"
TINY = ["--set=training={epochs: 1, max_windows: 130, learning_rate: 1.0e-5}"]
SEAS = ["--set=simulation={train_seas: 8, validation_seas: 4, calibration_seas: 6, test_seas: 20}"]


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
