"""URIs, against a real S3 server."""

import os
import select
import socket
import socketserver
import threading
import time

import numpy as np
import pytest

import clutterlib
from benchmarks.archives import upload, write_small
from clutterlib import UsageError
from clutterlib.readers.finding import find_sources
from clutterlib.storage import locations as places
from clutterlib.storage import lock as ownership
from clutterlib.storage.locations import files_under, locate, publish, publishing
from clutterlib.storage.lock import sole_writer
from clutterlib.storage.scan_folder import SCORES, ScanFolder, StagedResult
from tests.helpers import draft_of


def test_folders_and_globs_name_the_same_files_as_on_disk(tmp_path, bucket):
    for name in (
        "mon/a.npy",
        "tue/a.npy",
        "tue/deep/b 100%.CDF",
        "tue/notes.txt",
        "tue/._a.npy",
        "x[1]/c.npy",
        "d.npy",
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("no samples")
    upload(tmp_path, bucket)
    for path in ("", "tue/", "*", "**", "*/a.npy", "**/*.npy", "t?e/*.CDF", "[mt]*", "tue/**", "x[1]", "x[1]/*.npy"):
        local, remote = ([one.name for one in find_sources([f"{root}/{path}"])] for root in (tmp_path, bucket))
        assert local == remote, path
    assert "d.npy" not in [one.name for one in find_sources([f"{bucket}/*/**"])]
    assert [one.name for one in find_sources([f"{bucket}/**/a.npy"])] == ["mon/a.npy", "tue/a.npy"]
    assert [one.name for one in find_sources([f"{tmp_path.as_uri()}/tue/deep"])] == ["b 100%.CDF"]


def test_every_format_and_a_users_reader_read_the_same_from_a_bucket(tmp_path, bucket, outside_package, monkeypatch):
    monkeypatch.setattr("clutterlib.readers.variables.PIECE_BYTES", 20_000)
    write_small(tmp_path, 8)
    (tmp_path / "a.buoy").write_bytes(b"BUOY\x02" + np.arange(4000, dtype="<i2").tobytes())
    upload(tmp_path, bucket)
    for source in find_sources([str(tmp_path)]):
        local, remote = (clutterlib.open(f"{root}/{source.name}", prf=1000) for root in (tmp_path, bucket))
        np.testing.assert_array_equal(remote.read(pulses=slice(7, 3333)), local.read()[:, 7:3333])
    with pytest.raises(FileNotFoundError, match="no such file"):
        clutterlib.open(f"{bucket}/gone.npy")


def test_credentials_in_a_uri_work_and_are_never_shown(bucket):
    secret, endpoint = os.environ["AWS_SECRET_ACCESS_KEY"], os.environ["AWS_ENDPOINT_URL"].removeprefix("http://")
    query = f"?endpoint_override={endpoint}&scheme=http"
    file = locate(bucket.replace("s3://", f"s3://tester:{secret}@") + query) / "a b"
    publish(file, b"mine")
    assert (str(file), locate(str(file)).read_bytes()) == (f"{bucket}/a b{query}", b"mine")
    assert secret not in repr(file)
    job = draft_of({"data.paths": [f"s3://tester:{secret}@radar/a.npy"]}).job()
    assert job.as_trained()["data"]["paths"] == ["s3://radar/a.npy"]
    with pytest.raises(UsageError, match=r"^s3://: a secret in this URI"):
        locate("s3://tester:top/secret@radar/a.npy")


def test_a_write_that_fails_leaves_nothing(bucket):
    def write():
        with publishing(locate(bucket) / "a") as file:
            file.write(b"half")
            raise KeyError

    with pytest.raises(KeyError):
        write()
    assert not list(files_under(locate(bucket)))


@pytest.fixture
def overheard(bucket):
    """The bucket by way of a relay, and all that has been sent to it."""
    server = ("127.0.0.1", int(os.environ["AWS_ENDPOINT_URL"].rpartition(":")[2]))
    sent = bytearray()

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(server) as onward:
                while True:
                    source = select.select([self.request, onward], [], [])[0][0]
                    if not (content := source.recv(2**20)):
                        return
                    if source is onward:
                        self.request.sendall(content)
                    else:
                        sent.extend(content)
                        onward.sendall(content)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        yield locate(f"{bucket}?scheme=http&endpoint_override=127.0.0.1:{relay.server_address[1]}"), sent
        relay.shutdown()


@pytest.mark.parametrize(("limit", "is_one_copy"), [(2**32, True), (2**20, False)])
def test_a_table_too_large_for_one_copy_is_committed_in_parts(overheard, monkeypatch, limit, is_one_copy):
    """S3 refuses CopyObject above 5 GB. The limit is lowered here, so that a small table counts as large."""
    monkeypatch.setattr(places, "_LARGEST_COPY_BYTES", limit)
    monkeypatch.setattr(places, "_UPLOAD_CHUNK_BYTES", 2**22)
    out, sent = overheard
    folder, stage = ScanFolder(out), StagedResult(out / "staged", "a.npy")
    publish(stage.file(SCORES), content := np.random.default_rng(0).bytes(12 * 2**20))
    sent.clear()
    folder.commit(stage)
    assert (b"x-amz-copy-source" in sent, b"partNumber=2" in sent) == (is_one_copy, not is_one_copy)
    assert folder.file(SCORES, "a.npy").read_bytes() == content
    assert not stage.file(SCORES).exists()


def test_a_move_in_parts_that_is_cut_short_keeps_its_source_and_leaves_no_half(bucket, monkeypatch):
    source, target = locate(bucket) / "source", locate(bucket) / "target"
    publish(source, bytes(100))
    monkeypatch.setattr(places, "_LARGEST_COPY_BYTES", 0)
    monkeypatch.setattr(places, "_UPLOAD_CHUNK_BYTES", "a size that reading refuses")
    with pytest.raises(TypeError):
        source.replace(target)
    assert [name for name, _ in files_under(locate(bucket))] == ["source"]


def test_a_live_lease_refuses_a_second_writer_and_a_dead_one_expires(bucket, monkeypatch):
    monkeypatch.setattr(ownership, "RENEW_S", 0.1)
    folder = locate(bucket)
    with sole_writer(folder), pytest.raises(UsageError, match="another process"), sole_writer(folder):
        pass
    publish(folder / ".lock" / "killed", b"")
    monkeypatch.setattr(ownership, "EXPIRY_S", 1.0)
    with sole_writer(folder) as confirm:
        ((own, _),) = files_under(folder / ".lock")
        assert own != "killed"

        def lose_it():  # as when another writer took this one for dead
            for _ in range(100):
                (folder / ".lock" / own).unlink(missing_ok=True)
                time.sleep(0.2)
                confirm()

        with pytest.raises(UsageError, match="another process"):
            lose_it()
