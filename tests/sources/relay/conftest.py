import pytest

from tests.sources.relay.foreign import Foreign
from tests.stream.harness import Stream


@pytest.fixture
def foreign(kafka, children):
    return Foreign(Stream(kafka.address, children), children)
