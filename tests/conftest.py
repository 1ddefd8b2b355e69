import pytest
import torch

from benchmarks.samples import load_sample, samples_folder
from clutterlib.detectors.bundle import load_bundle
from clutterlib.simulate.ipix_file import write_scene
from clutterlib.simulate.processes import Radar
from clutterlib.simulate.scene import Scene

torch.set_num_threads(1)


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
