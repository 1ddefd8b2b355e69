"""Scans on the embedded cluster."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import clutterlib
from benchmarks.archives import (
    KEYS,
    largest_difference,
    library_tables,
    sea,
    snapshot,
    tables_of,
    write_broken,
    write_long,
    write_small,
)
from clutterlib.simulate.radar.receiver import Fault
from clutterlib.simulate.sonar.setup import Setup
from clutterlib.simulate.sonar.survey_line import SurveyLine, write_line


def test_broken_files_fail_alone_with_their_causes(clutter, warm_cluster, tmp_path):
    archive = tmp_path / "archive"
    write_small(archive, 24)
    write_long(archive / "[bold]long.npy", 5, 330_000)
    expected = library_tables(archive)
    causes = write_broken(archive / "bad", ("raise read", "exit open", "hang open", "freeze read", "crash read"))

    status, said, errors = clutter("scan", "archive", "--out", "out", "--prf=1000", "--timeout=8")
    assert (status, "Recordings: 25 scored, 25 failed." in said) == (1, True)
    assert largest_difference(tables_of("out"), expected) < 1e-4
    failed = duckdb.sql(
        "select recording[5:], error from 'out/recordings/*.parquet' where status = 'failed'"
    ).fetchall()
    assert {name for name, error in failed if causes[name] in error and error in errors} == set(causes)

    shutil.rmtree(archive)
    before = {name: content for name, (_, content) in snapshot("out").items()}
    shutil.rmtree("out/pages")
    (tmp_path / "out/report.html").unlink()
    assert clutter("report", "out")[0] == 0
    assert {name: content for name, (_, content) in snapshot("out").items()} == before


def test_a_full_disk_stops_the_scan_and_it_resumes(clutter, warm_cluster, tmp_path):
    write_small(tmp_path / "archive", 24)
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=500k", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("needs the right to mount a small file system")
    try:
        command = ("scan", "archive", "--out", "disk/out", "--prf=1000", "--workers=1")
        status, _, errors = clutter(*command)
        assert (status, "No space left on device" in errors.splitlines()[-1]) == (2, True)
        assert 0 < len(list(disk.glob("out/recordings/*.parquet"))) < 24
        subprocess.run(["mount", "-o", "remount,size=50m", disk], check=True)
        status, said, _ = clutter(*command)
        assert (status, "already done" in said) == (0, True)
        assert largest_difference(tables_of("disk/out"), library_tables(tmp_path / "archive")) < 1e-4
        assert json.loads((disk / "out/scan.json").read_text())["settings"]["pfa"] == 1e-3
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_rays_statistics_name_each_stage_with_its_rows_and_a_loop_gives_the_same(clutter, warm_cluster, tmp_path):
    write_small(tmp_path / "in", 3)
    write_long(tmp_path / "in/long.npy", 260, 34_000)
    status, said, errors = clutter("scan", "in", "--out", "ray", "--prf=1000", "--stats")
    assert status == 0, errors
    rows = re.findall(r"MapBatches\((\w+)\).*?Total output num rows: (\d+)", said, re.DOTALL)
    # 262 windows in 260 cells: two blocks of 32.768 s, and slabs of 256 windows.
    scoring = [("AllStages", "4"), ("Plan", "1"), ("Survey", "2"), ("Score", "2"), ("DecideAndDescribe", "1")]
    assert rows == [*scoring, ("Link", "4")]

    code = "import sys, atexit; atexit.register(lambda: print('ray' in sys.modules)); import clutterlib.__main__"
    command = [sys.executable, "-c", code, "scan", "in", "--out", "loop", "--prf=1000"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.endswith("False\n")
    assert largest_difference(tables_of("ray"), tables_of("loop")) < 1e-4


def test_the_docs_own_pipeline_gives_the_librarys_scores(warm_cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_small(tmp_path / "recordings", 8)
    iq = sea(1, 20, 36_000, faults=tuple(Fault))
    iq[5000:9000, 3] = np.nan
    np.save(tmp_path / "recordings/faulty.npy", iq)
    page = (Path(__file__).parents[2] / "docs/ray-data.md").read_text()
    example = page.partition("Your own Ray Data pipeline")[2].split("```")[1].removeprefix("python")
    # The cluster is already up, and its workers are in another folder.
    exec(example.replace("ray.init()", "").replace("my-scores", str(tmp_path / "my-scores")), {})
    keys = [(key, "ascending") for key in KEYS["scores"]]
    every_window = pq.read_table("my-scores").sort_by(keys)
    assert set(every_window.filter(pc.field("score").is_null())["unscored"].to_pylist()) == {"NaN samples"}
    found = every_window.filter(pc.field("unscored").is_null())
    expected = library_tables(tmp_path / "recordings")["scores"].sort_by(keys)
    assert found.select(KEYS["scores"]) == expected.select(KEYS["scores"])
    np.testing.assert_allclose(found["score"], expected["score"], atol=1e-4)


def test_a_sonars_slabs_are_scored_by_its_model_and_by_no_other(warm_cluster, tmp_path):
    write_line(SurveyLine(Setup(), pings=12, ping_samples=9000, targets=1), path := tmp_path / "a.npz")
    batch = clutterlib.read_slabs(path, model="sonar").take_batch(100)
    found = clutterlib.Scorer("sonar")(batch).sort_by([("cell", "ascending"), ("time_s", "ascending")])
    expected = clutterlib.scan(clutterlib.open(path), model="sonar").scores
    np.testing.assert_allclose(found["score"], expected["score"], atol=1e-4)
    with pytest.raises(clutterlib.UsageError, match="cut for other windows"):
        clutterlib.Scorer("radar")(batch)
    with pytest.raises(clutterlib.UsageError, match="in the shape that it was read in"):
        clutterlib.Scorer("sonar")(batch | {"iq": [iq[:, :, 1:] for iq in batch["iq"]]})
