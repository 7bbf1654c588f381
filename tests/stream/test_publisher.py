import asyncio

import pytest

from pipeline.stream.publisher import Publisher
from pipeline.stream.stages import Output
from tests.stream.samples import diagnosis


class FlakyTopics:
    def __init__(self):
        self.published, self.is_away = [], True

    async def publish(self, diagnoses, for_fleet):
        if self.is_away:
            raise OSError("away")
        self.published.append([each.revision for each in diagnoses])


def test_a_flush_cannot_succeed_without_what_an_earlier_one_lost():
    async def run():
        publisher = Publisher(topics := FlakyTopics())
        await publisher.put(Output([diagnosis(revision=1)], []))
        with pytest.raises(OSError, match="away"):
            await publisher.flush()
        topics.is_away = False
        await publisher.put(Output([diagnosis(revision=2)], []))
        await publisher.flush()
        await publisher.flush()
        return topics.published

    assert asyncio.run(run()) == [[1, 2]]
