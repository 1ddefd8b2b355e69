import pytest

from clutterlib.pipelines.cluster import cluster


@pytest.fixture(scope="module")
def warm_cluster(outside_package):
    """One cluster for a module's commands, as starting its workers takes longer than a tiny job."""
    with cluster(min_workers=2):
        yield
