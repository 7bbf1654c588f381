"""The shipped routes, inhibition rule and templates, in the real Alertmanager. Slack and PagerDuty are stand-ins."""

import json
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from pipeline.fleet.report import watchdog
from pipeline.model.diagnosis import Fix
from schedwatch.delivery import deliver_once
from schedwatch.settings import Settings
from tests.services.alertmanager import Alertmanager
from tests.services.processes import wait_until
from tests.simulation import routes
from tests.simulation.cluster import Cluster
from tests.simulation.fleet import Fleet
from tests.sinks.support import firing
from tests.stream.harness import Stream, owned_partitions, records_of

pytestmark = pytest.mark.kafka

SHIPPED = routes.SHIPPED.parent
HOSTILE = 'x: <!channel> <https://example.com|here> *b* & {{ .Status }} "quoted"\n- y: {{ len .Alerts }}'


def shipped_alertmanager(folder, receiver, group_wait):
    """Only the destinations and `group_wait` differ from the shipped file."""
    config = yaml.safe_load((SHIPPED / "alertmanager.yml").read_text())
    secrets = {
        "slack-url": f"{receiver.url}/slack",
        "pagerduty-key": "key",
        "dead-mans-switch-url": f"{receiver.url}/switch",
    }
    for name, value in secrets.items():
        (folder / name).write_text(value)
    config = yaml.safe_load(yaml.safe_dump(config).replace("/etc/alertmanager/secrets", str(folder)))
    config["templates"] = [str(SHIPPED / name) for name in config["templates"]]
    config["global"] = {"pagerduty_url": f"{receiver.url}/pagerduty"}
    config["route"]["group_wait"] = group_wait
    return Alertmanager(folder, config)


def received(receiver, path):
    return [json.loads(body) for where, _, body in receiver.requests if where == path]


def test_a_fault_on_five_clusters_is_one_notification(kafka, jaeger, children, stand_in, tmp_path):
    clusters = ["east", "west", "north", "south", "centre"]
    stream = Stream(kafka.address, children, partitions=4)
    with shipped_alertmanager(tmp_path, stand_in, "15s") as alertmanager:
        workers = [stream.start_worker(), stream.start_worker()]
        notifier = children.schedwatch(
            "notify", "--alertmanager", alertmanager.url, "--otlp", jaeger.otlp_http, env=stream.env
        )
        workers[0].wait_until(lambda: all(0 < len(owned_partitions(each)) < 5 for each in workers), "shared work")
        notifier.wait_for_log("delivering")
        faults = {cluster: records_of("missing-permission-informer-1.34", cluster) for cluster in clusters}

        # The first is alerting by itself before there is any incident.
        stream.ship(faults[clusters[0]])
        notifier.wait_until(lambda: alertmanager.alerts(cluster=clusters[0], kind="rbac_denied"), "the first alert")
        stream.ship(record for cluster in clusters[1:] for record in faults[cluster])

        notifier.wait_until(lambda: received(stand_in, "/pagerduty") and received(stand_in, "/switch"), "a page")
        members = alertmanager.alerts(kind="rbac_denied")
        (incident,) = alertmanager.alerts(alertname="SchedwatchFleetIncident")
        assert [alert["status"]["inhibitedBy"] for alert in members] == [[incident["fingerprint"]]] * 5
        awake = {
            alert["labels"]["alertname"] for alert in alertmanager.alerts() if alert["status"]["state"] == "active"
        }
        assert awake == {"SchedwatchFleetIncident", "SchedwatchWatchdog"}

    (page,) = received(stand_in, "/pagerduty")
    assert received(stand_in, "/slack") == []
    assert page["payload"]["custom_details"]["num_firing"] == 1
    assert page["payload"]["summary"].startswith("fleet_incident/rbac_denied on several clusters: 5 clusters")
    assert incident["annotations"]["clusters"] == ", ".join(sorted(clusters))

    def links():
        return {link for span in jaeger.spans(incident["annotations"]["trace_id"]) for link in span.links}

    wait_until(lambda: {trace for trace, _ in links()} == {alert["annotations"]["trace_id"] for alert in members})
    wait_until(lambda: all(span_id in [span.id for span in jaeger.spans(trace)] for trace, span_id in links()))
    (sign_of_life, *_) = received(stand_in, "/switch")
    assert jaeger.spans(sign_of_life["alerts"][0]["annotations"]["trace_id"]) == []


def test_text_from_a_cluster_stays_text_in_slack_and_pagerduty(stand_in, tmp_path):
    hostile = {"summary": HOSTILE, "fixes": [Fix(HOSTILE, HOSTILE)], "cluster": "<!here>"}
    diagnoses = [firing(**hostile), firing(**hostile, severity="critical", peak_severity="critical")]
    with shipped_alertmanager(tmp_path, stand_in, "1s") as alertmanager:
        deliver_once(diagnoses, Settings(alertmanager=[alertmanager.url]))
        alertmanager.child.wait_until(lambda: received(stand_in, "/slack") and received(stand_in, "/pagerduty"))

    (attachment,) = received(stand_in, "/slack")[0]["attachments"]
    assert "<" not in json.dumps(attachment)
    assert attachment["title"] == "[FIRING] failed_scheduling/node_selector on &lt;!here&gt;"
    assert attachment["text"].count(HOSTILE.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")) == 3
    assert "text" not in attachment["mrkdwn_in"]
    payload = received(stand_in, "/pagerduty")[0]["payload"]
    assert payload["summary"] == f"failed_scheduling/node_selector of shop/web on <!here>: {HOSTILE}"
    assert payload["custom_details"]["firing"].count(HOSTILE) == 3


def test_a_fleet_incident_inhibits_no_other_problem(stand_in, tmp_path):
    incident = firing(cluster=None, kind="fleet_incident", cause="failed_scheduling", facts={"problem": "one"})
    member, other, loner = (firing(facts={"problem": problem}) for problem in ("one", "two", None))
    alive = watchdog(1, (datetime.now(UTC) - timedelta(seconds=1)).timestamp())
    with shipped_alertmanager(tmp_path, stand_in, "1h") as alertmanager:
        deliver_once([incident, member, other, loner, alive], Settings(alertmanager=[alertmanager.url]))

        def inhibited():
            return [alert["annotations"]["id"] for alert in alertmanager.alerts() if alert["status"]["inhibitedBy"]]

        assert wait_until(inhibited) == [member.id]
        assert len(alertmanager.alerts()) == 5


def test_a_cluster_that_joins_an_incident_later_is_a_new_page(stand_in, tmp_path):
    clusters = [Cluster(name) for name in ("dev1", "dev2", "dev3", "prod")]
    fleet = Fleet(*clusters).run(20)
    for cluster in clusters:
        cluster.after(300 if cluster.name == "prod" else 0, cluster.interrupt_api_server, 3600)
    with shipped_alertmanager(tmp_path, stand_in, "2s") as alertmanager:
        for count, seconds in enumerate((200, 200), 1):
            deliver_once(fleet.run(seconds).engine.open_diagnoses(), Settings(alertmanager=[alertmanager.url]))
            alertmanager.child.wait_until(lambda count=count: len(received(stand_in, "/pagerduty")) >= count)
    first, second = received(stand_in, "/pagerduty")
    assert (first["dedup_key"] != second["dedup_key"], second["event_action"]) == (True, "trigger")
    assert "has spread to prod" in second["payload"]["summary"]
