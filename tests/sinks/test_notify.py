"""`schedwatch notify` as a process, on the real Kafka."""

import asyncio
import json
import secrets
import signal
import time
from datetime import UTC, datetime

import pytest
import requests

from connectors.kafka.connection import open_producer
from connectors.kafka.settings import Brokers, TopicSettings
from connectors.kafka.topics import ensure_topic
from pipeline.fleet.report import watchdog
from pipeline.model.wire import encode_diagnosis
from tests.services.kafka import Kafka
from tests.services.processes import LOOPBACK, free_port
from tests.sinks.support import closed_url, firing, resolved, revised
from tests.stream.harness import scrape


class Topic:
    """A diagnoses topic of the test's own."""

    def __init__(self, kafka, children):
        self._kafka, self._children = kafka, children
        self.name = f"diagnoses-{secrets.token_hex(4)}"
        asyncio.run(
            ensure_topic(Brokers([kafka.address]), TopicSettings(diagnoses=self.name, partitions=2), "diagnoses")
        )

    def publish(self, *items):
        async def send():
            async with open_producer(Brokers([self._kafka.address])) as producer:
                values = [item if isinstance(item, bytes) else encode_diagnosis(item) for item in items]
                await asyncio.gather(*[await producer.send(self.name, value, key=b"one") for value in values])

        asyncio.run(send())

    def notify(self, *arguments, address=None, **sink_settings):
        env = {f"SCHEDWATCH_SINKS_{name.upper()}": str(value) for name, value in sink_settings.items()}
        env |= {"SCHEDWATCH_TOPICS_DIAGNOSES": self.name, "SCHEDWATCH_WORKER_SESSION_TIMEOUT_SECONDS": "6"}
        return self._children.schedwatch("notify", "--kafka", address or self._kafka.address, *arguments, env=env)


@pytest.fixture
def topic(kafka, children):
    return Topic(kafka, children)


def alerted_ids(server):
    return {alert["annotations"]["id"] for alert in server.alerts()}


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--kafka", "{down}"], 2, "nowhere to deliver to"),
        (["--alertmanager", "http://{down}"], 2, "no Kafka broker"),
        (["--kafka", "{down}", "--otlp", "{down}"], 2, "an OTLP URL is"),
        (["--kafka", "{down}", "--alertmanager", "http://{down}"], 3, "cannot reach Kafka"),
    ],
)
def test_a_bad_start_is_one_line_and_an_exit_status(children, arguments, status, message):
    down = closed_url().removeprefix("http://")
    notify = children.schedwatch("notify", *(argument.format(down=down) for argument in arguments))
    assert notify.wait() == status
    (line,) = notify.log.splitlines()
    assert message in line


@pytest.mark.kafka
def test_a_backlog_alerts_only_for_the_highest_revision_of_what_is_still_open(topic, stand_in):
    ended = [firing() for _ in range(700)]
    stale, still_open = firing(), firing()
    topic.publish(*ended, b"not a diagnosis", *map(resolved, ended), resolved(stale), stale, still_open)

    notify = topic.notify("--alertmanager", stand_in.url)
    notify.wait_until(stand_in.alerts)

    assert notify.stop(signal.SIGINT) == 0
    assert alerted_ids(stand_in) == {still_open.id}
    assert "skipped record" in notify.log
    assert "Traceback" not in notify.log


@pytest.mark.kafka
def test_a_diagnosis_that_no_sink_can_take_whole_still_pages_and_stops_nothing(topic, alertmanager, stand_in):
    odd, port = firing(facts={"problem": ["x"], "member_traces": 5, "nodes": 5}), free_port()
    topic.publish(odd, later := firing())
    for _ in range(2):
        notify = topic.notify("--alertmanager", alertmanager.url, "--otlp", stand_in.url, "--listen", port)
        notify.wait_for_log("goes without its details")
        notify.wait_until(lambda: alertmanager.alerts(cluster=later.cluster) and len(stand_in.spans()) >= 2)
        [alert] = alertmanager.alerts(cluster=odd.cluster)
        assert alert["annotations"]["summary"].startswith(odd.summary)
        assert scrape(port)['schedwatch_set_aside_total{what="diagnosis"}'] >= 1
        assert notify.stop() == 0


@pytest.mark.kafka
def test_a_new_run_keeps_open_alerts_alive_and_resolves_those_that_ended_meanwhile(topic, alertmanager):
    lasting, ending, escalating = firing(), firing(), firing()
    topic.publish(lasting, ending, escalating)
    first = topic.notify("--alertmanager", alertmanager.url)
    (before,) = first.wait_until(lambda: alertmanager.alerts(cluster=lasting.cluster))
    # Once a later diagnosis has arrived, the position after these three has been saved.
    topic.publish(later := firing())
    first.wait_until(lambda: alertmanager.alerts(cluster=later.cluster))
    assert first.stop() == 0

    topic.publish(resolved(ending), revised(escalating, severity="critical"))
    second = topic.notify("--alertmanager", alertmanager.url)
    second.wait_until(lambda: not alertmanager.alerts(cluster=ending.cluster))

    assert alertmanager.alerts(cluster=lasting.cluster)[0]["endsAt"] > before["endsAt"]
    assert [alert["labels"]["severity"] for alert in alertmanager.alerts(cluster=escalating.cluster)] == ["critical"]
    assert "Traceback" not in first.log + second.log


