from contextlib import contextmanager

import numpy as np
import pytest

from benchmarks.archives import sea
from clutterlib.archive.request import Request
from clutterlib.archive.session import scan_archive
from clutterlib.archive.worker import Stop, Worker, perform
from clutterlib.detection.settings import Settings
from clutterlib.places import locate
from clutterlib.recordings.recording import Hints


@pytest.fixture
def archive(tmp_path):
    (tmp_path / "in" / "b").mkdir(parents=True)
    np.save(tmp_path / "in" / "a.npy", sea(1, 6, 6000, floating=1, scr_db=6))
    np.save(tmp_path / "in" / "b" / "a.npy", sea(2, 2, 3000))
    return tmp_path / "in"


@pytest.fixture
def scan(tmp_path, archive, monkeypatch):
    """Scans in this process. `scan.steps` names the steps of the last run."""
    monkeypatch.setattr("clutterlib.archive.session.TRIED_FIRST", 0)  # which takes a new process

    def run_steps(commission, schedule):
        worker = Worker(commission, "cpu")
        while not schedule.is_complete:
            for step in schedule.next_batch(2):
                run.steps.append(step.action.func.__name__)
                if isinstance(value := perform(step.name, step.action, worker), Stop):
                    raise value.error
                schedule.done(step, value)

    @contextmanager
    def workers():
        yield run_steps

    def run(*paths, out=tmp_path / "out", hints=None, model="radar", reference=None, **settings):
        run.steps, hints = [], hints or Hints(prf=1000)
        paths, reference = [*map(str, paths or [archive])], reference and str(reference)
        return scan_archive(Request(paths, locate(out), model, Settings(**settings), hints, reference), workers)

    return run
