"""The service's parts, without a cluster."""

import asyncio
import base64
import gzip
import json
import shutil
import subprocess
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import yaml
from ray._common.utils import import_attr
from ray.serve import Application
from ray.serve._private.api import call_user_app_builder_with_args_if_necessary
from ray.serve.schema import ServeDeploySchema
from starlette.responses import Response

from clutterlib.pipelines.capacity import WORKERS_A_GPU, Node, share_out
from clutterlib.sensors.tile import RadarTile
from clutterlib.service import protocol
from clutterlib.service.app import gpu_share
from clutterlib.service.config import Limits, ServiceConfig
from clutterlib.service.gateway import AdmissionControl
from clutterlib.service.messages import ModelInfo, RefusedError
from clutterlib.service.replica import score_together
from tests.helpers import noise

ROOT, TOKEN = Path(__file__).parents[2], "0123456789abcdef"
BASIC = base64.b64encode(f"me:{TOKEN}".encode()).decode()


@pytest.fixture(autouse=True)
def without_ray(monkeypatch):
    monkeypatch.setattr("clutterlib.service.gateway.RequestMetrics", mock.Mock())


async def status_of(guard, path="/v1/models", method="GET", client="127.0.0.1", kind="http", **headers):
    pairs = [
        (key.replace("_", "-").encode(), value.encode())
        for key, value in ({"host": "localhost:8000", "content_length": "9"} | headers).items()
    ]
    send, receive = mock.AsyncMock(), mock.AsyncMock(return_value={"type": "http.request", "body": bytes(9)})
    await guard({"type": kind, "path": path, "method": method, "client": (client, 1), "headers": pairs}, receive, send)
    return send.call_args_list[0].args[0]["status"]


@pytest.mark.parametrize(
    ("token", "request_", "status"),
    [
        ("", {"origin": "http://localhost:8000", "sec_fetch_site": "same-origin"}, 200),
        ("", {"host": "[::1]:8000", "client": "::1"}, 200),
        ("", {"client": "192.0.2.1"}, 403),
        ("", {"host": "localhost.example.org"}, 403),
        ("", {"host": "["}, 403),
        ("", {"origin": "http://localhost:9000"}, 403),
        ("", {"origin": "null"}, 403),
        ("", {"sec_fetch_site": "cross-site", "sec_fetch_dest": "image"}, 403),
        ("", {"sec_fetch_site": "cross-site", "sec_fetch_dest": "document"}, 200),
        (TOKEN, {}, 401),
        (TOKEN, {"path": "/metrics", "authorization": f"Bearer {TOKEN}é"}, 401),
        (TOKEN, {"authorization": "Basic é"}, 401),
        (TOKEN, {"path": "/v2/health/ready", "client": "192.0.2.1"}, 200),
        (TOKEN, {"authorization": f"bearer {TOKEN}", "client": "192.0.2.1", "host": "radar.example.org"}, 200),
        (TOKEN, {"authorization": f"Basic {BASIC}"}, 200),
        (TOKEN, {"authorization": f"Basic {BASIC}", "origin": "http://example.org"}, 403),
        ("", {"path": "/v1/scans", "method": "POST", "content_length": "100000"}, 413),
    ],
)
def test_who_may_ask(monkeypatch, token, request_, status):
    monkeypatch.setenv("CLUTTERLIB_TOKEN", token)
    assert asyncio.run(status_of(AdmissionControl(Response(), ServiceConfig()), **request_)) == status


@pytest.mark.parametrize(
    ("path", "client", "headers", "status"),
    [
        ("/v1/stream", "127.0.0.1", {"origin": "http://localhost:8000"}, 200),
        ("/v1/stream", "127.0.0.1", {"origin": "http://localhost:9000"}, 403),
        ("/v1/stream", "127.0.0.1", {"host": "example.org", "origin": "http://example.org"}, 403),
        ("/v1/stream", "192.0.2.1", {}, 403),
        ("/v2/health/live", "192.0.2.1", {}, 403),
        ("/static/live.js", "127.0.0.1", {}, 404),
    ],
)
def test_who_may_open_a_websocket(monkeypatch, path, client, headers, status):
    monkeypatch.setenv("CLUTTERLIB_TOKEN", "")
    guard = AdmissionControl(Response(), ServiceConfig())
    assert asyncio.run(status_of(guard, path, None, client, "websocket", **headers)) == status


@pytest.mark.parametrize("limits", [{"queue": 2}, {"queued_bytes": 20}])
def test_a_full_queue_refuses_at_once_and_then_recovers(limits):
    async def slow(scope, receive, send):
        await receive()
        await asyncio.sleep(0.01)
        await Response()(scope, receive, send)

    async def twice():
        guard = AdmissionControl(slow, ServiceConfig(limits=limits))
        return [await asyncio.gather(*(status_of(guard, "/v1/detect", "POST") for _ in range(3))) for _ in range(2)]

    assert asyncio.run(twice()) == [[200, 200, 429]] * 2


