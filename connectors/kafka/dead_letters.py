"""Notes other shippers' records that could not be decoded: how each begins, and in the headers where it is and why."""

import logging
import re

from aiokafka import AIOKafkaProducer, ConsumerRecord

from connectors.kafka.sending import Outgoing, send_acknowledged
from pipeline import metrics
from pipeline.model.secrets import mask
from pipeline.model.text import shorten
from pipeline.model.wire import VERSION

_MOST_BYTES_READ = 16_000
_LONGEST_SAMPLE = 1000
_BINARY = re.compile(rb"[\x00-\x08\x0e-\x1a]")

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
        self._waiting.append(Outgoing(_sample(record.value), record.topic, headers=encoded))
        metrics.DEAD_LETTERS.labels(record.topic).inc()
        self._count += 1
        if self._count <= 10 or self._count % 1000 == 0:
            message = "%s/%d: the record at offset %d goes to %s (%d so far): %s"
            logger.warning(message, record.topic, record.partition, record.offset, self._topic, self._count, reason)

    async def flush(self) -> None:
        await send_acknowledged(self._producer, self._topic, self._waiting)
        self._waiting = []


def _sample(value: bytes) -> bytes:
    """The masked start of a text. Other bytes, such as gzip or protobuf, cannot be masked, so none of them is kept."""
    start = value[:_MOST_BYTES_READ]
    return b"" if _BINARY.search(start) else shorten(mask(start.decode(errors="replace")), _LONGEST_SAMPLE).encode()
