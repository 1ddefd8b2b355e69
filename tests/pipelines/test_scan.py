"""Scans on the embedded cluster."""

import json
import shutil
import subprocess

import duckdb
import pytest

from benchmarks.archives import (
    largest_difference,
    library_tables,
    snapshot,
    tables_of,
    write_broken,
    write_long,
    write_small,
)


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
