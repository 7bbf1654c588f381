"""One test's own topics on a real broker, and the commands that use them."""

import asyncio
import json
import re
import subprocess
import sys
import uuid
from pathlib import Path

import msgspec
import requests
from aiokafka import TopicPartition
from aiokafka.admin import NewPartitions, RecordsToDelete

from connectors.kafka.connection import open_admin, open_consumer, open_producer
from connectors.kafka.ranges import read_range, stored_offsets
from connectors.kafka.sending import Outgoing, send_acknowledged
from connectors.kafka.settings import Brokers, TopicSettings
from connectors.kafka.snapshots import KafkaSnapshotStore
from connectors.kafka.telemetry import open_telemetry_writer
from connectors.kafka.topics import ensure_topic
from pipeline.model.wire import decode_diagnosis, encode_telemetry
from schedwatch.inputs import SavedInput
from schedwatch.settings import Settings
from tests.services.processes import CHECKOUT, LOOPBACK, clean_environment, wait_until

RECORDED = Path(__file__).parents[1] / "recorded"


def case_paths(name):
    folder = RECORDED / name
    return [str(path) for path in sorted(folder.iterdir()) if path.name != "expect.json"]


def records_of(case, cluster):
    return list(SavedInput(case_paths(case), Settings(), cluster).records())


def scrape(port):
    """Each sample's value, by its name and labels."""
    lines = requests.get(f"http://{LOOPBACK}:{port}/metrics").text.splitlines()
    return {name: float(value) for name, _, value in (line.rpartition(" ") for line in lines if line[0] != "#")}


def run_schedwatch(*arguments, env=None):
    command = [sys.executable, "-m", "schedwatch", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=CHECKOUT, env=clean_environment() | (env or {}))


def diagnose(cluster, paths):
    """What `diagnose` prints, by id."""
    result = run_schedwatch("diagnose", "--cluster", cluster, "--format", "json", *paths)
    assert result.returncode == 0, result.stderr
    return {diagnosis["id"]: diagnosis for diagnosis in map(json.loads, result.stdout.splitlines())}


def last_revisions(diagnoses):
    """By id, as JSON."""
    in_order = sorted(diagnoses, key=lambda diagnosis: diagnosis.revision)
    return {diagnosis.id: json.loads(msgspec.json.encode(diagnosis)) for diagnosis in in_order}


def owned_partitions(worker):
    """The numbers of its telemetry partitions, and "fleet" if it has that."""
    assignment = ["", *re.findall(r"owns partitions \[(.*)\]", worker.log)][-1]
    return {"fleet" if ".fleet/" in each else int(each.rpartition("/")[2]) for each in assignment.split()}


