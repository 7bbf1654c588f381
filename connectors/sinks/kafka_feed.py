"""The feed for diagnoses that come from the topic, for one sink or page.

Entering raises KafkaUnavailableError or UsageError. After that, the feed waits out a broker's absence.
"""

import asyncio
import hashlib
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from typing import Self

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError

from connectors.errors import KafkaUnavailableError
from connectors.kafka.connection import named_failures, open_consumer
from connectors.kafka.keys import hub_keyring
from connectors.kafka.latest_revisions import LatestRevisions
from connectors.kafka.ranges import read_until, show_lag
from connectors.kafka.settings import Brokers, TopicSettings
from connectors.kafka.topics import ensure_topic
from connectors.kafka.watchdog_copies import WatchdogCopies, headers_of
from connectors.retrying import attempts
from pipeline import metrics
from pipeline.model.diagnosis import Diagnosis
from pipeline.model.times import HOUR
from pipeline.model.wire import WireError, decode_diagnosis
from pipeline.stream.ports import Stored
from pipeline.stream.refused import report_refused
from pipeline.stream.signing import RefusedRecord

_BATCH_RECORDS = 500
_POSITION_SECONDS = 1.0
_COMMIT_RETRY_SECONDS = 10.0
_LAST_COMMIT_SECONDS = 3.0

Offsets = dict[TopicPartition, int]

logger = logging.getLogger(__name__)


