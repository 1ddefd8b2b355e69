import shutil

import numpy as np
import pytest

from clutterlib import UsageError
from clutterlib.detectors.bundle import SHIPPED
from clutterlib.evaluation.comparison import plan_comparison
from clutterlib.pipelines.capacity import fits_at_once
from clutterlib.training.jobs.files import job_file, read_job
from clutterlib.training.jobs.job import Compute
from clutterlib.training.labelled_data import open_recordings
from tests.helpers import JOBS, draft_of, noise


@pytest.fixture
def refused(clutter, monkeypatch, tmp_path, small_file, outside_package):
    """The message of a command that must fail with status 2, in one line, before Ray starts or a file is written."""
    monkeypatch.setattr("ray.init", lambda *_, **__: pytest.fail("Ray was started"))
    shutil.copy(small_file, "s.cdf")

    def run(command):
        status, _, complaint = clutter(*command.split(), "--out", "out")
        assert (status, complaint.count("\n"), (tmp_path / "out").exists()) == (2, 1, False), complaint
        return complaint

    return run


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("training.epoch=1", "training.epoch: unknown key; the nearest is training.epochs"),
        ("trainign.epochs=1", "the nearest is training."),
        ("epochs=1", "the nearest is training.epochs"),
        ("training.workers=2", "the nearest is compute.workers"),
        ("simulation.mix.rain=1", "the nearest is simulation.mix.rain_share"),
        ("window.lenght_s=1", "the nearest is window.length_s"),
        ("simulation.radars=[{pfr:1000}]", "the nearest is simulation.radars.prf"),
        ("simulation.mix.rain_share=2", "between 0 and 1"),
        ("training.epochs=many", "training.epochs: Input should be a valid integer"),
        ("training.epochs=yes", "training.epochs: it takes a value"),
        ("detector=resnet-18", "the nearest is resnet18"),
        ("detector.widths=3", "the nearest is width"),
        ("detector.width=wide", "detector.width"),
        ("detector=broken", "doesn't load"),
        ("features=sequences", "repvgg-small on sequences features fails"),
        ("features=wavelet --set features.wavelet=morse", "PyWavelets has no wavelet"),
        ("format_version=2", "format_version"),
        ("seed", "key=value"),
        ("compute.workers=2 --set training.batch_size=33", "shared evenly"),
        ("compute.workers=9999", "1 run at once × 9999 workers × 1 CPU + 1 for data = 10000 CPUs"),
        ("data.labels=lost.csv", "lost.csv: no such labels file"),
        ("data.paths=lost.cdf", "lost.cdf: no such file"),
        ("detector=svm --set simulation.train_seas=9 --set sonar=sea", "it is a radar's"),
        ("seabed.train_pairs=9", "it needs a `sonar`"),
        ("detector=svm --set features=stft", "svm takes none"),
        ("simulation.mix.boat_scr_db=[900,900]", "within ±200 dB"),
        ("features=cwt --set window.length_s=0.004 --set window.hop_s=0.004", "window"),
        ("model=lost", "lost: not a model"),
        ("data.pols=HV+VH --set model=radar", "radar takes one polarisation at a time"),
        ("detector=hull --set simulation.train_seas=9", "a simulated sea is one cell"),
        ("data.pols=[HV+VH,HH]", "a detector of its own"),
        ("split=recording", "another to train on"),
        ("split.test=0.9", "together under 1"),
        ("split.validation=0.02", "the validation part"),
    ],
)
def test_a_wrong_job_is_refused_with_its_key(refused, setting, words):
    assert words in refused(f"train --data s.cdf --set {setting}")


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("train", "nothing to train on"),
        ("train lost.yaml", "no such job file"),
        ("train s.cdf", "not valid YAML"),
        ("tune --data s.cdf --split paper", "no validation part"),
        ("tune --data s.cdf --set compute.concurrent=999", "999 trials at once × 1 worker × 1 CPU + 1 for data = 1000"),
        ("tune --data s.cdf --set compute.gpu=true --set compute.workers=64", "× 64 workers × 1 GPU = 64 GPUs"),
        ("evaluate --data s.cdf --detector svn", "the nearest is svm"),
        ("evaluate --data s.cdf --detector svm --detector svm", "two are called svm"),
        ("evaluate --data s.cdf --pfa 2", "evaluate.pfas"),
    ],
)
def test_a_wrong_call_is_refused(refused, command, words):
    assert words in refused(command)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("seed: 1\nseed: 2", "seed is given twice"),
        ("- 1", "not a job"),
        ("search: {space: {training.learning_rat: [1]}}", "search.space: training.learning_rat: unknown key"),
        ("search: {space: {training.epochs: [1, -1]}}", "training.epochs"),
        ("search: {space: {training.learning_rate: {log: [0, 1]}}}", "neither a list of values nor a range"),
        ("search: {space: {training.epochs: {integer: [1, 1.0e+30]}}}", "neither a list of values nor a range"),
        ("search: {space: {training.learning_rate: {logg: [0.1, 1]}}}", "the nearest is log"),
        ("search: {scheduler: pbt}", "'asha', 'median' or 'none'"),
        ("search: {space: {split.test: [0.1, 0.2]}}", "the same in every trial"),
    ],
)
def test_a_wrong_search_is_refused_before_its_first_trial(refused, tmp_path, text, words):
    (tmp_path / "job.yaml").write_text(text)
    assert words in refused("tune --data s.cdf job.yaml")


