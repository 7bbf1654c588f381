"""Writes a collector's records to the telemetry topic."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaProducer
from msgspec.structs import replace

from connectors.errors import KafkaUnavailableError
from connectors.kafka.connection import named_failures, open_producer
from connectors.kafka.sending import MAX_VALUE_BYTES, Outgoing, send_acknowledged
from connectors.kafka.settings import Brokers, TopicSettings
from connectors.kafka.topics import ensure_topic
from pipeline import metrics
from pipeline.model.records import LogText, Record
from pipeline.model.secrets import masked
from pipeline.model.wire import encode_telemetry
from pipeline.parse.brevity import brief

logger = logging.getLogger(__name__)


class TelemetryWriter:
    def __init__(self, producer: AIOKafkaProducer, brokers: Brokers, topic: str) -> None:
        self._producer = producer
        self._brokers = brokers
        self._topic = topic

    async def send(self, *records: Record, patience_seconds: float | None = None) -> None:
        """Returns once Kafka has them. After KafkaUnavailableError, open a new writer and send them again."""
        # Every source's records leave through here, so this is where secrets are taken out.
        safe = [replace(record, parts=[brief(masked(part)) for part in record.parts]) for record in records]
        outgoing = [Outgoing(value, record.cluster) for record in safe for value in _encode_to_fit(record)]
        try:
            with named_failures(self._brokers):
                async with asyncio.timeout(patience_seconds):
                    await send_acknowledged(self._producer, self._topic, outgoing)
        except TimeoutError as error:
            raise KafkaUnavailableError(
                f"Kafka at {self._brokers} acknowledged nothing for {patience_seconds:g} s"
            ) from error
        metrics.SENT_RECORDS.inc(len(outgoing))
        metrics.SENT_LINES.inc(sum(map(metrics.lines_in, records)))


@asynccontextmanager
async def open_telemetry_writer(brokers: Brokers, topics: TopicSettings) -> AsyncIterator[TelemetryWriter]:
    await ensure_topic(brokers, topics, "telemetry")
    async with open_producer(brokers) as producer:
        yield TelemetryWriter(producer, brokers, topics.telemetry)


def _encode_to_fit(record: Record) -> Iterator[bytes]:
    """Halves a record that is too large, so that one huge part does not take its neighbours with it."""
    # A busy collector's records are always too large, and the length of their text shows it without encoding them.
    has_too_much_text = sum(len(part.text) for part in record.parts if isinstance(part, LogText)) > MAX_VALUE_BYTES
    value = b"" if has_too_much_text and len(record.parts) > 1 else encode_telemetry(record)
    if 0 < len(value) <= MAX_VALUE_BYTES:
        yield value
    elif middle := len(record.parts) // 2:
        yield from _encode_to_fit(replace(record, parts=record.parts[:middle]))
        yield from _encode_to_fit(replace(record, parts=record.parts[middle:]))
    elif record.parts and isinstance(log := record.parts[0], LogText) and log.text.count("\n") > 1:
        yield from _encode_to_fit(replace(record, parts=[*_halves(log)]))
    else:
        logger.warning(
            "left out %d bytes of cluster %s, too large for a record: %.200s", len(value), record.cluster, record.parts
        )


def _halves(log: LogText) -> tuple[LogText, LogText]:
    count = log.text.count("\n") // 2
    *head, tail = log.text.split("\n", count)
    first = replace(log, text="\n".join([*head, ""]), lines=log.lines and log.lines[:count])
    return first, replace(log, text=tail, position=log.position + count, lines=log.lines and log.lines[count:])
