"""A partition with no leader, as its clients see it. tests/system/chaos/test_leaderless.py takes a real leader away."""

import asyncio

import pytest
from aiokafka import TopicPartition, errors

from connectors.errors import KafkaUnavailableError
from connectors.kafka.connection import open_consumer, open_producer
from connectors.kafka.ranges import awaited_offsets
from connectors.kafka.retriable import is_retriable
from connectors.kafka.sending import Outgoing, send_acknowledged

# In place of aiokafka's 40 s.
PATIENCE = 0.2


async def without(owner, name, stand_in, job):
    """The job's result. At first, and for longer than aiokafka waits, the owner's method is the stand-in."""
    setattr(owner, name, stand_in)
    running = asyncio.ensure_future(job)
    await asyncio.wait([running], timeout=5 * PATIENCE)
    delattr(owner, name)
    return await running


@pytest.mark.parametrize(("code", "expected"), [(5, True), (13, True), (78, True), (29, False), (45, False)])
def test_what_kafka_calls_retriable_is_so_here(code, expected):
    assert is_retriable(errors.for_code(code)()) is expected


@pytest.mark.kafka
def test_records_wait_for_a_leader_and_arrive_once_and_in_order(stream):
    async def send():
        async with open_producer(stream.brokers) as producer:
            producer._message_accumulator._batch_ttl = PATIENCE
            await send_acknowledged(producer, topic, [Outgoing(b"before")])
            sending = send_acknowledged(producer, topic, [Outgoing(b"during")])
            await without(producer.client.cluster, "leader_for_partition", lambda _: -1, sending)
            await send_acknowledged(producer, topic, [Outgoing(b"after")])

    stream.send(b"first")
    topic = stream.topics.telemetry
    asyncio.run(send())
    assert [record.value for record in stream.read(topic)] == [b"first", b"before", b"during", b"after"]


@pytest.mark.kafka
def test_offsets_wait_for_a_leader(stream):
    async def ask():
        async with open_consumer(stream.brokers) as consumer:
            consumer._request_timeout_ms = PATIENCE * 1000
            asking = awaited_offsets(consumer, TopicPartition(stream.topics.telemetry, 0))
            return await without(consumer._client.cluster, "leader_for_partition", lambda _: -1, asking)

    stream.send(b"first")
    assert asyncio.run(ask()) == range(1)


@pytest.mark.kafka
def test_a_first_write_waits_for_a_broker_but_not_for_a_topic_that_is_gone(stream):
    async def no_answer(*_):
        return False

    async def send(topic):
        async with open_producer(stream.brokers) as producer:
            producer.client.set_topics(["another"])
            await producer.client.force_metadata_update()
            producer.client._request_timeout_ms = PATIENCE * 1000
            sending = send_acknowledged(producer, topic, [Outgoing(b"second")])
            await without(producer.client, "_metadata_update", no_answer, sending)

    stream.send(b"first")
    asyncio.run(send(stream.topics.telemetry))
    assert stream.offsets(stream.topics.telemetry) == range(2)
    with pytest.raises(KafkaUnavailableError, match="does not exist"):
        asyncio.run(send(stream.topics.fleet))
