import json
from pathlib import Path

import pytest

import clutterlib
from clutterlib import UsageError
from clutterlib.pipelines.job import load_job
from clutterlib.pipelines.train import train
from tests.helpers import run_clutter

JOB = Path(__file__).parents[2] / "jobs" / "default-model.yaml"


def test_a_short_run_of_the_default_job_learns_and_its_bundle_scans(tmp_path, scene_file):
    smaller = [
        "simulation.train_seas=400",
        "simulation.calibration_seas=12",
        "simulation.test_seas=100",
        "training.batch_size=64",
    ]
    done = run_clutter("train", JOB, "--pfa", "1e-2", *(f"--set={change}" for change in smaller), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    out = tmp_path / "runs" / "default-model"
    assert sorted(path.name for path in out.iterdir()) == ["bundle", "metrics.json"]
    metrics = json.loads((out / "metrics.json").read_text())
    assert metrics["auc"] > 0.8
    assert metrics["pd"] > 10 * metrics["pfa_realised"]
    assert (metrics["pfa"], metrics["split"]) == (1e-2, "sea")
    recording = clutterlib.open(scene_file)
    top = clutterlib.scan(recording, model=out / "bundle", pol="HH").events.to_pylist()[0]
    assert top["cell"] in [label.cell for label in recording.truth.labels]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("training.epoch=1", "training.epoch: unknown key"),
        ("simulation.mix.rain=1", "simulation.mix.rain: unknown key"),
        ("simulation.mix.rain_share=2", "between 0 and 1"),
        ("training.epochs=many", "training.epochs"),
        ("network=huge", "small, a0"),
        ("format_version=2", "format_version"),
        ("seed", "key=value"),
        ("training.batch_size=33", "shared evenly"),
        ("simulation.train_seas=2", "don't fill a batch"),
    ],
)
def test_a_wrong_job_is_refused_before_ray_starts(tmp_path, change, cause):
    with pytest.raises(UsageError, match=cause):
        train(load_job(JOB, [change]), tmp_path, address=None, progress=pytest.fail)


def test_a_trained_bundle_is_never_overwritten(tmp_path):
    (tmp_path / "bundle").mkdir()
    with pytest.raises(UsageError, match="never overwrites"):
        train(load_job(JOB), tmp_path, address=None, progress=pytest.fail)


def test_a_job_saved_on_windows_reads_the_same(tmp_path):
    text = JOB.read_text().replace("\n", "\r\n").replace("1.0e-3", "1e-3")
    (tmp_path / "job.yaml").write_bytes(text.encode("utf-8-sig"))
    assert load_job(tmp_path / "job.yaml") == load_job(JOB)