@pytest.mark.parametrize(
    ("command", "rows", "words"),
    [
        (
            "train",
            "a.npy,,,,target\nb.npy,,0,20,clutter",
            "the test part (21 to 30 s of a.npy) has 0 windows of clutter and needs 16 or more, given l.csv row 3",
        ),
        ("train", "a.npy,,,,target", "no row names b.npy"),
        ("evaluate", "a.npy,,0,9,target\nb.npy,,,,clutter", "0 windows of target and needs some, given l.csv row 2"),
        ("evaluate", "a.npy,,,,clutter\nb.npy,,,,clutter", "no recording has a known target"),
        ("evaluate --detector ca-cfar", "a.npy,,,,target\nb.npy,,,,clutter", "needs 6 cells"),
        ("train --split recording", "a.npy,,,,clutter\nb.npy,,,,clutter", "b.npy: a copy of a.npy"),
    ],
)
def test_labels_that_cannot_serve_are_refused(refused, tmp_path, command, rows, words):
    for name in "ab":
        np.save(f"{name}.npy", noise(0, 30_000))
    (tmp_path / "l.csv").write_text(f"recording,cell,start_s,end_s,label\n{rows}")
    assert words in refused(f"{command} --data a.npy b.npy --labels l.csv --prf 1000")


def test_a_job_saved_on_windows_reads_the_same(tmp_path):
    text = (JOBS / "default-model.yaml").read_text().replace("\n", "\r\n").replace("1.0e-3", "1e-3")
    (tmp_path / "job.yaml").write_bytes(text.encode("utf-8-sig"))
    assert read_job(tmp_path / "job.yaml").job() == draft_of({}, "default-model").job()


@pytest.mark.parametrize(
    "changes", [{"model": "radar", "training.epochs": 2}, {"detector": "knn", "detector.neighbours": 5}]
)
def test_a_written_job_reads_back_the_same(tmp_path, small_file, changes):
    job = draft_of({"data.paths": str(small_file)} | changes).job()
    (tmp_path / "job.yaml").write_bytes(job_file(job))
    assert read_job(tmp_path / "job.yaml").job() == job


@pytest.mark.parametrize(
    ("compute", "nodes", "at_once"),
    [({}, [(3, 0)], 2), ({"workers": 2}, [(3, 0)], 1), ({"workers": 4, "gpu": True}, [(4, 0), (32, 4), (32, 4)], 2)],
)
def test_as_many_fits_run_at_once_as_leave_a_cpu_for_data(compute, nodes, at_once):
    assert fits_at_once(Compute(**compute), nodes, "trial") == at_once


def test_a_worker_must_fit_on_one_node():
    with pytest.raises(UsageError, match="room for 0"):
        fits_at_once(Compute(threads=6), [(4, 0), (4, 0)], "trial")


def planned(draft):
    return plan_comparison(draft, open_recordings(draft.job()))


def test_by_default_a_comparison_has_every_usual_detector_that_suits(small_file):
    compared_runs, notes = planned(draft_of({"data": {"paths": str(small_file), "pols": "HV+VH"}}))
    assert [note.partition(":")[0] for note in notes] == ["Left out radar", "Left out fine-tuned"]
    assert len(compared_runs) == 8
    compared_runs, notes = planned(draft_of({"data.paths": str(small_file), "training.epochs": 1}))
    assert ([compared.run.epochs for compared in compared_runs if compared.label == "fine-tuned"], notes) == ([1], [])


def test_a_bundle_in_a_job_is_found_from_the_jobs_folder(tmp_path, small_file):
    shutil.copytree(SHIPPED / "radar", tmp_path / "mine")
    (tmp_path / "job.yaml").write_text("evaluate: {detectors: [mine, svm, {label: again, model: mine}]}")
    compared_runs, _ = planned(read_job(tmp_path / "job.yaml").changed({"data.paths": str(small_file)}))
    assert [compared.run.job.model for compared in compared_runs] == [
        str(tmp_path / "mine"),
        None,
        str(tmp_path / "mine"),
    ]
