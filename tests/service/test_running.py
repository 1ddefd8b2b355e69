"""One running service, met by real clients. The last test stops it."""

import io
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import pyarrow as pa
import pynmeagps
import pytest
import requests
import yaml
from websockets.exceptions import InvalidStatus

import clutterlib
from benchmarks.archives import library_tables, sea, write_broken, write_long, write_small
from benchmarks.samples import CLEAN_CLUTTER, TARGET
from benchmarks.servers import free_ports, infer, replicas_of, scores_in, service, titled, wait_until
from benchmarks.service_streams import Client
from clutterlib.detectors.bundle import SHIPPED, load_bundle, save_bundle
from clutterlib.detectors.design import Design
from clutterlib.readers.finding import find_sources
from clutterlib.sensors.site import Site
from tests.report.sonar_scenes import CARRIER_HZ, PULSE, RATE_HZ, SAMPLE_M, raw_pings, recording_of_pings

DASHBOARDS = Path(__file__).parents[2] / "dashboards"
IQ = sea(0, 6, 4000, floating=1, scr_db=6)
OPTIONS = ("--archive=archive", "--model=mine/bundle", "--replicas=1")
STREAM_OPTIONS = ("--nmea-port=0", "--limit=stream_bytes=500000", "--limit=streams=8", "--limit=idle_seconds=15")
TOKEN = "0123456789abcdef"
LIVE_IQ = sea(2, 8, 16_000, floating=1, scr_db=6)
SITE = {"range": {"first_m": 300, "step_m": 7.5}, "azimuth_deg": 0, "position": {"latitude": 44.6, "longitude": -63.4}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    shutil.copytree(SHIPPED / "radar", folder / "mine/bundle")
    write_small(folder / "archive/small", 8)
    write_long(folder / "archive/long.npy", 32, 400_000)
    np.save(folder / "archive/small/target.npy", IQ)
    write_small(folder / "secret", 5)
    for link, target in {"out": "", "small/in.npy": "run-00.npy", "odd/x.sigmf-data": "run-04.sigmf-data"}.items():
        (folder / "archive" / link).parent.mkdir(exist_ok=True)
        (folder / "archive" / link).symlink_to(folder / "secret/day 000" / target)
    shutil.copy(folder / "secret/day 000/run-04.sigmf-meta", folder / "archive/odd/x.sigmf-meta")
    return folder


@pytest.fixture(scope="module")
def server(folder):
    environment = os.environ | {"RAY_metrics_report_interval_ms": "1000"}
    with service(*OPTIONS, *STREAM_OPTIONS, folder=folder, environment=environment) as one:
        yield one


@pytest.fixture
def url(server):
    return server.url


def by_window(scores, column):
    return scores[column].to_numpy().reshape(len(scores["cell"].unique()), -1).T


def npy(iq):
    np.save(file := io.BytesIO(), iq)
    return file.getvalue()


def ended(url, scan):
    def status():
        time.sleep(0.3)
        now = requests.get(f"{url}/v1/scans/{scan['id']}").json()
        return now.get("state") in ("finished", "failed", "cancelled") and now

    return wait_until(status, "the scan", 400)


# It runs in a process of its own, as it is built on gevent.
TRITON = """
import sys, numpy as np, tritonclient.http as http
client, iq, found = http.InferenceServerClient(sys.argv[1], network_timeout=300), np.load(sys.argv[2]), {}
assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("radar")
assert not client.is_model_ready("absent") and "binary_tensor_data" in client.get_server_metadata()["extensions"]
assert client.get_model_metadata("radar")["inputs"] == [{"name": "iq", "datatype": "FP32", "shape": [-1, -1, 2]}]
names = ("score", "threshold", "detected")
packed, asked = {"request_compression_algorithm": "gzip"}, {"prf": 1000, "pfa": 0.01, "integrate": "1"}
for kind, binary, options in (("json", False, {}), ("binary", True, {}), ("gzip", True, packed)):
    tensor = http.InferInput("iq", list(iq.shape), "FP32").set_data_from_numpy(iq, binary_data=binary)
    outputs = None if options else [http.InferRequestedOutput(name, binary_data=binary) for name in names]
    result = client.infer("radar", [tensor], outputs=outputs, parameters=asked, **options)
    assert outputs or len(result.get_response()["outputs"]) == len(client.get_model_metadata("radar")["outputs"])
    found |= {f"{kind} {name}": result.as_numpy(name) for name in names}
np.savez(sys.argv[3], **found)
"""


def test_tritonclient_gets_the_scans_results_on_real_samples(url, real, tmp_path):
    iq = np.stack([real(name) for name in (TARGET, *CLEAN_CLUTTER)], axis=1).astype(np.complex64)[:60_000]
    iq[5000:5600, 1] = np.nan
    np.save(tmp_path / "iq.npy", np.stack([iq.real, iq.imag], axis=-1))
    command = [sys.executable, "-c", TRITON, url.removeprefix("http://"), tmp_path / "iq.npy", tmp_path / "found.npz"]
    subprocess.run(command, check=True, timeout=400)
    expected = clutterlib.scan(clutterlib.open(tmp_path / "iq.npy", prf=1000), pfa=0.01, integrate=1).scores
    assert 100 < expected["detected"].to_numpy().sum() < len(expected) / 2
    with np.load(tmp_path / "found.npz") as found:
        for key in found:
            scored = np.isfinite(found[f"{key.split()[0]} score"].T)
            np.testing.assert_allclose(found[key].T[scored] * 1.0, expected[key.split()[1]].to_numpy(), atol=1e-4)
        assert len(found) == 9


def test_callers_who_share_a_batch_each_get_their_own_scores_beside_bad_requests(url):
    asked = [sea(seed, 1 + seed % 2, 2048)[: 512 if seed % 3 else 900] * (seed != 5) for seed in range(12)]
    with ThreadPoolExecutor(12) as pool:
        answers = list(pool.map(lambda iq: infer(requests, url, iq), asked))
    assert (answers.pop(5).status_code, asked.pop(5).any()) == (400, False)
    for iq, answer in zip(asked, answers, strict=True):
        expected = clutterlib.scan(clutterlib.from_array(iq, prf=1000)).scores
        np.testing.assert_allclose(scores_in(answer), by_window(expected, "score"), atol=1e-4)


def test_every_format_is_detected_as_by_the_library(url, folder):
    for source in find_sources([folder / "archive/small"]):
        recording = clutterlib.open(source.path, prf=1000)
        files = [("file", (file.name, file.read_bytes())) for file in recording.files or [source.path]]
        found = requests.post(f"{url}/v1/detect?prf=1000", data={"pfa": 0.2}, files=files).json()
        expected = clutterlib.scan(recording, pfa=0.2)
        assert (found["windows"], found["detections"]) == (len(expected.scores), expected.summary["detections"])
        assert [event["doppler_hz"] for event in found["events"]] == expected.events["doppler_hz"].to_pylist()
    found = requests.post(f"{url}/v1/detect?prf=1000&model=mine", npy(sea(1, 12, 20_000))).json()
    assert (found["threshold_source"], found["model"]["name"]) == ("cells", "mine")


def test_pings_get_the_librarys_results_as_a_file_and_as_a_tensor(url, tmp_path):
    (path := tmp_path / "a.h5").write_bytes(requests.get(f"{url}/v1/example?kind=sonar").content)
    expected = clutterlib.scan(recording := clutterlib.open(path), model="sonar", pfa=0.01)
    found = requests.post(f"{url}/v1/detect?pfa=0.01&pictures=true", path.read_bytes()).json()
    assert [event["range_m"] for event in found["events"]] == expected.events["range_m"].to_pylist()
    assert "Echogram" in found["echograms"][0]["svg"]
    pings = recording.read_pings(pings=slice(3))
    tensor = {"name": "pings", "datatype": "FP32", "shape": pings.shape, "data": pings.tolist()}
    body = {"inputs": [tensor], "parameters": {"sample_rate": 40_000}}
    scores = requests.post(f"{url}/v2/models/sonar/infer", json=body).json()["outputs"][0]
    np.testing.assert_allclose(scores["data"], by_window(expected.scores, "score")[:3].ravel(), atol=1e-4)
    raw = {"file": ("a.npy", npy(pings)), "pulse": ("p.npy", npy(np.eye(64)[0]))}
    assert requests.post(f"{url}/v1/detect?model=sonar&sample_rate=4e4", files=raw).json()["windows"] == 3 * 23
    for refused in (
        requests.post(f"{url}/v2/models/radar/infer", json=body),
        requests.post(f"{url}/v1/detect?model=radar", path.read_bytes()),
        infer(requests, url, IQ, "sonar"),
    ):
        assert (refused.status_code, "radar" in refused.text, "sonar" in refused.text) == (400, True, True)


def test_complex_channels_get_the_echo_model_and_the_librarys_results(url):
    pings = np.stack([raw_pings(12, 1500, [(slice(2, 9), sample, 30)], seed=sample) for sample in (500, 900)])
    np.savez(file := io.BytesIO(), pings=pings, pulse=PULSE, raw=1, sample_rate=RATE_HZ, sound_speed=1500)
    found = requests.post(f"{url}/v1/detect", file.getvalue(), params={"carrier": CARRIER_HZ, "pictures": True}).json()
    expected = clutterlib.scan(recording_of_pings(pings))
    assert (found["model"]["name"], found["found"], found["faults"]) == ("echo", 2, None)
    assert sorted(one["start_range_m"] / SAMPLE_M for one in found["contacts"][:2]) == pytest.approx([500, 900], abs=1)
    assert [one["peak_score"] for one in found["events"]] == pytest.approx(expected.events["peak_score"].to_pylist())
    assert [picture["pol"] for picture in found["echograms"]] == ["ch0", "ch1"]


def test_echo_infers_on_raw_complex_pings_and_its_gates_count_less_than_windows(url):
    def inferred(pings, **parameters):
        arrays = {name: own[..., None].astype("<c8").view("<f4") for name, own in (("pings", pings), ("pulse", PULSE))}
        inputs = [
            {"name": name, "datatype": "FP32", "shape": own.shape, "parameters": {"binary_data_size": own.nbytes}}
            for name, own in arrays.items()
        ]
        parameters |= {"sample_rate": RATE_HZ, "carrier": CARRIER_HZ}
        header = json.dumps({"inputs": inputs, "parameters": parameters}).encode()
        content = b"".join([header, *(own.tobytes() for own in arrays.values())])
        headers = {"inference-header-content-length": str(len(header))}
        return requests.post(f"{url}/v2/models/echo/infer", content, headers=headers)

    pings = raw_pings(3, 1500, [(1, 804, 30)])
    answer = inferred(pings).json()
    scores = np.array(answer["outputs"][0]["data"], float).reshape(answer["outputs"][0]["shape"])
    expected = clutterlib.scan(recording_of_pings(pings)).scores["score"].to_numpy()
    np.testing.assert_allclose(scores.T[np.isfinite(scores.T)], expected, rtol=1e-3, atol=1e-3)  # the pulse is FP32
    ping, gate = np.unravel_index(np.nanargmax(scores), scores.shape)
    delay_s = answer["parameters"]["first_cell_delay_s"] + gate * answer["parameters"]["cell_delay_s"]
    assert (ping, delay_s * RATE_HZ) == (1, pytest.approx(804))
    many = raw_pings(110, 16_000, [])  # 220,000 gates
    assert [inferred(many, binary_data_output=is_binary).status_code for is_binary in (True, False)] == [200, 413]


def test_bad_files_get_their_cause_and_large_ones_a_413(url, tmp_path):
    for name, cause in write_broken(tmp_path, faults=()).items():
        if (tmp_path / name).is_file():
            answer = requests.post(f"{url}/v1/detect?prf=1000&name={name}", (tmp_path / name).read_bytes())
            assert (answer.status_code, cause in answer.json()["error"]) == (400, True), answer.text
    with zipfile.ZipFile(bomb := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("a.dat", b"1 2\n" * 2**25)
    many = npy(np.ones((512, 13_000, 2), np.int8))
    for body in (bomb.getvalue(), many, bytes(2**26 + 1), (bytes(2**20) for _ in range(66))):
        answer = requests.post(f"{url}/v1/detect?prf=1000", body)
        assert (answer.status_code, "limit" in answer.json()["error"]) == (413, True), answer.text


def test_slow_files_whose_callers_have_left_hold_up_nobody(url):
    with zipfile.ZipFile(slow := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("a.dat", b"1,2\n" * 16_000_000)

    def leave(_):
        with pytest.raises(requests.Timeout):
            requests.post(f"{url}/v1/detect?prf=1000", slow.getvalue(), timeout=(10, 2))

    with ThreadPoolExecutor(24) as pool:  # all of them read to the end would outlast the next request's limit
        list(pool.map(leave, range(24)))
    assert requests.post(f"{url}/v1/detect?prf=1000", npy(IQ)).status_code == 200


def test_an_upload_reaches_no_other_file(url, folder):
    data = folder / "secret/day 000/run-04.sigmf-data"
    meta = json.dumps({"global": {"core:datatype": "cf32_le", "core:sample_rate": 1000, "core:dataset": str(data)}})
    answer = requests.post(f"{url}/v1/detect", files={"file": (str(data.with_suffix(".sigmf-meta")), meta)})
    assert (answer.status_code, "not beside it" in answer.text) == (400, True)
    for model in (str(SHIPPED / "radar"), "mine/bundle"):
        assert requests.post(f"{url}/v1/detect", npy(IQ), params={"prf": 1000, "model": model}).status_code == 404
        assert requests.post(f"{url}/v1/scans", json={"model": model}).status_code == 404


def test_other_origins_and_paths_outside_the_archive_are_refused(url, folder):
    for headers in ({"origin": "http://example.org"}, {"host": "example.org"}):
        assert requests.post(f"{url}/v1/scans", json={}, headers=headers).status_code == 403
    for path in (
        "..",
        "small/../../secret",
        str(folder / "secret"),
        (folder / "secret").as_uri(),
        "out",
        "out/*.npy",
        "small/in.npy",
    ):
        assert requests.post(f"{url}/v1/scans", json={"path": path}).status_code == 403, path
    assert requests.get(f"{url}/v1/scans").json() == []


def test_a_model_is_replaced_under_load_and_a_killed_replica_costs_no_answer(server, url, folder):
    old = load_bundle("radar")
    design, fields = (
        {key: value for key, value in old.manifest if (key in Design.model_fields) == side} for side in (1, 0)
    )
    fields = {key: value for key, value in fields.items() if key not in ("format_version", "weights_sha256")}
    state = old.state | {"window_logit.bias": old.state["window_logit.bias"] + np.float32(3)}
    expected, shifts = by_window(clutterlib.scan(clutterlib.from_array(IQ, prf=1000)).scores, "score"), []

    def call(_):
        while shifts.count(3) < 4 or len(killed) < 2:
            answer = infer(requests, url, IQ, "mine")
            assert answer.ok, answer.text
            shifts.append(round(float(np.mean(scores_in(answer) - expected))))
            np.testing.assert_allclose(scores_in(answer), expected + shifts[-1], atol=1e-4)

    with ThreadPoolExecutor(3) as pool:
        killed, calls = [], pool.map(call, range(3))
        try:
            wait_until(lambda: shifts, "an answer")
            save_bundle(folder / "mine/bundle", Design(**design), state, old.clutter_scores + 3, **fields)
            wait_until(lambda: 3 in shifts, "the new model")
            killed += replicas_of(server, "Detectors")
            killed[0].kill()
            count = len(shifts)
            wait_until(lambda: len(shifts) > count + 3, "a new replica")
        finally:
            killed += [None] * 2
            shifts += [3] * 4
        list(calls)
    assert set(shifts) == {0, 3}


def plotter_of(server):
    port = re.search(r"chart plotters at 127.0.0.1:(\d+)", server.log.read_text())[1]
    return socket.create_connection(("127.0.0.1", int(port)), timeout=200)


def sentences_until_lost(plotter, count=1):
    with plotter:
        told = []
        for _, sentence in pynmeagps.NMEAReader(plotter.makefile("rb"), quitonerror=pynmeagps.ERR_RAISE):
            told.append(sentence)
            if sum(one.status == "L" for one in told) == count:
                return told


def assert_as_the_librarys(client, pieces, **options):
    """`pieces` holds the samples and the first pulse of each."""
    stream = clutterlib.Stream(prf=1000, **options)
    updates = [*(stream.push(*piece) for piece in pieces), stream.close()]
    scores = pa.concat_tables(update.scores for update in updates).sort_by(
        [("time_s", "ascending"), ("cell", "ascending")]
    )
    is_scored = np.isfinite(client.scores("score"))
    for name in ("score", "threshold", "detected"):
        np.testing.assert_allclose(client.scores(name)[is_scored], scores[name].cast("double").to_numpy(), atol=2e-4)
    for table, keys in {
        "contacts": ("contact", "state", "end_s"),
        "tracks": ("time_s", "latitude"),
        "unscored": ("end_s",),
    }.items():
        rows = [row for update in updates for row in getattr(update, table).to_pylist()]
        for key in keys:
            assert [row[key] for row in client.rows(table)] == pytest.approx([row[key] for row in rows])


# It sends for as long as it lives. It imports no clutterlib, which takes seconds.
DOOMED_RADAR = """
import itertools, json, struct, sys, time
from websockets.sync.client import connect
with connect(sys.argv[1].replace("http", "ws") + "/v1/stream", proxy=None) as radar:
    radar.send(sys.argv[2]), radar.recv(), radar.send(struct.pack("<QQ", 0, 0))
    for first in itertools.count(0, 1000):
        update = json.loads(radar.recv())
        print(len(update["tracks"]), flush=True)
        time.sleep(0.2 * (first > 15_000))
        with open(sys.argv[3], "rb") as file:
            file.seek(first % 16_000 * 64)
            radar.send(struct.pack("<QQ", first, update["taken_bytes"]) + file.read(64_000))
"""


def test_of_eight_streams_one_stalls_and_one_is_killed_and_the_other_six_lose_nothing(server, url, tmp_path):
    LIVE_IQ.tofile(tmp_path / "iq")
    plotter = plotter_of(server)
    opening = json.dumps({"prf": 1000, "cells": 8, "name": "killed", "radar": SITE})
    command = [sys.executable, "-c", DOOMED_RADAR, url, opening, tmp_path / "iq"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as killed:
        try:
            assert any(int(tracks) for tracks in killed.stdout)
            stalled = Client(url, 8, name="stalled", connection={"max_queue": 1})  # so it soon stops reading its socket
            six = [Client(url, 8, pfa=0.01 * (1 + index)) for index in range(6)]
            assert (ninth := Client(url, 8)).close_code() == 4429
            assert "limit of 8 streams" in ninth.error["error"]
            stalled.send_all(LIVE_IQ[:7000])
            for client in six:
                client.send_all(LIVE_IQ[:7000], 1000)
        finally:
            killed.kill()

    def finish(index):
        six[index].send_all(np.roll(LIVE_IQ, index, axis=1)[7000:], (37, 100, 512, 1000, 3001, 7000)[index])
        return six[index].end()

    with ThreadPoolExecutor(6) as pool:
        codes = pool.map(finish, range(6))
        assert requests.post(f"{url}/v1/detect?prf=1000", npy(IQ)).status_code == 200
        assert list(codes) == [1000] * 6
    for index, client in enumerate(six):
        pieces = [(LIVE_IQ[:7000], None), (np.roll(LIVE_IQ, index, axis=1)[7000:], None)]
        assert_as_the_librarys(client, pieces, pfa=0.01 * (1 + index))
    assert "".join(one.status for one in sentences_until_lost(plotter)).strip("T") == "L"  # the killed one's
    wait_until(lambda: all(one["ended"] for one in requests.get(f"{url}/v1/streams").json()), "the stalled one's end")
    assert (stalled.close_code(), stalled.taken_bytes) == (4408, stalled.sent_bytes)
    counted = [f'code="{code}"' for code in (200, 408, 429, 499)]
    wait_until(lambda: all(re.search(f"ended_streams_total.*{one}", metrics(url)) for one in counted), "the metrics")


def metrics(url):
    time.sleep(0.2)
    return requests.get(f"{url}/metrics").text


def test_a_stream_of_counts_with_a_gap_reaches_its_client_a_follower_and_a_plotter(server, url):
    counts = np.stack([LIVE_IQ.real, LIVE_IQ.imag], axis=-1).astype("<i2")
    pieces = [(counts[:13_000], 10**12), (counts[:0], 0), (counts[14_000:], 10**12 + 14_000)]
    plotter = plotter_of(server)
    unsent = Client(url, 8, radar=SITE | {"azimuth_deg": 180}, nmea=False)
    unsent.send_all(LIVE_IQ, 4000)
    assert (unsent.end(), unsent.rows("contacts")[0]["state"]) == (1000, "confirmed")
    client = Client(url, 8, sample_type="int16", radar=SITE, start_utc="2026-05-01T14:00:00+02:00")
    for piece in pieces:
        client.send(*piece)
    assert client.end() == 1000
    assert_as_the_librarys(client, pieces[::2], radar=Site(**SITE))
    assert client.rows("unscored")

    followed = requests.get(f"{url}/v1/streams/{client.ready['stream']['id']}").json()
    assert followed["updates"] == [one for one in client.updates if one["scores"] or one["contacts"] or one["unscored"]]
    *told, lost = sentences_until_lost(plotter)
    assert [one.targetlat for one in told] == pytest.approx(
        [row["latitude"] for row in client.rows("tracks")], abs=1e-6
    )
    assert (lost.targetnum, lost.targetlat, lost.time.hour) == (told[0].targetnum, told[-1].targetlat, 12)


def test_the_client_of_the_docs_runs(url, capsys):
    page = (DASHBOARDS.parent / "docs/serving.md").read_text()
    (code,) = (code for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "websockets" in code)
    recording = clutterlib.from_array(LIVE_IQ, prf=1000)
    with mock.patch("clutterlib.open", return_value=recording):
        exec(code.replace("127.0.0.1:8000", url.removeprefix("http://")), {})
    states = [line.split()[1] for line in capsys.readouterr().out.splitlines()]
    assert (states[0], states[-1]) == ("confirmed", "ended")


def test_a_wrong_stream_is_closed_with_its_cause(url):
    for opening, code, cause in (
        ({"cells": 3000}, 4413, "limit is 2,048"),
        ({"cells": 300, "prf": 10_000}, 4413, "counts as 3,000"),
        ({"prf": None}, 4422, "prf"),
        ({"model": "mine/bundle"}, 4404, "no such model"),
        ({"model": "sonar"}, 4400, "radar"),
        ({"carrier": 1e5}, 4400, "`carrier`"),
        ({"é" * 200: 1}, 4422, "unknown key"),
    ):
        client = Client(url, **{"cells": 8} | opening)
        assert (client.close_code(), cause in client.error["error"]) == (code, True), client.error
        assert client.error["error"].startswith(client.socket.close_reason)
    wide = Client(url, 2000)
    assert (Client(url, 49).close_code(), wide.end()) == (4429, 1000)

    late = Client(url, 8)
    late.send(LIVE_IQ[:3000])
    late.send(LIVE_IQ[:100], first_pulse=5)
    assert (late.close_code(), "3,000 comes next" in late.error["error"]) == (4400, True)
    assert_as_the_librarys(late, [(LIVE_IQ[:3000], 0)])
    deaf = Client(url, 8)
    for piece in np.split(LIVE_IQ[:8000], 8):
        deaf.send(piece, heeds_limit=False)
    assert (deaf.close_code(), deaf.taken_bytes) == (4429, 7 * 64_016)
    with pytest.raises(InvalidStatus, match="403"):
        Client(url, 8, connection={"origin": "http://127.0.0.1:1"})


def test_a_killed_worker_closes_its_streams_loses_their_contacts_and_is_replaced(server, url):
    plotter = plotter_of(server)
    client = Client(url, 8, radar=SITE)
    client.send_all(LIVE_IQ, 4000)
    client.catch_up()
    for worker in titled(server, "ray::StreamWorker"):
        worker.kill()
    client.send(LIVE_IQ[:100])
    assert (client.close_code(), "Open the stream again" in client.error["error"]) == (4503, True)
    assert len(sentences_until_lost(plotter)) == len(client.rows("tracks")) + 1
    assert Client(url, 8).end() == 1000


def test_schemathesis_finds_no_server_error(url, tmp_path):
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{url}/openapi.json",
        "--seed=1",
        "--max-examples=15",
    ]
    command += ["--checks=not_a_server_error", "--phases=examples,coverage,fuzzing", "--exclude-path=/v1/example"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=400)
    for scan in requests.get(f"{url}/v1/scans").json():
        assert requests.delete(f"{url}/v1/scans/{scan['id']}").json()["state"] not in ("queued", "running")
    assert done.returncode == 0, done.stdout


def test_prometheus_has_data_for_every_query_on_the_board(url, tmp_path):
    if not shutil.which("prometheus"):
        pytest.skip("needs Prometheus")
    config = yaml.safe_load((DASHBOARDS / "prometheus.yml").read_text())
    config |= {"global": {"scrape_interval": "1s"}, "rule_files": [str(DASHBOARDS / "alerts.yml")]}
    config["scrape_configs"][0]["static_configs"] = [{"targets": [url.removeprefix("http://")]}]
    (tmp_path / "config.yml").write_text(yaml.safe_dump(config))
    panels = json.loads((DASHBOARDS / "grafana/dashboards/clutterlib.json").read_text())["panels"]
    queries = {target["expr"].replace("$__rate_interval", "1m") for panel in panels for target in panel["targets"]}
    address, scan = f"127.0.0.1:{free_ports(1)[0]}", requests.post(f"{url}/v1/scans", json={"prf": 1000}).json()

    def all_have_data():
        infer(requests, url, IQ), infer(requests, url, IQ[:9]), time.sleep(2)
        for query in list(queries):
            found = requests.get(f"http://{address}/api/v1/query", {"query": query}).json()["data"]["result"]
            if any(series["value"][1] != "NaN" for series in found):
                queries.remove(query)
        return not queries

    command = ["prometheus", "--config.file=config.yml", f"--web.listen-address={address}", "--storage.tsdb.path=data"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as prometheus:
        try:
            wait_until(all_have_data, queries, 400)
        finally:
            prometheus.terminate()
            requests.delete(f"{url}/v1/scans/{scan['id']}")
    assert ended(url, scan)["state"] in ("cancelled", "finished")


def assert_streams_need_the_token(url):
    bearer = {"authorization": f"Bearer {TOKEN}"}
    ticket = requests.post(f"{url}/v1/ticket", headers=bearer).json()["ticket"]
    for connection in ({"additional_headers": bearer}, {"subprotocols": ["clutterlib", ticket]}):
        assert Client(url, 0, connection=connection).close_code() == 4422  # let in, and no worker need start
    for connection in ({}, {"subprotocols": ["clutterlib", TOKEN]}):
        with pytest.raises(InvalidStatus, match="401"):
            Client(url, 8, connection=connection)
    assert {requests.post(f"{url}/v1/ticket").status_code, requests.get(f"{url}/v1/streams").status_code} == {401}


def test_it_stops_cleanly_and_a_scan_goes_on_after_the_restart_and_a_lost_driver(server, url, folder):
    scan = requests.post(f"{url}/v1/scans", json={"path": "*/**", "prf": 1000, "pfa": 0.1, "integrate": 0}).json()
    wait_until(lambda: list(folder.glob(f"scans/{scan['id']}/out/.work/staged/*")), "the scan")
    for driver in titled(server, "ray::ScanDriver"):
        with suppress(psutil.NoSuchProcess):  # an earlier scan's
            driver.suspend()  # or so small a scan would finish before the service has stopped
    plotter = plotter_of(server)
    live = Client(url, 8, radar=SITE)
    live.send_all(LIVE_IQ, 4000)
    live.catch_up()
    started, said = server.children(recursive=True), server.log.read_text()
    server.send_signal(signal.SIGTERM)
    assert (live.close_code(), live.rows("contacts")[-1]["ended_by"]) == (4503, "closing")
    assert sentences_until_lost(plotter)
    assert server.wait(200) == 0
    assert [child for child in psutil.wait_procs(started, 5)[1] if child.status() != psutil.STATUS_ZOMBIE] == []
    assert server.log.read_text() == said
    assert json.loads((folder / "scans" / scan["id"] / "request.json").read_text())["scan"]["state"] == "running"

    with service(*OPTIONS, folder=folder, environment=os.environ | {"CLUTTERLIB_TOKEN": TOKEN}) as again:
        assert_streams_need_the_token(again.url)
        again.url = again.url.replace("//", f"//me:{TOKEN}@")
        wait_until(lambda: titled(again, "ray::ScanDriver"), "the scan's driver")[0].kill()  # Ray starts another
        done, events = ended(again.url, scan), []
        while page := requests.get(
            f"{again.url}/v1/scans/{scan['id']}/events", {"offset": len(events), "limit": 3}
        ).json()["events"]:
            events += page
    # The one failure is the SigMF file whose samples are a link to outside.
    assert (done["state"], done["complete"], done["failed"]) == ("finished", 9, 1)
    (folder / "archive/small/in.npy").unlink()
    assert len(events) == len(library_tables(folder / "archive/small", pfa=0.1, integrate=0)["events"]) > 3
    assert [event["expected_false"] for event in events] == sorted(event["expected_false"] for event in events)
