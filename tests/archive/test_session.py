"""A scan's folder through reruns, changes and failures. The steps run in this process."""

import dataclasses
import errno
import json
import os
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest

import clutterlib
from benchmarks.archives import largest_difference, library_tables, sea, snapshot, tables_of, upload, write_small
from clutterlib import UsageError
from clutterlib.detectors.bundle import SHIPPED
from clutterlib.pipelines.scan import stage_runner
from clutterlib.scanning.decide import DecisionNote
from clutterlib.scanning.plan import Extent
from clutterlib.scanning.thresholds import cfar
from clutterlib.sensors.radar.staring_check import MOST_PATCH_PULSES
from clutterlib.sensors.site import Hints
from clutterlib.simulate.radar.receiver import Fault
from clutterlib.storage.locations import locate
from clutterlib.storage.lock import sole_writer
from clutterlib.storage.scan_folder import ScanFolder, file_stem
from clutterlib.storage.schemas import FORMAT_VERSION


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def in_pieces(shared_out, monkeypatch):
    """As if each recording were far too large for one worker."""
    monkeypatch.setattr(Extent, "slab_shape", (4, 17))
    monkeypatch.setattr(cfar, "BAND_CELLS", 3)


def rows(out):
    return {row["recording"]: row for row in pq.read_table(f"{out}/recordings").to_pylist()}


def test_a_recording_in_pieces_equals_the_library(scan, archive, out, request):
    iq = sea(3, 7, 52_000, faults=tuple(Fault), floating=1)
    iq[9000:19_500, 2:5] = np.nan
    np.save(archive / "long.npy", iq)
    np.save(reference := archive.parent / "clutter.npy", sea(3, 2, 32_768))
    clutter = clutterlib.open(reference, prf=1000)
    expected = library_tables(archive, pfa=1e-2, reference=clutter)
    summary = clutterlib.scan(clutterlib.open(archive / "long.npy", prf=1000)).summary
    request.getfixturevalue("in_pieces")
    assert scan(pfa=1e-2, reference=reference).scored == 3
    assert scan.steps.count("score") > 50
    assert largest_difference(tables_of(out), expected) < 1e-4
    for column in ("corrections", "unscored_stretches", "windows"):
        assert rows(out)["long.npy"][column] == summary[column]
    assert not (out / ".work").exists()


def test_a_second_run_does_nothing_and_then_only_what_is_new_changed_or_missing(scan, archive, out):
    write_small(archive, 5)
    scan()
    before = snapshot(out)
    assert (scan().already_done, scan.steps, snapshot(out)) == (7, [], before)

    np.save(archive / "a.npy", sea(7, 6, 6000))
    np.save(archive / "new.npy", sea(8, 1, 2000))
    sea(9, 3, 4000).tofile(archive / "day 000/run-04.sigmf-data")
    ScanFolder(out).file("scores", "b/a.npy").unlink()
    ScanFolder(out).file("recordings", "day 000/run-00.npy").write_bytes(b"damaged")
    outcome = scan()
    assert (outcome.scored, outcome.already_done) == (5, 3)
    assert largest_difference(tables_of(out), library_tables(archive)) == 0


@pytest.mark.parametrize("settings", [{"pfa": 0.05}, {"integrate": 0}, {"pfa": 1e-5, "integrate": 4}])
def test_another_threshold_scores_nothing_and_equals_a_new_scan(scan, archive, out, scene_file, settings, in_pieces):
    shutil.copy(scene_file, archive)
    chosen = {"cells": (1, 9), "time_s": (0.5, 8)}
    scan(**chosen)
    scan(archive / "a.npy", **chosen, **settings)  # the others follow, though they are not named
    assert scan.steps == ["decide_again"] * 3
    scan(out=out / "new", **chosen, **settings)
    assert largest_difference(tables_of(out), tables_of(out / "new")) == 0
    assert rows(out) == rows(out / "new")


