import pytest

from clutterlib.pipelines.cluster import cluster
from clutterlib.pipelines.training import fit_workers


@pytest.fixture(scope="module")
def warm_cluster(outside_package):
    """One cluster for a module's commands, as starting its workers takes longer than a tiny job."""
    with cluster(min_workers=2):
        yield


@pytest.fixture
def fit_in_a_task(monkeypatch):
    """For a test of what is trained, and not of how. Ray Train would start five processes that each import torch."""
    monkeypatch.setattr(fit_workers, "_start_ray_train", fit_workers._start_task)
