"""Several `notify` on one topic of the real Kafka."""

import json
import signal
import sys
import time
from contextlib import closing
from types import SimpleNamespace

import pytest
import requests

from tests.services.cache import MissingPrerequisite
from tests.services.kafka import Kafka
from tests.services.processes import LOOPBACK, free_port
from tests.services.revisions import LAST_RELEASE, checkout_of
from tests.sinks.support import StandIn, firing, resolved
from tests.sinks.test_notify import Topic
from tests.sources.live.relay import Relay
from tests.system.chaos.plan import only_in_the_long_form

pytestmark = pytest.mark.kafka


def posted(webhook):
    return [json.loads(body)["id"] for body in webhook.accepted]


def probes(port):
    return [requests.get(f"http://{LOOPBACK}:{port}/{path}").status_code for path in ("healthz", "readyz")]


def test_a_shared_sink_is_served_by_one_and_handed_on_and_any_other_by_its_own(kafka, children, stand_in):
    topic, port = Topic(kafka, children), free_port()
    with closing(StandIn()) as own:
        first = topic.notify("--webhook", stand_in.url)
        first.wait_for_log("delivering")
        second = topic.notify("--webhook", stand_in.url, "--webhook", own.url, "--listen", port)
        second.wait_for_log("standing by")
        topic.publish(before := firing())
        second.wait_until(lambda: posted(own) and posted(stand_in))
        assert probes(port) == [200, 200]
        topic.publish(saved := firing())
        second.wait_until(lambda: saved.id in posted(stand_in))
        assert "no longer" not in first.log

        assert first.stop() == 0
        topic.publish(after := firing())
        second.wait_until(lambda: after.id in posted(own) and after.id in posted(stand_in))
        # The stop can come between the second post and the saving of its position.
        assert posted(stand_in) in ([before.id, *[saved.id] * times, after.id] for times in (1, 2))
        assert posted(own) == [before.id, saved.id, after.id]


def test_one_that_wakes_from_a_freeze_sends_nothing_and_can_take_over_again(kafka, children, stand_in):
    topic, ending, lasting = Topic(kafka, children), firing(), firing()
    topic.publish(ending, lasting)
    frozen = topic.notify("--alertmanager", stand_in.url, resend_seconds=4)
    frozen.wait_until(stand_in.alerts)
    frozen.process.send_signal(signal.SIGSTOP)
    other = topic.notify("--alertmanager", stand_in.url)
    topic.publish(resolved(ending))
    other.wait_for_log("delivering")
    topic.publish(later := firing())
    other.wait_until(lambda: later.id in {alert["annotations"]["id"] for alert in stand_in.alerts()})
    topic.publish(resolved(later))
    other.wait_until(lambda: [alert["annotations"]["id"] for alert in stand_in.alerts()].count(later.id) == 2)
    sent = len(stand_in.alerts())

    frozen.process.send_signal(signal.SIGCONT)
    frozen.wait_for_log("standing by")
    assert stand_in.alerts()[sent:] == []
    assert other.stop() == 0
    frozen.wait_until(lambda: stand_in.alerts()[sent:])
    assert [alert["annotations"]["id"] for alert in stand_in.alerts()[sent:]] == [lasting.id]


def test_the_position_that_the_last_release_saved_is_honoured(kafka, children, stand_in):
    try:
        release = checkout_of(LAST_RELEASE)
    except MissingPrerequisite as error:
        pytest.skip(str(error))
    topic = Topic(kafka, children)
    topic.publish(first := firing())
    env = {"PYTHONPATH": str(release), "SCHEDWATCH_TOPICS_DIAGNOSES": topic.name}
    arguments = ("notify", "--kafka", kafka.address, "--webhook", stand_in.url)
    old = children.start(sys.executable, "-m", "schedwatch", *arguments, env=env)
    old.wait_until(lambda: posted(stand_in))
    topic.publish(second := firing())
    old.wait_until(lambda: second.id in posted(stand_in))
    assert (old.stop(), "logger=schedwatch.notifying" in old.log) == (0, False)

    topic.publish(third := firing())
    topic.notify("--webhook", stand_in.url).wait_until(lambda: third.id in posted(stand_in))
    assert posted(stand_in).count(first.id) == 1


@only_in_the_long_form
@pytest.mark.parametrize("fault", [Relay.cut, Relay.stall])
def test_one_that_is_cut_off_lets_nothing_lapse_and_revives_nothing(children, alertmanager, tmp_path, fault):
    def stays(expected, seconds):
        for _ in range(seconds * 4):
            assert [bool(alertmanager.alerts(cluster=each.cluster)) for each in (lasting, ending)] == expected
            time.sleep(0.25)

    behind, port = SimpleNamespace(url=""), free_port()
    with Relay(SimpleNamespace(apiserver=behind)) as network:
        broker = Kafka(tmp_path, listeners={"RELAYED": "PLAINTEXT"})
        behind.url, relayed = broker.addresses["RELAYED"], f"{LOOPBACK}:{network._listener.getsockname()[1]}"
        advertised = broker.addresses | {"RELAYED": relayed}
        with broker._config.open("a") as config:
            config.write("advertised.listeners=" + ",".join(f"{name}://{at}" for name, at in advertised.items()))
        with broker:
            topic, lasting, ending = Topic(broker, children), firing(), firing()
            topic.publish(lasting, ending)
            sink, pace = ("--alertmanager", alertmanager.url), {"resend_seconds": 2, "alert_lifetime_seconds": 20}
            cut_off = topic.notify(*sink, "--listen", port, address=relayed, **pace)
            cut_off.wait_until(lambda: alertmanager.alerts(cluster=ending.cluster))
            fault(network)
            # New connections are refused in either case.
            network._is_cut = True
            stays([True, True], 30)
            assert probes(port) == [200, 200]

            other = topic.notify(*sink, **pace)
            topic.publish(resolved(ending))
            other.wait_until(lambda: not alertmanager.alerts(cluster=ending.cluster))
            other.kill()
            stays([True, False], 30)

            network.mend()
            topic.publish(resolved(lasting), later := firing())
            cut_off.wait_until(lambda: alertmanager.alerts(cluster=later.cluster))
            stays([False, False], 1)
            assert cut_off.stop() == 0
