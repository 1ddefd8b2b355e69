"""Jobs on a head with no CPU: under Ray's real autoscaler with the node types of cluster.yaml, and with none."""

import copy
import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from benchmarks.archives import largest_difference, library_tables, tables_of, write_small
from benchmarks.servers import head_node
from clutterlib.detectors.bundle import load_bundle
from tests.helpers import run_clutter

LAUNCHER = yaml.safe_load((Path(__file__).parents[2] / "cluster.yaml").read_text())
ONE_WORKER = LAUNCHER | {"max_workers": 1}  # as each node takes memory, and they all share this machine

ROOM = """
import json, sys
from clutterlib.errors import UsageError
from clutterlib.pipelines.capacity import room_for_scan, training_cluster
from clutterlib.pipelines.cluster import cluster
from clutterlib.training.jobs.job import Compute

def answer(function, **options):
    try:
        return function(**options)
    except UsageError as error:
        return str(error)

def fits(**compute):
    with training_cluster(Compute(**compute), None, "run") as at_once:
        return at_once

with cluster(sys.argv[1]):
    scans, jobs = json.loads(sys.argv[2])
    print(json.dumps([[answer(room_for_scan, **caps) for caps in scans], [answer(fits, **job) for job in jobs]]))
"""


def room(nodes, scans=({},), jobs=()):
    """For each scan's caps its `ScanRoom`, and for each job's `compute` the fits at once; or else the refusal."""
    command = [sys.executable, "-c", ROOM, nodes.address, json.dumps([scans, jobs])]
    done = subprocess.run(command, env=nodes.environment, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_a_scan_starts_a_gpu_worker_and_finishes(tmp_path):
    write_small(tmp_path / "in", 3)
    with head_node(ONE_WORKER) as nodes:
        command = ["scan", tmp_path / "in", "--out", tmp_path / "out", "--prf=1000", "--address", nodes.address]
        done = run_clutter(*command, env=nodes.environment)
    assert done.returncode == 0, done.stderr
    assert "no worker node is up yet" in done.stderr
    assert largest_difference(tables_of(tmp_path / "out"), library_tables(tmp_path / "in")) < 1e-4


def test_a_training_starts_a_gpu_worker_and_finishes(small_file, tmp_path):
    settings = ["compute.gpu=true", "detector=repvgg-small", "training={epochs: 1, max_windows: 16}"]
    command = ["train", "--data", small_file, "--pol=HH", "--out", tmp_path, *(f"--set={one}" for one in settings)]
    with head_node(ONE_WORKER) as nodes:
        done = run_clutter(*command, "--address", nodes.address, env=nodes.environment)
    assert done.returncode == 0, done.stderr
    assert "no worker node is up yet" in done.stderr
    assert load_bundle(tmp_path / "bundle").manifest.detector.name == "repvgg-small"


def test_jobs_are_sized_by_the_limits_of_the_first_autoscaler_too():
    launcher = copy.deepcopy(LAUNCHER)
    launcher["available_node_types"]["cpu"] = {"max_workers": 2, "resources": {"CPU": 16}, "node_config": {}}
    with head_node(launcher, autoscaler_v2=False) as nodes:
        caps = [{}, {"workers": 5}, {"gpus": 2}, {"gpus": 0}]
        scans, jobs = room(nodes, caps, [{"threads": 16}, {"threads": 17}, {"workers": 9, "gpu": True}])
    # At most 8 nodes: 8 with 4 CPUs and a GPU, or 2 with 16 CPUs and 6 of those.
    assert scans == [[0, 32, 0.25], [0, 5, 0.25], [0, 8, 0.25], [0, 56, 0]]
    assert jobs[0] == 2
    assert "have room for 0" in jobs[1]
    assert "9 GPUs, and the cluster has 8" in jobs[2]


@pytest.mark.parametrize("options", [[], ["--no-monitor"]], ids=["fixed", "autoscaled elsewhere"])
def test_only_a_fixed_cluster_with_no_cpu_refuses_jobs(options):
    with head_node(options=["--include-dashboard=false", *options]) as nodes:
        (scan,), (job,) = room(nodes, [{"workers": 3}], [{"workers": 2, "concurrent": 2}])
    if options:
        assert (scan, job) == ([0, 3, 0], 2)
    else:
        assert "can't add one" in scan
        assert "5 CPUs, and the cluster has 0" in job