def body(tensor=(), tail=b"", encoding="identity", **fields):
    tensor = {"name": "iq", "datatype": "FP32", "shape": [2, 1, 2], "data": [1, 2, 3, None]} | dict(tensor)
    header = json.dumps({"inputs": [tensor]} | fields).encode()
    return protocol.Body(header + tail, str(len(header)) if tail else None, encoding)


@pytest.mark.parametrize(
    ("given", "status", "cause"),
    [
        (body({"shape": [2, 2, 1]}), 400, "pulses × cells × 2"),
        (body({"shape": [2**40, 2**40, 2]}), 400, "don't make the shape"),
        (body({"shape": [0, 1, 2], "data": []}), 400, "no samples"),
        (body({"data": [1, 2, 3, "4"]}), 400, "not numbers"),
        (body({"data": [[1, 2, 3], [4]]}), 400, "not numbers"),
        (body({"data": [[1, 2], [3, 4]]}), 400, "don't make the shape"),
        (body({"name": "video"}), 400, "an unknown input"),
        (body({"datatype": "FP64"}), 400, "FP32"),
        (body({"data": None, "parameters": {"binary_data_size": 16}}, bytes(12)), 400, "binary_data_size"),
        (body(parameters={"pfa": 2}), 400, "parameters.pfa"),
        (body(parameters={"pfaa": 0.1}), 400, "pfaa: unknown key"),
        (body(outputs=[{"name": "scores"}]), 400, "outputs.0.name"),
        (body({"data": [[0]] * 9000}), 413, "Send binary"),
        (body(encoding="br"), 415, "gzip"),
        (protocol.Body(b"{}", "-1", "identity"), 400, "not a length"),
        (protocol.Body(b"[" * 9000, None, "identity"), 400, "JSON"),
        (protocol.Body(gzip.compress(bytes(10**6)), None, "gzip"), 413, "limit"),
    ],
)
def test_a_bad_inference_request_gets_its_cause(given, status, cause):
    with pytest.raises(RefusedError, match=cause) as refused:
        protocol.parse(given, Limits(body_bytes=10**5, json_values=30_000), "radar")
    assert refused.value.status_code == status


@pytest.mark.parametrize(
    ("kind", "shapes", "cause"),
    [
        ("sonar", [("pings", [2, 2, 3])], "× 2 if complex"),
        ("sonar", [("pings", [4])], "pings × samples"),
        ("sonar", [("pings", [2, 2]), ("pulse", [1, 4])], "pulse: its shape"),
        ("sonar", [("pulse", [4])], "send pings once"),
        ("sonar", [("pings", [2, 2]), ("pings", [2, 2])], "send pings once"),
        ("radar", [("iq", [2, 2])], "pulses × cells × 2"),
        ("radar", [("iq", [2, 1, 2]), ("pulse", [4])], "a sonar input"),
    ],
)
def test_inputs_that_dont_suit_the_model_get_their_cause(kind, shapes, cause):
    inputs = [{"name": name, "datatype": "FP32", "shape": shape, "data": [1, 2, 3, 4]} for name, shape in shapes]
    with pytest.raises(RefusedError, match=cause):
        protocol.parse(body(inputs=inputs), Limits(), kind)


def test_flat_and_nested_data_are_the_same():
    for given in (body(), body({"data": [[[1, 2]], [[3, None]]]})):
        np.testing.assert_array_equal(
            protocol.parse(given, Limits(body_bytes=10**5, json_values=30_000), "radar")[1]["iq"],
            [[[1, 2]], [[3, np.nan]]],
        )


@pytest.mark.parametrize(
    "given",
    [
        body(),
        body(outputs=[]),
        body({"parameters": None}, id=None, parameters=None, outputs=None),
        # As MLServer 1.7's NumpyRequestCodec makes it, and `model_dump` writes it.
        body(
            {"parameters": {"content_type": "np", "headers": None}},
            id=None,
            parameters={"content_type": "np", "headers": None, "prf": 1000},
            outputs=None,
        ),
    ],
)
def test_a_request_that_names_no_output_gets_all_that_the_metadata_lists(given):
    model = ModelInfo(name="radar", kind="radar", sha256="0", window_s=1, hop_s=1, polarisations=None)
    listed = [output["name"] for output in protocol.metadata(model)["outputs"]]
    request, _ = protocol.parse(given, Limits(), "radar")
    answer = protocol.respond(request, model, dict.fromkeys(listed, np.zeros((1, 1))), {})
    assert [output["name"] for output in json.loads(answer.body)["outputs"]] == listed


