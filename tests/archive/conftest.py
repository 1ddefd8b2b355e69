from contextlib import nullcontext

import numpy as np
import pytest

from benchmarks.archives import sea
from clutterlib.pipelines.scan.archive import scan_archive
from clutterlib.pipelines.scan.operators import Stop, Worker, perform
from clutterlib.scanning.request import Request
from clutterlib.scanning.settings import Settings
from clutterlib.sensors.recording import Hints
from clutterlib.storage.locations import locate


@pytest.fixture
def archive(tmp_path):
    (tmp_path / "in" / "b").mkdir(parents=True)
    np.save(tmp_path / "in" / "a.npy", sea(1, 6, 6000, floating=1, scr_db=6))
    np.save(tmp_path / "in" / "b" / "a.npy", sea(2, 2, 3000))
    return tmp_path / "in"


class InProcess:
    """Runs a scan's steps in this process. `steps` names those of the last scan."""

    def __init__(self):
        self.steps = []
        self.device = "cpu"

    def scan(self, request, **_):
        self.steps = []
        return scan_archive(request, lambda: nullcontext(self._run_steps))

    def _run_steps(self, commission, schedule):
        worker = Worker(commission, self.device)
        while not schedule.is_complete:
            for step in schedule.next_batch(2):
                self.steps.append(step.action.func.__name__)
                if isinstance(value := perform(step.name, step.action, worker), Stop):
                    raise value.error
                schedule.done(step, value)


@pytest.fixture
def in_process(monkeypatch):
    """With it, `clutter scan` starts no Ray."""
    runner = InProcess()
    monkeypatch.setattr("clutterlib.pipelines.scan.archive.TRIED_FIRST", 0)  # which takes a new process
    monkeypatch.setattr("clutterlib.pipelines.scan.ray_data.scan_files", runner.scan)
    return runner


@pytest.fixture
def scan(tmp_path, archive, in_process):
    """Scans in this process. `scan.steps` names the steps of the last run."""

    def run(*paths, out=tmp_path / "out", hints=None, model="radar", reference=None, **settings):
        paths, reference = [*map(str, paths or [archive])], reference and str(reference)
        request = Request(paths, locate(out), model, Settings(**settings), hints or Hints(prf=1000), reference)
        try:
            return in_process.scan(request)
        finally:
            run.steps = in_process.steps

    return run