def test_a_recording_that_is_gone_or_spoilt_keeps_its_results_under_a_new_threshold(scan, archive, out):
    expected = library_tables(archive, pfa=1e-2)
    scan()
    (doppler,) = tables_of(out)["events"][:1]["doppler_hz"].to_pylist()
    (archive / "a.npy").rename(archive / "kept")
    (archive / "a.npy").write_bytes(b"")
    shutil.rmtree(archive / "b")
    outcome = scan(pfa=1e-2)
    assert (outcome.exit_status, outcome.rethresholded) == (1, 2)
    assert tables_of(out)["scores"] == expected["scores"]
    assert tables_of(out)["events"]["doppler_hz"][0].as_py() == doppler
    assert "empty" in rows(out)["a.npy"]["error"]
    assert "earlier results are kept" in (out / "report.html").read_text()
    (archive / "kept").rename(archive / "a.npy")
    assert (scan(pfa=1e-2).exit_status, scan.steps, rows(out)["a.npy"]["error"]) == (0, [], None)


def test_a_trial_has_the_whole_scans_scores_in_its_cells_and_time(scan, archive, out):
    scan(archive / "a.npy", cells=(2, 4), time_s=(1, 3))
    trial, whole = tables_of(out)["scores"].to_pandas(), library_tables(archive)["scores"].to_pandas()
    whole = whole.query("recording == 'a.npy' and 2 <= cell < 4 and 1 <= time_s <= 3 - 0.512")
    np.testing.assert_allclose(trial[["cell", "time_s", "score"]], whole[["cell", "time_s", "score"]], atol=1e-4)


def test_other_settings_are_refused_and_change_nothing(scan, archive, out, tmp_path):
    shutil.copytree(SHIPPED / "radar", model := tmp_path / "model")
    manifest = json.loads((model / "bundle.json").read_text())
    (model / "bundle.json").write_text(json.dumps(manifest | {"seed": 99}))
    scan()
    before = snapshot(out)
    for named, changes in {
        "model": {"model": str(model)},
        "prf": {"hints": Hints(prf=2000)},
        "cells": {"cells": (0, 1), "pfa": 0.1},
        "pol": {"pols": ("HH",)},
        "reference": {"reference": archive / "a.npy"},
    }.items():
        with pytest.raises(UsageError, match=f"another --{named}"):
            scan(**changes)
    assert snapshot(out) == before


def test_options_that_some_files_lacked_may_be_added(scan, archive, out):
    np.savez(archive / "one.npz", z=sea(1, 1, 2000), prf=1000)
    np.savez(archive / "two.npz", T1=sea(1, 1, 2000), T2=sea(2, 1, 2000))
    assert scan(hints=Hints()).exit_status == 1
    assert (scan(hints=Hints(1000, variable="T1")).scored, len(rows(out))) == (3, 4)
    assert scan(hints=Hints(1000, variable="T1"), pfa=0.1).rethresholded == 4
    assert not any(DecisionNote.RECORDING_GONE in row["notes"] for row in rows(out).values())
    assert scan(hints=Hints(1000, variable="T1,z"), pfa=0.1).already_done == 4


def test_a_moved_archive_is_known_and_another_file_of_the_same_name_is_not(scan, archive, out):
    scan()
    archive.rename(moved := archive.with_name("moved"))
    assert scan(moved).already_done == 2
    with pytest.raises(UsageError, match="another file with this name"):
        scan(shutil.copytree(moved / "b", archive))


def test_a_failure_is_retried_and_is_dropped_with_its_file(scan, archive, out):
    (archive / "late.npy").touch()
    (archive / "junk.npy").touch()
    assert scan().exit_status == 1
    before = snapshot(out)
    assert (scan().exit_status, snapshot(out)) == (1, before)
    shutil.copy(archive / "a.npy", archive / "late.npy")
    (archive / "junk.npy").unlink()
    assert (scan().scored, {row["status"] for row in rows(out).values()}) == (1, {"ok"})


def test_a_file_that_changes_under_the_scan_fails(scan, archive, in_pieces, monkeypatch):
    score = stage_runner.score_slab
    monkeypatch.setattr(stage_runner, "score_slab", lambda *given: os.utime(archive / "a.npy") or score(*given))
    assert "changed while it was scanned" in str(scan().failures["a.npy"])


