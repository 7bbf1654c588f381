"""Reads a fixed stretch of one partition."""

from collections.abc import AsyncGenerator

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition


async def held_offsets(consumer: AIOKafkaConsumer, partition: TopicPartition) -> range:
    first = await consumer.beginning_offsets([partition])
    end = await consumer.end_offsets([partition])
    return range(first[partition], end[partition])


async def read_range(
    consumer: AIOKafkaConsumer, partition: TopicPartition, offsets: range
) -> AsyncGenerator[ConsumerRecord]:
    """Takes the consumer over for the length of the read."""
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
    # Offsets have holes, so it is the position that says when the end is reached.
    while await consumer.position(partition) < end:
        for record in (await consumer.getmany(partition, timeout_ms=1000)).get(partition, []):
            if record.offset < end:
                yield record
