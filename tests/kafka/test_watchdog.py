"""The watchdog arrives only while an alert from any cluster would."""

import asyncio
import sys
import time

import pytest

from connectors.kafka.sending import Outgoing
from connectors.kafka.topics import ensure_topic
from connectors.kafka.watchdog_copies import WatchdogHeaders, copies_of
from pipeline.fleet.report import watchdog
from pipeline.model.wire import Tick, decode_fleet, encode_diagnosis
from tests.services.processes import CHECKOUT
from tests.sinks.support import firing
from tests.stream.harness import Stream

pytestmark = pytest.mark.kafka


@pytest.fixture
def stream(kafka, children):
    stream = Stream(kafka.address, children, partitions=2)
    asyncio.run(ensure_topic(stream.brokers, stream.topics, "diagnoses"))
    return stream


def start_notifier(stream, children, alertmanager):
    notifier = children.schedwatch("notify", "--alertmanager", alertmanager.url, env=stream.env)
    notifier.wait_for_log("delivering")
    return notifier


def publish(stream, diagnosis, partition):
    stream.write(stream.topics.diagnoses, [Outgoing(encode_diagnosis(diagnosis), partition=partition)])


def watchdog_copies(stream, revision, repeat_seconds=300):
    beat = watchdog(revision, time.time())
    beat.labels = {"run": stream.topics.diagnoses}
    return copies_of(encode_diagnosis(beat), WatchdogHeaders(2, repeat_seconds))


def test_notify_follows_partitions_that_are_added_while_it_runs(stream, children, alertmanager):
    notifier = start_notifier(stream, children, alertmanager)
    labels = {"run": stream.topics.diagnoses}
    publish(stream, firing(labels=labels), 1)
    notifier.wait_until(lambda: alertmanager.alerts(**labels))
    stream.add_partitions(stream.topics.diagnoses, 4)
    for index in range(8):
        publish(stream, firing(labels=labels), index % 4)
    notifier.wait_until(lambda: len(alertmanager.alerts(**labels)) == 9, "every alert")


def test_a_watchdog_is_sent_only_once_it_was_read_in_every_partition(stream, children, alertmanager):
    notifier = start_notifier(stream, children, alertmanager)
    first, second = watchdog_copies(stream, 1)
    stream.write(stream.topics.diagnoses, [first])
    publish(stream, behind_it := firing(), 0)
    notifier.wait_until(lambda: alertmanager.alerts(cluster=behind_it.cluster))
    assert not alertmanager.alerts(run=stream.topics.diagnoses)
    stream.write(stream.topics.diagnoses, [second])
    notifier.wait_until(lambda: alertmanager.alerts(run=stream.topics.diagnoses, kind="watchdog"))


def test_an_alert_that_no_worker_repeats_lapses_and_stays_so_after_a_restart(stream, children, alertmanager):
    notifier = start_notifier(stream, children, alertmanager)
    publish(stream, forgotten := firing(), 1)
    notifier.wait_until(lambda: alertmanager.alerts(cluster=forgotten.cluster))
    for revision in (1, 2):
        time.sleep(0.5)
        stream.write(stream.topics.diagnoses, watchdog_copies(stream, revision, repeat_seconds=0.1))
    notifier.wait_until(lambda: not alertmanager.alerts(cluster=forgotten.cluster), "the alert to lapse")
    assert notifier.stop() == 0

    notifier = start_notifier(stream, children, alertmanager)
    publish(stream, later := firing(), 1)
    notifier.wait_until(lambda: alertmanager.alerts(cluster=later.cluster))
    assert not alertmanager.alerts(cluster=forgotten.cluster)


def test_one_partition_that_is_not_processed_stops_the_watchdog_until_it_is(stream, children, tmp_path):
    # The second partition's owner is alive, and gives it no ticks, as when its leader is away.
    script = f"""
import os
from connectors.kafka.worker_topics import KafkaTopics
from schedwatch.cli import main
publish = KafkaTopics.publish_tick
works = lambda source: source.partition == 0 or os.path.exists({str(tmp_path / "mended")!r})
KafkaTopics.publish_tick = lambda self, sources, tick: publish(self, filter(works, sources), tick)
main()
"""
    worker = children.start(sys.executable, "-c", script, "process", env=stream.env | {"PYTHONPATH": str(CHECKOUT)})
    worker.wait_for_log("owns partitions")
    worker.wait_until(lambda: stream.committed_by_faust() > 15, "the first partition to go on")
    assert not stream.read(stream.topics.fleet)
    assert not stream.diagnoses(watchdog=True)

    (tmp_path / "mended").touch()
    worker.wait_until(lambda: {each.partition for each in stream.read(stream.topics.diagnoses)} == {0, 1}, "copies")
    assert isinstance(decode_fleet(stream.read(stream.topics.fleet)[0].value), Tick)


def test_a_record_that_faust_drops_does_not_stop_the_watchdog(stream, children):
    script = """
from faust.transport.consumer import Consumer
from schedwatch.cli import main
getmany = Consumer.getmany
async def dropping(self, timeout):
    async for partition, message in getmany(self, timeout):
        if message.offset in (14, 15, 16):
            self._read_offset[partition] = message.offset
        else:
            yield partition, message
Consumer.getmany = dropping
main()
"""
    worker = children.start(sys.executable, "-c", script, "process", env=stream.env | {"PYTHONPATH": str(CHECKOUT)})
    worker.wait_for_log("owns partitions")
    worker.wait_until(lambda: stream.committed_by_faust() > 20, "a commit past the dropped records")


@pytest.mark.parametrize(("role", "advice"), [("telemetry", "schedwatch repartition"), ("fleet", "topics.fleet")])
def test_a_worker_stops_with_advice_when_a_topic_that_its_state_is_tied_to_grows(stream, role, advice):
    worker = stream.start_worker()
    worker.wait_for_log("owns partitions")
    stream.add_partitions(getattr(stream.topics, role), 3)
    assert worker.wait(timeout=60) == 2
    assert advice in worker.log.splitlines()[-1]
    assert "Traceback" not in worker.log
