"""The second stage, and the other readers of what workers write."""

import asyncio
import json
import time
from contextlib import aclosing

import pytest

from connectors.errors import UsageError
from connectors.kafka.profiles import follow_profiles
from connectors.kafka.replay import replay_telemetry
from connectors.kafka.sending import Outgoing
from pipeline.engine import LocalEngine
from pipeline.model.policy import FleetPolicy
from pipeline.model.records import EndOfInput, Record
from pipeline.model.wire import Tick, WireError, encode_telemetry
from tests.services.processes import wait_until
from tests.simulation import lines
from tests.simulation.cluster import START, Cluster
from tests.stream.harness import Stream, last_revisions, owned_partitions, records_of

pytestmark = pytest.mark.kafka

CLUSTERS = ["east", "west", "north", "south", "centre"]
CASE = "missing-permission-informer-1.34"


def incidents(diagnoses):
    return [each for each in last_revisions(diagnoses).values() if each["kind"] == "fleet_incident"]


def wait_for_incident(stream, worker, clusters):
    def found():
        return [sorted(each["facts"]["clusters"]) for each in incidents(stream.diagnoses())] == [sorted(clusters)]

    worker.wait_until(found, f"one incident of {clusters}")


def test_one_fault_on_five_clusters_is_one_incident_across_workers_and_a_kill(kafka, children):
    stream = Stream(kafka.address, children, partitions=4)
    workers = [stream.start_worker(), stream.start_worker()]
    workers[0].wait_until(lambda: all(0 < len(owned_partitions(each)) < 5 for each in workers), "shared work")
    stream.ship(record for cluster in CLUSTERS[:3] for record in records_of(CASE, cluster))
    wait_for_incident(stream, workers[0], CLUSTERS[:3])
    [before] = incidents(stream.diagnoses())

    other, owner = sorted(workers, key=lambda worker: "fleet" in owned_partitions(worker))
    owner.wait_until(lambda: any(each.key == b"fleet-a" for each in stream.read(stream.topics.snapshots)), "a snapshot")
    owner.kill()
    stream.ship(record for cluster in CLUSTERS[3:] for record in records_of(CASE, cluster))
    wait_for_incident(stream, other, CLUSTERS)
    assert "with its snapshot" in other.log.rpartition(f"{stream.topics.fleet}/0: starting")[2].splitlines()[0]

    engine = LocalEngine(FleetPolicy())
    records = [record for cluster in CLUSTERS for record in records_of(CASE, cluster)]
    [local] = incidents([diagnosis for record in records for diagnosis in engine.apply(record)])
    [after] = incidents(stream.diagnoses())
    assert (after["id"], after["state"]) == (before["id"], local["state"])
    assert sorted(after["facts"]["members"]) == sorted(local["facts"]["members"])


def test_a_worker_sends_the_watchdog_and_reports_a_collector_that_never_started(kafka, children):
    stream = Stream(kafka.address, children, partitions=4)
    stream.env |= {"SCHEDWATCH_EXPECTED_CLUSTERS": "east,west,north", "SCHEDWATCH_THRESHOLDS_GAP_HOLD": "1"}
    worker = stream.start_worker()
    gaps = {(cluster, "collector_silent", "firing") for cluster in ("east", "west", "north")}
    worker.wait_until(lambda: {(d.cluster, d.cause, d.state) for d in stream.diagnoses() if d.cluster} == gaps, "gaps")
    assert worker.wait_until(lambda: stream.diagnoses(watchdog=True), "the watchdog")[-1].state == "firing"


def test_the_profiles_of_all_clusters_can_be_read_after_the_worker_has_gone(stream):
    stream.ship(record for cluster in CLUSTERS for record in records_of(CASE, cluster))
    worker = stream.start_worker()
    wait_for_incident(stream, worker, CLUSTERS)
    worker.stop()
    stream.write(stream.topics.fleet, [Outgoing(b"junk")])

    async def read():
        seen = set()
        async with asyncio.timeout(60), aclosing(follow_profiles(stream.brokers, stream.topics, 300)) as batches:
            while len(seen) < len(CLUSTERS):
                seen |= {profile.cluster for profile in await anext(batches)}
        return seen

    assert asyncio.run(read()) == set(CLUSTERS)


def replayed(stream, *arguments):
    async def read():
        return [message async for message in replay_telemetry(stream.brokers, stream.topics, *arguments)]

    return asyncio.run(read())


def test_a_replay_has_one_clusters_records_and_ticks_within_the_range(kafka, children):
    stream = Stream(kafka.address, children, partitions=3)
    times = []
    for step in range(3):
        times.append(time.time())
        stream.ship(Record(cluster=name, labels={"step": str(step)}, parts=[EndOfInput()]) for name in CLUSTERS)
        ticks = [Outgoing(encode_telemetry(Tick(step + 1)), partition=index) for index in range(3)]
        stream.write(stream.topics.telemetry, ticks)
        # The broker stamps whole milliseconds, and the next step must begin in a later one.
        newest = max(record.timestamp for record in stream.read(stream.topics.telemetry))
        wait_until(lambda newest=newest: time.time() * 1000 > newest + 1, "the next millisecond")
    stream.write(stream.topics.telemetry, [Outgoing(b"junk", "west")])

    middle = Record(cluster="west", labels={"step": "1"}, parts=[EndOfInput()])
    assert replayed(stream, "west", times[1], times[2]) == [middle, Tick(2)]
    *whole, junk = replayed(stream, "west")
    assert (len(whole), isinstance(junk, WireError)) == (6, True)
    assert replayed(stream, "west", time.time() + 60) == []


def test_diagnose_replays_stored_telemetry_with_other_thresholds(stream):
    cluster = Cluster("west")
    cluster.at(10, lambda: cluster.after(60, cluster.make_room, cluster.submit("web", 2, lines.NO_MATCH)))
    stream.ship(cluster.run_until(START + second) for second in range(0, 100, 5))
    replay = ("diagnose", "--kafka", stream.brokers, "--cluster", "west", "--format", "json")

    def peaks():
        result = stream.run(*replay, "--since", "1h")
        assert result.returncode == 0, result.stderr
        return [(each["cause"], each["peak_severity"]) for each in map(json.loads, result.stdout.splitlines())]

    assert peaks() == [("node_selector", "warning")]
    stream.env["SCHEDWATCH_THRESHOLDS_PENDING_HOLD"] = "120"
    assert peaks() == [("node_selector", "info")]
    earlier = stream.run(*replay, "--since", "2h", "--until", "1h")
    assert (earlier.returncode, "holds nothing of west" in earlier.stderr) == (2, True)


def test_a_replay_does_not_create_a_mistyped_topic(stream):
    with pytest.raises(UsageError, match="has no topic"):
        replayed(stream, "west")