class KafkaFeed:
    """Reads every partition, from the position that the sink has saved, or else from the oldest record."""

    def __init__(self, brokers: Brokers, topics: TopicSettings, sink_name: str) -> None:
        # The highest revision of each diagnosis, open or resolved, that came before the position committed at start.
        self.delivered: list[Diagnosis] = []
        self._brokers = brokers
        self._topics = topics
        self._keyring = hub_keyring(brokers)
        kind = sink_name.split()[0].split("/")[0].lower()
        self._group = f"{topics.diagnoses}.{kind}-{hashlib.sha256(sink_name.encode()).hexdigest()[:12]}"
        self._uncommitted: Offsets = {}
        # The offset at which reading began, in each partition.
        self._starts: Offsets = {}
        # A worker can replay only what the telemetry topic still has, so an id unseen for longer cannot return.
        self._revisions = LatestRevisions(topics.telemetry_retention_hours * HOUR)
        self._watchdog_copies = WatchdogCopies()
        self._saved: Offsets = {}
        self._to_save: Offsets = {}
        self._saving: asyncio.Task[None] | None = None
        self._committer: AIOKafkaConsumer | None = None
        self._close_committer = AsyncExitStack()

    async def __aenter__(self) -> Self:
        count = await ensure_topic(self._brokers, self._topics, "diagnoses")
        async with AsyncExitStack() as stack:
            # This consumer has no group, since aiokafka can fail when a consumer with a group is given new partitions.
            self._consumer = await stack.enter_async_context(open_consumer(self._brokers, follows_partitions=True))
            await self._read_delivered([TopicPartition(self._topics.diagnoses, index) for index in range(count)])
            self._close = stack.pop_all().aclose
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._saving:
            await asyncio.wait([self._saving], timeout=_LAST_COMMIT_SECONDS)
            self._saving.cancel()
        await self._close_committer.aclose()
        await self._close()

    async def read(self, wait_seconds: float = 1.0) -> list[Diagnosis]:
        """The next revisions, in order; none if the wait runs out. Repeats and stale revisions are left out."""
        self._follow_partitions()
        with named_failures(self._brokers):
            batches = await self._consumer.getmany(timeout_ms=wait_seconds * 1000, max_records=_BATCH_RECORDS)
        self._uncommitted |= {partition: records[-1].offset + 1 for partition, records in batches.items()}
        show_lag(self._consumer, batches)
        return [new for records in batches.values() for record in records for new in self._new_revisions(record)]

    async def is_caught_up(self) -> bool:
        try:
            # A position is unknown while the broker is asked for it, and the broker may be away.
            async with asyncio.timeout(_POSITION_SECONDS):
                for partition in self._consumer.assignment():
                    end = self._consumer.highwater(partition)
                    if end is None or await self._consumer.position(partition) < end:
                        return False
        except TimeoutError:
            return False
        return True

    async def up_to_the_end(self) -> AsyncIterator[Diagnosis]:
        """Raises KafkaUnavailableError if the broker goes away before that."""
        while not await self.is_caught_up():
            revisions = await self.read()
            for diagnosis in revisions:
                yield diagnosis
            if not revisions:
                with named_failures(self._brokers):
                    await self._consumer.end_offsets(list(self._consumer.assignment()))

    def position(self) -> Offsets:
        return dict(self._uncommitted)

    def save(self, position: Offsets) -> None:
        """In the background, so that alerts are still sent while the broker is away."""
        self._to_save = position
        if not self._saving or self._saving.done():
            self._saving = asyncio.create_task(self._commit_until_saved())

    def _follow_partitions(self) -> None:
        topic = self._topics.diagnoses
        partitions = {TopicPartition(topic, index) for index in self._consumer.partitions_for_topic(topic) or ()}
        if not partitions or partitions == self._consumer.assignment():
            return
        logger.info("%s now has %d partitions", topic, len(partitions))
        # A partition can be missing only if the topic was deleted and made again.
        self._uncommitted = {each: offset for each, offset in self._uncommitted.items() if each in partitions}
        self._consumer.assign(partitions)
        for partition in partitions:
            self._consumer.seek(partition, self._uncommitted.get(partition, self._starts.get(partition, 0)))

    async def _read_delivered(self, partitions: list[TopicPartition]) -> None:
        async with open_consumer(self._brokers, self._group) as in_group:
            positions = {partition: await in_group.committed(partition) or 0 for partition in partitions}
        self._consumer.assign(partitions)
        ends = await self._consumer.end_offsets(partitions)
        latest: dict[str, Diagnosis] = {}
        for partition, committed in positions.items():
            # A position beyond the end was in an earlier topic of this name.
            start = self._starts[partition] = committed if committed <= ends[partition] else 0
            if start:
                await self._consumer.seek_to_beginning(partition)
                async for record in read_until(self._consumer, partition, start):
                    latest |= {diagnosis.id: diagnosis for diagnosis in self._new_revisions(record)}
            self._consumer.seek(partition, start)
        self.delivered = list(latest.values())

    def _new_revisions(self, record: ConsumerRecord) -> list[Diagnosis]:
        try:
            stored = self._keyring.open(Stored.of(record), decode_diagnosis)
        except WireError as error:
            metrics.UNREADABLE_RECORDS.labels(record.topic).inc()
            logger.warning("skipped record %d:%d of %s: %s", record.partition, record.offset, record.topic, error)
            return []
        if isinstance(stored, RefusedRecord):
            report_refused(record.topic, stored)
            return []
        headers = headers_of(record) if stored.is_watchdog else None
        if headers and not self._watchdog_copies.completes(stored.revision, record.partition, headers.copies):
            return []
        time = record.timestamp / 1000
        if not (diagnosis := self._revisions.take(stored, time)):
            return []
        return [diagnosis, *self._revisions.lapse(time, headers.repeat_seconds)] if headers else [diagnosis]

    async def _commit_until_saved(self) -> None:
        while self._to_save != self._saved:
            async for attempt in attempts((KafkaError, KafkaUnavailableError), first=_COMMIT_RETRY_SECONDS):
                with attempt:
                    await self._commit(self._to_save)

    async def _commit(self, position: Offsets) -> None:
        try:
            await (await self._committer_of(set(position))).commit(position)
        except (KafkaError, KafkaUnavailableError) as error:
            logger.warning("could not save the position of %s: %r", self._group, error)
            self._committer = None
            raise
        self._saved = position

    async def _committer_of(self, partitions: set[TopicPartition]) -> AIOKafkaConsumer:
        """A consumer commits only the partitions that it was given, so another is opened when there are more."""
        if self._committer is None or not partitions <= self._committer.assignment():
            self._committer = None
            await self._close_committer.aclose()
            committer = await self._close_committer.enter_async_context(open_consumer(self._brokers, self._group))
            committer.assign(partitions | self._consumer.assignment())
            committer.pause(*committer.assignment())
            self._committer = committer
        return self._committer
