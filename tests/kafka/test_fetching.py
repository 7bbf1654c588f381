"""A broker gets one fetch at a time, and holds it for as long as the partitions that it names have nothing new."""

import asyncio

import pytest
from aiokafka import TopicPartition

from connectors.kafka.connection import open_consumer, open_producer
from pipeline.model.wire import Tick
from tests.stream.harness import Stream

pytestmark = pytest.mark.kafka


def test_a_reader_that_was_busy_does_not_wait_for_a_fetch_of_its_idle_partitions(kafka, children):
    async def read():
        async with open_consumer(stream.brokers, fetch_wait_ms=30_000) as reader, open_producer(stream.brokers) as to:
            reader.assign([TopicPartition(topic, number) for number in range(2)])
            await reader.getone()
            for value in (b"first", b"second"):
                await to.send_and_wait(topic, value, partition=0)
                await asyncio.sleep(0.3)
                async with asyncio.timeout(15):
                    while (record := await reader.getone()).value != value:
                        pass
            return record.value

    stream = Stream(kafka.address, children, partitions=2)
    topic = stream.topics.telemetry
    stream.send(Tick(1.0))
    assert asyncio.run(read()) == b"second"
