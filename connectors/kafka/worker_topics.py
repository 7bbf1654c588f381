"""The worker's own reads and writes."""

import asyncio
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from contextlib import aclosing, asynccontextmanager

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from connectors.kafka.connection import named_failures, open_consumer, open_producer
from connectors.kafka.ranges import held_offsets, read_range
from connectors.kafka.sending import MAX_VALUE_BYTES, Outgoing, send_acknowledged
from connectors.kafka.settings import Brokers, TopicSettings
from connectors.kafka.snapshots import KafkaSnapshotStore
from connectors.kafka.topics import (
    ensure_diagnoses_topic,
    ensure_fleet_topic,
    ensure_snapshots_topic,
    ensure_telemetry_topic,
    partition_of,
)
from pipeline.model.diagnosis import Diagnosis
from pipeline.model.records import Expected, Record
from pipeline.model.wire import FleetItem, Tick, encode_diagnosis, encode_fleet, encode_telemetry
from pipeline.stream.ports import Source, Stored

logger = logging.getLogger(__name__)


class KafkaTopics:
    """It shares one consumer with its snapshot stores, so only one of them may read at a time."""

    def __init__(
        self, producer: AIOKafkaProducer, consumer: AIOKafkaConsumer, names: TopicSettings, partitions: int
    ) -> None:
        self.cluster_snapshots = KafkaSnapshotStore(producer, consumer, names.snapshots)
        self.fleet_snapshots = KafkaSnapshotStore(producer, consumer, names.snapshots, prefix="fleet-")
        self._producer = producer
        self._consumer = consumer
        self._names = names
        self._partitions = partitions

    async def offsets(self, source: Source) -> range:
        return await held_offsets(self._consumer, TopicPartition(*source))

    async def read(self, source: Source, offsets: range) -> AsyncGenerator[Stored]:
        async with aclosing(read_range(self._consumer, TopicPartition(*source), offsets)) as records:
            async for record in records:
                yield Stored(record.offset, record.timestamp / 1000, record.value)

    async def publish_tick(self, sources: Iterable[Source], tick: Tick) -> None:
        value = encode_telemetry(tick)
        await asyncio.gather(*(self._send(topic, [Outgoing(value, partition=index)]) for topic, index in sources))

    async def publish_expected(self, sources: Iterable[Source], clusters: Iterable[str]) -> None:
        owned = {source.partition for source in sources if source.topic == self._names.telemetry}
        records = [
            Outgoing(encode_telemetry(Record(cluster=cluster, parts=[Expected()])), cluster)
            for cluster in clusters
            if partition_of(cluster, self._partitions) in owned
        ]
        await self._send(self._names.telemetry, records)

    async def publish(self, diagnoses: list[Diagnosis], for_fleet: list[FleetItem]) -> None:
        await asyncio.gather(
            self._send(self._names.fleet, [Outgoing(encode_fleet(item), item.cluster) for item in for_fleet]),
            self._send(self._names.diagnoses, [Outgoing(encode_diagnosis(d), d.cluster or "") for d in diagnoses]),
        )

    async def _send(self, topic: str, records: list[Outgoing]) -> None:
        for record in records:
            if len(record.value) > MAX_VALUE_BYTES:
                logger.error("dropped %d bytes, too large for %s: %r", len(record.value), topic, record.value[:200])
        await send_acknowledged(self._producer, topic, (each for each in records if len(each.value) <= MAX_VALUE_BYTES))


@asynccontextmanager
async def open_worker_topics(brokers: Brokers, names: TopicSettings) -> AsyncIterator[KafkaTopics]:
    partitions = await ensure_telemetry_topic(brokers, names)
    await ensure_snapshots_topic(brokers, names, partitions)
    await ensure_diagnoses_topic(brokers, names)
    await ensure_fleet_topic(brokers, names)
    # A fetch left waiting at the end of one range holds up the first request for the next.
    async with open_producer(brokers) as producer, open_consumer(brokers, fetch_wait_ms=20) as consumer:
        with named_failures(brokers):
            yield KafkaTopics(producer, consumer, names, partitions)
