"""Fixtures for the real services and for child processes. docs/development.md describes them."""

import os
import uuid

import pytest
from hypothesis import HealthCheck, settings

from tests.services.alertmanager import Alertmanager
from tests.services.cache import MissingPrerequisite
from tests.services.control_plane import VERSION, ControlPlane
from tests.services.jaeger import Jaeger
from tests.services.kafka import Kafka
from tests.services.processes import CHECKOUT, Children, clean_environment
from tests.services.real_cluster import RealCluster
from tests.stream.harness import Stream

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    return (yield from _skip_without_prerequisite())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    return (yield from _skip_without_prerequisite())


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The tests of the whole product install programs, or run for long."""
    for item in items:
        if item.path.is_relative_to(CHECKOUT / "tests" / "system"):
            item.add_marker("slow")


def _skip_without_prerequisite():
    try:
        return (yield)
    except MissingPrerequisite as missing:
        if os.environ.get("CI", "").lower() in ("true", "1"):
            raise
        pytest.skip(str(missing))


@pytest.fixture(autouse=True)
def _no_outside_settings(monkeypatch, tmp_path_factory):
    """A developer's own variables must not send a test's alerts to a real system, nor its state to their home."""
    for name in os.environ.keys() - clean_environment().keys():
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / f"state-{uuid.uuid4().hex}"))


@pytest.fixture
def children(tmp_path_factory):
    """Starts child processes and kills them after the test. A test that fails shows their logs."""
    children = Children(tmp_path_factory.mktemp("children"))
    yield children
    children.kill_all()
    for child in children.started:
        print(f"--- {child.log_path}\n{child.log[-6000:]}")


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """A broker that all tests share, so each needs topics of its own. A test that stops one starts its own `Kafka`."""
    with Kafka(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture
def stream(kafka, children):
    """The test's own topics on the shared broker, and the commands that use them."""
    return Stream(kafka.address, children)


@pytest.fixture(scope="session")
def alertmanager(tmp_path_factory):
    """Shared by all tests, so each needs a cluster name of its own."""
    with Alertmanager(tmp_path_factory.mktemp("alertmanager")) as service:
        yield service


@pytest.fixture(scope="session")
def jaeger(tmp_path_factory):
    """Shared by all tests, so each needs trace ids of its own."""
    with Jaeger(tmp_path_factory.mktemp("jaeger")) as service:
        yield service


@pytest.fixture
def control_plane(request, tmp_path_factory):
    """A new cluster with no scheduler yet. An indirect parameter chooses the Kubernetes version."""
    with ControlPlane(tmp_path_factory.mktemp("cluster"), getattr(request, "param", VERSION)) as cluster:
        yield cluster


@pytest.fixture
def real_cluster(tmp_path_factory):
    """A new cluster with the real controller manager, and no node or scheduler yet."""
    with RealCluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster
