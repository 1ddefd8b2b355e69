"""The commands on a user's own object, each at a tiny size."""

import json
from pathlib import Path

import pandas as pd
import pytest

from tests.training.turntable import IN_AIR

TINY = ["--set=training.max_windows=600", "--set=simulation.echoes=100", "--out=out"]


@pytest.fixture
def pair(clutter):
    IN_AIR.save("object.npz", seed=1, object_at=0.6)
    IN_AIR.save("empty.npz", seed=2)
    return "--data", "object.npz", "--empty", "empty.npz"


def test_a_file_with_the_object_and_one_without_give_a_bundle_that_scans(clutter, warm_cluster, pair):
    status, said, complaint = clutter("train", *pair, *TINY)
    assert status == 0, complaint
    assert all(words in said for words in ("echo lies at", "held-out aspects", "The baseline", "range without it"))
    metrics = json.loads(Path("out/metrics.json").read_text())
    assert (metrics["pd"] > 0.85, metrics["baseline"]["split"]) == (True, "aspect")
    status, said, complaint = clutter("scan", "object.npz", "--model=out/bundle", "--pfa=1e-2", "--out=scan")
    assert (status, "1 contact found" in said) == (0, True), complaint


def test_a_shuffled_split_is_evaluated_beside_the_split_by_aspect(clutter, warm_cluster, pair):
    status, _, complaint = clutter("evaluate", *pair, *TINY, "--detector=peak", "--split=paper")
    assert status == 0, complaint
    assert set(pd.read_parquet("out/results.parquet")["split"]) == {"paper", "aspect"}
    assert "The aspect split beside it" in Path("out/report.html").read_text()


def test_a_recording_that_may_belong_to_either_option_is_refused(clutter, pair):
    status, _, complaint = clutter("train", *pair, "another.npz")
    assert (status, "another.npz: it may belong to --data or to --empty" in complaint) == (2, True)
