"""Positions in a partition, and reading a fixed stretch of it."""

from collections.abc import AsyncGenerator

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from connectors.kafka.retriable import retried
from pipeline import metrics


async def stored_offsets(consumer: AIOKafkaConsumer, partition: TopicPartition) -> range:
    first = await consumer.beginning_offsets([partition])
    end = await consumer.end_offsets([partition])
    return range(first[partition], end[partition])


async def awaited_offsets(consumer: AIOKafkaConsumer, partition: TopicPartition) -> range:
    """The stored offsets, however long the partition has no leader."""
    wanted = f"the offsets of {partition.topic}/{partition.partition}"
    return await retried(lambda: stored_offsets(consumer, partition), wanted)


async def offset_at(consumer: AIOKafkaConsumer, partition: TopicPartition, time: float, end: int) -> int:
    """The offset of the first record at or after the time, but no more than `end`."""
    found = (await consumer.offsets_for_times({partition: max(int(time * 1000), 0)}))[partition]
    return min(int(found.offset), end) if found else end


async def read_range(
    consumer: AIOKafkaConsumer, partition: TopicPartition, offsets: range
) -> AsyncGenerator[ConsumerRecord]:
    """The consumer is assigned to this partition alone until the read ends."""
    if not offsets:
        return
    consumer.assign([partition])
    try:
        consumer.seek(partition, offsets.start)
        # Offsets have holes, so only the consumer's position shows that the end is reached.
        while await consumer.position(partition) < offsets.stop:
            for record in (await consumer.getmany(partition, timeout_ms=1000)).get(partition, []):
                if record.offset < offsets.stop:
                    yield record
    finally:
        consumer.unsubscribe()


def show_lag(consumer: AIOKafkaConsumer, batches: dict[TopicPartition, list[ConsumerRecord]]) -> None:
    """Call it with what `getmany` has just returned."""
    for partition, records in batches.items():
        metrics.LAG.labels(*partition).set(max((consumer.highwater(partition) or 0) - records[-1].offset - 1, 0))
