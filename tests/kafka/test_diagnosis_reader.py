import asyncio
from contextlib import asynccontextmanager

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete

from connectors.kafka.sending import Outgoing
from connectors.kafka.sink_group import SinkGroup
from connectors.kafka.topics import ensure_topic
from connectors.sinks.kafka_feed import SinkFeed
from pipeline.model.wire import encode_diagnosis
from tests.stream.samples import diagnosis

pytestmark = pytest.mark.kafka

LAST = diagnosis("last")


def publish(stream, *items):
    asyncio.run(ensure_topic(stream.brokers, stream.topics, "diagnoses"))
    values = [item if isinstance(item, bytes) else encode_diagnosis(item) for item in items]
    stream.write(stream.topics.diagnoses, [Outgoing(value, "prod") for value in values])


@asynccontextmanager
async def feed_with_the_turn(stream, name):
    """The feed, and the revisions before its saved position."""
    group, delivered = SinkGroup(stream.brokers, stream.topics.diagnoses, name, 6), []
    async with asyncio.timeout(90), SinkFeed(stream.brokers, stream.topics, group) as feed:
        member = asyncio.create_task(group.take_part())
        await group.wait_for_the_lead(60)
        while not await feed.read_delivered(await feed.delivered_position(), delivered.append):
            pass
        yield feed, delivered
        member.cancel()
        await group.leave()


def read_through(stream, name, last, *, commit):
    """What was delivered before, and what was read up to and including `last`."""

    async def read():
        found = []
        async with feed_with_the_turn(stream, name) as (reader, delivered):
            while last not in found:
                found += await reader.read()
            if commit:
                reader.save(reader.position())
        return delivered, found

    return asyncio.run(read())


def test_repeated_stale_and_corrupt_records_are_left_out(stream, caplog):
    publish(stream, diagnosis(revision=2), diagnosis(revision=2), b"junk", diagnosis(revision=1), LAST)
    _, found = read_through(stream, "sink", LAST, commit=False)
    assert found == [diagnosis(revision=2), LAST]
    assert "skipped record 0:2" in caplog.text


def test_a_restart_recalls_what_was_delivered_and_reads_only_the_rest(stream):
    resolved = diagnosis("two", 2, "resolved")
    publish(stream, diagnosis("one"), diagnosis("two"), resolved)
    read_through(stream, "sink", resolved, commit=True)
    publish(stream, diagnosis("two"), LAST)
    delivered, found = read_through(stream, "sink", LAST, commit=False)
    assert delivered == [resolved, diagnosis("one")]
    assert found == [LAST]


def test_only_a_sinks_own_commit_moves_its_position(stream):
    publish(stream, diagnosis(), LAST)
    read_through(stream, "other", LAST, commit=True)
    read_through(stream, "sink", LAST, commit=False)
    delivered, found = read_through(stream, "sink", LAST, commit=False)
    assert (delivered, found) == ([], [diagnosis(), LAST])


def test_the_position_is_saved_in_partitions_that_are_added_while_it_is_being_saved(stream):
    publish(stream, diagnosis("0"))

    def grow(index):
        stream.add_partitions(stream.topics.diagnoses, index + 1)
        stream.write(stream.topics.diagnoses, [Outgoing(encode_diagnosis(diagnosis(str(index))), "prod", index)])

    async def follow():
        found = []
        async with feed_with_the_turn(stream, "sink") as (reader, _):
            for index in range(1, 4):
                await asyncio.to_thread(grow, index)
                while len(found) <= index:
                    found += await reader.read()
                    reader.save(reader.position())
        return found

    expected = [diagnosis(str(index)) for index in range(4)]
    assert asyncio.run(follow()) == expected
    publish(stream, LAST)
    delivered, found = read_through(stream, "sink", LAST, commit=False)
    assert (sorted(delivered, key=lambda each: each.id), found) == (expected, [LAST])


def test_a_position_whose_records_have_expired_is_still_reached(stream):
    publish(stream, diagnosis("one"), diagnosis("two"))
    read_through(stream, "sink", diagnosis("two"), commit=True)
    publish(stream, diagnosis("three"))
    doomed = {TopicPartition(stream.topics.diagnoses, 0): RecordsToDelete(3)}
    stream.with_admin(lambda admin: admin.delete_records(doomed))

    async def read():
        async with feed_with_the_turn(stream, "sink") as (reader, delivered):
            await asyncio.to_thread(publish, stream, LAST)
            return delivered, await reader.read(30)

    assert asyncio.run(read()) == ([], [LAST])
