import os
import secrets
import shutil
import sys
from pathlib import Path

import pytest
import torch

from benchmarks.samples import load_sample, samples_folder
from benchmarks.servers import s3_server
from clutterlib.cli.main import main
from clutterlib.detectors.bundle import load_bundle
from clutterlib.plugins import registered
from clutterlib.readers import opening
from clutterlib.simulate.radar.processes import Radar
from clutterlib.simulate.radar.scene import Scene, write_scene
from tests.helpers import OUTSIDE

torch.set_num_threads(1)

# These run last, the longest first, so that neither of two workers is left alone with a long one.
SLOW_FILES = (
    "pipelines/training/test_commands.py",
    "pipelines/test_nodes.py",
    "pipelines/training/test_recovery.py",
    "service/test_running.py",
    "service/test_page.py",
    "pipelines/test_autoscaler.py",
    "pipelines/test_scan.py",
    "pipelines/training/test_marks_and_objects.py",
    "pipelines/test_gpus.py",
    "pipelines/test_cluster.py",
    "api/test_calls.py",
    "test_python_docs.py",
    "test_wheel.py",
)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    places = {Path(__file__).parent / name: place for place, name in enumerate(SLOW_FILES)}
    items.sort(key=lambda item: places.get(item.path, -1))


@pytest.fixture(scope="session")
def samples():
    """The folder of real radar samples."""
    folder = samples_folder()
    if folder is None:
        pytest.skip("CLUTTERLIB_SAMPLES is not set, so there are no real samples")
    return folder


@pytest.fixture(scope="session")
def real(samples):
    """Loads a real cell by name."""
    return load_sample


@pytest.fixture(scope="session")
def bundle():
    return load_bundle("radar")


@pytest.fixture(scope="session")
def scene_file(tmp_path_factory):
    """10 cells × 20 s in four polarisations, with one floating target."""
    path = tmp_path_factory.mktemp("scene") / "scene.cdf"
    write_scene(Scene(seed=3, radar=Radar(pulses=20_000, cells=10), scr_db=3), path)
    return path


@pytest.fixture
def clutter(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, in an empty folder: its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["clutter", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def small_file(tmp_path_factory):
    """6 cells × 12 s, with a strong floating target: about the least that splits in three."""
    path = tmp_path_factory.mktemp("small") / "small.cdf"
    write_scene(Scene(seed=5, radar=Radar(pulses=12_000, cells=6), scr_db=6), path)
    return path


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture(scope="session")
def s3():
    if not shutil.which("weed"):
        pytest.skip("needs SeaweedFS's `weed` on the PATH")
    with s3_server() as uri:
        yield uri


@pytest.fixture
def bucket(s3):
    """An empty folder's URI."""
    return f"{s3}/{secrets.token_hex(4)}"


@pytest.fixture(scope="module")
def outside_package():
    """Puts a user's package where this process, and any that it starts, will find it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(OUTSIDE)
        patch.setenv("PYTHONPATH", str(OUTSIDE), prepend=os.pathsep)
        registered.cache_clear()
        opening._readers.cache_clear()
        yield
    registered.cache_clear()
    opening._readers.cache_clear()
