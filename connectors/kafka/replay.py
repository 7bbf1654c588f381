"""Reads back what the telemetry topic has of one cluster. It creates nothing and commits nothing."""

from collections.abc import AsyncGenerator, AsyncIterable
from contextlib import aclosing
from dataclasses import replace
from math import inf

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from connectors.kafka.connection import open_consumer
from connectors.kafka.keys import keyring_of
from connectors.kafka.ranges import offset_at, read_range, stored_offsets
from connectors.kafka.settings import Brokers, TopicSettings
from connectors.kafka.topics import existing_partitions, partition_of
from pipeline.engine.clocks import without_impossible_times
from pipeline.model.wire import Telemetry, WireError, decode_telemetry
from pipeline.stream.ports import Stored
from pipeline.stream.signing import Keyring, RefusedRecord

# A worker ticks all its partitions at once.
_TICK_SPREAD_SECONDS = 1.0


async def replay_telemetry(
    brokers: Brokers, topics: TopicSettings, cluster: str, since: float | None = None, until: float | None = None
) -> AsyncGenerator[Telemetry | WireError | RefusedRecord]:
    """The cluster's records and the ticks among them, as a worker saw them; an error stands for an unreadable one.

    The range is of the times when Kafka stored them, from `since` up to but not including `until`.
    """
    # A key that is revoked now was good when it signed.
    keyring = replace(keyring_of(brokers.signing), revoked_before={})
    count = await existing_partitions(brokers, topics.telemetry)
    async with open_consumer(brokers, fetch_wait_ms=20) as consumer:
        *earlier, home = await _partitions_of(consumer, topics.telemetry, cluster, count, since)
        has_begun = False
        for index in (*earlier, home):
            partition = TopicPartition(topics.telemetry, index)
            offsets = await stored_offsets(consumer, partition)
            start = offsets.start if since is None else await offset_at(consumer, partition, since, offsets.stop)
            stop = offsets.stop if until is None else await offset_at(consumer, partition, until, offsets.stop)
            async with aclosing(read_range(consumer, partition, range(start, stop))) as records:
                own = _own_records(records, cluster, from_first=has_begun, to_last=index != home)
                async for record in own:
                    has_begun = True
                    yield stored_telemetry(Stored.of(record), keyring)


async def _partitions_of(
    consumer: AIOKafkaConsumer, topic: str, cluster: str, count: int, since: float | None
) -> list[int]:
    """The partitions that the cluster may have been in before the topic grew, and last its present one.

    Kafka does not say when a partition was added, but its first record is later than those of the partitions before it.
    """
    homes, oldest = [], inf
    for index in range(count):
        partition = TopicPartition(topic, index)
        offsets = await stored_offsets(consumer, partition)
        first = [record.timestamp / 1000 async for record in read_range(consumer, partition, offsets[:1])]
        begun = first[0] if first else inf
        if offsets.start == 0 and begun > max(oldest + _TICK_SPREAD_SECONDS, since or 0.0):
            homes.append(partition_of(cluster, index))
        oldest = min(oldest, begun)
    home = partition_of(cluster, count)
    return [*(index for index in dict.fromkeys(homes) if index != home), home]


async def _own_records(
    records: AsyncIterable[ConsumerRecord], cluster: str, *, from_first: bool, to_last: bool
) -> AsyncGenerator[ConsumerRecord]:
    """The cluster's records, and the ticks from the time that the cluster spent in this partition."""
    ticks: list[ConsumerRecord] = []
    is_here = not (from_first or to_last)
    async for record in records:
        if record.key == cluster.encode():
            for each in (*ticks, record):
                yield each
            ticks, is_here = [], True
        elif record.key is None and is_here:
            if to_last:
                ticks.append(record)
            else:
                yield record


def stored_telemetry(record: Stored, keyring: Keyring) -> Telemetry | WireError | RefusedRecord:
    try:
        return without_impossible_times(keyring.open(record, decode_telemetry), record.time)
    except WireError as error:
        return error
