"""Train, tune and evaluate, from the command to the files, each at a tiny size."""

import json
import shutil
from contextlib import closing, suppress
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import psutil
import pytest
import ray
from sklearn.metrics import roc_auc_score
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import clutterlib
from benchmarks.servers import wait_until
from clutterlib.detectors.bundle import load_bundle
from clutterlib.pipelines.training.complete_run import survey_all
from clutterlib.pipelines.training.fit_workers import follow_fit
from clutterlib.training.checkpoint import read_checkpoint
from clutterlib.training.jobs.files import read_job
from tests.helpers import JOBS, noise, run_of, scene_iq, tone, write_sdrdsp

TINY = ("training.epochs=1", "training.max_windows=16", "window.hop_s=0.512", "split.validation=0.3")


@pytest.fixture
def run(clutter, warm_cluster):
    """Runs a command into out/, and returns what it printed."""

    def run(*arguments, settings=(), status=0):
        found, said, complaint = clutter(*map(str, arguments), "--out", "out", *(f"--set={one}" for one in settings))
        assert found == status, complaint
        return said + complaint

    return run


def metrics():
    return json.loads(Path("out/metrics.json").read_text())


def overall(**where):
    results = pd.read_parquet("out/results.parquet")
    return results[(results[["scope", *where]] == pd.Series({"scope": "all"} | where)).all(axis=1)]


def scalars(folder, tag):
    """By epoch, as TensorBoard itself reads them."""
    return {event.step: event.value for event in EventAccumulator(str(folder)).Reload().Scalars(tag)}


def top_event_is_the_target(file, model):
    recording = clutterlib.open(file)
    top = clutterlib.scan(recording, model=model, pol="HH", pfa=1e-2).events.to_pylist()[0]
    return top["cell"] in [label.cell for label in recording.truth.labels]


def test_a_short_run_of_the_default_job_learns_and_its_bundle_scans(run, scene_file, monkeypatch):
    monkeypatch.setattr(
        "clutterlib.pipelines.training.fit_workers.KEPT_SHARE", 0
    )  # as if its examples did not fit in memory
    seas = {"train": 800, "validation": 8, "calibration": 6, "test": 100}
    smaller = [f"simulation.{name}_seas={count}" for name, count in seas.items()]
    from_nothing = ["model=null", "training={learning_rate: 0.01, batch_size: 208}"]  # or it would have learned already
    run("train", JOBS / "default-model.yaml", "--pfa", "1e-2", settings=[*smaller, *from_nothing])
    assert metrics()["auc"] > 0.75
    assert metrics()["pd"] > 10 * metrics()["pfa_realised"]
    assert (metrics()["pfa"], metrics()["split"]) == (1e-2, "sea")
    assert pd.read_csv("out/curve.csv")["windows"].tolist() == [800 * 4 * 13]
    assert top_event_is_the_target(scene_file, "out/bundle")


@pytest.mark.usefixtures("fit_in_a_task")
def test_with_no_job_and_clutter_alone_it_fine_tunes_and_calibrates_on_later_clutter(run, scene_file):
    np.save("sea.npy", scene_iq(cells=2, pulses=40_000, floating=0)[0].T)
    command, shorter = ("train", "--data", "sea.npy", "--prf", 1000), ["training.epochs=1", "simulation.train_seas=32"]
    assert "all of sea.npy is taken as clutter" in run(*command, settings=shorter)
    assert (metrics()["split"], metrics()["targets"], metrics()["check"]["passed"]) == ("time", "simulated", True)
    curve = pd.read_csv("out/curve.csv", index_col="epoch")
    for column in ("loss", "validation_auc", "learning_rate"):
        assert scalars("out/tensorboard/model", column) == pytest.approx(curve[column].dropna().to_dict())
    assert metrics()["auc"] > metrics()["start_model"]["auc"] - 0.02 > 0.8
    scores, series = pd.read_parquet("out/scores.parquet"), load_bundle("out/bundle").clutter_scores
    held_out = scores[scores["part"] == "validation"]
    np.testing.assert_array_equal(series.ravel(), held_out["score"])
    assert scores[scores["part"] == "train"]["time_s"].max() + 2 * 0.512 <= held_out["time_s"].min()
    assert metrics()["pfa_realised"] == (scores[scores["part"] == "test"]["score"] > metrics()["threshold"]).mean()
    scanned = clutterlib.scan(clutterlib.open("sea.npy", prf=1000), model="out/bundle", integrate=0).scores
    np.testing.assert_allclose(scanned["threshold"], metrics()["threshold"], rtol=1e-6)
    assert top_event_is_the_target(scene_file, "out/bundle")
    assert "already holds this job" in run(*command, settings=shorter)
    np.save("sea.npy", scene_iq(1, cells=2, pulses=40_000, floating=0)[0].T)
    assert "the recordings or their labels differ" in run(*command, settings=shorter, status=2)


