"""Follows what the fleet topic says of each cluster."""

from collections.abc import AsyncGenerator

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from connectors.kafka.connection import open_consumer
from connectors.kafka.keys import hub_keyring
from connectors.kafka.ranges import offset_at, read_range, stored_offsets
from connectors.kafka.retriable import retried
from connectors.kafka.settings import Brokers, TopicSettings
from connectors.kafka.topics import ensure_topic
from pipeline import metrics
from pipeline.model.digest import ClusterProfile
from pipeline.model.wait_figures import WaitReport
from pipeline.model.wire import WireError, decode_fleet
from pipeline.stream.ports import Stored
from pipeline.stream.refused import report_refused
from pipeline.stream.signing import Keyring, RefusedRecord

# Workers repeat every profile, so the end of the topic has them all, even if a repeat or two were missed.
_REPEATS_READ = 3


async def follow_profiles(
    brokers: Brokers, topics: TopicSettings, repeat_seconds: float
) -> AsyncGenerator[list[ClusterProfile | WaitReport]]:
    """The recent profiles and waits and then the new ones, oldest first. It yields each second, even with none."""
    keyring = hub_keyring(brokers)
    await ensure_topic(brokers, topics, "fleet")
    partition = TopicPartition(topics.fleet, 0)
    async with open_consumer(brokers) as consumer:
        seconds = _REPEATS_READ * repeat_seconds
        start = await retried(lambda: _start_of_last(consumer, partition, seconds), f"the offsets of {topics.fleet}")
        consumer.assign([partition])
        consumer.seek(partition, start)
        while True:
            records = (await consumer.getmany(timeout_ms=1000)).get(partition, [])
            yield [profile for record in records if (profile := _profile_in(record, keyring))]


async def _start_of_last(consumer: AIOKafkaConsumer, partition: TopicPartition, seconds: float) -> int:
    """The offset `seconds` before the last record. The present time is no guide, since the workers may be down."""
    offsets = await stored_offsets(consumer, partition)
    if not (last := [record async for record in read_range(consumer, partition, offsets[-1:])]):
        return offsets.start
    return await offset_at(consumer, partition, last[0].timestamp / 1000 - seconds, offsets.stop)


def _profile_in(record: ConsumerRecord, keyring: Keyring) -> ClusterProfile | WaitReport | None:
    try:
        item = keyring.open(Stored.of(record), decode_fleet)
    except WireError:
        metrics.UNREADABLE_RECORDS.labels(record.topic).inc()
        return None
    if isinstance(item, RefusedRecord):
        report_refused(record.topic, item)
    return item if isinstance(item, ClusterProfile | WaitReport) else None
