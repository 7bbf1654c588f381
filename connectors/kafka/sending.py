"""Writes that are known to have arrived."""

import asyncio
import logging
from collections.abc import Iterable
from typing import Any, NamedTuple

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError, KafkaTimeoutError, UnknownTopicOrPartitionError

from connectors.kafka.retriable import retried

# Kafka's default limit is 1 MiB, framing included, and aiokafka applies it before compression.
MAX_VALUE_BYTES = 1_000_000
_REMINDER_SECONDS = 15.0

logger = logging.getLogger(__name__)


class Outgoing(NamedTuple):
    value: bytes
    key: str | None = None
    # The key chooses the partition, unless one is given.
    partition: int | None = None
    headers: list[tuple[str, bytes]] | None = None


async def send_acknowledged(producer: AIOKafkaProducer, topic: str, records: Iterable[Outgoing]) -> None:
    """Returns once Kafka has all the records, in order within each partition. It waits while the broker is away."""
    if not (deliveries := [await _enqueue(producer, topic, record) for record in records]):
        return
    acknowledged = asyncio.gather(*deliveries)
    try:
        while not (await asyncio.wait([acknowledged], timeout=_REMINDER_SECONDS))[0]:
            logger.warning("still waiting for Kafka to acknowledge records for %s", topic)
    except asyncio.CancelledError:
        # The result is read here, since asyncio logs an exception that nobody has read.
        acknowledged.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
        raise
    acknowledged.result()


async def _enqueue(producer: AIOKafkaProducer, topic: str, record: Outgoing) -> Any:
    """Returns the future of the record's delivery."""
    key = None if record.key is None else record.key.encode()
    while True:
        try:
            return await producer.send(topic, record.value, key, record.partition, headers=record.headers)
        except KafkaTimeoutError:
            # The queue stayed full, so this record never entered it.
            logger.warning("still waiting for Kafka to accept records for %s", topic)
        except UnknownTopicOrPartitionError:
            await partition_count(producer, topic)


async def partition_count(producer: AIOKafkaProducer, topic: str) -> int:
    """It waits while the broker is away, but not for a topic that was deleted: only a new start makes that again."""

    async def count() -> int:
        try:
            return len(await producer.partitions_for(topic))
        except UnknownTopicOrPartitionError:
            # aiokafka raises this too when no broker has answered.
            client = producer.client
            if await client.force_metadata_update() and client.cluster.partitions_for_topic(topic) is None:
                raise KafkaError(f"topic {topic} does not exist") from None
            raise

    return await retried(count, f"the partitions of {topic}")