@pytest.mark.usefixtures("fit_in_a_task")
def test_a_model_that_fails_the_check_is_set_aside_for_the_shipped_one(run, small_file, bundle):
    unlearned = ["detector=repvgg-small", *TINY, "training.learning_rate=1.0e-12"]
    said = run("train", "--data", small_file, "--pol", "HH", settings=unlearned)
    assert "REJECTED" in said
    assert "which is `radar` and not the trained model" in said
    assert load_bundle("out/bundle").sha256 == bundle.sha256
    assert load_bundle("out/rejected").manifest.job["training"]["learning_rate"] == 1e-12


def test_training_on_the_papers_split_prints_the_time_ordered_figure_beside_it(run, small_file):
    assert "time-ordered" in run("train", "--data", small_file, "--split", "paper", settings=["detector=nearest-mean"])
    assert (metrics()["split"], metrics()["time_split"]["split"]) == ("paper", "time")


def test_a_search_of_a_users_network_stops_a_poor_trial_and_outlives_a_failed_one(run, small_file):
    space = "{training.learning_rate: [1.0e-2, 1.0e+30, 1.0e-9, 2.0e-9], window.length_s: [0.256, 0.512]}"
    settings = ["detector=perceptron", "training.epochs=4", "training.batch_size=16", "compute.concurrent=1"]
    run("tune", "--data", small_file, settings=[*settings, "search.trials=4", f"search.space={space}", "seed=1"])
    trials = pd.read_csv("out/trials.csv").set_index("training.learning_rate")
    assert trials.loc[[1e-2, 1e30], "status"].tolist() == ["finished", "failed"]
    assert "stopped early" in trials["status"].tolist()
    assert trials.index[trials["best"]].tolist() == [1e-2]
    best, bundle = read_job(Path("out/best-job.yaml")).job(), load_bundle("out/bundle")
    assert best.as_trained() == bundle.manifest.job
    assert best.window.length_s == trials.loc[1e-2, "window.length_s"]
    assert metrics()["auc"] > 0.9
    assert top_event_is_the_target(small_file, "out/bundle")


def test_optuna_and_the_median_rule_search_and_resume(run, small_file, monkeypatch):
    space = "{training.learning_rate: {log: [1.0e-7, 1.0e-2]}, window: [{length_s: 0.256}, {length_s: 0.512}]}"
    search = f"search={{searcher: optuna, scheduler: median, trials: 6, space: {space}}}"
    settings = ["detector=perceptron", "training={epochs: 3, batch_size: 32}", "compute.concurrent=1", search]
    command = ("tune", "--data", small_file, "--pol=HH")

    def fail(*_, **__):
        raise clutterlib.UsageError("stopped before the test part")

    with monkeypatch.context() as patch:
        patch.setattr("clutterlib.pipelines.training.tune.complete_run", fail)
        run(*command, settings=settings, status=2)
    trials = pd.read_csv("out/trials.csv")
    rates = trials["training.learning_rate"]
    assert (rates.between(1e-7, 1e-2).all(), rates.nunique()) == (True, 6)
    assert set(trials["status"]) == {"finished", "stopped early"}
    curves = [scalars(f"out/tensorboard/trial-{number}", "validation_auc") for number in trials["trial"]]
    assert trials["validation_auc"].tolist() == pytest.approx([curves[n][e] for n, e in enumerate(trials["epochs"])])
    for number, epochs in trials.loc[trials["status"] == "stopped early", "epochs"].items():
        rivals = [own for own, last in zip(curves[:number], trials["epochs"], strict=False) if last >= epochs]
        means = [np.mean([own[epoch] for epoch in range(1, epochs + 1)]) for own in rivals]
        assert max(curves[number][epoch] for epoch in range(1, epochs + 1)) < np.median(means)
    seconds = scalars(f"out/tensorboard/trial-{trials['best'].idxmax()}", "seconds")
    run(*command, settings=settings)
    pd.testing.assert_frame_equal(pd.read_csv("out/trials.csv"), trials)
    assert scalars("out/tensorboard/model", "seconds") == seconds  # so it was not trained again


