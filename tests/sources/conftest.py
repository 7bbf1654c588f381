import pytest

from tests.services.control_plane import ControlPlane
from tests.services.kubelet import Kubelet
from tests.sources.support import as_collector


@pytest.fixture
def kubelet(control_plane):
    with Kubelet(control_plane) as kubelet:
        yield kubelet


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    """For the tests of one file, which each use names of their own."""
    with ControlPlane(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def kubeconfig(shared_cluster):
    return as_collector(shared_cluster)
