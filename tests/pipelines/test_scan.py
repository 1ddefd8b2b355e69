import json
import os
import shutil

import duckdb
import numpy as np
import pyarrow.parquet as pq
import ray

import clutterlib
from clutterlib.detection.settings import Settings
from clutterlib.detection.tiles import TileSize
from clutterlib.pipelines.cluster import cluster
from clutterlib.pipelines.scan import scan_files
from clutterlib.recordings.recording import Hints
from clutterlib.simulate.faults import Fault
from tests.helpers import run_clutter, scene_iq


def assert_same_scores(out, name, expected):
    scores = pq.read_table(out / "scores", filters=[("recording", "=", name)])
    assert scores.schema == expected.scores.schema
    for column in ("pol", "cell", "time_s", "threshold_source", "detected"):
        assert scores[column] == expected.scores[column]
    for column in ("score", "score_integrated", "threshold", "power_db"):
        np.testing.assert_allclose(scores[column], expected.scores[column], atol=1e-4)


def test_odd_tiles_on_ray_equal_the_library(tmp_path):
    iq, _ = scene_iq(1, cells=7, pulses=52_000, faults=tuple(Fault))
    iq[2, 9000:9500] = np.nan
    np.save(tmp_path / "a.npy", iq.T)
    np.save(tmp_path / "clutter.npy", scene_iq(1, cells=2, floating=0)[0].T)
    seen = []
    outcome = scan_files(
        [str(tmp_path / "a.npy")],
        tmp_path / "out",
        model="radar",
        settings=Settings(pfa=1e-2),
        hints=Hints(prf=1000),
        reference=str(tmp_path / "clutter.npy"),
        size=TileSize(cells=3, pulses=7000),
        progress=lambda *update: seen.append(update[1:]),
    )
    assert (outcome.scanned, outcome.failures) == (["a.npy"], [])
    assert seen[-1] == (7 * 403 + 2 * 253,) * 2
    recording, reference = (clutterlib.open(tmp_path / name, prf=1000) for name in ("a.npy", "clutter.npy"))
    expected = clutterlib.scan(recording, pfa=1e-2, reference=reference)
    assert_same_scores(tmp_path / "out", "a.npy", expected)
    (row,) = pq.read_table(tmp_path / "out/recordings").to_pylist()
    assert row["corrections"] == expected.summary["corrections"]


def test_a_folder_with_bad_files_then_again_on_a_joined_cluster(tmp_path, scene_file):
    archive, out = tmp_path / "archive", tmp_path / "out"
    (archive / "day").mkdir(parents=True)
    shutil.copy(scene_file, archive / "day" / "[bold]scene.cdf")
    shutil.copy(scene_file, archive / "spoilt-later.cdf")
    (archive / "cut.cdf").write_bytes(scene_file.read_bytes()[:-100])
    np.save(archive / "nan.npy", np.full(2000, np.nan + 0j))
    out.mkdir()
    (out / "notes.txt").write_text("mine")

    done = run_clutter("scan", archive, "--out", out, "--prf", 1000)
    assert done.returncode == 1
    assert [line.split(":")[1] for line in done.stderr.splitlines()[1:]] == [" cut.cdf", " nan.npy"]
    assert "day/[bold]scene.cdf" in done.stdout
    assert_same_scores(out, "day/[bold]scene.cdf", clutterlib.scan(clutterlib.open(scene_file)))
    assert json.loads((out / "scan.json").read_text())["settings"]["pfa"] == 1e-3

    def summary():
        return duckdb.sql(
            f"""select recording, status, windows, performance[1].pd > 0.9,
                (select count(*) from '{out}/scores/*.parquet' s where s.recording = r.recording)
                from '{out}/recordings/*.parquet' r order by recording"""
        ).fetchall()

    expected = [
        ("cut.cdf", "failed", 0, None, 0),
        ("day/[bold]scene.cdf", "ok", 6120, True, 6120),
        ("nan.npy", "failed", 0, None, 0),
        ("spoilt-later.cdf", "ok", 6120, True, 6120),
    ]
    assert summary() == expected

    (archive / "spoilt-later.cdf").write_bytes(b"")
    with cluster():
        address = ray.get_runtime_context().gcs_address
        again = run_clutter("scan", archive, "--out", out, "--prf", 1000, "--address", address, env=dict(os.environ))
    assert "earlier results are kept" in again.stderr
    assert summary() == expected
    assert (out / "notes.txt").read_text() == "mine"

    shutil.rmtree(archive)
    page = (out / "report.html").read_bytes()
    (out / "report.html").unlink()
    assert run_clutter("report", out).returncode == 0
    assert (out / "report.html").read_bytes() == page
