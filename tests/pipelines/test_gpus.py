"""Real Ray on a node that declares a GPU and has none."""

import json
import os
from pathlib import Path
from unittest import mock

import pytest
import ray
import torch
from ray import serve

from benchmarks.archives import largest_difference, library_tables, tables_of, write_small
from benchmarks.servers import free_ports, wait_until
from clutterlib.pipelines import gpus
from clutterlib.pipelines.capacity import room_for_scan
from clutterlib.pipelines.cluster import cluster, embedded_cpus
from clutterlib.service.app import application, gpu_share
from clutterlib.service.config import ServiceConfig

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")


@pytest.fixture(scope="module", autouse=True)
def node():
    with mock.patch.dict(os.environ, RAY_OVERRIDE_RESOURCES=json.dumps({"GPU": 1})), cluster(min_workers=2):
        assert ray.cluster_resources()["GPU"] == 1
        yield


@pytest.fixture
def passing_for_sound(monkeypatch):
    """As if the GPU had worked when it was tried, so that the scan's actors reserve it."""
    monkeypatch.setattr(gpus, "nodes_with_unusable_gpus", frozenset)


def test_a_gpu_that_torch_cannot_use_is_not_counted():
    assert room_for_scan()[1:] == (embedded_cpus(2) - 1, 0)


def test_actors_reserve_what_the_services_replicas_leave_and_finish_the_scan_on_the_cpu(
    clutter, passing_for_sound, monkeypatch
):
    """One file is shared out, so pools of actors and tasks take turns at the same CPUs."""
    write_small(Path("in"), 2)
    monkeypatch.setattr("clutterlib.pipelines.scan.waves.SMALL_FILE_BYTES", 90_000)
    serve.start(http_options={"host": "127.0.0.1", "port": free_ports(1)[0]})
    try:
        serve.run(application(ServiceConfig(), replicas=2, gpus_each=gpu_share(2, 1, has_archive=True)))
        free = ray.available_resources()
        assert (free["CPU"], free["GPU"]) == (embedded_cpus(2), 0.5)
        assert room_for_scan() == (2, 2, 0.25)
        status, _, errors = clutter("scan", "in", "--out", "out", "--prf=1000")
    finally:
        serve.shutdown()
    wait_until(lambda: ray.available_resources().get("GPU") == 1, "the replicas' end")
    assert status == 0, errors
    assert largest_difference(tables_of("out"), library_tables(Path("in"))) < 1e-4


@pytest.mark.parametrize(("reserved", "workers_on_gpus"), [(0.998, None), (0.7, 1)])
def test_a_scan_leaves_out_what_replicas_have_reserved(passing_for_sound, reserved, workers_on_gpus):
    reservation = ray.util.placement_group([{"GPU": reserved}])
    try:
        wait_until(lambda: ray.available_resources().get("GPU", 0) == pytest.approx(1 - reserved), "the reservation")
        expected = (workers_on_gpus, 0.25) if workers_on_gpus else (embedded_cpus(2) - 1, 0)
        assert room_for_scan()[1:] == expected
    finally:
        ray.util.remove_placement_group(reservation)


def test_a_job_that_asks_for_the_gpu_trains_on_the_cpu(clutter, small_file, monkeypatch):
    monkeypatch.setattr("clutterlib.pipelines.ray_internals.gpu_count", lambda: 1)
    settings = ["compute.gpu=true", "training={epochs: 1, max_windows: 16}"]
    command = ["evaluate", "--data", str(small_file), "--pol=HH", "--detector=repvgg-small", "--out=out"]
    status, _, errors = clutter(*command, *(f"--set={setting}" for setting in settings))
    assert status == 0, errors
    assert list(Path("out/runs").glob("*/bundle/bundle.json"))


def test_workers_run_at_the_commands_own_priority():
    assert ray.get(ray.remote(lambda: os.nice(0)).remote()) == os.nice(0)
