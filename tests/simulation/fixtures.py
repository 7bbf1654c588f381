import pytest

from tests.simulation.cluster import Cluster
from tests.simulation.fleet import Fleet


@pytest.fixture
def cluster():
    return Cluster()


@pytest.fixture
def fleet(cluster):
    return Fleet(cluster).run(20)
