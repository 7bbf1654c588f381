"""The worker's own reads and writes."""

import asyncio
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.errors import KafkaError

from connectors.errors import UsageError
from connectors.kafka.connection import open_consumer, open_producer
from connectors.kafka.keys import hub_keyring
from connectors.kafka.progress import GroupProgress
from connectors.kafka.ranges import awaited_offsets, read_range
from connectors.kafka.sending import MAX_VALUE_BYTES, Outgoing, partition_count, send_acknowledged
from connectors.kafka.settings import Brokers, TopicSettings, WorkerSettings
from connectors.kafka.snapshots import KafkaSnapshotStore
from connectors.kafka.topics import REPARTITION_ADVICE, check_fleet_partitions, ensure_topic, partition_of
from connectors.kafka.watchdog_copies import WatchdogHeaders, copies_of
from pipeline import metrics
from pipeline.model.bare_diagnosis import bare
from pipeline.model.diagnosis import Diagnosis
from pipeline.model.records import Expected, Record
from pipeline.model.wire import FleetItem, Tick, encode_diagnosis, encode_fleet, encode_telemetry
from pipeline.stream.ports import OtherLayoutError, Source, Stored, worker_group
from pipeline.stream.signing import Keyring

_LAST_CHECK_SECONDS = 3.0

logger = logging.getLogger(__name__)


@dataclass
class KafkaTopics:
    """This object and its snapshot stores share one consumer, so only one of them may read at a time."""

    _producer: AIOKafkaProducer
    _consumer: AIOKafkaConsumer
    progress: GroupProgress
    _names: TopicSettings
    partitions: int
    _repeat_seconds: float
    keyring: Keyring

    def __post_init__(self) -> None:
        store = partial(KafkaSnapshotStore, self._producer, self._consumer, self._names.snapshots, self.keyring)
        self.cluster_snapshots, self.fleet_snapshots = store(), store(prefix="fleet-")
        self.repartition_plans = store(prefix="repartition-")

    async def check_partitions(self) -> None:
        names = self._names
        check_fleet_partitions(names, await partition_count(self._producer, names.fleet))
        found = await partition_count(self._producer, names.telemetry)
        if found > self.partitions:
            raise UsageError(
                f"topic {names.telemetry} grew from {self.partitions} to {found} partitions: {REPARTITION_ADVICE}"
            )

    async def offsets(self, source: Source) -> range:
        return await awaited_offsets(self._consumer, TopicPartition(*source))

    async def read(self, source: Source, offsets: range) -> AsyncGenerator[Stored]:
        async with aclosing(read_range(self._consumer, TopicPartition(*source), offsets)) as records:
            async for record in records:
                yield Stored.of(record)

    async def publish_tick(self, sources: Iterable[Source], tick: Tick) -> None:
        value = encode_telemetry(tick)
        await asyncio.gather(*(self._send(topic, [Outgoing(value, partition=index)]) for topic, index in sources))

    async def publish_expected(self, sources: Iterable[Source], clusters: Iterable[str]) -> None:
        owned = {source.partition for source in sources if source.topic == self._names.telemetry}
        own = [cluster for cluster in clusters if partition_of(cluster, self.partitions) in owned]
        records = [Outgoing(encode_telemetry(Record(cluster=cluster, parts=[Expected()])), cluster) for cluster in own]
        await self._send(self._names.telemetry, records)

    async def publish(self, diagnoses: list[Diagnosis], for_fleet: list[FleetItem]) -> None:
        records = []
        for diagnosis in diagnoses:
            value = _encoded_to_fit(diagnosis)
            if diagnosis.is_watchdog:
                copies = await partition_count(self._producer, self._names.diagnoses)
                records += copies_of(value, WatchdogHeaders(copies, self._repeat_seconds))
            else:
                records.append(Outgoing(value, diagnosis.cluster or ""))
        items = [Outgoing(encoded, item.cluster, 0) for item in for_fleet if (encoded := _encoded_for_fleet(item))]
        await asyncio.gather(self._send(self._names.fleet, items), self._send(self._names.diagnoses, records))

    async def _send(self, topic: str, records: list[Outgoing]) -> None:
        fitting = []
        for record in records:
            if len(record.value) + len((record.key or "").encode()) <= MAX_VALUE_BYTES:
                fitting.append(record)
            else:
                metrics.SET_ASIDE.labels("record").inc()
                logger.error("dropped %d bytes, too large for %s: %r", len(record.value), topic, record.value[:200])
        await send_acknowledged(self._producer, topic, fitting)


def _encoded_for_fleet(item: FleetItem) -> bytes | None:
    try:
        return encode_fleet(item)
    except TypeError as error:
        metrics.SET_ASIDE.labels("record").inc()
        logger.error("the fleet stage will not hear of a change in %.200s: %s", item.cluster, error)
        return None


def _encoded_to_fit(diagnosis: Diagnosis) -> bytes:
    try:
        if len(value := encode_diagnosis(diagnosis)) <= MAX_VALUE_BYTES:
            return value
        why = f"it has {len(value)} bytes"
    except TypeError as error:
        why = str(error)
    metrics.SET_ASIDE.labels("diagnosis").inc()
    logger.error("left out the details of the diagnosis %s: %s", diagnosis.id, why)
    return encode_diagnosis(bare(diagnosis))


@asynccontextmanager
async def open_worker_topics(
    brokers: Brokers, names: TopicSettings, worker: WorkerSettings
) -> AsyncIterator[KafkaTopics]:
    hub_keyring(brokers)
    partitions = await ensure_topic(brokers, names, "telemetry")
    if (found := await ensure_topic(brokers, names, "snapshots", partitions)) != partitions:
        raise UsageError(
            f"topic {names.snapshots} has {found} partitions, but {names.telemetry} has {partitions}: "
            f"{REPARTITION_ADVICE}"
        )
    await ensure_topic(brokers, names, "diagnoses")
    await ensure_topic(brokers, names, "fleet")
    async with open_topics(brokers, names, worker, partitions) as topics:
        yield topics


@asynccontextmanager
async def open_topics(
    brokers: Brokers, names: TopicSettings, worker: WorkerSettings, partitions: int
) -> AsyncIterator[KafkaTopics]:
    """Opens the clients. No topic is created or checked."""
    keyring = hub_keyring(brokers)
    async with (
        open_producer(brokers) as producer,
        # A fetch left waiting at the end of one range delays the first request for the next.
        open_consumer(brokers, fetch_wait_ms=20) as consumer,
        open_consumer(brokers, worker_group(names.telemetry)) as onlooker,
    ):
        progress = GroupProgress(onlooker, names.telemetry, partitions)
        repeat_seconds = worker.repeat_seconds + worker.tick_seconds
        topics = KafkaTopics(producer, consumer, progress, names, partitions, repeat_seconds, keyring)
        try:
            yield topics
        except OtherLayoutError as error:
            raise UsageError(f"{error}: {REPARTITION_ADVICE}") from error
        except Exception:
            # Faust reports new partitions as a failed assertion. This check turns that into advice.
            with suppress(TimeoutError, KafkaError):
                async with asyncio.timeout(_LAST_CHECK_SECONDS):
                    await producer.client.force_metadata_update()
                    await topics.check_partitions()
            raise
