"""What release 7adb4d7 stored opens whole, though the shipped model has been replaced since."""

import json
import re
import shutil
import tarfile
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from clutterlib.detectors.bundle import SHIPPED, load_bundle
from clutterlib.sensors.site import read_site
from clutterlib.training import identity
from clutterlib.training.checkpoint import read_checkpoint
from clutterlib.training.jobs.files import job_file, read_job
from tests.helpers import draft_of, run_of
from tests.released.training.inputs import COMMANDS, HERE, tile_for, write_inputs
from tests.training.in_process import fit_in_process

EXPECTED = json.loads((HERE / "expected.json").read_text())


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(HERE / "folders.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    write_inputs(folder)
    return folder


@pytest.fixture
def again(unpacked, clutter, tmp_path, monkeypatch):
    """Runs one of the release's commands on a copy of its folder, without Ray. `radar` is now another network."""
    shutil.copytree(unpacked, tmp_path, dirs_exist_ok=True)
    bundles = (file.parent for file in Path("compared").rglob("bundle.json"))
    tiny = next(folder for folder in bundles if getattr(load_bundle(folder).manifest.detector, "widths", 0) == [4, 8])
    shutil.copytree(tiny, "shipped/radar")
    shutil.copytree(SHIPPED / "sonar", "shipped/sonar")
    monkeypatch.setattr("clutterlib.detectors.bundle.SHIPPED", tmp_path / "shipped")
    monkeypatch.setattr("ray.init", lambda *_, **__: pytest.fail("Ray was started"))
    return lambda name, *more: clutter(*COMMANDS[name].split(), "--out", name, *more)


def contents(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


def narrowed(now, then):
    """`now` without the keys that have been added since `then`."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: narrowed(now[key], value) for key, value in then.items()}
    if isinstance(now, list) and isinstance(then, list):
        return [narrowed(*pair) for pair in zip(now, then, strict=True)]
    return now


@pytest.mark.parametrize("name", EXPECTED["scores"])
def test_a_bundle_gives_the_scores_that_it_gave(unpacked, name):
    detector = load_bundle(unpacked / name).detector("cpu")
    np.testing.assert_allclose(detector.score(tile_for(detector)), EXPECTED["scores"][name], rtol=1e-4, atol=1e-4)


def test_jobs_and_a_site_file_mean_what_they_meant(again):
    for name, then in EXPECTED["jobs"].items():
        assert narrowed(read_job(Path(name)).job().model_dump(mode="json"), then) == then, name
    assert narrowed(read_site(Path("site.yaml")).model_dump(mode="json"), EXPECTED["site"]) == EXPECTED["site"]


def test_the_best_job_of_a_search_still_starts_from_the_model_that_it_spells_out(again):
    draft = read_job(Path("searched/best-job.yaml")).changed({"data": {"paths": "sea.npy", "labels": "labels.csv"}})
    Path("rewritten.yaml").write_bytes(job_file(draft.job()))
    begun_with = json.loads(Path("searched/run.json").read_text())["recipe"]["model"]
    assert run_of(draft.fields).start.sha256 == read_job(Path("rewritten.yaml")).job().retired_model == begun_with
    assert (
        run_of({"model": "radar", "simulation.train_seas": 1}).start.sha256 == load_bundle("radar").sha256 != begun_with
    )


def test_an_interrupted_fine_tune_resumes_from_its_step(again, monkeypatch):
    stopped = read_checkpoint(Path("interrupted"))
    assert (stopped.position.epoch, stopped.position.steps > 0) == (0, True)
    rates = []

    def instead_of_ray(run, *_, **__):
        monkeypatch.setattr(
            "clutterlib.training.gradient_descent.GradientDescent.step", lambda _, rate: rates.append(rate)
        )
        fit_in_process(run, Path("interrupted"))
        raise SystemExit(0)

    monkeypatch.setattr("clutterlib.pipelines.training.train.training_cluster", lambda *_: nullcontext())
    monkeypatch.setattr("clutterlib.pipelines.training.train.survey_all", lambda _: {})
    monkeypatch.setattr("clutterlib.pipelines.training.train.complete_run", instead_of_ray)
    status, _, complaint = again("interrupted")
    assert status == 0, complaint
    ended = read_checkpoint(Path("interrupted")).position
    steps_an_epoch = round(ended.curve[2]["windows"] / 32)
    assert (ended.finished, ended.curve[:1]) == (True, stopped.position.curve)
    assert len(rates) == 2 * steps_an_epoch - stopped.position.steps


@pytest.mark.parametrize("name", ["trained", "searched", "sonar"])
def test_a_finished_folder_is_neither_redone_nor_refused(again, name):
    before = contents(name)
    del before[Path(name, "run.json")]  # it names the release that last opened the folder
    status, said, complaint = again(name)
    assert status == 0, complaint
    assert "finished" in said
    assert f"AUC {json.loads(before[Path(name, 'metrics.json')])['auc']:.3f}" in said
    assert ("an earlier release" in said) == (name != "sonar")
    assert before.items() <= contents(name).items()
    status, _, complaint = again(name, "--set=training.weight_decay=0.5")
    assert (status, "training.weight_decay is 0.05 and not 0.5" in complaint) == (2, True)


def test_an_evaluation_reuses_every_run(again):
    before = contents("compared/runs")
    status, said, complaint = again("compared")
    assert status == 0, complaint
    assert "0 made now, 5 reused" in said
    assert "an earlier release" in Path("compared/report.html").read_text()
    assert contents("compared/runs") == before
    assert set(pd.read_parquet("compared/scores.parquet")["run"]) == {file.parts[2] for file in before}


@pytest.mark.parametrize(
    ("kind", "key", "other"),
    [("Mix", "simulation.mix.rain_share", 0.9), ("ScalogramSpec", "features.lines", True)],
)
def test_a_setting_that_is_added_later_counts_only_where_it_is_changed(monkeypatch, kind, key, other):
    name = key.rpartition(".")[2]
    monkeypatch.setitem(identity._FIRST_SETTINGS, kind, identity._FIRST_SETTINGS[kind].replace(name, ""))
    sections = {"simulation", "features"}
    assert name not in json.dumps(draft_of({}).job().identity(sections))
    assert f'"{name}": {json.dumps(other)}' in json.dumps(draft_of({key: other}).job().identity(sections))


def test_each_class_whose_settings_identify_a_run_still_has_its_name():
    """Under another name its later settings would all count, and stored runs would no longer be recognised."""
    source = "".join(file.read_text() for file in Path(identity.__file__).parents[1].rglob("*.py"))
    assert [name for name in identity._FIRST_SETTINGS if not re.search(rf"^class {name}\b", source, re.MULTILINE)] == []
