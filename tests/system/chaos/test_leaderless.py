"""Partitions that have no leader for longer than aiokafka waits, under every long-running command."""

import time

import pytest

from tests.services.kafka import KafkaCluster
from tests.services.processes import free_port
from tests.simulation import lines
from tests.stream.harness import Stream, owned_partitions
from tests.system.chaos.plan import only_in_the_long_form

pytestmark = [pytest.mark.kafka, only_in_the_long_form]


@pytest.fixture
def brokers(tmp_path):
    cluster = KafkaCluster(tmp_path)
    try:
        cluster.start()
        yield cluster
    finally:
        cluster.kill()


def test_no_command_ends_while_a_broker_with_the_only_replicas_is_away(brokers, children, alertmanager, tmp_path):
    def start(*arguments):
        return children.schedwatch(*arguments, env=stream.env)

    stream = Stream(brokers.address, children, partitions=3)
    stream.env |= {"SCHEDWATCH_TOPICS_REPLICATION": "1", "SCHEDWATCH_THRESHOLDS_PENDING_HOLD": "2"}
    cluster, log = stream.topics.telemetry, tmp_path / "scheduler.log"
    log.write_text("".join(lines.klog(time.time(), text) for text in (lines.starting("v1.34.3"), lines.ACQUIRED)))
    worker = start("process")
    worker.wait_until(lambda: owned_partitions(worker))
    start("collect", "--no-api", "--cluster", cluster, "--log-file", log).wait_for_log("following")
    start("notify", "--alertmanager", alertmanager.url).wait_for_log("delivering")

    away = brokers.brokers[stream.describe(stream.topics.fleet)[0]["leader"] - 1]
    away.kill()
    time.sleep(10)
    # These must ask for the offsets of partitions that have no leader.
    start("process")
    start("serve", "--listen", free_port())
    start("notify", "--alertmanager", alertmanager.url)
    refusal = f'"Unable to schedule pod; no fit; waiting" pod="shop/web-7d9c8b6f54-bcdfg" err="{lines.NO_MATCH}"'
    with log.open("a") as file:
        file.write(lines.klog(time.time(), f"schedule_one.go:1055] {refusal}"))
    time.sleep(70)
    away.start()

    worker.wait_until(lambda: alertmanager.alerts(cluster=cluster, cause="node_selector"), "the alert", timeout=180)
    assert not [child.log[-500:] for child in children.started if not child.running or "Traceback" in child.log]
