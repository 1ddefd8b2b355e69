"""Writing a scene of sweeps as HDF5, a sweep at a time, with its truth."""

import shutil
import tempfile
from typing import IO

import h5py
import numpy as np

from clutterlib.errors import UsageError
from clutterlib.readers.sweeps.named import TRUE_TRACKS
from clutterlib.sensors.sweeps.spokes import Spokes
from clutterlib.simulate.sweeps.scene import SweepScene
from clutterlib.simulate.truth_file import check_replaceable
from clutterlib.storage.locations import Place, Remote, publishing

SUFFIXES = (".h5", ".hdf5")


def write_scene(scene: SweepScene, path: Place) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise UsageError(f"{path}: sweeps are written as HDF5. Give --out a name that ends in .h5.")
    check_replaceable(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with publishing(path) as file:
        if not isinstance(path, Remote):
            _write(scene, file)
            return
        with tempfile.TemporaryFile() as local:  # HDF5 seeks, which an upload can't
            _write(scene, local)
            local.seek(0)
            shutil.copyfileobj(local, file)


def _write(scene: SweepScene, file: IO[bytes]) -> None:
    radar, firsts = scene.radar, scene.first_spokes.tolist()
    with h5py.File(file, "w") as hdf5:
        hdf5["range_m"] = radar.range_m
        hdf5[TRUE_TRACKS] = np.reshape(scene.true_tracks(), (len(scene.vessels), 3, -1 if scene.vessels else 1))
        video = hdf5.create_dataset("video", (firsts[-1], radar.cells), radar.video_type)
        columns = [hdf5.create_dataset(name, (firsts[-1],), float) for name in Spokes._fields]
        for sweep, counts in enumerate(scene.video()):
            for dataset, values in zip((video, *columns), (counts, *scene.spokes(sweep)), strict=True):
                dataset[firsts[sweep] : firsts[sweep + 1]] = values
