"""The feed for diagnoses that come from the topic, for one sink or page.

Entering raises KafkaUnavailableError or UsageError. After that, the feed waits out a broker's absence.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, suppress
from typing import Self

from aiokafka import ConsumerRecord, TopicPartition

from connectors.kafka.connection import named_failures, open_consumer
from connectors.kafka.keys import hub_keyring
from connectors.kafka.latest_revisions import LatestRevisions
from connectors.kafka.ranges import show_lag
from connectors.kafka.retriable import retried
from connectors.kafka.settings import Brokers, TopicSettings
from connectors.kafka.sink_group import Offsets, SinkGroup
from connectors.kafka.topics import ensure_topic
from connectors.kafka.watchdog_copies import WatchdogCopies, headers_of
from pipeline import metrics
from pipeline.model.diagnosis import Diagnosis
from pipeline.model.times import HOUR
from pipeline.model.wire import WireError, decode_diagnosis
from pipeline.stream.ports import Stored
from pipeline.stream.refused import report_refused
from pipeline.stream.signing import RefusedRecord

_BATCH_RECORDS = 500
_POSITION_SECONDS = 1.0

logger = logging.getLogger(__name__)


class KafkaFeed:
    """Reads every partition from its oldest record."""

    def __init__(self, brokers: Brokers, topics: TopicSettings, reader: str) -> None:
        self._brokers = brokers
        self._topics = topics
        self._reader = reader
        self._keyring = hub_keyring(brokers)
        self._position: Offsets = {}
        # The end offsets that are still to be reached. The consumer's own are only as new as its last fetch.
        self._ends: Offsets = {}
        # A worker can replay only what the telemetry topic still has, so an id unseen for longer cannot return.
        self._revisions = LatestRevisions(topics.telemetry_retention_hours * HOUR)
        self._watchdog_copies = WatchdogCopies()
        self._opened = AsyncExitStack()

    async def __aenter__(self) -> Self:
        count = await ensure_topic(self._brokers, self._topics, "diagnoses")
        # This consumer has no group, since aiokafka can fail when a consumer with a group is given new partitions.
        self._consumer = await self._opened.enter_async_context(open_consumer(self._brokers, follows_partitions=True))
        self._assign({TopicPartition(self._topics.diagnoses, index) for index in range(count)})
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._opened.aclose()

    async def read(self, wait_seconds: float = 1.0) -> list[Diagnosis]:
        """The next revisions, in order; none if the wait runs out. Repeats and stale revisions are left out."""
        self._follow_partitions()
        batches = await self._fetch(wait_seconds)
        self._position |= {partition: records[-1].offset + 1 for partition, records in batches.items()}
        show_lag(self._consumer, batches)
        return [new for records in batches.values() for record in records for new in self._new_revisions(record)]

    async def is_caught_up(self) -> bool:
        try:
            # A position is unknown while the broker is asked for it, and the broker may be away.
            async with asyncio.timeout(_POSITION_SECONDS):
                for partition in self._consumer.assignment():
                    end = self._consumer.highwater(partition)
                    if end is None or await self._consumer.position(partition) < max(end, self._ends.get(partition, 0)):
                        return False
                    self._ends.pop(partition, None)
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

    async def _fetch(self, wait_seconds: float) -> dict[TopicPartition, list[ConsumerRecord]]:
        # Records that are already fetched come with no wait, and a long backlog must not hold up the heartbeats.
        await asyncio.sleep(0)
        with named_failures(self._brokers):
            return dict(await self._consumer.getmany(timeout_ms=wait_seconds * 1000, max_records=_BATCH_RECORDS))

    def _follow_partitions(self) -> None:
        topic = self._topics.diagnoses
        partitions = {TopicPartition(topic, index) for index in self._consumer.partitions_for_topic(topic) or ()}
        if not partitions or partitions == self._consumer.assignment():
            return
        logger.info("%s now has %d partitions", topic, len(partitions))
        self._assign(partitions)

    def _assign(self, partitions: set[TopicPartition]) -> None:
        # A partition can be missing only if the topic was deleted and made again.
        self._position = {each: offset for each, offset in self._position.items() if each in partitions}
        self._consumer.assign(partitions)
        for partition in partitions:
            self._consumer.seek(partition, self._position.get(partition, 0))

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


class SinkFeed(KafkaFeed):
    """A feed whose position is saved in the sink's group. Call `read_delivered` before `read`."""

    def __init__(self, brokers: Brokers, topics: TopicSettings, group: SinkGroup) -> None:
        super().__init__(brokers, topics, group.name)
        self._group = group

    def position(self) -> Offsets:
        return dict(self._position)

    def save(self, position: Offsets) -> None:
        self._group.save(position)

    async def delivered_position(self) -> Offsets | None:
        """The saved position; None if this feed has read something that is not known to be delivered."""
        self._follow_partitions()
        with named_failures(self._brokers):
            saved = await self._group.saved_position()
            if not saved.keys() <= self._consumer.assignment():
                # Another `notify` has learnt of a new partition first.
                await self._consumer._client.force_metadata_update()
            self._ends = await retried(self._end_offsets, f"the end offsets for {self._reader}")
        # A position beyond the end was in an earlier topic of this name.
        saved = {each: offset for each, offset in saved.items() if offset <= self._ends.get(each, 0)}
        for partition, end in self._ends.items():
            if self._position.get(partition, 0) > end:
                self._seek(partition, 0)
        return saved if all(offset <= saved.get(each, 0) for each, offset in self._position.items()) else None

    async def read_delivered(self, position: Offsets, take: Callable[[Diagnosis], None]) -> bool:
        """Gives `take` each end before the position, and the last revision of what is open there.

        False if the records stopped coming. The position may then be out of reach, in a topic that was deleted.
        """
        still_open: dict[str, Diagnosis] = {}
        try:
            while behind := {each for each, end in position.items() if self._position.get(each, 0) < end}:
                self._consumer.pause(*self._consumer.assignment() - behind)
                batches = await self._fetch(_POSITION_SECONDS)
                for partition, records in batches.items():
                    for diagnosis in self._revisions_before(position[partition], partition, records):
                        still_open[diagnosis.id] = diagnosis
                        if diagnosis.state != "firing":
                            take(still_open.pop(diagnosis.id))
                if not batches:
                    await self._skip_holes(position)
                    return False
        finally:
            self._consumer.resume(*self._consumer.assignment())
            for diagnosis in still_open.values():
                take(diagnosis)
        return True

    def _revisions_before(self, end: int, partition: TopicPartition, records: list[ConsumerRecord]) -> list[Diagnosis]:
        self._position[partition] = records[-1].offset + 1
        if records[-1].offset >= end:
            self._seek(partition, end)
        return [new for record in records if record.offset < end for new in self._new_revisions(record)]

    async def _skip_holes(self, position: Offsets) -> None:
        """Offsets have holes, as where records have expired, so only the consumer knows that it has passed one."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_POSITION_SECONDS):
                for partition, end in position.items():
                    if self._position.get(partition, 0) < end <= await self._consumer.position(partition):
                        self._seek(partition, end)

    async def _end_offsets(self) -> Offsets:
        self._follow_partitions()
        return dict(await self._consumer.end_offsets(list(self._consumer.assignment())))

    def _seek(self, partition: TopicPartition, offset: int) -> None:
        self._position[partition] = offset
        self._consumer.seek(partition, offset)
