import pytest

from tests.stream.harness import Stream


@pytest.fixture
def stream(kafka, children):
    return Stream(kafka.address, children)
