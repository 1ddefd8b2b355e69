"""Ray Train restores a training from its checkpoints, after a worker and then the whole command are killed."""

import json
import shutil
import subprocess
import time
from contextlib import suppress

import psutil
import ray.train

from clutterlib.pipelines.cluster import ray_storage
from clutterlib.storage.locations import locate
from clutterlib.training.checkpoint import RAY_TRAIN, read_checkpoint
from tests.helpers import CLUTTER, run_clutter

EPOCHS = 12


def reported(out):
    """The metrics of the latest checkpoint that Ray Train knows of."""
    storage = ray_storage(out / RAY_TRAIN)
    with suppress(Exception):  # there is none yet, or Ray is replacing it
        return ray.train.Result.from_path(storage["storage_path"], storage.get("storage_filesystem")).metrics
    return {}


def test_training_resumes_after_a_worker_and_then_the_driver_is_killed(request, small_file):
    out = locate(request.getfixturevalue("bucket" if shutil.which("weed") else "tmp_path"))
    settings = ["detector=repvgg-small", f"training={{epochs: {EPOCHS}, batch_size: 32}}", "compute.workers=2"]
    command = ["train", "--data", small_file, "--pol", "HH", "--out", str(out), *(f"--set={one}" for one in settings)]
    driver = psutil.Popen([*CLUTTER, *map(str, command)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def row_after(epochs):
        deadline = time.monotonic() + 400
        while (row := reported(out)).get("epoch", 0) < epochs:
            assert driver.poll() is None
            assert time.monotonic() < deadline
            time.sleep(0.2)  # under an epoch, which waits 0.25 s for its report
        return row

    def workers():
        found = []
        for child in driver.children(recursive=True):
            with suppress(psutil.Error):
                found += [child] * ("RayTrainWorker" in " ".join(child.cmdline()))
        return found

    try:
        before_worker = row_after(2)
        killed = workers()
        killed[-1].kill()
        before_driver = row_after(before_worker["epoch"] + 4)
        assert len(killed) == len(set(workers()) - set(killed)) == 2
    finally:
        for process in [driver, *driver.children(recursive=True)]:
            with suppress(psutil.Error):
                process.kill()
    assert not read_checkpoint(out).position.finished

    done = run_clutter(*command)
    assert done.returncode == 0, done.stderr
    assert "Resumed from the checkpoint" in done.stdout
    curve = json.loads((out / "fit.json").read_bytes())["curve"]
    assert [row["epoch"] for row in curve] == list(range(1, EPOCHS + 1))
    for row in (before_worker, before_driver):
        # A row holds its own timing, so an epoch that was trained again would differ.
        assert curve[row["epoch"] - 1].items() <= row.items()
    assert json.loads((out / "metrics.json").read_bytes())["auc"] > 0.9
    assert not (out / RAY_TRAIN / "checkpoint_manager_snapshot.json").exists()
