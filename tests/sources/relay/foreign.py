"""Another shipper's topic, and the relay that reads it."""

import asyncio

from aiokafka import TopicPartition
from aiokafka.admin import NewTopic

from connectors.kafka.connection import open_consumer
from connectors.kafka.sending import Outgoing
from pipeline.engine import Engine
from pipeline.model.policy import FleetPolicy
from pipeline.model.records import Record
from pipeline.model.wire import decode_telemetry
from tests.services.processes import wait_until
from tests.sources.relay.shapes import as_bytes


class Foreign:
    """The topic is on the stream's broker, unless that of `home` is given."""

    def __init__(self, stream, children, *, partitions=1, home=None):
        self.stream, self.home, self._children = stream, home or stream, children
        self.topic = stream.topics.telemetry.replace("telemetry", "logs")
        self._partitions = [TopicPartition(self.topic, index) for index in range(partitions)]
        self.home.with_admin(lambda admin: admin.create_topics([NewTopic(self.topic, partitions, 1)]))
        wait_until(lambda: self.home.describe(self.topic), "the topic")

    def write(self, *records, partition=0):
        self.home.write(self.topic, [Outgoing(as_bytes(record), partition=partition) for record in records])

    def start_relay(self, *arguments, **settings):
        settings = {"group": self.topic} | settings
        env = self.stream.env | {f"SCHEDWATCH_SHIPPERS_{key.upper()}": str(value) for key, value in settings.items()}
        return self._children.schedwatch("collect", "--from-topic", self.topic, *arguments, env=env)

    def committed(self):
        """How many records, in all partitions."""

        async def ask():
            async with open_consumer(self.home.brokers, self.topic) as consumer:
                return sum([await consumer.committed(partition) or 0 for partition in self._partitions])

        return asyncio.run(ask())

    def relayed(self):
        messages = (decode_telemetry(record.value) for record in self.stream.read(self.stream.topics.telemetry))
        return [message for message in messages if isinstance(message, Record)]

    def parts(self, kind):
        return [part for record in self.relayed() for part in record.parts if isinstance(part, kind)]

    def diagnoses(self):
        """Every revision that the engine makes of what was relayed."""
        engine = Engine(FleetPolicy())
        return [diagnosis for record in self.relayed() for diagnosis in engine.apply(record)]
