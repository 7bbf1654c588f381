"""The workers' whole state is deleted while alerts are open."""

import time

import pytest

from tests.services.processes import wait_until
from tests.simulation import lines
from tests.simulation.cluster import START, Cluster
from tests.stream.harness import Stream
from tests.system.chaos.plan import only_in_the_long_form

pytestmark = [pytest.mark.kafka, only_in_the_long_form]


def test_alerts_outlast_dead_workers_and_lapse_once_live_ones_do_not_repeat_them(kafka, children, alertmanager):
    stream = Stream(kafka.address, children, partitions=2)
    stream.env |= {"SCHEDWATCH_WORKER_REPEAT_SECONDS": "2", "SCHEDWATCH_THRESHOLDS_GAP_HOLD": "10000"}
    labels = {"run": stream.topics.telemetry}
    for cluster in (Cluster(name, labels=labels) for name in ("east", "west", "north")):
        cluster.at(10, cluster.submit, "web", 1, lines.NO_MATCH)
        stream.ship(cluster.run_until(START + second) for second in range(0, 80, 10))
    worker = stream.start_worker()
    notifier = children.schedwatch("notify", "--alertmanager", alertmanager.url, env=stream.env)
    worker.wait_for_log("owns partitions", timeout=180)
    notifier.wait_until(lambda: len(alertmanager.alerts(**labels)) == 4, "three alerts and their fleet incident")
    assert worker.stop() == 0
    time.sleep(40)
    assert len(alertmanager.alerts(**labels)) == 4

    doomed = [stream.topics.telemetry, stream.topics.snapshots]
    stream.with_admin(lambda admin: admin.delete_topics(doomed))
    wait_until(lambda: not any(map(stream.describe, doomed)), "the topics to go")
    stream.start_worker().wait_until(lambda: not alertmanager.alerts(**labels), "the alerts to lapse", timeout=300)
