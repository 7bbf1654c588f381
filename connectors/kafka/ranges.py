"""Positions in a partition, and reading a fixed stretch of it."""

from collections.abc import AsyncGenerator

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from pipeline import metrics


async def stored_offsets(consumer: AIOKafkaConsumer, partition: TopicPartition) -> range:
    first = await consumer.beginning_offsets([partition])
    end = await consumer.end_offsets([partition])
    return range(first[partition], end[partition])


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
        async for record in read_until(consumer, partition, offsets.stop):
            yield record
    finally:
        consumer.unsubscribe()


async def read_until(consumer: AIOKafkaConsumer, partition: TopicPartition, end: int) -> AsyncGenerator[ConsumerRecord]:
    """The records from the consumer's position up to, but not including, offset `end`."""
    # Offsets have holes, so only the consumer's position shows that the end is reached.
    while await consumer.position(partition) < end:
        for record in (await consumer.getmany(partition, timeout_ms=1000)).get(partition, []):
            if record.offset < end:
                yield record


def show_lag(consumer: AIOKafkaConsumer, batches: dict[TopicPartition, list[ConsumerRecord]]) -> None:
    """Call it with what `getmany` has just returned."""
    for partition, records in batches.items():
        metrics.LAG.labels(*partition).set(max((consumer.highwater(partition) or 0) - records[-1].offset - 1, 0))
