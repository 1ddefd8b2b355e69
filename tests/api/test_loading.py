import json
import pickle
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import pyarrow.parquet as pq
import pytest

import clutterlib
from clutterlib.api import stored_scan
from clutterlib.storage.locations import locate, publish
from clutterlib.storage.lock import sole_writer
from clutterlib.storage.scan_folder import ScanFolder
from tests.api.comparing import TABLES, assert_same, never_scoring
from tests.helpers import noise, tone
from tests.released import scan_inputs

SITE = "prf: 1000\ncarrier: 9.39e9\nrange: {first_m: 300, step_m: 15}\nmasks: [{range_m: [290, 305]}]\n"


def files_in(folder):
    return {file: (file.stat().st_size, file.stat().st_mtime_ns) for file in folder.rglob("*")}


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """Two recordings with a target each, one that is damaged, and their scan with a reference in `out`."""
    folder = tmp_path_factory.mktemp("archive")
    (folder / "in").mkdir()
    for seed, name in enumerate(("a", "b")):
        iq = noise(seed, 6000, 6)
        iq[:, 2 + 2 * seed] += 2 * tone(20, 6000)
        np.save(folder / "in" / f"{name}.npy", iq)
    np.save(folder / "clutter.npy", noise(2, 12_000, 6))
    (folder / "in" / "bad.npy").write_bytes(b"nothing")
    (folder / "site.yaml").write_text(SITE)
    before = set(psutil.Process().children(recursive=True))
    options = {"radar": folder / "site.yaml", "reference": folder / "clutter.npy", "workers": 1}
    with pytest.warns(UserWarning, match="1 of the recordings failed.*bad.npy"):
        result = clutterlib.scan_folder(folder / "in", folder / "out", **options)
    assert set(psutil.Process().children(recursive=True)) <= before
    assert result.names == ["a.npy", "b.npy"]
    return folder


@pytest.fixture
def copied(archive, tmp_path):
    return shutil.copytree(archive / "out", tmp_path / "out")


def scanned_alone(archive, name, **options):
    recording, reference = (
        clutterlib.open(archive / own, radar=archive / "site.yaml") for own in (name, "clutter.npy")
    )
    return clutterlib.scan(recording, reference=reference, **options)


def test_a_folder_gives_its_tables_and_is_never_written(archive):
    out = archive / "out"
    before = files_in(out)
    result = clutterlib.load(out.as_uri())
    for name in TABLES:
        stored = pq.read_table(out / (f"{name}.parquet" if name in ("contacts", "tracks") else name))
        assert getattr(result, name).equals(stored), name
    assert result.recordings["status"].to_pylist() == ["ok", "ok", "failed"]
    assert "1 more could not be scanned" in result._repr_html_()
    assert len(result.rethreshold(pfa=0.1).events) > len(result.events)
    assert pickle.loads(pickle.dumps(result.sel(recording="b.npy"))).contacts["cell"].to_pylist() == [4]
    assert files_in(out) == before


def test_one_recording_of_many_is_like_its_scan_in_memory_at_any_threshold(archive):
    loaded = clutterlib.load(archive / "out")
    for options in ({}, {"pfa": 0.03, "integrate": 1}):
        fresh = scanned_alone(archive, "in/b.npy", **options)
        with never_scoring():
            one = (loaded.rethreshold(**options) if options else loaded).sel(recording="b.npy")
            assert_same(one, fresh, ("scores", "events", "excerpts"), atol=1e-3)
    assert np.allclose(one.to_xarray().range_m, 300 + 15 * np.arange(6))  # the first cell is masked
    assert one.sel(range_m=slice(350, 370)).scores["cell"].unique().to_pylist() == [4]


def test_a_selection_reads_only_its_own_rows(copied, monkeypatch):
    monkeypatch.setattr(stored_scan, "ROWS_AT_ONCE", 20)
    folder = ScanFolder(copied)
    folder.file("scores", "a.npy").write_bytes(b"damaged")
    stored = pq.read_table(file := folder.file("scores", "b.npy")).sort_by("time_s")
    pq.write_table(stored, file, row_group_size=20)
    result = clutterlib.load(copied)
    result._repr_html_()
    part = result.sel(recording="b.npy", time=slice(1, 1.3))
    with mock.patch.object(
        pq.ParquetFile, "read_row_groups", autospec=True, side_effect=pq.ParquetFile.read_row_groups
    ) as read:
        assert len(part.scores) == 3 * 5
    assert read.call_count == 1
    with pytest.raises(clutterlib.UsageError, match=r"a-npy.*damaged"):
        _ = result.scores