def test_the_multi_gpu_job_runs_on_cpu_workers(run, small_file):
    smaller = ["compute={gpu: false, workers: 2}", "training={epochs: 2, batch_size: 16, max_windows: 16}"]
    space = "search={trials: 1, grace_epochs: 1, space: {detector: [repvgg-small], features: [velocity]}}"
    run("tune", JOBS / "multi-gpu.yaml", "--data", small_file, "--pol", "HH", settings=[*smaller, space])
    trials = pd.read_csv("out/trials.csv")
    assert trials[["status", "epochs"]].values.tolist() == [["finished", 2]]
    assert load_bundle("out/bundle").manifest.detector.name == trials[trials["best"]]["detector"].item()


def test_a_users_network_trains_on_ray_train_until_its_loss_turns_nan(run, small_file):
    settings = ["detector=perceptron", "training.learning_rate=1.0e+30", "compute.workers=2"]
    assert "last good checkpoint" in run("train", "--data", small_file, settings=settings, status=2)
    assert all(np.abs(value).max() < 10 for value in read_checkpoint(Path("out")).weights.values())
    assert not Path("out/bundle").exists()


def test_a_fit_goes_from_ray_train_to_a_task_and_outlives_that_tasks_process(warm_cluster, small_file, tmp_path):
    changes = {"data": {"paths": str(small_file), "pols": "HH"}, "detector": "perceptron", "training.epochs": 5000}
    endless = run_of(changes)
    surveys = survey_all([endless])
    with closing(follow_fit(endless, surveys, tmp_path, ray_train=True)) as fit:
        on_train = next(progress.curve for progress in fit if progress.curve)
    wait_until(lambda: ray.available_resources().get("CPU") == ray.cluster_resources()["CPU"], "the workers' CPUs")

    def task_processes():
        found = set()
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                found |= {child} if "fit_in_task" in " ".join(child.cmdline()) else set()
        return found

    with closing(follow_fit(endless, surveys, tmp_path)) as fit:
        resumed = len(next(fit).curve)
        in_task = next(progress.curve for progress in fit if len(progress.curve) > resumed)
        (killed,) = task_processes()
        killed.kill()
        killed_at = read_checkpoint(tmp_path).position.epoch
        restarted = next(progress.curve for progress in fit if len(progress.curve) > killed_at + 1)
        assert len(task_processes() - {killed}) == 1
    # A row holds its own timing, so an epoch that was trained again would differ.
    assert (restarted[: len(on_train)], restarted[: len(in_task)]) == (on_train, in_task)
    assert [row["epoch"] for row in restarted] == list(range(1, len(restarted) + 1))


def test_a_comparison_resumes_and_its_figures_follow_from_its_scores(run, small_file, scene_file):
    shutil.copy(small_file, "=<b>$a_1$.cdf")
    command = ["evaluate", "--data", "=<b>$a_1$.cdf", scene_file, "--pol", "HH", "--pol", "VV", "--seeds", 2]
    command += [f"--detector={name}" for name in ("radar", "perceptron", "steadiness")]
    assert "4 made now, 0 reused" in run(*command)
    written = {file: file.stat().st_mtime_ns for file in Path("out/runs").rglob("*") if file.is_file()}
    assert "2 made now, 4 reused" in run(*command, "--detector=nearest-mean", "--pfa=0.1")
    assert {file: file.stat().st_mtime_ns for file in written} == written
    tested = duckdb.sql("from 'out/scores.parquet' where part = 'test' and label is not null").df()
    windows = {
        name: set(zip(*(own[key] for key in ("recording", "pol", "cell", "time_s")), strict=True))
        for name, own in tested.groupby("detector")
    }
    assert len(windows) == 4
    assert all(own == windows["radar"] for own in windows.values())
    for name, own in tested.groupby("detector"):
        areas = [roc_auc_score(seed["label"] == "target", seed["score"]) for _, seed in own.groupby("seed")]
        assert overall(detector=name)["auc"].item() == pytest.approx(np.mean(areas))
    assert overall(detector="radar")["pd"].item() > 0.9
    assert [len(scalars(folder, "loss")) for folder in Path("out/tensorboard").glob("perceptron-*")] == [10, 10]
    page, table = Path("out/report.html").read_text(), Path("out/tables/files.csv").read_text()
    assert ("<b>" in page, "=&lt;b&gt;$a_1$.cdf" in page, ",'=<b>" in table) == (False, True, True)
    assert r"\$a\_1\$" in Path("out/tables/files.tex").read_text()
    assert "held another job" in run(*command[:-2], "--detector=steadiness", "--split=recording")
    tested = duckdb.sql("select distinct recording from 'out/scores.parquet' where part = 'test'").fetchall()
    assert (tested, Path("out/figures/learning-curves.png").exists()) == ([("scene.cdf",)], False)


