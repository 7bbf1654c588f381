"""kubernetes-event-exporter sends each event once, so nothing ever says that its pod was deleted."""

import time
from datetime import UTC, datetime

import pytest

from tests.simulation import lines
from tests.sources.relay import shapes

pytestmark = pytest.mark.kafka


def refusal(name, age):
    moment = time.time() - age
    event = {
        "metadata": {"name": f"{name}.1", "namespace": "shop"},
        "involvedObject": {"kind": "Pod", "namespace": "shop", "name": name},
        "reason": "FailedScheduling",
        "message": lines.NO_CPU,
        "eventTime": f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%dT%H:%M:%S.%fZ}",
    }
    return shapes.event_exporter(event, moment)


def test_through_the_relay_a_refusal_of_three_hours_ago_has_expired_and_a_recent_one_alerts(foreign):
    foreign.write(refusal("old", 3 * 3600), refusal("recent", 600))
    relay = foreign.start_relay("--cluster", shapes.CLUSTER)
    relay.wait_until(lambda: any(each.alerting for each in foreign.diagnoses()), "an alert")
    revisions = foreign.diagnoses()
    assert {each.subject.name for each in revisions if each.alerting} == {"recent"}
    assert [each.resolution for each in revisions if each.subject.name == "old"] == ["expired"]
