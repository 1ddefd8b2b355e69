"""Writes this folder's fixtures. README.md says how to run it."""

import json
import shutil
import subprocess
import sys
import tarfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from inputs import COMMANDS, HERE, tile_for, write_inputs

import clutterlib
from clutterlib.cli.main import app
from clutterlib.detectors.bundle import load_bundle
from clutterlib.pipelines.cluster import cluster
from clutterlib.sensors.site import read_site
from clutterlib.training.checkpoint import CHECKPOINT, Position, read_position
from clutterlib.training.jobs.files import read_job


def interrupt(name):
    """Kills the command in its first epoch."""
    driver = psutil.Popen([sys.executable, "-m", "clutterlib", *COMMANDS[name].split(), "--out", "killed"])
    while not (read_position(Path("killed")) or Position()).steps:
        if driver.poll() is not None:
            raise subprocess.CalledProcessError(driver.returncode, name)
        time.sleep(0.002)
    Path(name).mkdir()
    for file in (CHECKPOINT, "run.json"):
        shutil.copy(Path("killed") / file, name)
    for process in (driver, *driver.children(recursive=True)):
        with suppress(psutil.Error):
            process.kill()


def finish(names):
    with cluster(min_workers=2):
        for name in names:
            app([*COMMANDS[name].split(), "--out", name], standalone_mode=False)


def is_kept(file):
    """Pictures and the tables that an evaluation derives from its runs are left out for their size."""
    is_derived = file.parts[0] == "compared" and file.parts[1] not in ("runs", "run.json")
    return file.is_file() and not is_derived and file.suffix != ".png" and file.name != ".lock"


def pack():
    shutil.copytree(Path(clutterlib.__file__).parents[1] / "jobs", "jobs", dirs_exist_ok=True)
    files = [file for name in (*COMMANDS, "jobs") for file in sorted(Path(name).rglob("*")) if is_kept(file)]
    with tarfile.open(HERE / "folders.tar.xz", "w:xz", preset=9) as archive:
        for file in files:
            archive.add(file)
    detectors = {str(file.parent): load_bundle(file.parent).detector() for file in files if file.name == "bundle.json"}
    jobs = [file for file in files if file.suffix == ".yaml"]
    expected = {
        "scores": {name: detector.score(tile_for(detector)).tolist() for name, detector in detectors.items()},
        "jobs": {str(file): read_job(file).job().model_dump(mode="json") for file in jobs},
        "site": read_site(Path("site.yaml")).model_dump(mode="json"),
    }
    (HERE / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    write_inputs(Path())
    if not Path("interrupted").exists():
        interrupt("interrupted")
    finish([name for name in COMMANDS if name != "interrupted"])
    pack()
