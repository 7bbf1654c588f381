"""Fixtures for the real services and for child processes. docs/development.md describes them."""

import os

import pytest

from tests.services.cache import MissingPrerequisite
from tests.services.kafka import Kafka
from tests.services.processes import Children


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    return (yield from _skip_without_prerequisite())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    return (yield from _skip_without_prerequisite())


def _skip_without_prerequisite():
    try:
        return (yield)
    except MissingPrerequisite as missing:
        if os.environ.get("CI", "").lower() in ("true", "1"):
            raise
        pytest.skip(str(missing))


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
