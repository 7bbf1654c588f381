"""A real admission policy quotes a pod's secrets in its denial, and none of them gets past the collector."""

import json
import secrets

import pytest
import requests

from tests.invented_secrets import QUOTED, invent
from tests.services.processes import LOOPBACK, free_port, wait_until
from tests.sources.support import as_collector, printed

pytestmark = [pytest.mark.kubernetes, pytest.mark.kafka]

POLICY = """
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: quoting}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  validations: [{expression: "false", messageExpression: "'found ' + object.metadata.annotations['quote']"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: quoting}
spec: {policyName: quoting, validationActions: [Deny]}
"""
# A policy's message may have no line break.
INVENTED = [invent(template) for template in QUOTED.values() if "\n" not in template]
# One denial quotes many secrets. The others are so short that no cut could hide a leak.
GROUPS = {"many": INVENTED[:30]} | {f"few{at}x": INVENTED[at : at + 5] for at in range(0, len(INVENTED), 5)}


def denies(cluster):
    try:
        cluster.kubectl("run", "probe", "--image=pause", "--dry-run=server")
    except RuntimeError as error:
        return "quoting" in str(error)
    return False


def leaked(text):
    return [quote for quote, _, bodies in INVENTED if any(body[:10] in text for body in bodies)]


def test_no_secret_of_a_denial_reaches_kafka_an_alert_a_trace_or_the_page(
    real_cluster, stream, children, alertmanager, jaeger
):
    cluster, name, address = real_cluster, secrets.token_hex(4), f"{LOOPBACK}:{free_port()}"
    cluster.apply(POLICY)
    wait_until(lambda: denies(cluster), "the policy")
    env = stream.env | {"SCHEDWATCH_THRESHOLDS_PENDING_HOLD": "2", "SCHEDWATCH_SINKS_SETTLE_SECONDS": "1"}
    env["SCHEDWATCH_THRESHOLDS_ALERT_LIMIT"] = "100"
    reading = ("--kubeconfig", as_collector(cluster), "--cluster", name)
    children.schedwatch("process", env=env).wait_for_log("owns partitions")
    children.schedwatch("collect", *reading, env=env)
    children.schedwatch("serve", "--listen", address, env=env)
    notify = children.schedwatch("notify", "--alertmanager", alertmanager.url, "--otlp", jaeger.otlp_http, env=env)
    watch = children.schedwatch("watch", *reading, "--format=json", env=env)
    for workload, group in GROUPS.items():
        cluster.create_namespace(workload)
        quote = " | ".join(text for text, _, _ in group)
        cluster.create_workload("Deployment", workload, workload, annotations={"quote": quote})

    def refusals():
        alerts = [each for each in alertmanager.alerts(cluster=name) if each["labels"]["cause"] == "admission"]
        return len(alerts) >= len(GROUPS) and alerts

    def page(query):
        return notify.wait_until(lambda: (answer := requests.get(f"http://{address}{query}")).ok and answer.text, query)

    alerts = notify.wait_until(refusals, "an alert for each workload", timeout=120)
    watch.wait_until(
        lambda: len({each["id"] for each in printed(watch) if each["cause"] == "admission"}) >= len(GROUPS)
    )
    notes = [alert["annotations"] for alert in alerts]
    notify.wait_until(lambda: all(jaeger.spans(each["trace_id"]) for each in notes), "the traces")
    topics = stream.topics
    routes = {
        "alerts": json.dumps(alerts),
        "traces": str([jaeger.spans(each["trace_id"]) for each in notes]),
        "page": page("/") + "".join(page(f"/?incident={each['id']}") for each in notes),
        "api": "".join(page(f"/api/v1/incidents/{each['id']}") for each in notes),
        "watch": json.dumps(printed(watch)),
    } | {topic: str([each.value for each in stream.read(topic)]) for topic in (topics.telemetry, topics.diagnoses)}

    assert leaked(cluster.kubectl("get", "events", "--all-namespaces", "--output=json")) == [
        quote for quote, _, bodies in INVENTED if bodies
    ]
    assert {route: leaked(text) for route, text in routes.items()} == {route: [] for route in routes}
    assert [route for route, text in routes.items() if "//:[masked]@cache" not in text] == []
    assert leaked("".join(child.log for child in children.started)) == []
