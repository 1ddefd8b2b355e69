import functools
import http.server
import threading

import numpy as np
import pytest

import clutterlib
from clutterlib.readers.ipix_download import ipix_names
from tests.helpers import JOBS, write_ipix

NAME = "19931109_191449_starea.cdf"


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A local server's copy of file #30."""
    (folder := tmp_path / "mirror").mkdir()
    write_ipix(
        folder / NAME, np.random.default_rng(0).integers(0, 255, (600, 2, 14, 4), np.uint8), NetCDF_file_name=NAME
    )
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        monkeypatch.setenv("CLUTTERLIB_IPIX_URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield folder / NAME
        server.shutdown()


def test_a_file_is_fetched_once_and_has_its_truth(clutter, mirror, tmp_path):
    assert clutter("download", "ipix", "30")[0] == 0
    fetched = tmp_path / "data" / "ipix" / NAME
    assert fetched.read_bytes() == mirror.read_bytes()
    assert "#30" in clutterlib.open(fetched).truth.source
    mirror.unlink()
    assert clutter("download", "ipix", "30")[:2] == (0, f"Already have data/ipix/{NAME}\n")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda file: file.unlink(), "HTTP 404"),
        (lambda file: file.write_bytes(file.read_bytes()[:-99]), "truncated"),
        (lambda file: file.write_text("<html>Please log in"), "not a known format"),
        (lambda file: file.write_bytes(file.read_bytes().replace(b"191449", b"202217")), "another recording"),
    ],
)
def test_a_bad_download_leaves_no_file(clutter, mirror, tmp_path, damage, cause):
    damage(mirror)
    status, _, complaint = clutter("download", "ipix", "30", "--out", "got")
    assert (status, cause in complaint, list((tmp_path / "got").iterdir())) == (1, True, [])


def test_an_unknown_number_is_refused_before_any_is_fetched(clutter, mirror, tmp_path):
    assert clutter("download", "ipix", "30", "29")[0] == 2
    assert not (tmp_path / "data").exists()


def test_the_papers_files_are_those_that_its_job_names():
    names = ipix_names(["paper"])
    assert len(names) == 10
    assert all(f"../data/ipix/{name}" in (JOBS / "paper-ten-files.yaml").read_text() for name in names)