@pytest.mark.kafka
def test_a_sink_that_was_away_resumes_from_its_own_position_with_a_small_backlog(topic, alertmanager, stand_in):
    stand_in.status = 503
    arguments = ("--alertmanager", alertmanager.url, "--otlp", stand_in.url)
    diagnoses = [firing() for _ in range(600)]
    topic.publish(*(revised(diagnosis, alerting=False) for diagnosis in diagnoses[:-1]), diagnoses[-1])
    first = topic.notify(*arguments, backlog=10)
    first.wait_until(lambda: alertmanager.alerts(cluster=diagnoses[-1].cluster))
    first.wait_for_log("answered 503")
    assert first.stop() == 0

    stand_in.status = 200
    second = topic.notify(*arguments, backlog=10)
    second.wait_until(lambda: len(stand_in.spans()) >= len(diagnoses))
    assert [span.trace_id.hex() for span in stand_in.spans()] == [diagnosis.trace_id for diagnosis in diagnoses]


@pytest.mark.kafka
def test_a_span_that_was_still_settling_survives_a_kill(topic, stand_in):
    ended = resolved(firing(), datetime.now(UTC))
    topic.publish(ended)
    first = topic.notify("--otlp", stand_in.url, settle_seconds=3600)
    first.wait_until(stand_in.spans)
    topic.publish(firing())
    first.wait_until(lambda: len(stand_in.spans()) == 2)
    first.kill()

    second = topic.notify("--otlp", stand_in.url, settle_seconds=0.1)
    second.wait_until(lambda: "node_selector" in stand_in.span_names())
    assert [span.span_id.hex() for span in stand_in.spans()].count(ended.id) == 1


@pytest.mark.kafka
def test_alerts_stay_alive_while_kafka_is_away_and_delivery_then_resumes(children, stand_in, tmp_path):
    with Kafka(tmp_path) as broker:
        topic = Topic(broker, children)
        topic.publish(firing())
        notify = topic.notify("--alertmanager", stand_in.url, resend_seconds=0.5)
        notify.wait_until(stand_in.alerts)

        broker.kill()
        sent = len(stand_in.alerts())
        notify.wait_until(lambda: len(stand_in.alerts()) >= sent + 3)

        broker.start()
        topic.publish(later := firing())
        notify.wait_until(lambda: later.id in alerted_ids(stand_in))

    assert notify.stop() == 0
    assert "Traceback" not in notify.log


@pytest.mark.kafka
def test_a_dry_run_counts_alerts_by_cluster_and_cause_and_sends_nothing(topic, stand_in):
    ended, escalating, held = firing(cluster="east"), firing(cluster="west"), firing(cluster="west", alerting=False)
    incident = firing(cluster=None, kind="fleet_incident", cause="failed_scheduling", facts={"members": [ended.id]})
    topic.publish(ended, revised(ended), resolved(revised(ended)), firing(cluster="east"), held, incident)
    topic.publish(escalating, revised(escalating, severity="critical"), watchdog(1, time.time()))

    counting = topic.notify("--dry-run", "--format=json", "--alertmanager", stand_in.url)
    as_text = topic.notify("--dry-run")
    assert (counting.wait(), as_text.wait(), stand_in.requests) == (0, 0, [])
    assert [tuple(json.loads(line).values()) for line in counting.log.splitlines()] == [
        ("east", "failed_scheduling", "node_selector", 2, 0, 1, 1),
        ("west", "failed_scheduling", "node_selector", 2, 1, 0, 1),
        (None, "fleet_incident", "failed_scheduling", 1, 0, 0, 1),
    ]
    assert "5 alerts would have been sent, for the 9 revisions" in as_text.log


@pytest.mark.kafka
def test_a_webhook_that_fails_shows_in_the_metrics_and_does_not_make_the_notifier_unhealthy(topic, stand_in):
    stand_in.status, port = 500, free_port()
    topic.publish(firing())
    notify = topic.notify("--webhook", stand_in.url, "--listen", port)
    notify.wait_for_log("answered 500")
    samples = {name.partition("{")[0]: value for name, value in scrape(port).items()}
    assert samples["schedwatch_sink_failures_total"] >= samples["schedwatch_sink_backlog"] == 1
    assert requests.get(f"http://{LOOPBACK}:{port}/readyz").status_code == 200

    stand_in.status = 200
    notify.wait_until(lambda: stand_in.accepted)
    assert notify.stop() == 0
