"""Faults of every sort while a known workload flows. `make chaos` runs the long form; CHAOS_SEED varies it."""

import json
import os
import random
import time
from collections import Counter
from contextlib import suppress
from datetime import datetime

import pytest

from connectors.kafka.errors import KafkaUnavailableError
from pipeline.model.wire import WireError, decode_diagnosis
from tests.chaos.deployment import Deployment
from tests.chaos.faults import inject
from tests.services.processes import wait_until

pytestmark = [pytest.mark.kafka, pytest.mark.timeout(1800)]

SEED = int(os.environ.get("CHAOS_SEED", "1"))
IS_LONG = os.environ.get("CHAOS") == "long"
# The outage is longer than a collector may be silent.
PLAN = {"rounds": 5, "pause": 2.5, "outage": 90} if IS_LONG else {"rounds": 1, "pause": 1.0, "outage": 0}
ASIDE = ("telemetry_gap", "watchdog")


def last(diagnoses):
    return {each.id: each for each in sorted(diagnoses, key=lambda each: each.revision)}.values()


def outcome(diagnoses):
    return Counter(
        (each.cluster, each.kind, each.cause, each.subject, each.state, each.started_at, each.ended_at)
        for each in last(diagnoses)
        if each.kind not in ASIDE
    )


def published(stream):
    diagnoses = []
    for record in stream.read(stream.topics.diagnoses):
        with suppress(WireError):
            diagnoses.append(decode_diagnosis(record.value))
    return diagnoses


def eventually(observe, expected):
    with suppress(TimeoutError):
        wait_until(lambda: observe() == expected, timeout=180, interval=2)
    assert (found := observe()) == expected, str(found)


def wait_for_kafka(stream):
    def answers():
        with suppress(KafkaUnavailableError):
            return published(stream)

    wait_until(answers, "Kafka", interval=1)


def revived(posts):
    """The alerts that fired again after Alertmanager had been told that they were over."""
    over, again = set(), set()
    for arrived, alert in ((arrived, alert) for arrived, post in posts for alert in json.loads(post)):
        labels = frozenset(alert["labels"].items())
        if alert["labels"]["kind"] in ASIDE:
            continue
        if datetime.fromisoformat(alert["endsAt"]).timestamp() <= arrived:
            over.add(labels)
        elif labels in over:
            again.add(labels)
    return again


def test_faults_change_no_diagnosis_and_leave_no_alert_behind(tmp_path, children, alertmanager):
    with Deployment(tmp_path, SEED, children, alertmanager) as deployment:
        stream, workload, gates = deployment.stream, deployment.workload, deployment.gates
        faults = inject(deployment, random.Random(SEED), **PLAN)
        workload.winding_down.set()
        assert workload.finished.wait(120)
        settled_at = time.time()
        wait_for_kafka(stream)

        expected = outcome(workload.undisturbed)
        assert {"failed_scheduling", "fleet_incident"} <= {kind for _, kind, *_ in expected}
        eventually(lambda: (expected - (found := outcome(published(stream))), found - expected), (Counter(), Counter()))

        def firing():
            alerts = (alert["labels"] for alert in alertmanager.alerts(run=stream.topics.telemetry))
            return sorted((each.get("cluster"), each.get("workload")) for each in alerts if each["kind"] not in ASIDE)

        eventually(firing, sorted((d.cluster, d.subject.name) for d in last(workload.undisturbed) if d.alerting))
        assert not revived(gates["alertmanager"].delivered)

        final = [each for each in last(published(stream)) if each.kind not in ASIDE and each.peak_severity != "info"]

        def missing(sink, mark):
            delivered = b"".join(body for _, body in gates[sink].delivered)
            return [each.id for each in final if mark(each) not in delivered]

        eventually(lambda: missing("otlp", lambda each: bytes.fromhex(each.trace_id)), [])
        eventually(lambda: missing("webhook", lambda each: each.id.encode()), [])

        def watchdog_is_alive():
            beats = [each.updated_at.timestamp() for each in published(stream) if each.kind == "watchdog"]
            return settled_at - 60 < max(beats) < time.time() + 60

        eventually(watchdog_is_alive, True)
        revisions = published(stream)

    gaps = [each for each in revisions if each.kind == "telemetry_gap" and each.subject.name != "glitch"]
    assert not gaps
    first_copies = {(each.id, each.revision): each for each in reversed(revisions)}
    assert all(each == first_copies[each.id, each.revision] for each in revisions)
    # Status 3 is a command that was started while Kafka was away, or could not write.
    assert {status for _, status in deployment.own_exits} <= {3}
    print(
        f"Seed {SEED}: {faults} faults, {expected.total()} diagnoses, {len(first_copies)} revisions, "
        f"{len(revisions) - len(first_copies)} published again, exits {dict(deployment.own_exits)}"
    )
