"""Reads the diagnoses topic for one sink or page. Its subclass KafkaFeed saves the position.

Entering raises KafkaUnavailableError or KafkaSettingError. After that, the reader waits out a broker's absence.
"""

import logging
from collections import OrderedDict
from contextlib import AsyncExitStack
from typing import Self

from aiokafka import ConsumerRecord, TopicPartition

from connectors.kafka.connection import named_failures, open_consumer
from connectors.kafka.ranges import read_until, show_lag
from connectors.kafka.settings import Brokers, TopicSettings
from connectors.kafka.topics import ensure_diagnoses_topic
from pipeline import metrics
from pipeline.model.diagnosis import Diagnosis
from pipeline.model.wire import WireError, decode_diagnosis

_BATCH_RECORDS = 500

logger = logging.getLogger(__name__)


class DiagnosisReader:
    """Reads every partition, from the position committed under `name`, or else from the oldest record."""

    def __init__(self, brokers: Brokers, topics: TopicSettings, name: str) -> None:
        # As of entering: the highest revision of each diagnosis before the committed position, resolved ones too.
        self.delivered: list[Diagnosis] = []
        self._brokers = brokers
        self._topics = topics
        self._group = f"{topics.diagnoses}.{name}"
        self._uncommitted: dict[TopicPartition, int] = {}
        # By id: the highest revision, and the timestamp of the last record. Least recently seen first.
        self._seen: OrderedDict[str, tuple[int, int]] = OrderedDict()

    async def __aenter__(self) -> Self:
        count = await ensure_diagnoses_topic(self._brokers, self._topics)
        async with AsyncExitStack() as stack:
            self._consumer = await stack.enter_async_context(open_consumer(self._brokers, self._group))
            with named_failures(self._brokers):
                await self._read_delivered([TopicPartition(self._topics.diagnoses, index) for index in range(count)])
            self._close = stack.pop_all().aclose
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._close()

    async def read(self, wait_seconds: float = 1.0) -> list[Diagnosis]:
        """The next revisions, in order; none if the wait runs out. Repeats and stale revisions are left out."""
        with named_failures(self._brokers):
            batches = await self._consumer.getmany(timeout_ms=wait_seconds * 1000, max_records=_BATCH_RECORDS)
        self._uncommitted |= {partition: records[-1].offset + 1 for partition, records in batches.items()}
        show_lag(self._consumer, batches)
        return [new for records in batches.values() for record in records if (new := self._new_revision(record))]

    async def _read_delivered(self, partitions: list[TopicPartition]) -> None:
        self._consumer.assign(partitions)
        ends = await self._consumer.end_offsets(partitions)
        latest: dict[str, Diagnosis] = {}
        for partition in partitions:
            committed = min(await self._consumer.committed(partition) or 0, ends[partition])
            if committed:
                await self._consumer.seek_to_beginning(partition)
                async for record in read_until(self._consumer, partition, committed):
                    if diagnosis := self._new_revision(record):
                        latest[diagnosis.id] = diagnosis
            self._consumer.seek(partition, committed)
        self.delivered = list(latest.values())

    def _new_revision(self, record: ConsumerRecord) -> Diagnosis | None:
        try:
            diagnosis = decode_diagnosis(record.value)
        except WireError as error:
            metrics.UNREADABLE_RECORDS.labels(record.topic).inc()
            logger.warning("skipped record %d:%d of %s: %s", record.partition, record.offset, record.topic, error)
            return None
        highest, _ = self._seen.pop(diagnosis.id, (-1, 0))
        self._seen[diagnosis.id] = (max(highest, diagnosis.revision), record.timestamp)
        # A worker can replay only what the telemetry topic still holds, so an id unseen for longer cannot return.
        horizon = record.timestamp - self._topics.telemetry_retention_hours * 3600 * 1000
        while next(iter(self._seen.values()))[1] < horizon:
            self._seen.popitem(last=False)
        return diagnosis if diagnosis.revision > highest else None
