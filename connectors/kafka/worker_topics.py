"""The worker's own reads and writes of telemetry and diagnoses."""

import logging
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from connectors.kafka.connection import named_failures, open_consumer, open_producer
from connectors.kafka.ranges import held_offsets, read_range
from connectors.kafka.sending import MAX_VALUE_BYTES, Outgoing, send_acknowledged
from connectors.kafka.settings import Brokers, TopicSettings
from connectors.kafka.snapshots import KafkaSnapshotStore
from connectors.kafka.topics import ensure_diagnoses_topic, ensure_snapshots_topic, ensure_telemetry_topic
from pipeline.model.diagnosis import Diagnosis
from pipeline.model.wire import Tick, encode_diagnosis, encode_telemetry

logger = logging.getLogger(__name__)


class KafkaTopics:
    def __init__(self, producer: AIOKafkaProducer, consumer: AIOKafkaConsumer, names: TopicSettings) -> None:
        self._producer = producer
        self._consumer = consumer
        self._names = names

    async def telemetry_offsets(self, partition: int) -> range:
        return await held_offsets(self._consumer, TopicPartition(self._names.telemetry, partition))

    async def read_telemetry(self, partition: int, offsets: range) -> AsyncGenerator[tuple[int, bytes | None]]:
        source = TopicPartition(self._names.telemetry, partition)
        async with aclosing(read_range(self._consumer, source, offsets)) as records:
            async for record in records:
                yield record.offset, record.value

    async def publish_tick(self, partitions: set[int], tick: Tick) -> None:
        ticks = (Outgoing(encode_telemetry(tick), partition=partition) for partition in partitions)
        await send_acknowledged(self._producer, self._names.telemetry, ticks)

    async def publish_diagnoses(self, diagnoses: list[Diagnosis]) -> None:
        records = []
        for diagnosis in diagnoses:
            value = encode_diagnosis(diagnosis)
            if len(value) > MAX_VALUE_BYTES:
                logger.error("dropped diagnosis %s: %d bytes do not fit in a record", diagnosis.id, len(value))
            else:
                records.append(Outgoing(value, diagnosis.cluster or ""))
        await send_acknowledged(self._producer, self._names.diagnoses, records)


@asynccontextmanager
async def open_worker_topics(
    brokers: Brokers, names: TopicSettings
) -> AsyncIterator[tuple[KafkaTopics, KafkaSnapshotStore]]:
    """The two share one consumer, so only one of them may read at a time."""
    partitions = await ensure_telemetry_topic(brokers, names)
    await ensure_snapshots_topic(brokers, names, partitions)
    await ensure_diagnoses_topic(brokers, names)
    # A fetch left waiting at the end of one range holds up the first request for the next.
    async with open_producer(brokers) as producer, open_consumer(brokers, fetch_wait_ms=20) as consumer:
        with named_failures(brokers):
            yield KafkaTopics(producer, consumer, names), KafkaSnapshotStore(producer, consumer, names.snapshots)
