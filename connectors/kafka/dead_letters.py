"""Keeps other shippers' records that could not be decoded: the value as it was, and the reason in the headers."""

import logging

from aiokafka import AIOKafkaProducer, ConsumerRecord

from connectors.kafka.sending import MAX_VALUE_BYTES, Outgoing, send_acknowledged
from pipeline import metrics
from pipeline.model.wire import VERSION

logger = logging.getLogger(__name__)


class DeadLetters:
    def __init__(self, producer: AIOKafkaProducer, topic: str) -> None:
        self._producer = producer
        self._topic = topic
        self._waiting: list[Outgoing] = []
        self._count = 0

    def add(self, record: ConsumerRecord, reason: str) -> None:
        origin = {"topic": record.topic, "partition": record.partition, "offset": record.offset}
        headers = {"version": VERSION, "reason": reason, **origin, "size": len(record.value)}
        encoded = [(name, str(value).encode()) for name, value in headers.items()]
        self._waiting.append(Outgoing(record.value[:MAX_VALUE_BYTES], record.topic, headers=encoded))
        metrics.DEAD_LETTERS.labels(record.topic).inc()
        self._count += 1
        if self._count <= 10 or self._count % 1000 == 0:
            message = "%s/%d: the record at offset %d goes to %s (%d so far): %s"
            logger.warning(message, record.topic, record.partition, record.offset, self._topic, self._count, reason)

    async def flush(self) -> None:
        await send_acknowledged(self._producer, self._topic, self._waiting)
        self._waiting = []
