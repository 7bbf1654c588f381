"""A worker's partitions with lists in place of Kafka, for tests that need many records or a clock of their own."""

import asyncio
import time

from connectors.kafka.settings import TopicSettings
from connectors.kafka.worker_topics import KafkaTopics
from pipeline.model.policy import FleetPolicy
from pipeline.model.wire import Tick, decode_diagnosis, encode_telemetry
from pipeline.stream.partition import Partition, PartitionContext
from pipeline.stream.ports import Source, Stored
from pipeline.stream.publisher import Publisher
from pipeline.stream.signing import Keyring
from pipeline.stream.stages import Clusters, Fleet

NAMES = TopicSettings()


class _Snapshots(dict):
    async def load(self, partition):
        return self.get(partition)

    async def save(self, partition, snapshot):
        self[partition] = snapshot


class _Topics(KafkaTopics):
    """It encodes what is published as the real one does."""

    def __init__(self):
        super().__init__(self, None, None, NAMES, 1, 300, Keyring())
        self.now = time.time()
        self.held = {NAMES.telemetry: [], NAMES.fleet: [], NAMES.diagnoses: []}
        self.first = dict.fromkeys(self.held, 0)

    def append(self, topic, value):
        self.held[topic].append(Stored(len(self.held[topic]), self.now, value))

    async def partitions_for(self, _):
        return {0}

    async def send(self, topic, value, *_, **__):
        self.append(topic, value)
        return asyncio.ensure_future(asyncio.sleep(0))

    async def offsets(self, source):
        return range(self.first[source.topic], len(self.held[source.topic]))

    async def read(self, source, offsets):
        for stored in self.held[source.topic][offsets.start : offsets.stop]:
            yield stored


class InMemoryStream:
    def __init__(self, runner, policy=None, snapshot_seconds=0.2):
        self._runner, self.topics = runner, _Topics()
        self._publisher = Publisher(self.topics)
        shared = {"topics": self.topics, "publisher": self._publisher, "policy": policy or FleetPolicy()}
        shared |= {"partitions": 1, "snapshot_seconds": snapshot_seconds, "repeat_seconds": 300}
        self.contexts = {
            NAMES.telemetry: PartitionContext(stage=Clusters, snapshots=_Snapshots(), **shared),
            NAMES.fleet: PartitionContext(stage=Fleet, snapshots=_Snapshots(), **shared),
        }
        self._partitions = {}

    def send(self, now, *messages, topic=NAMES.telemetry):
        """Records, or encoded values."""
        self.topics.now = now
        for message in messages:
            self.topics.append(topic, message if isinstance(message, bytes) else encode_telemetry(message))

    def tick(self, now):
        for topic in self.contexts:
            self.send(now, Tick(now), topic=topic)

    def expire_telemetry(self):
        self.topics.first[NAMES.telemetry] = len(self.topics.held[NAMES.telemetry])

    def process(self):
        self._runner.run(self._process())

    def restart(self):
        for partition in self._partitions.values():
            self._runner.run(partition.save_news())
        self._partitions.clear()

    def diagnoses(self):
        published = (decode_diagnosis(stored.value) for stored in self.topics.held[NAMES.diagnoses])
        return [each for each in published if each.kind != "watchdog"]

    def latest(self, **fields):
        """The last revision of each diagnosis that has these fields."""
        latest = {each.id: each for each in sorted(self.diagnoses(), key=lambda each: each.revision)}
        return [each for each in latest.values() if all(getattr(each, key) == fields[key] for key in fields)]

    async def _process(self):
        for topic, context in self.contexts.items():
            if topic not in self._partitions:
                self._partitions[topic] = await Partition.restore(Source(topic, 0), context)
            if held := self.topics.held[topic]:
                await self._partitions[topic].accept(held[-1], lambda: True)
            await self._publisher.flush()