def test_dead_cells_cost_every_detector_the_same_windows(run):
    iq = noise(0, 20_000, 7) + (np.arange(7) == 3) * 3 * tone(80, 20_000)[:, None]
    iq[16_000:, [0, 6]] = 0  # the target's only references
    np.save("a.npy", iq)
    np.save("dead.npy", 0 * iq)
    Path("l.csv").write_text("recording,cell,label\na.npy,3,target\ndead.npy,,clutter")
    command = ["evaluate", "--data", "a.npy", "dead.npy", "--labels=l.csv", "--prf=1000", "--detector=ca-cfar"]
    assert "test windows are dead" in run(*command, "--detector=hurst")
    assert overall()["target_windows"].tolist() == [43] * 4
    assert overall(detector="ca-cfar", pfa=0.01)["pd"].item() == pytest.approx(15 / 43)
    iq[13_500:, 3] = np.nan
    np.save("a.npy", iq)
    assert "every target window of the test part is dead" in run(*command, status=2)


def test_a_detector_that_fails_costs_the_others_nothing(run, small_file):
    entries = "evaluate.detectors=[hurst, {detector: perceptron, training.learning_rate: 1.0e+30}]"
    assert "perceptron: training: " in run("evaluate", "--data", small_file, settings=[entries], status=1)
    assert set(overall()["detector"]) == {"hurst"}


def test_the_null_test_on_real_clutter_fails_the_papers_split_and_not_the_default(run, real):
    np.save("sea.npy", real("ipix-30-cell14"))
    settings = ["detector=repvgg-small", "training={epochs: 12, batch_size: 32, learning_rate: 0.003}"]
    said = run("evaluate", "--data", "sea.npy", "--prf", 1000, "--split=paper", "--null-test", settings=settings)
    assert overall(pfa=0.01).set_index("split")["leaks"].to_dict() == {"paper": True, "time": False}
    assert "FAILED" in said
    assert "The null test failed under the paper split" in Path("out/report.html").read_text()


@pytest.mark.parametrize(
    ("job", "settings", "runs", "tables"),
    [
        (
            "paper-ten-files",
            ["evaluate.grid={features.columns: [8]}", "data.pols=[HH, HV+VH]", "split.name=time"],
            8,
            {"polarisations"},
        ),
        ("paper-networks", ["split.name=time", "window={length_s: 0.128, hop_s: 0.5}"], 13, {"speed-and-size"}),
        (
            "paper-window-grid",
            [
                "data.pols=HH",
                "features.columns=8",
                "evaluate.grid={window.length_s: [0.128, 0.512], window.hop_s: [0.256]}",
            ],
            4,
            {"window-grid"},
        ),
        ("paper-recipe", ["features.columns=8", "data.pols=HH", "window.hop_s=0.064"], 4, {"null-test"}),
    ],
)
def test_each_of_the_papers_jobs_runs_on_a_simulated_file(run, small_file, job, settings, runs, tables):
    said = run("evaluate", JOBS / f"{job}.yaml", "--data", small_file, settings=[*TINY, *settings])
    assert f"Runs: {runs} made now" in said
    assert overall()[["auc", "pd", "pfa_realised"]].notna().all(axis=None)
    assert tables <= {file.stem for file in Path("out/tables").glob("*.tex")}
    figures = {file.stem for file in Path("out/figures").glob("*.pdf")}
    assert figures >= {"roc", "ascr", "pd-by-file", "pd-by-scr", "memory", "transforms", "map-1"}


def test_the_yantai_job_runs_with_its_own_paths_and_labels(run, tmp_path):
    shutil.copytree(JOBS, "jobs")
    (folder := tmp_path / "data" / "yantai").mkdir(parents=True)
    echo = noise(0, 6940, 12) + (np.arange(12) == 3) * tone(80, 6940, 1600)[:, None]
    write_sdrdsp(folder / "20210106160919_01_staring.mat", echo, echo[:, :2])
    write_sdrdsp(folder / "20210105160634_01_staring.mat", echo[:, :2], echo.conj())
    labels = pd.read_csv("jobs/paper-yantai.csv")
    labels.assign(cell=3).to_csv("jobs/paper-yantai.csv", index=False)  # these files have fewer cells
    assert "Runs: 8 made now" in run("evaluate", "jobs/paper-yantai.yaml", settings=TINY[:2])
    assert set(overall(pfa=3e-3)["detector"]) == {"repvgg-a0, cwt", "bilstm"}
    assert overall()["pd"].notna().all()


