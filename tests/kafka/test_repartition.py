"""Growing the telemetry topic under a fleet with open diagnoses."""

import asyncio
import json

import pytest
from msgspec.structs import replace

from connectors.kafka import repartition as moving
from connectors.kafka.sending import Outgoing
from connectors.kafka.settings import WorkerSettings
from connectors.kafka.snapshots import KafkaSnapshotStore
from connectors.kafka.topics import partition_of
from pipeline.engine import Engine
from pipeline.model.policy import FleetPolicy
from pipeline.model.wire import encode_telemetry
from tests.simulation import lines
from tests.simulation.cluster import START, Cluster
from tests.stream.harness import Stream, last_revisions

pytestmark = pytest.mark.kafka

NAMES = [f"cluster{index}" for index in range(8)]


class Story:
    """Each cluster has pods stuck from second 10 to second 150."""

    def __init__(self, stream):
        self._stream, self._engine, self._revisions = stream, Engine(FleetPolicy()), []
        self._clusters = [Cluster(name) for name in NAMES]
        for each in self._clusters:
            each.at(10, lambda c: c.after(140, c.make_room, c.submit(f"web-{c.name}", 2, lines.NO_MATCH)), each)

    def ship(self, start, end, partitions):
        records = [each.run_until(START + second) for second in range(start, end, 10) for each in self._clusters]
        self._revisions += [revised for record in records for revised in self._engine.apply(record)]
        values = [Outgoing(encode_telemetry(r), r.cluster, partition_of(r.cluster, partitions)) for r in records]
        self._stream.write(self._stream.topics.telemetry, values)

    @property
    def expected(self):
        return last_revisions(self._revisions)


@pytest.fixture
def stream(kafka, children):
    stream = Stream(kafka.address, children, partitions=2)
    stream.env["SCHEDWATCH_THRESHOLDS_GAP_HOLD"] = "10000"
    return stream


def begin(stream):
    story, worker = Story(stream), stream.start_worker()
    worker.wait_for_log("owns partitions")
    story.ship(0, 80, partitions=2)
    stream.wait_for_diagnoses(worker, story.expected)
    assert sum(each["alerting"] for each in story.expected.values()) == len(NAMES)
    del stream.env["SCHEDWATCH_TOPICS_PARTITIONS"]
    return story, worker


def finish(stream, story, partitions):
    story.ship(120, 200, partitions)
    stream.wait_for_diagnoses(worker := stream.start_worker(), story.expected)
    assert not any(each["alerting"] for each in story.expected.values())
    return worker


def test_open_diagnoses_end_under_their_own_ids_after_the_topic_has_grown(stream):
    story, worker = begin(stream)
    refused = stream.run("repartition", "--partitions", 5)
    assert (refused.returncode, "stop every worker first" in refused.stderr) == (2, True), refused.stderr
    assert worker.stop() == 0
    story.ship(80, 120, partitions=2)

    result = stream.run("repartition", "--partitions", 5)
    assert (result.returncode, "has 5 partitions" in result.stdout) == (0, True), result.stderr
    moved = next(name for name in NAMES if partition_of(name, 2) != partition_of(name, 5))
    straggler = encode_telemetry(Cluster(moved).run_until(START + 120))
    stream.write(stream.topics.telemetry, [Outgoing(straggler, moved, partition_of(moved, 2))])
    finish(stream, story, 5).wait_for_log(f"{moved} has moved to another partition")

    replay = stream.run("diagnose", "--kafka", stream.brokers, "--cluster", moved, "--format", "json")
    replayed = {(each["id"], each["state"]) for each in map(json.loads, replay.stdout.splitlines())}
    assert replayed == {(id, each["state"]) for id, each in story.expected.items() if each["cluster"] == moved}


def test_a_topic_that_someone_has_grown_is_mended_even_if_the_first_attempt_is_cut_short(stream, monkeypatch):
    story, worker = begin(stream)
    stream.add_partitions(stream.topics.telemetry, 3)
    assert worker.wait() == 2
    story.ship(80, 100, partitions=2)
    story.ship(100, 120, partitions=3)

    async def save_until_cut(store, partition, snapshot):
        if partition == 0 and saved[-1:] == [1] and 2 in saved:
            raise InterruptedError
        saved.append(partition)
        await save(store, partition, snapshot)

    saved, save = [], KafkaSnapshotStore.save
    monkeypatch.setattr(KafkaSnapshotStore, "save", save_until_cut)
    monkeypatch.setattr(moving, "_SETTLE_SECONDS", 0.5)
    names = replace(stream.topics, partitions=None)
    with pytest.raises(InterruptedError):
        asyncio.run(moving.repartition(stream.brokers, names, WorkerSettings(), FleetPolicy()))
    too_early = stream.start_worker()
    assert (too_early.wait(), "schedwatch repartition" in too_early.log) == (2, True)

    result = stream.run("repartition")
    assert result.returncode == 0, result.stderr
    assert "3 partitions already" in stream.run("repartition").stdout
    finish(stream, story, 3)