def test_what_would_not_fit_in_memory_is_refused(archive):
    result = clutterlib.load(archive / "out")
    with mock.patch.object(psutil, "virtual_memory", return_value=mock.Mock(available=20_000)):
        with pytest.raises(clutterlib.UsageError, match="Take a part at a time"):
            _ = result.scores
        assert len(result.sel(recording="a.npy", time=slice(0, 0.1)).scores) == 5


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda result: result.summary, "the result holds 2"),
        (lambda result: result.to_xarray(), r"sel\(recording=NAME\)"),
        (lambda result: result.sel(recording="b.np"), "the nearest is b.npy"),
        (lambda result: result.sel(recording="bad.npy"), "its scan failed.*not a known format"),
        (lambda result: result.performance, "truth is not known"),
        (lambda result: result.rethreshold(pfa=2), "out of range"),
    ],
)
def test_a_wrong_use_is_refused(archive, use, message):
    with pytest.raises(clutterlib.UsageError, match=message):
        use(clutterlib.load(archive / "out"))


def test_an_unfinished_folder_says_whether_its_scan_still_runs(copied):
    (copied / "contacts.parquet").unlink()
    with sole_writer(copied), pytest.raises(clutterlib.UsageError, match="a scan is writing here"):
        clutterlib.load(copied)
    with pytest.raises(clutterlib.UsageError, match="stopped before the end"):
        clutterlib.load(copied)
    partial = clutterlib.load(copied, partial=True)
    with pytest.raises(clutterlib.UsageError, match="holds no contacts"):
        _ = partial.contacts
    assert partial.sel(recording="b.npy").contacts["cell"].to_pylist() == [4]


def test_a_scan_that_was_stopped_among_new_thresholds_is_unfinished(copied):
    folder = ScanFolder(copied)
    earlier = clutterlib.load(copied)
    manifest = folder.manifest()
    folder.begin(manifest | {"settings": manifest["settings"] | {"pfa": 0.01}})
    with pytest.raises(clutterlib.UsageError, match="stopped before the end"):
        clutterlib.load(copied)
    with pytest.raises(clutterlib.UsageError, match="changed it since it was loaded"):
        _ = earlier.scores


def test_a_foreign_folder_is_named_as_such(copied, tmp_path):
    with pytest.raises(FileNotFoundError, match="no such folder"):
        clutterlib.load(tmp_path / "none")
    with pytest.raises(clutterlib.UsageError, match="not a scan's folder"):
        clutterlib.load(tmp_path)
    with pytest.raises(clutterlib.UsageError, match="not a folder"):
        clutterlib.load(copied / "report.html")
    manifest = json.loads((copied / "scan.json").read_text())
    (copied / "scan.json").write_text(json.dumps(manifest | {"format_version": 99}))
    with pytest.raises(clutterlib.UsageError, match="Upgrade clutterlib"):
        clutterlib.load(copied)


def test_new_thresholds_need_the_model_that_scored_it(copied):
    manifest = json.loads((copied / "scan.json").read_text())
    manifest["model"]["name"] = "moved/bundle"
    (copied / "scan.json").write_text(json.dumps(manifest))
    for model, message in ((None, "its model is not at moved/bundle"), ("sonar", "not the model that scored it")):
        with pytest.raises(clutterlib.UsageError, match=message):
            clutterlib.load(copied, model=model).sel(recording="a.npy").rethreshold(pfa=0.01)
    assert clutterlib.load(copied, model="radar").sel(recording="a.npy").rethreshold(pfa=0.01).summary["pfa"] == 0.01


def test_a_bucket_loads_like_a_folder(archive, bucket):
    out = archive / "out"
    for file in filter(Path.is_file, out.rglob("[!.]*")):
        publish(locate(bucket) / file.relative_to(out).as_posix(), file.read_bytes())
    here, there = (clutterlib.load(place).sel(recording="b.npy", time=slice(1, 3)) for place in (out, bucket))
    assert_same(here, there)
    assert_same(here.rethreshold(pfa=0.1), there.rethreshold(pfa=0.1))


@pytest.mark.parametrize("name", scan_inputs.OPTIONS)
def test_a_released_folder_opens_whole(name):
    folder = scan_inputs.SCANS / name
    before = files_in(folder)
    result = clutterlib.load(folder)
    for table in ("scores", "events", "excerpts"):
        assert getattr(result, table).equals(pq.read_table(folder / table))
    assert result.to_xarray().score.count() == result.summary["windows"]
    assert result.summary["recording"] in result._repr_html_()
    found = result.contacts.to_pandas().query("expected_false < 0.01")
    assert found["cell"].tolist() == {"cells": [3], "reference": [1]}.get(name, [])
    assert (
        result.rethreshold(pfa=0.2).scores["threshold"].to_numpy().max() < result.scores["threshold"].to_numpy().max()
    )
    assert files_in(folder) == before
