"""What must be true once the faults have stopped: nothing is lost, doubled or left firing."""

import json
import time
from collections import Counter
from contextlib import suppress
from datetime import datetime

from connectors.errors import KafkaUnavailableError
from pipeline.model.wire import WireError, decode_diagnosis
from tests.services.processes import wait_until
from tests.system.chaos import kubernetes
from tests.system.chaos.faults import GLITCH

_ASIDE = ("telemetry_gap", "watchdog")


def published(stream):
    def read():
        with suppress(KafkaUnavailableError):
            return [stream.read(stream.topics.diagnoses)]

    diagnoses = []
    for record in wait_until(read, "Kafka", interval=1)[0]:
        with suppress(WireError):
            diagnoses.append(decode_diagnosis(record.value))
    return [each for each in diagnoses if each.cluster != GLITCH]


def last(diagnoses):
    return {each.id: each for each in sorted(diagnoses, key=lambda each: each.revision)}.values()


def eventually(observe, expected):
    with suppress(TimeoutError):
        wait_until(lambda: observe() == expected, timeout=180, interval=3)
    assert (found := observe()) == expected, str(found)


def check_outcome(deployment):
    """Lets the workloads end, and returns every revision that was published."""
    for workload in (deployment.workload, deployment.real_cluster):
        workload.winding_down.set()
    assert deployment.workload.finished.wait(120)
    assert deployment.real_cluster.finished.wait(240)
    settled_at = time.time()
    _check_diagnoses(deployment)
    _check_alerts(deployment)
    _check_other_sinks(deployment)

    def watchdog_has_arrived():
        alerts = deployment.alertmanager.alerts(kind="watchdog")
        # It lapses four minutes after the time that the workers had reached.
        return any(-60 < _end_of(alert) - 240 - settled_at < 600 for alert in alerts)

    eventually(watchdog_has_arrived, True)
    revisions = published(deployment.stream)
    gaps = [each for each in revisions if each.kind == "telemetry_gap" and each.subject.name != GLITCH]
    # That cluster's API server can really be away for a minute.
    assert not (unexpected := [each for each in gaps if each.cluster != kubernetes.NAME]), unexpected
    # Status 3 is a command that was started while Kafka was away, or could not write.
    assert {status for _, status in deployment.own_exits} <= {3}, deployment.own_exits
    return revisions


def _outline(diagnoses):
    return Counter(
        (each.cluster, each.kind, each.cause, each.subject, each.state, each.started_at, each.ended_at)
        for each in last(diagnoses)
        if each.kind not in _ASIDE and each.cluster != kubernetes.NAME
    )


def _check_diagnoses(deployment):
    def missing_and_extra():
        found = _outline(published(deployment.stream))
        return expected - found, found - expected

    def in_the_real_cluster():
        own = [each for each in last(published(deployment.stream)) if each.cluster == kubernetes.NAME]
        refusals = sorted(
            (each.subject.name, each.state == "firing") for each in own if each.kind == "failed_scheduling"
        )
        return refusals, [each for each in own if each.kind != "failed_scheduling" and each.alerting]

    expected = _outline(deployment.workload.undisturbed)
    assert {"failed_scheduling", "fleet_incident"} <= {kind for _, kind, *_ in expected}
    eventually(missing_and_extra, (Counter(), Counter()))
    eventually(in_the_real_cluster, (sorted(deployment.real_cluster.refused.items()), []))


def _check_alerts(deployment):
    def firing():
        labels = (alert["labels"] for alert in deployment.alertmanager.alerts(run=deployment.stream.topics.telemetry))
        return sorted((each.get("cluster", ""), each.get("workload")) for each in labels if each["kind"] not in _ASIDE)

    expected = [
        (each.cluster or "", each.subject.name) for each in last(deployment.workload.undisturbed) if each.alerting
    ]
    expected += [(kubernetes.NAME, name) for name, is_there in deployment.real_cluster.refused.items() if is_there]
    eventually(firing, sorted(expected))
    assert not _revived(deployment.gates["alertmanager"].delivered)


def _revived(posts):
    """The alerts for stuck pods that fired again after Alertmanager had been told that they were over."""
    over, again = set(), set()
    for arrived, alert in ((arrived, alert) for arrived, post in posts for alert in json.loads(post)):
        labels = frozenset(alert["labels"].items())
        if "workload" not in alert["labels"] or alert["labels"].get("cluster") == GLITCH:
            continue
        if _end_of(alert) <= arrived:
            over.add(labels)
        elif labels in over:
            again.add(labels)
    return again


def _check_other_sinks(deployment):
    def missing(sink, mark):
        delivered = b"".join(body for _, body in deployment.gates[sink].delivered)
        return [each.id for each in final if mark(each) not in delivered]

    final = [each for each in last(published(deployment.stream)) if each.kind not in _ASIDE]
    eventually(lambda: missing("otlp", lambda each: bytes.fromhex(each.trace_id)), [])
    eventually(lambda: missing("webhook", lambda each: f'"id": "{each.id}", "revision": {each.revision},'.encode()), [])


def _end_of(alert):
    return datetime.fromisoformat(alert["endsAt"]).timestamp()
