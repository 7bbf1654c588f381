"""Reads the shippers' topics, and commits an offset only once our own topics have everything before it."""

import asyncio
import heapq
import logging
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import CommitFailedError, IllegalStateError
from msgspec import structs

from connectors.errors import KafkaUnavailableError, UsageError
from connectors.kafka.connection import named_failures, open_consumer, open_producer
from connectors.kafka.dead_letters import DeadLetters
from connectors.kafka.keys import keyring_of
from connectors.kafka.ranges import show_lag
from connectors.kafka.settings import Brokers, TopicSettings
from connectors.kafka.snapshots import KafkaSnapshotStore
from connectors.kafka.telemetry import TelemetryWriter
from connectors.kafka.topics import ensure_topic, existing_partitions
from connectors.retrying import attempts
from connectors.sources.relay.roster import Roster
from connectors.sources.relay.translation import Message, Timed, Translator
from connectors.sources.settings import ShipperSettings
from pipeline import metrics
from pipeline.health import Health
from pipeline.model.records import Part, Record

_ROUND_RECORDS = 2_000
_ROUND_SECONDS = 60.0
_LONGEST_RETRY_SECONDS = 5.0
_JOB = "relaying"

logger = logging.getLogger(__name__)


@dataclass
class Relay:
    _brokers: Brokers
    _topics: TopicSettings
    _shippers: ShipperSettings
    # Its labels and trusted namespaces go with every record.
    _about: Record
    _new_translator: Callable[[], Translator]
    _health: Health
    _has_started: bool = False

    async def run(self) -> None:
        """Runs until it is cancelled. Only a failure at the start is raised."""
        shippers = self._shippers
        self._foreign = Brokers(shippers.kafka, shippers.kafka_security) if shippers.kafka else self._brokers
        own = {self._topics.telemetry, self._topics.dead_letters, self._topics.snapshots}
        if self._foreign is self._brokers and (looped := own.intersection(self._shippers.topics)):
            raise UsageError(f"cannot relay {min(looped)}: the relay itself writes to it")
        async for attempt in attempts(on=self._can_start_again, longest=_LONGEST_RETRY_SECONDS):
            with attempt:
                try:
                    await self._relay()
                finally:
                    self._health.ready = False
                    self._health.progressed(_JOB)

    def _can_start_again(self, error: BaseException) -> bool:
        if can := self._has_started and isinstance(error, KafkaUnavailableError | TimeoutError):
            logger.warning("%s; starting again from the committed offsets", str(error) or "Kafka does not answer")
        return can

    async def _relay(self) -> None:
        brokers, topics, shippers = self._brokers, self._topics, self._shippers
        for topic in shippers.topics:
            await existing_partitions(self._foreign, topic)
        await ensure_topic(brokers, topics, "snapshots", await ensure_topic(brokers, topics, "telemetry"))
        await ensure_topic(brokers, topics, "dead_letters")
        async with open_producer(brokers) as producer, open_consumer(brokers, fetch_wait_ms=20) as reader:
            keyring = keyring_of(brokers.signing)
            store = KafkaSnapshotStore(producer, reader, topics.snapshots, keyring, f"relay/{shippers.group}/")
            self._roster = Roster(store, shippers.delay_seconds, shippers.silence_seconds)
            await self._roster.load(time.time())
            self._writer = TelemetryWriter(producer, brokers, topics.telemetry)
            self._dead_letters = DeadLetters(producer, topics.dead_letters)
            await self._follow()

    async def _follow(self) -> None:
        self._translators: dict[TopicPartition, Translator] = {}
        self._read_until: dict[TopicPartition, float] = {}
        self._committed: dict[TopicPartition, int] = {}
        self._assigned: set[TopicPartition] = set()
        group, names = self._shippers.group, self._shippers.topics
        # The request for the end offsets waits behind a fetch on the same connection.
        async with open_consumer(self._foreign, group, fetch_wait_ms=100, follows_partitions=True) as consumer:
            consumer.subscribe(names)
            self._has_started = self._health.ready = True
            logger.info("relaying %s to %s", ", ".join(names), self._topics.telemetry)
            while True:
                async with asyncio.timeout(_ROUND_SECONDS):
                    await self._round(consumer)
                self._health.progressed(_JOB)

    async def _round(self, consumer: AIOKafkaConsumer) -> None:
        batches = await consumer.getmany(timeout_ms=1000, max_records=_ROUND_RECORDS)
        show_lag(consumer, batches)
        parts = {partition: self._translate(partition, records) for partition, records in batches.items()}
        read_until = await self._note_progress(consumer)
        for partition, translator in self._translators.items():
            parts.setdefault(partition, []).extend(translator.overdue(self._read_until.get(partition, 0.0)))
        with named_failures(self._brokers):
            await self._send(list(parts.values()), read_until)
        await self._commit(consumer)
        # The successor of a killed relay gets no partitions until the old one's session has timed out.
        if (assigned := set(consumer.assignment())) != self._assigned:
            self._assigned = assigned
            logger.info("owns partitions [%s]", " ".join(f"{topic}/{index}" for topic, index in sorted(assigned)))

    def _translate(self, partition: TopicPartition, records: list[ConsumerRecord]) -> list[Timed]:
        translator = self._translators.get(partition)
        # After a rebalance, reading starts again from the committed offset.
        if translator is None or records[0].offset < translator.next_offset:
            translator = self._translators[partition] = self._new_translator()
        parts, now = [], time.time()
        for record in records:
            sent = record.timestamp / 1000 if record.timestamp and record.timestamp > 0 else now
            message = Message(record.topic, record.partition, record.offset, sent, record.value or b"")
            try:
                found, problem = translator.translate(message)
            except MemoryError:
                raise
            except Exception as error:
                # A record that ends the relay would be read again after each restart, and block all behind it.
                found, problem = [], f"decoding it failed with {type(error).__name__}"
            parts += found
            if problem:
                self._dead_letters.add(record, problem)
        self._read_until[partition] = max(self._read_until.get(partition, 0.0), min(sent, now))
        metrics.RELAYED_RECORDS.labels(partition.topic).inc(len(records))
        return parts

    async def _note_progress(self, consumer: AIOKafkaConsumer) -> float:
        """The time up to which every partition has been read; 0 if that is not known."""
        assigned, now = consumer.assignment(), time.time()
        for partition, end in (await consumer.end_offsets(list(assigned))).items():
            if partition in consumer.assignment() and await consumer.position(partition) >= end:
                self._read_until[partition] = now
        return min((self._read_until.get(partition, 0.0) for partition in assigned), default=0.0)

    async def _send(self, parts: list[list[Timed]], read_until: float) -> None:
        by_cluster: defaultdict[str, list[Part]] = defaultdict(list)
        # A merge, unlike a sort, keeps each partition's own order, which the numbering of entries relies on.
        for timed in heapq.merge(*parts, key=lambda timed: timed.time):
            by_cluster[timed.cluster].append(timed.part)
        heard: dict[str, float] = {}
        for translator in self._translators.values():
            heard |= {cluster: max(newest, heard.get(cluster, 0.0)) for cluster, newest in translator.heard.items()}
            translator.heard.clear()
        await self._roster.note(heard, now := time.time())
        if read_until:
            for cluster, heartbeat in self._roster.heartbeats(read_until, now, set(by_cluster)).items():
                by_cluster[cluster].append(heartbeat)
        about = structs.replace(self._about, collector=self._shippers.group)
        await self._writer.send(*(structs.replace(about, cluster=name, parts=own) for name, own in by_cluster.items()))
        await self._dead_letters.flush()

    async def _commit(self, consumer: AIOKafkaConsumer) -> None:
        assigned = consumer.assignment()
        self._translators = {partition: each for partition, each in self._translators.items() if partition in assigned}
        offsets = {partition: translator.safe_offset for partition, translator in self._translators.items()}
        if offsets and offsets != self._committed:
            try:
                await consumer.commit(offsets)
                self._committed = offsets
            except (CommitFailedError, IllegalStateError):
                logger.info("the group has rebalanced, so a few records will be relayed again")
