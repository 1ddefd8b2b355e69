"""A head and two worker nodes, each started with `ray start`, and the launcher's file for a real cluster."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import jsonschema
import psutil
import pytest
import ray
import yaml

from benchmarks.archives import largest_difference, library_tables, tables_of, upload, write_bulky, write_small
from benchmarks.servers import kill_tree, scan_workers, three_nodes, wait_until
from clutterlib.detectors.bundle import SHIPPED, load_bundle
from clutterlib.pipelines.submit import WorkingFolder
from clutterlib.storage.locations import locate
from clutterlib.training.jobs.files import read_job
from tests.helpers import CLUTTER, run_clutter

LAUNCHER = yaml.safe_load((Path(__file__).parents[2] / "cluster.yaml").read_text())


@pytest.fixture(scope="module")
def nodes(s3):
    """The workers declare a GPU each, which they need not have."""
    with three_nodes(gpus=1) as started:
        yield started


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    write_small(folder, 16)
    write_bulky(folder / "it's $(long) *.npy")
    return folder, library_tables(folder)


def submit(nodes, *words, cwd, **environment):
    return run_clutter("submit", "--address", nodes.url, *words, cwd=cwd, env=nodes.environment | environment)


def test_a_submitted_scan_of_a_bucket_takes_its_local_files_along(nodes, archive, bucket, tmp_path):
    upload(archive[0], f"{bucket}/in $HOME")
    locate(f"{bucket}/in $HOME/z.npy").open("wb").close()
    shutil.copytree(SHIPPED / "radar", tmp_path / "my model")
    (tmp_path / "site.yaml").write_text("prf: 1000\n")
    words = [
        "--",
        "scan",
        f"{bucket}/in $HOME",
        "--out",
        f"{bucket}/out",
        "--model",
        "my model",
        "--radar",
        "site.yaml",
    ]
    done = submit(nodes, *words, cwd=tmp_path)
    assert done.returncode == 1, done.stdout + done.stderr
    assert re.match(r"Job: clutter-scan-\w+\n", done.stdout)
    assert "z.npy: the file is empty" in done.stdout
    assert largest_difference(tables_of(f"{bucket}/out"), archive[1]) < 1e-4
    assert json.loads(locate(f"{bucket}/out/scan.json").read_bytes())["model"]["name"].startswith("sent/")

    refused = submit(nodes, *words, cwd=tmp_path, RAY_AUTH_TOKEN="wrong")
    assert (refused.returncode, "token" in refused.stderr, len(refused.stderr.splitlines())) == (2, True, 1)


def test_a_training_that_is_not_waited_for_writes_its_bundle_to_a_bucket(nodes, small_file, bucket, tmp_path):
    upload(small_file.parent, f"{bucket}/in")
    (tmp_path / "jobs").mkdir()
    (tmp_path / "labels.csv").write_text("recording,cell,start_s,end_s,label\nsmall.cdf,2,,,target\n")
    job = {"detector": "hull", "data": {"paths": [f"{bucket}/in"], "labels": "../labels.csv", "pols": "HH"}}
    (tmp_path / "jobs/job.yaml").write_text(yaml.safe_dump(job))
    done = submit(nodes, "--no-wait", "--", "train", "jobs/job.yaml", "--out", f"{bucket}/out", cwd=tmp_path)
    assert (done.returncode, len(done.stdout.splitlines())) == (0, 1), done.stderr
    shutil.rmtree(tmp_path)
    wait_until(locate(f"{bucket}/out/metrics.json").exists, "the job")
    assert load_bundle(f"{bucket}/out/bundle").manifest.detector.name == "hull"


def test_a_worker_a_node_and_then_the_driver_are_killed(nodes, archive, tmp_path):
    command = ["scan", archive[0], "--out", tmp_path, "--prf=1000", "--address", nodes.address]
    options = {"env": nodes.environment, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    driver = psutil.Popen([*CLUTTER, *map(str, command)], **options)
    try:
        wait_until(lambda: list(tmp_path.glob(".work/pieces/*/*.slab")), "a slab")
        wait_until(lambda: scan_workers(nodes.workers[0]), "a worker")[0].kill()
        wait_until(lambda: scan_workers(nodes.workers[1]), "another")
        kill_tree(nodes.workers.pop())
        wait_until(lambda: len(list(tmp_path.glob("recordings/*.parquet"))) == 17, "the lost node's batches")
        assert driver.wait(60) == 0
        driver = psutil.Popen([*CLUTTER, *map(str, command), "--pfa=0.1"], **options)
        wait_until(lambda: list(tmp_path.glob(".work/staged/*/*.recordings")), "a new threshold")
    finally:
        driver.kill()
    done = run_clutter(*command, env=nodes.environment)
    assert done.returncode == 0, done.stderr
    assert largest_difference(tables_of(tmp_path), archive[1]) < 1e-4


def test_a_working_folder_holds_every_file_that_a_job_or_a_setting_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("one", "two", "sent"):
        shutil.copytree(SHIPPED / "radar", name) if name != "sent" else Path(name).mkdir()
    Path("site.yaml").write_text("prf: 1000")
    detectors = ["knn", "radar", "./one", {"model": "two", "name": "one"}]
    Path("a.yaml").write_text(
        yaml.safe_dump({"data": {"paths": "*.npy", "radar": "site.yaml"}, "evaluate": {"detectors": detectors}})
    )
    folder = WorkingFolder(tmp_path / "sent")
    job, setting = folder.job("a.yaml"), folder.setting("evaluate.grid={model: [one, s3://b/m]}")
    monkeypatch.chdir("sent")
    fields = read_job(Path(job)).fields
    assert fields["data"] == {"paths": str(tmp_path / "*.npy"), "radar": "sent/0/site.yaml"}
    assert fields["evaluate"]["detectors"] == ["knn", "radar", "sent/1/one", {"model": "sent/2/two", "name": "one"}]
    assert setting == 'evaluate.grid={"model": ["sent/1/one", "s3://b/m"]}'
    assert load_bundle("sent/2/two").sha256 == load_bundle("radar").sha256


def test_the_launchers_file_fits_rays_schema_and_opens_no_port():
    jsonschema.validate(LAUNCHER, json.loads((Path(ray.__file__).parent / "autoscaler/ray-schema.json").read_text()))
    assert "security_group" not in LAUNCHER["provider"]
    assert "--dashboard-host=127.0.0.1" in LAUNCHER["head_start_ray_commands"][-1]
    assert ray.__version__ in LAUNCHER["docker"]["image"]
    for kind in LAUNCHER["available_node_types"].values():  # with none, Ray takes one that is too old for torch's CUDA
        assert "nvidia-driver" in kind["node_config"]["ImageId"]