@pytest.mark.parametrize("gpus", range(1, 9))
@pytest.mark.parametrize("has_archive", [False, True])
def test_replicas_fit_the_cards_and_leave_room_for_a_scan(gpus, has_archive):
    for replicas in range(1, 33):
        share = gpu_share(replicas, gpus, has_archive=has_archive)
        free = np.ones(gpus)
        for _ in range(replicas):  # Ray puts a share on one card, the first that has room
            free[np.flatnonzero(free >= share - 1e-9)[0]] -= share
        assert share > 0
        assert not has_archive or np.floor(free * WORKERS_A_GPU + 1e-9).sum() >= gpus


def test_like_tiles_take_one_pass_of_the_network(bundle):
    detector, shapes = (
        bundle.detector("cpu"),
        [(1, 512, 1000), (3, 512, 1000), (1, 1024, 1000), (2, 512, 1000), (1, 1024, 2000)],
    )
    tiles = [
        RadarTile(noise(cells, 1, cells, pulses).astype(np.complex64), slice(None), prf, 9.39e9)
        for cells, pulses, prf in shapes
    ]
    alone = [detector.score_heads(tile) for tile in tiles]
    with mock.patch.object(detector, "score_heads", wraps=detector.score_heads) as score:
        together = score_together([(detector, tile) for tile in tiles])
    assert score.call_count == 3
    for one, other in zip(together, alone, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-4)


def test_a_replicas_gpu_that_runs_out_of_memory_is_a_503_with_its_cause():
    detector = mock.Mock(**{"score_heads.side_effect": RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")})
    (error,) = score_together([(detector, RadarTile(noise(0, 1, 1, 512), slice(None), 1000, 9.39e9))])
    refusal = RefusedError.of(error, str)
    assert (refusal.status_code, "GPU failed (CUDA out of memory" in refusal.detail) == (503, True)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--host 192.0.2.1", "--token-file"),
        ("--token-file short", "not a token"),
        ("--model mine=gone", "not a model"),
        ("--model a/x --model b/x", "another is named x"),
        ("--archive gone", "no such folder"),
        ("--nmea-host 127.0.0.2", "Add --nmea-port"),
        ("--limit queu=3", "the nearest is limits.queue"),
    ],
)
def test_a_wrong_call_is_refused_before_ray_starts(clutter, options, words):
    Path("short").write_text("secret\n")
    status, _, errors = clutter("serve", *options.split())
    assert (status, len(errors.splitlines()), words in errors) == (2, 1, True)


@pytest.mark.parametrize("name", ["laptop", "gpu-cluster"])
def test_a_config_fits_serves_schema_and_listens_widely_only_with_a_token(name):
    deployed = ServeDeploySchema.model_validate(yaml.safe_load((ROOT / f"serve/{name}.yaml").read_text()))
    config = ServiceConfig.model_validate(deployed.applications[0].args)
    assert deployed.http_options.host == "127.0.0.1" or config.token_file


def test_on_the_launchers_cluster_the_most_replicas_leave_a_scan_all_its_workers():
    (deployed,) = yaml.safe_load((ROOT / "serve/gpu-cluster.yaml").read_text())["applications"]
    detectors = next(one for one in deployed["deployments"] if one["name"] == "Detectors")
    kind = yaml.safe_load((ROOT / "cluster.yaml").read_text())["available_node_types"]["gpu"]
    each = [detectors["ray_actor_options"][key] for key in ("num_cpus", "num_gpus")]
    rng = np.random.default_rng(0)
    for _ in range(20):
        free = np.array([Node.of(kind["resources"])] * kind["max_workers"], float)
        for _ in range(detectors["autoscaling_config"]["max_replicas"]):
            free[rng.choice(np.flatnonzero((free >= each).all(axis=1)))] -= each
        room = share_out([Node(int(cpus), gpus) for cpus, gpus in free], [])
        assert room.gpus_each
        assert room.now >= deployed["args"]["scan_workers"]


def test_serve_builds_the_application_that_a_config_names():
    (named,) = yaml.safe_load((ROOT / "serve/laptop.yaml").read_text())["applications"]
    built = call_user_app_builder_with_args_if_necessary(import_attr(named["import_path"]), named["args"])
    assert isinstance(built, Application)


def test_promtool_passes_the_config_the_rules_and_their_tests():
    if not shutil.which("promtool"):
        pytest.skip("needs Prometheus")
    for words in ("check config prometheus.yml", "check rules alerts.yml", "test rules alerts_test.yml"):
        done = subprocess.run(["promtool", *words.split()], cwd=ROOT / "dashboards", capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
