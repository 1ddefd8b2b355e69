"""Scan folders that release 0.1.0 wrote, opened by today's code, with another radar model shipped."""

import json
import shutil
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import clutterlib
from benchmarks.archives import snapshot
from clutterlib.detectors import bundle as bundles
from clutterlib.scanning.decide import DecisionNote
from clutterlib.service.archive_scans import ScanRecords
from clutterlib.service.config import ServiceConfig
from clutterlib.storage.scan_folder import COMMITS, CONTACTS, EVENTS, PAGES, REPORT, SCORES, SURVEYS, TABLES, ScanFolder
from clutterlib.storage.schemas import FORMAT_VERSION, RECORDINGS, THRESHOLDS_VERSION
from tests.released.scan_inputs import OPTIONS, SCANS, sea, write_inputs

RELEASED_RADAR = bundles.RETIRED / "radar" / "1"


@pytest.fixture(scope="module")
def other_shipped_models(tmp_path_factory):
    """As after a later release. Its radar model gives other scores, and its clutter scores are far higher."""
    shipped = shutil.copytree(bundles.SHIPPED, tmp_path_factory.mktemp("models") / "shipped")
    released = bundles.load_bundle(RELEASED_RADAR)
    state = {name: value * 1.05 if value.ndim == 4 else value for name, value in released.state.items()}
    fields = released.manifest.model_dump(include={"radars", "seed", "job", "seen"})
    design = {name: getattr(released.manifest, name) for name in bundles.Design.model_fields}
    bundles.save_bundle(shipped / "radar", design, state, released.clutter_scores + 100, **fields)
    return shipped


@pytest.fixture
def rescan(clutter, in_process, other_shipped_models, monkeypatch):
    """Gives a released folder's own command again, with more options. The folder is copied under its name."""
    monkeypatch.setattr(bundles, "SHIPPED", other_shipped_models)
    write_inputs(Path.cwd())

    def run(name, *options):
        if not Path(name).exists():
            shutil.copytree(SCANS / name, name)
        return clutter("scan", f"in/{name}", "--out", name, *OPTIONS[name], *options)

    return run


def scores_in(folder):
    return pq.read_table(Path(folder, SCORES)).to_pandas()


@pytest.mark.parametrize("name", OPTIONS)
def test_it_reports_from_its_tables_and_says_whose_thresholds_they_hold(clutter, name):
    shutil.copytree(SCANS / name, name, ignore=shutil.ignore_patterns(PAGES, REPORT))
    status, said, _ = clutter("report", name)
    assert (status, "earlier release" in said) == (0, True)
    (row,) = pq.read_table(SCANS / name / COMMITS).to_pylist()
    assert row["recording"] in Path(name, REPORT).read_text()
    for part in (*TABLES, COMMITS):
        assert pq.read_table(Path(name, part)) == pq.read_table(SCANS / name / part)


@pytest.mark.parametrize("name", OPTIONS)
def test_its_own_command_decides_its_scores_by_todays_rules_once(rescan, clutter, in_process, name):
    status, said, errors = rescan(name)
    assert (status, in_process.steps) == (0, ["decide_again", "link"]), errors
    assert scores_in(name)["score"].equals(scores_in(SCANS / name)["score"])
    assert pq.read_table(Path(name, SURVEYS)) == pq.read_table(SCANS / name / SURVEYS)
    assert "earlier release" not in clutter("report", name)[1]
    status, said, _ = rescan(name)
    assert (status, in_process.steps, "1 already done" in said) == (0, [], True)


def test_its_old_events_do_not_outlast_a_rerun(rescan):
    shutil.copytree(SCANS / "cells", "cells")
    file = ScanFolder(Path("cells")).file(EVENTS, "buoy.npy")
    pq.write_table(pq.read_table(file).slice(0, 0), file)  # as if the release had missed the buoy
    rescan("cells")
    assert pq.read_table(file)["cell"][0].as_py() == 3


def test_a_folder_of_old_and_new_recordings_has_one_schema_in_every_reader(rescan):
    """The old row comes first, and a lost table keeps it from being written anew."""
    shutil.copytree(SCANS / "one-cell", "one-cell")
    folder = ScanFolder(Path("one-cell"))
    released = folder.row("sea.npy")
    assert not {"stretches", "thresholds_version"} & released.keys()
    folder.file(SCORES, "sea.npy").unlink()
    Path("in/one-cell/sea.npy").rename("in/one-cell/z.npy")
    assert rescan("one-cell")[0] == 0

    assert folder.manifest()["format_version"] == FORMAT_VERSION
    assert folder.row("sea.npy") == dict.fromkeys(RECORDINGS.names) | released
    assert all(pq.read_schema(file) == RECORDINGS for file in Path("one-cell", COMMITS).iterdir())
    by_arrow = pq.read_table("one-cell/recordings").to_pandas()
    by_duckdb = duckdb.sql("select * exclude start_utc from 'one-cell/recordings/*.parquet' order by recording").df()
    for rows in (by_arrow, pd.read_parquet("one-cell/recordings"), by_duckdb):
        assert list(rows["recording"]) == ["sea.npy", "z.npy"]
        assert list(rows["thresholds_version"].fillna(0)) == [0, THRESHOLDS_VERSION]
        assert "stretches" in rows