class Stream:
    def __init__(self, address, children, partitions=1):
        self.brokers = Brokers([address])
        self._children = children
        prefix = f"test-{uuid.uuid4().hex[:8]}"
        names = {role: f"{prefix}.{role}" for role in ("telemetry", "diagnoses", "snapshots", "fleet", "dead_letters")}
        self.topics = TopicSettings(**names, partitions=partitions)
        self.env = {
            "SCHEDWATCH_KAFKA": address,
            "SCHEDWATCH_TOPICS_PARTITIONS": str(partitions),
            "SCHEDWATCH_WORKER_TICK_SECONDS": "0.3",
            "SCHEDWATCH_WORKER_SNAPSHOT_SECONDS": "0.3",
            "SCHEDWATCH_WORKER_SESSION_TIMEOUT_SECONDS": "6",
        } | {f"SCHEDWATCH_TOPICS_{role.upper()}": name for role, name in names.items()}

    def start_worker(self, *arguments, **settings):
        env = {f"SCHEDWATCH_WORKER_{key.upper()}": str(value) for key, value in settings.items()}
        return self._children.schedwatch("process", *arguments, env=self.env | env)

    def run(self, *arguments):
        return run_schedwatch(*arguments, env=self.env)

    def collect(self, cluster, paths):
        result = self.run("collect", "--cluster", cluster, *paths)
        assert result.returncode == 0, result.stderr
        return result

    def ship(self, records):
        """As a collector does: each to its cluster's partition."""

        async def ship(writer):
            for record in records:
                await writer.send(record)

        _call(open_telemetry_writer(self.brokers, self.topics), ship)

    def send(self, *messages):
        """Writes records, or raw values, to the first telemetry partition. Returns the partition's end offset."""
        asyncio.run(ensure_topic(self.brokers, self.topics, "telemetry"))
        values = [each if isinstance(each, bytes | None) else encode_telemetry(each) for each in messages]
        self.write(self.topics.telemetry, [Outgoing(value, "key", 0) for value in values])
        return self.offsets(self.topics.telemetry).stop

    def write(self, topic, records):
        async def write():
            async with open_producer(self.brokers) as producer:
                await send_acknowledged(producer, topic, records)

        asyncio.run(write())

    def read(self, topic):
        """Every record in the topic; none if it does not exist."""

        async def read(consumer):
            records = []
            for index in range(count):
                partition = TopicPartition(topic, index)
                held = await stored_offsets(consumer, partition)
                records += [record async for record in read_range(consumer, partition, held)]
            return records

        count = len(self.describe(topic))
        return self._with_consumer(read)

    def offsets(self, topic):
        return self._with_consumer(lambda consumer: stored_offsets(consumer, TopicPartition(topic, 0)))

    def diagnoses(self, *, watchdog=False):
        """The watchdog's revisions, or all the others."""
        published = [decode_diagnosis(record.value) for record in self.read(self.topics.diagnoses)]
        return [diagnosis for diagnosis in published if (diagnosis.kind == "watchdog") == watchdog]

    def wait_for_diagnoses(self, worker, expected):
        try:
            worker.wait_until(lambda: last_revisions(self.diagnoses()) == expected, "the diagnoses")
        except TimeoutError:
            assert last_revisions(self.diagnoses()) == expected

    def save_snapshots(self, *snapshots):
        """As a worker does that has just taken the first partition over."""

        async def save(consumer):
            await ensure_topic(self.brokers, self.topics, "snapshots", self.topics.partitions)
            async with open_producer(self.brokers) as producer:
                store = KafkaSnapshotStore(producer, consumer, self.topics.snapshots)
                await store.load(0)
                for snapshot in snapshots:
                    await store.save(0, snapshot)

        self._with_consumer(save)

    def stored_snapshot(self):
        if not self.describe(self.topics.snapshots):
            return None
        return self._with_consumer(lambda consumer: KafkaSnapshotStore(None, consumer, self.topics.snapshots).load(0))

    def committed_by_faust(self):
        group = f"{self.topics.telemetry}.process"
        return self._with_consumer(lambda each: each.committed(TopicPartition(self.topics.telemetry, 0)), group) or 0

    def expire_telemetry(self, before):
        doomed = {TopicPartition(self.topics.telemetry, 0): RecordsToDelete(before)}
        self.with_admin(lambda admin: admin.delete_records(doomed))

    def add_partitions(self, topic, total):
        self.with_admin(lambda admin: admin.create_partitions({topic: NewPartitions(total)}))
        wait_until(lambda: len(self.describe(topic)) == total, "the new partitions")

    def describe(self, topic):
        """The topic's partitions."""
        topics = self.with_admin(lambda admin: admin.describe_topics())
        return [partition for each in topics if each["topic"] == topic for partition in each["partitions"]]

    def with_admin(self, action):
        return _call(open_admin(self.brokers), action)

    def _with_consumer(self, action, group=None):
        return _call(open_consumer(self.brokers, group, fetch_wait_ms=20), action)


def _call(opening, action):
    async def call():
        async with opening as client:
            return await action(client)

    return asyncio.run(call())
