import functools
import math
import pickle
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.archives import sea
from clutterlib.pipelines.scan.archive_scan import scan_archive
from clutterlib.pipelines.scan.preflight import Preflight
from clutterlib.pipelines.scan.stage_runner import StageRunner
from clutterlib.readers.fork_server import ForkServer
from clutterlib.readers.sandbox import Sandbox
from clutterlib.scanning.request import Request
from clutterlib.scanning.settings import Settings
from clutterlib.sensors.site import Hints
from clutterlib.storage.locations import locate


@pytest.fixture
def archive(tmp_path):
    (tmp_path / "in" / "b").mkdir(parents=True)
    np.save(tmp_path / "in" / "a.npy", sea(1, 6, 6000, floating=1, scr_db=6))
    np.save(tmp_path / "in" / "b" / "a.npy", sea(2, 2, 3000))
    return tmp_path / "in"


@pytest.fixture
def in_process(monkeypatch):
    """With it, a scan starts neither Ray nor a sandbox. `steps` names the stages of the last scan's rows."""
    seen = SimpleNamespace(steps=[])
    make_host = functools.cache(lambda packed: pickle.loads(packed)())
    run, begin = StageRunner.run, Preflight.__init__
    monkeypatch.setattr("clutterlib.pipelines.scan.archive_scan.SMALL_SCAN_WINDOWS", math.inf)
    monkeypatch.setattr("clutterlib.pipelines.scan.local_driver.cpu_count", lambda: 1)
    monkeypatch.setattr(ForkServer, "prepare", lambda _: None)
    monkeypatch.setattr(Sandbox, "call", lambda sandbox, _, function, *__: function(make_host(sandbox.make_host)))
    monkeypatch.setattr(Preflight, "__init__", lambda *given: seen.steps.clear() or begin(*given))
    monkeypatch.setattr(StageRunner, "run", lambda *given: seen.steps.append(given[1]) or run(*given))
    return seen


@pytest.fixture
def shared_out(monkeypatch):
    """As if each recording were too large for one worker."""
    monkeypatch.setattr("clutterlib.pipelines.scan.waves.SMALL_FILE_BYTES", 0)


@pytest.fixture
def scan(tmp_path, archive, in_process):
    """Scans in this process. `scan.steps` names the stages of the last scan's rows."""

    def run(*paths, out=tmp_path / "out", hints=None, model="radar", reference=None, **settings):
        paths, reference = [*map(str, paths or [archive])], reference and str(reference)
        request = Request(paths, locate(out), model, Settings(**settings), hints or Hints(prf=1000), reference)
        try:
            return scan_archive(request)
        finally:
            run.steps = list(in_process.steps)

    return run
