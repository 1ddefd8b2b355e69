import json
import subprocess
import time
from contextlib import suppress

import psutil

from clutterlib.training.checkpoint import Position, read_position
from tests.helpers import CLUTTER, run_clutter


def test_training_resumes_after_a_worker_and_then_the_driver_is_killed(tmp_path, small_file):
    settings = ["detector=repvgg-small", "training.epochs=12", "training.batch_size=32", "compute.workers=2"]
    command = ["train", "--data", small_file, "--pol", "HH", "--out", tmp_path, *(f"--set={one}" for one in settings)]
    driver = psutil.Popen([*CLUTTER, *map(str, command)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def curve_after(epochs):
        deadline = time.monotonic() + 400
        while (position := read_position(tmp_path) or Position()).epoch < epochs:
            assert driver.poll() is None
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return position.curve

    def workers():
        found = []
        for child in driver.children(recursive=True):
            with suppress(psutil.Error):
                found += [child] * ("RayTrainWorker" in " ".join(child.cmdline()))
        return found

    try:
        before_worker = curve_after(2)
        killed = workers()
        killed[-1].kill()
        before_driver = curve_after(read_position(tmp_path).epoch + 3)
        assert len(killed) == len(set(workers()) - set(killed)) == 2
    finally:
        started = driver.children(recursive=True)
        driver.kill()
        for process in psutil.wait_procs([driver, *started], timeout=5)[1]:
            with suppress(psutil.Error):
                process.kill()
    assert not read_position(tmp_path).finished

    other = run_clutter(*command, "--set=training.learning_rate=0.01")
    assert (other.returncode, "training.learning_rate is 0.001 and not 0.01" in other.stderr) == (2, True)
    done = run_clutter(*command)
    assert done.returncode == 0, done.stderr
    assert "Resumed from the checkpoint" in done.stdout
    curve = json.loads((tmp_path / "fit.json").read_text())["curve"]
    assert [row["epoch"] for row in curve] == list(range(1, 13))
    # Rows hold their own timings, so an epoch that was trained again would differ.
    assert (curve[: len(before_worker)], curve[: len(before_driver)]) == (before_worker, before_driver)
    assert json.loads((tmp_path / "metrics.json").read_text())["auc"] > 0.9