@pytest.mark.parametrize("pfa", [1e-3, 1e-2], ids=["first scan", "new threshold"])
def test_a_write_that_fails_at_any_point_stops_cleanly_and_resumes(scan, archive, out, in_pieces, monkeypatch, pfa):
    """Every file reaches its name through one rename, so each rename in turn meets a full disk."""
    monkeypatch.setattr(Extent, "slab_shape", (6, 30))
    (archive / "b/a.npy").unlink()
    expected, rename, point = library_tables(archive, pfa=pfa), os.replace, 0
    scan(out=out.with_name("earlier"))
    while True:
        shutil.rmtree(out, ignore_errors=True)
        if pfa != 1e-3:
            shutil.copytree(out.with_name("earlier"), out)
        left = iter(range(point := point + 1))

        def replace(source, target, left=left):
            if next(left, None) is None:
                raise OSError(errno.ENOSPC, "No space left on device")
            rename(source, target)

        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", replace)
            try:
                scan(pfa=pfa)
                break
            except UsageError as error:
                complaint = str(error)
        assert "No space left" in complaint
        for row in ScanFolder(out).recordings():  # what is committed is whole, and of one threshold
            assert tables_of(out)["scores"]["detected"].to_numpy().sum() == row["detections"]
        scan(pfa=pfa)
        assert pfa == 1e-3 or "plan" not in scan.steps
        assert largest_difference(tables_of(out), expected) == 0
    assert point > 10