def test_a_sonar_of_ones_own_is_simulated_trained_and_scanned(run, clutter):
    own = {"sample_rate": 96_000, "sweep_hz": [20_000, 40_000], "length_m": 3, "radius_m": 0.3, "rock_size_m": [1, 4]}
    seabed = {"train_pairs": 1500, "validation_pairs": 100, "test_pairs": 200, "calibration_seabeds": 3}
    job = {"sonar": own | {"record_samples": 1200, "range_m": [500, 540]}, "seabed": seabed, "pfa": 0.05}
    Path("own.yaml").write_text(json.dumps(job | {"detector": "boosting", "features": "envelope"}))
    assert "the baseline's AUC is" in run("train", "own.yaml")
    assert (metrics()["split"], metrics()["auc"] > 0.7, len(metrics()["baseline"]["cases"])) == ("angle", True, 2)
    assert clutter("simulate", "sonar", "own.yaml", "--out=lines", "--files=2", "--pings=32", "--tcr-db=6")[0] == 0
    assert clutter("scan", "lines", "--model=out/bundle", "--pfa=0.05", "--out=scan")[0] == 0
    rows = pd.read_parquet("scan/recordings")
    assert (len(rows), rows["least_expected_false"].nunique()) == (2, 2)
    assert np.mean([own[0]["pd"] for own in rows["performance"]]) > 0.6


def test_the_sonar_papers_job_gives_its_tables_and_pictures(run):
    smaller = ["seabed={train_pairs: 440, validation_pairs: 110, test_pairs: 198}", "evaluate.seeds=1"]
    assert "0.8983" in run("evaluate", JOBS / "sonar-paper.yaml", settings=smaller)
    tested = duckdb.sql("from 'out/scores.parquet' where part = 'test'").df()
    for (detector, split), own in tested.groupby(["detector", "split"]):
        row = overall(detector=detector, split=split).iloc[0]
        assert row["auc"] == pytest.approx(roc_auc_score(own["label"], own["score"]))
        assert row["tp"] == np.sum((own["score"] > 0) & (own["label"] == 1))
    assert (len(overall()), overall(detector="peak", split="angle")["auc"].item() > 0.99) == (6, True)
    figures = {file.stem for file in Path("out/figures").glob("*.pdf")}
    assert figures == {"roc-1", "tcr-1", "weights", "target-strength", "spectra", "waveforms"}


def test_the_pond_job_runs_on_the_stand_in(run, clutter):
    assert clutter("simulate", "pond", "--out=pond", "--pings=80")[0] == 0
    smaller = ["transfer={trials: 3, rotation_step_deg: 3, train_on_test_rock: true}"]
    assert "do not reproduce" in run("evaluate", JOBS / "sonar-pond.yaml", "--data=pond", settings=smaller)
    trials = pd.read_parquet("out/trials.parquet").groupby("protocol", sort=False).mean()
    assert (trials["fn"] + trials["tp"]).tolist() == [126, 126, 80]
    assert (set(trials["tn"] + trials["fp"]), set(trials["simulated"])) == ({180}, {30 * 33})
    assert trials["auc"].iloc[1] > trials["auc"].iloc[2]
    ping = next(Path("pond").rglob("*.mat"))
    assert len(clutterlib.scan(clutterlib.open(ping), model="out/bundle").scores) == 80


def test_a_table_trains_and_its_bundle_scores_rows(run):
    rng = np.random.default_rng(0)
    values, labels = rng.normal(size=(120, 3)), np.arange(120) % 2
    values[:, 0] += 3 * labels
    pd.DataFrame(values, columns=[*"abc"]).assign(label=labels, split=np.repeat(["train", "test"], 60)).to_csv("t.csv")
    assert "last block" in run("train", "--data", "t.csv")
    scores = load_bundle("out/bundle").detector().judge(values[60:])
    assert metrics()["accuracy"] == np.mean((scores > 0) == labels[60:]) > 0.8
    assert "would leak" in run("evaluate", "--data", "t.csv", "--detector=out/bundle", status=2)
    assert "scans nothing" in run("scan", "t.csv", "--model=out/bundle", status=2)
