"""Recorded incidents through collect, Kafka, process and notify, into the real Alertmanager and Jaeger."""

import secrets
from datetime import datetime

import pytest

from tests.stream.harness import Stream, case_paths, diagnose

pytestmark = pytest.mark.kafka


def of_cause(diagnoses, cause):
    return next(diagnosis for diagnosis in diagnoses.values() if diagnosis["cause"] == cause)


def test_incidents_arrive_as_alerts_and_traces_across_a_notifier_restart(kafka, alertmanager, jaeger, children):
    stream = Stream(kafka.address, children)
    broken, recovered = f"broken-{secrets.token_hex(4)}", f"recovered-{secrets.token_hex(4)}"
    expected = {}

    def collect(cluster, case):
        diagnoses = diagnose(cluster, case_paths(case))
        expected.update(diagnoses)
        stream.collect(cluster, case_paths(case))
        stream.wait_for_diagnoses(worker, expected)
        return diagnoses

    def start_notifier():
        sinks = ("--alertmanager", alertmanager.url, "--otlp", jaeger.otlp_http)
        return children.schedwatch("notify", *sinks, env=stream.env | {"SCHEDWATCH_SINKS_SETTLE_SECONDS": "1"})

    def spans(diagnosis, sort):
        found = [span for span in jaeger.spans(diagnosis["trace_id"]) if span.attributes["schedwatch.span"] == sort]
        return {span.attributes["schedwatch.id"]: span for span in found}

    worker, notifier = stream.start_worker(), start_notifier()

    # A dead scheduler is one alert, and the pods that wait for it are beneath it in the trace.
    diagnoses = collect(broken, "no-leader-1.34")
    no_leader, stalled = of_cause(diagnoses, "no_leader"), of_cause(diagnoses, "not_scheduling")
    notifier.wait_until(
        lambda: (
            [alert["annotations"]["summary"] for alert in alertmanager.alerts(cluster=broken)] == [no_leader["summary"]]
        )
    )
    notifier.wait_until(lambda: {no_leader["id"], stalled["id"]} <= spans(no_leader, "opened").keys())
    markers = spans(no_leader, "opened")
    assert markers[stalled["id"]].parent == markers[no_leader["id"]].id

    # Another cluster has an outage, and recovers, while the notifier is dead.
    notifier.kill()
    (before,) = alertmanager.alerts(cluster=broken)
    diagnoses = collect(recovered, "apiserver-outage-1.34")
    notifier = start_notifier()

    notifier.wait_until(lambda: all(each["id"] in spans(each, "full") for each in diagnoses.values()))
    for diagnosis in diagnoses.values():
        span = spans(diagnosis, "full")[diagnosis["id"]]
        times = [datetime.fromisoformat(diagnosis[field]) for field in ("started_at", "ended_at")]
        assert (span.id, span.parent, [span.start, span.end]) == (diagnosis["id"], diagnosis["caused_by"], times)
        assert len(span.events) == len(diagnosis["evidence"])
    assert of_cause(diagnoses, "lease_lost")["caused_by"] == of_cause(diagnoses, "refused")["id"]

    notifier.wait_until(lambda: alertmanager.alerts(cluster=broken)[0]["endsAt"] > before["endsAt"])
    (alert,) = alertmanager.alerts(cluster=broken)
    assert (alert["labels"]["alertname"], alert["labels"]["severity"]) == ("SchedwatchLeaderElection", "critical")
    assert alert["annotations"]["trace_id"] == no_leader["trace_id"]
    assert alertmanager.alerts(cluster=recovered) == []
    assert notifier.stop() == 0