def test_a_large_recording_resumes_from_its_pieces(scan, in_pieces, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(stage_runner.StageRunner, "_finish", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        patch.setattr("clutterlib.pipelines.scan.waves.WAVE_WINDOWS", 1)
        with pytest.raises(KeyboardInterrupt):
            scan()
    scored, score = [], stage_runner.score_slab
    monkeypatch.setattr(stage_runner, "score_slab", lambda *given: scored.append(given[0].name) or score(*given))
    assert (scan().scored, set(scored)) == (2, {"b/a.npy"})


def test_a_second_writer_is_refused(scan, out):
    for _ in ("new folder", "finished scan"):
        with sole_writer(out), pytest.raises(UsageError, match="another process is writing"):
            scan()
        assert scan().exit_status == 0


@pytest.mark.parametrize("name", ["report.html", "scan.json", "scores", "recordings", "pages", ".work"])
def test_anothers_file_is_never_overwritten(scan, out, name):
    out.mkdir()
    (out / name).write_text('{"mine": true}')
    with pytest.raises(UsageError, match="not this command's to overwrite"):
        scan()
    assert os.listdir(out) == [name]  # noqa: PTH208


def test_a_later_format_is_refused(scan, out):
    scan()
    (out / "scan.json").write_text(json.dumps(ScanFolder(out).manifest() | {"format_version": FORMAT_VERSION + 1}))
    with pytest.raises(UsageError, match="Upgrade"):
        scan()


def test_names_on_disk_are_distinct_and_plain():
    stems = [file_stem(name) for name in ("a/b.npy", "a_b.npy", "A_B.npy", "../..", "_海.npy", "x" * 999)]
    assert len({stem.lower() for stem in stems}) == 6
    assert all(stem[0].isalnum() and stem.replace("-", "").isalnum() and len(stem) < 80 for stem in stems)


def test_a_bucket_holds_the_archive_the_model_and_the_results(scan, archive, bucket, in_pieces):
    write_small(archive, 8)
    upload(archive, f"{bucket}/in")
    upload(SHIPPED / "radar", f"{bucket}/model")
    options = {"out": f"{bucket}/out", "model": f"{bucket}/model"}
    assert scan(f"{bucket}/in", **options).scored == 10
    assert largest_difference(tables_of(f"{bucket}/out"), library_tables(archive)) == 0
    assert (scan(f"{bucket}/in/", **options).already_done, scan.steps) == (10, [])
    assert scan(f"{bucket}/in/*", **options, pfa=0.02).rethresholded == 10
    assert largest_difference(tables_of(f"{bucket}/out"), library_tables(archive, pfa=0.02)) == 0
    assert b"Scan of 10 recordings" in locate(f"{bucket}/out/report.html").read_bytes()


def test_a_dry_run_writes_nothing_and_comes_near_the_scan(scan, clutter, archive, out):
    np.save(archive / "long.npy", sea(4, 8, 65_536))
    (archive / "empty.npy").touch()
    status, said, errors = clutter("scan", str(archive), "--prf=1000", "--out", str(out), "--dry-run")
    assert (status, out.exists(), "empty.npy: the file is empty" in errors) == (1, False, True)
    scan()
    assert f"windows         {len(tables_of(out)['scores']):,}" in said
    size = sum(file.stat().st_size for file in out.rglob("*") if file.is_file())
    assert 1e3 * float(said.split()[-2]) == pytest.approx(size, rel=0.5)


def test_a_file_that_is_named_by_way_of_another_folder_counts_once(scan, archive, out):
    (archive / "a.npy").rename(archive / "c.npy")
    write_small(archive / "b", 5)
    scan(archive / "b", archive / "b/day 000/*")
    assert (scan().scored, len(rows(out))) == (1, 7)


def test_a_moved_archive_may_hold_changed_files(scan, archive):
    scan()
    archive.rename(moved := archive.with_name("moved"))
    os.utime(moved / "a.npy")
    assert (scan(moved).scored, scan(moved).already_done) == (1, 2)


def test_snapshots_are_passed_over_and_a_loop_fails_alone(scan, archive):
    shutil.copytree(archive / "b", archive / ".snapshot")
    (archive / "loop.npy").symlink_to("loop.npy")
    (archive / "alone.sigmf-data").touch()
    outcome = scan()
    assert (outcome.scored, set(outcome.failures)) == (2, {"loop.npy", "alone.sigmf-data"})


def test_deleting_a_table_lets_no_other_settings_in(scan, archive, out):
    scan(archive / "a.npy")
    shutil.rmtree(out / "scores")
    with pytest.raises(UsageError, match="another --prf"):
        scan(hints=Hints(prf=2000))


def test_a_damaged_table_is_named(scan, out):
    scan()
    os.truncate(file := ScanFolder(out).file("scores", "a.npy"), 100)
    assert f"{file}: missing or damaged" in str(scan(pfa=0.1).failures["a.npy"])
    file.unlink()
    assert scan(pfa=0.1).exit_status == 0


def test_a_passing_error_costs_no_finished_piece(scan, archive, in_pieces, monkeypatch):
    slabs, score = [], stage_runner.score_slab

    def fail_the_last(*given):
        slabs.append(given[-1])
        if len(slabs) == 6:
            raise clutterlib.RecordingError("a.npy: the network is down")
        return score(*given)

    monkeypatch.setattr(stage_runner, "score_slab", fail_the_last)
    assert [scan(archive / "a.npy").exit_status for _ in range(2)] == [1, 0]
    assert slabs[6:] == [slabs[5]]


def test_events_and_plots_each_read_a_recording_at_most_once_more():
    source, spans = clutterlib.from_array(sea(5, 8, 20_000), prf=1000, carrier=9.39e9), []

    def read_parts(pol, cells, pulses):
        spans.append(pulses.stop - pulses.start)
        return source.read_parts(pol, cells, pulses)

    assert len(clutterlib.scan(dataclasses.replace(source, read_parts=read_parts), pfa=0.1, integrate=0).events) > 20
    checked = 3 * MOST_PATCH_PULSES  # to see that it is staring I/Q
    assert sum(spans) <= checked + 4 * source.pulses  # to survey, to score, for the plots and for the events


def test_a_reference_that_has_changed_is_named(scan, archive):
    np.save(reference := archive.parent / "clutter.npy", sea(3, 2, 32_768))
    scan(reference=reference)
    os.utime(reference, (0, 0))
    with pytest.raises(UsageError, match=r"clutter\.npy has changed since"):
        scan(reference=reference)