def test_a_refused_scan_leaves_it_as_the_release_wrote_it(rescan):
    shutil.copytree(SCANS / "one-cell", "one-cell")
    status, _, errors = rescan("one-cell", "--time=0:4")
    assert (status, "another --time" in errors) == (2, True)
    assert ScanFolder(Path("one-cell")).manifest() == ScanFolder(SCANS / "one-cell").manifest()
    assert pq.read_table(Path("one-cell", COMMITS)) == pq.read_table(SCANS / "one-cell" / COMMITS)


def test_no_doppler_is_taken_from_a_file_whose_pulses_are_now_numbered_otherwise(rescan):
    folder = ScanFolder(shutil.copytree(SCANS / "cells", Path("cells")))
    folder.amend("buoy.npy", pulses=folder.row("buoy.npy")["pulses"] - 1)
    rescan("cells")
    assert DecisionNote.RECORDING_GONE in folder.row("buoy.npy")["notes"]


@pytest.mark.parametrize("is_gone", [False, True])
@pytest.mark.parametrize("name", OPTIONS)
def test_it_takes_new_thresholds_with_no_scoring(rescan, in_process, name, is_gone):
    for recording in Path.cwd().rglob("*.npy") if is_gone else ():
        recording.unlink()
    status, _, errors = rescan(name, "--pfa=0.2", "--integrate=0")
    assert (status, in_process.steps) == (0, ["decide_again", "link"]), errors
    before, after = scores_in(SCANS / name), scores_in(name)
    kept = ["cell", "time_s", "range_m", "score", "power_db"]
    assert after[kept].equals(before[kept])
    assert not np.allclose(after["threshold"], before["threshold"])
    assert ScanFolder(Path(name)).manifest()["model"] == ScanFolder(SCANS / name).manifest()["model"]
    if name in ("cells", "reference"):
        (first, *_) = pq.read_table(Path(name, EVENTS)).to_pylist()
        assert first["cell"] == {"cells": 3, "reference": 1}[name]
        assert first["doppler_hz"] == pytest.approx(-30, abs=5)
        (contact, *_) = pq.read_table(Path(name, CONTACTS)).to_pylist()
        assert (contact["cell"], contact["expected_false"] < 0.01) == (first["cell"], True)


def test_a_models_threshold_comes_from_the_clutter_scores_of_the_model_that_scored(rescan):
    rescan("one-cell", "--pfa=0.1", "--integrate=0")
    scores = scores_in("one-cell")
    clutter_scores = bundles.load_bundle(RELEASED_RADAR).clutter_scores
    lowest, highest = np.nanquantile(clutter_scores, [0.85, 0.95])
    assert set(scores["threshold_source"]) == {"model"}
    assert scores["threshold"].between(lowest, highest).all()


def test_a_new_recording_is_scored_by_the_model_that_began_the_folder(rescan):
    np.save("in/one-cell/new.npy", samples := sea(9, cells=1, seconds=3))
    status, said, _ = rescan("one-cell")
    assert (status, "earlier release" in said) == (0, True)
    found = scores_in("one-cell").query("recording == 'new.npy'")["score"]
    recording = clutterlib.from_array(samples, prf=1000)
    np.testing.assert_allclose(found, clutterlib.scan(recording, model=RELEASED_RADAR).scores["score"], atol=1e-4)
    assert not np.allclose(found, clutterlib.scan(recording, model="radar").scores["score"], atol=1e-2)


def test_todays_model_by_its_folder_is_refused_and_changes_nothing(rescan, other_shipped_models):
    rescan("one-cell")
    before = snapshot("one-cell")
    status, _, errors = rescan("one-cell", "--model", str(other_shipped_models / "radar"))
    assert (status, "another --model" in errors, snapshot("one-cell")) == (2, True, before)


def test_a_folder_with_no_results_yet_starts_again_with_todays_model(rescan):
    shutil.copytree(SCANS / "reference", "reference")
    ScanFolder(Path("reference")).withdraw("buoy.npy")
    status, said, _ = rescan("reference")
    assert (status, "earlier release" in said) == (0, False)
    recording, reference = (clutterlib.open(path, prf=1000) for path in ("in/reference/buoy.npy", "clutter.npy"))
    expected = clutterlib.scan(recording, model="radar", reference=reference).scores
    for column in ("score", "threshold"):
        np.testing.assert_allclose(scores_in("reference")[column], expected[column], atol=1e-4)


def test_the_services_record_of_a_scan_opens_whole():
    (file,) = SCANS.glob("service/*/request.json")
    record = json.loads(file.read_text())
    (scan,) = ScanRecords(ServiceConfig(archive=record["archive"], results=str(SCANS / "service"))).scans.values()
    assert (scan.id, scan.state) == (file.parent.name, "queued")
    assert record["scan"]["options"].items() <= scan.options.model_dump(mode="json").items()
