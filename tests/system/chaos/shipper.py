"""Another log shipper, which writes one cluster's lines to a topic of its own for the relay."""

import asyncio
import threading
import time
from collections import deque
from contextlib import suppress

from aiokafka.admin import NewTopic
from aiokafka.errors import KafkaError

from connectors.errors import KafkaUnavailableError
from connectors.kafka.connection import open_producer
from connectors.kafka.sending import Outgoing, send_acknowledged
from tests.services.processes import wait_until
from tests.sources.relay import shapes


class Shipper(threading.Thread):
    """Like a real one, it keeps what Kafka has not acknowledged, and may send it twice."""

    def __init__(self, stream):
        super().__init__(daemon=True)
        self.topic = stream.topics.telemetry.replace("telemetry", "logs")
        self.has_ended = False
        self._stream = stream
        self._unsent = deque()

    def create_topic(self):
        replicas = len(str(self._stream.brokers).split(","))
        self._stream.with_admin(lambda admin: admin.create_topics([NewTopic(self.topic, 1, replicas)]))
        wait_until(lambda: self._stream.describe(self.topic), "the shipper's topic")

    def ship(self, logged_at, line):
        self._unsent.append(shapes.as_bytes(shapes.vector(shapes.Logged(logged_at, line))))

    def run(self):
        while not self.has_ended:
            with suppress(KafkaError, KafkaUnavailableError, TimeoutError):
                asyncio.run(self._send())
            time.sleep(1)

    async def _send(self):
        async with open_producer(self._stream.brokers) as producer:
            while not self.has_ended:
                # By its key, so that added partitions move it.
                batch = [Outgoing(self._unsent[index], shapes.CLUSTER) for index in range(len(self._unsent))]
                async with asyncio.timeout(30):
                    await send_acknowledged(producer, self.topic, batch)
                for _ in batch:
                    self._unsent.popleft()
                await asyncio.sleep(0.25)
