"""Reads a fixed stretch of one partition."""

from collections.abc import AsyncGenerator

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition


async def read_until(consumer: AIOKafkaConsumer, partition: TopicPartition, end: int) -> AsyncGenerator[ConsumerRecord]:
    """The records from the consumer's position up to, but not including, offset `end`."""
    # Offsets have holes, so it is the position that says when the end is reached.
    while await consumer.position(partition) < end:
        for record in (await consumer.getmany(partition, timeout_ms=1000)).get(partition, []):
            if record.offset < end:
                yield record
