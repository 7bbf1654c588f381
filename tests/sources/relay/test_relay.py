"""`collect --from-topic` on a real broker."""

import time

import pytest
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from pipeline.model.records import Heartbeat, LogText
from tests.services.processes import free_port
from tests.sources.relay import shapes
from tests.sources.relay.foreign import Foreign
from tests.sources.relay.incident import log_lines
from tests.sources.relay.shapes import CLUSTER
from tests.stream.harness import Stream, scrape

pytestmark = pytest.mark.kafka


def denials():
    return log_lines("missing-permission-informer-1.34", ending_at=time.time() - 5)


def texts(foreign):
    return [line for log in foreign.parts(LogText) for line in log.text.splitlines()]


def test_a_fault_on_a_shippers_topic_becomes_a_diagnosis_and_junk_a_dead_letter(kafka, children):
    stream = Stream(kafka.address, children)
    foreign, lines, port = Foreign(stream, children, partitions=3), denials(), free_port()
    for partition, shape in enumerate((shapes.otlp_proto, shapes.otlp_json)):
        foreign.write(*map(shape, lines[partition::2]), partition=partition)
    foreign.write(b"\x00\x01 avro", partition=1)
    relay, worker = foreign.start_relay("--label", "region=eu", "--listen", port), stream.start_worker()

    worker.wait_until(lambda: relay.running and any(each.alerting for each in stream.diagnoses()), "an alert")
    [alert] = {each.id: each for each in stream.diagnoses() if each.alerting}.values()
    assert (alert.cluster, alert.cause, alert.labels) == (CLUSTER, "missing_permission", {"region": "eu"})
    relay.wait_until(lambda: foreign.committed() == len(lines) + 1, "the commit")
    [letter] = stream.read(stream.topics.dead_letters)
    headers = {name: value.decode() for name, value in letter.headers}
    assert (letter.value, headers["topic"], headers["partition"]) == (b"", foreign.topic, "1")
    assert (headers["offset"], headers["reason"]) == (str(len(lines) // 2), "neither JSON, OTLP nor a klog line")
    assert scrape(port)[f'schedwatch_dead_letters_total{{topic="{foreign.topic}"}}'] == 1
    assert relay.stop() == 0


def test_nothing_is_committed_while_our_topic_refuses_the_data(foreign):
    stream, lines = foreign.stream, denials()[:20]

    def limit_records(size):
        limited = ConfigResource(ConfigResourceType.TOPIC, stream.topics.telemetry, {"max.message.bytes": str(size)})
        stream.with_admin(lambda admin: admin.alter_configs([limited]))

    foreign.write(*map(shapes.vector, lines[:5]))
    relay = foreign.start_relay()
    relay.wait_until(lambda: foreign.committed() == 5, "the first commit")
    limit_records(10)
    relay.wait_for_log("starting again from the committed offsets")
    foreign.write(*map(shapes.vector, lines[5:]))
    relay.wait_until(lambda: relay.log.count("starting again") > 1, "a second refusal")
    assert foreign.committed() == 5
    limit_records(1_000_000)
    relay.wait_until(lambda: foreign.committed() == 20, "the rest")
    assert texts(foreign) == [line.text for line in lines if line.container == "kube-scheduler"]


def test_a_restarted_relay_speaks_for_a_silent_cluster_but_does_not_vouch_for_its_log(foreign):
    foreign.write(shapes.fluent_bit(log_lines("missing-label-1.34", ending_at=time.time())[-1]))
    relay = foreign.start_relay(delay_seconds=300)
    [first, *_] = relay.wait_until(lambda: foreign.parts(Heartbeat), "a heartbeat")
    assert (first.covers, first.catching_up, first.time < time.time() - 300) == (["logs"], False, True)
    relay.wait_until(foreign.committed, "the commit")
    assert relay.stop() == 0

    before = len(foreign.relayed())
    relay = foreign.start_relay()
    [record, *_] = relay.wait_until(lambda: foreign.relayed()[before:], "a heartbeat with no new input")
    assert (record.cluster, [part.covers for part in record.parts]) == (CLUSTER, [[]])


def test_a_cluster_that_is_silent_for_too_long_becomes_a_gap(foreign):
    foreign.stream.env["SCHEDWATCH_THRESHOLDS_GAP_HOLD"] = "7"
    foreign.write(shapes.fluent_bit(log_lines("missing-label-1.34", ending_at=time.time())[-1]))
    relay, worker = foreign.start_relay(silence_seconds=1), foreign.stream.start_worker()
    worker.wait_until(lambda: "collector_silent" in {each.cause for each in foreign.stream.diagnoses()}, "the gap")
    assert relay.running


@pytest.mark.parametrize(("topic", "advice"), [("mistyped", "has no topic mistyped"), (None, "itself writes to it")])
def test_a_topic_that_cannot_be_relayed_is_one_line(foreign, topic, advice):
    result = foreign.stream.run("collect", "--from-topic", topic or foreign.stream.topics.telemetry)
    [line] = result.stderr.splitlines()
    assert (result.returncode, advice in line) == (2, True)
