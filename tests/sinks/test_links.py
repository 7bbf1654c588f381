"""Every sink says where the incident and its runbook are."""

import json

import pytest

from connectors.errors import UsageError
from connectors.sinks.alerts import alert_labels
from connectors.sinks.links import links_of
from connectors.sinks.settings import SinkSettings
from connectors.sinks.spans import workloads_of
from pipeline.fleet.report import watchdog
from pipeline.model.diagnosis import Subject
from schedwatch.delivery import deliver_once
from schedwatch.settings import Settings, load_settings
from schedwatch.web.server import with_own_page_url
from schedwatch.web.settings import WebSettings
from tests.sinks.support import firing
from tests.sinks.test_routing import received, shipped_alertmanager

PAGE = "https://ops.example/schedwatch"
WITH_PAGE = SinkSettings(page_url=PAGE)


@pytest.mark.parametrize(
    ("settings", "own", "expected"),
    [
        ({}, None, "docs/diagnoses.md#failed_scheduling"),
        ({"page_url": PAGE}, None, f"{PAGE}/?runbook=failed_scheduling&cause=node_selector"),
        ({"page_url": PAGE + "/"}, "javascript:alert(1)", f"{PAGE}/?runbook=failed_scheduling&cause=node_selector"),
        ({"page_url": PAGE, "runbook_url": "https://wiki.example/a"}, None, "https://wiki.example/a#failed_scheduling"),
        ({"page_url": PAGE, "runbook_url": "https://wiki.example/a"}, "https://own.example/b", "https://own.example/b"),
    ],
)
def test_the_most_specific_runbook_wins(settings, own, expected):
    assert links_of(firing(facts={"runbook_url": own}), SinkSettings(**settings))["runbook_url"] == expected


def test_the_watchdog_links_to_the_whole_fleet_since_it_is_no_incident():
    assert links_of(watchdog(1, 1e9), WITH_PAGE)["incident_url"] == PAGE


@pytest.mark.parametrize("url", ["ops.example", "https://me:secret@ops.example", "https://ops.example/?q=a", "http://"])
def test_a_page_address_that_cannot_be_linked_to_is_refused(url):
    with pytest.raises(UsageError, match="page_url") as refusal:
        load_settings(None, sinks__page_url=url)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"listen": "8080"}, "http://127.0.0.1:8080"),
        ({"listen": "[::1]:81"}, "http://[::1]:81"),
        ({"listen": "8080", "sinks": WITH_PAGE}, PAGE),
        ({"listen": "0.0.0.0:8080"}, None),
        ({"listen": "8080", "web": WebSettings(page=False)}, None),
        ({}, None),
    ],
)
def test_watch_links_to_its_own_page_if_it_has_a_definite_address(settings, expected):
    assert with_own_page_url(Settings(**settings)).sinks.page_url == expected


def test_a_webhook_and_a_span_have_the_links(stand_in):
    diagnosis = firing()
    expected = {
        "incident_url": f"{PAGE}/?incident={diagnosis.id}",
        "runbook_url": f"{PAGE}/?runbook=failed_scheduling&cause=node_selector",
    }
    deliver_once([diagnosis], Settings(webhook=[stand_in.url], sinks=WITH_PAGE))
    assert expected.items() <= json.loads(stand_in.accepted.pop()).items()
    deliver_once([diagnosis], Settings(otlp=stand_in.url, sinks=WITH_PAGE))
    attributes = {each.key: each.value.string_value for each in stand_in.spans()[0].attributes}
    assert {name: attributes[f"schedwatch.{name}"] for name in expected} == expected


def test_impact_zone_and_a_single_node_are_labels_whose_names_no_passed_one_takes():
    def labels(facts, passed):
        found = alert_labels(firing(facts=facts, labels=passed))
        return {name: value for name, value in found.items() if name.endswith(("impact", "zone", "node"))}

    facts = {"impact": "down", "zone": "b", "nodes": ["n1"], "node_count": 1}
    assert labels(facts, {}) == {"impact": "down", "zone": "b", "node": "n1"}
    assert labels(facts | {"node_count": 30}, {"zone": "mine"}) == {
        "impact": "down",
        "zone": "b",
        "exported_zone": "mine",
    }
    assert labels({}, {"impact": "down"}) == {"exported_impact": "down"}


def test_a_queue_that_holds_several_workloads_is_not_called_a_workload():
    facts = {"workloads": ["lab/a", "lab/b"]}
    one, several = (
        firing(kind="queue_blocked", subject=Subject(kind, "lab", "a"), facts=facts) for kind in ("Job", "Queue")
    )
    assert [alert_labels(each).get("workload") for each in (one, several)] == ["a", None]
    assert [workloads_of(each) for each in (one, several)] == [["lab/a"], ["lab/a", "lab/b"]]


@pytest.mark.kafka
@pytest.mark.parametrize("page_url", [PAGE, None])
def test_slack_and_pagerduty_offer_only_links_that_lead_somewhere(stand_in, tmp_path, page_url):
    warning, critical = firing(), firing(severity="critical", peak_severity="critical")
    with shipped_alertmanager(tmp_path, stand_in, "1s") as alertmanager:
        settings = Settings(alertmanager=[alertmanager.url], sinks=SinkSettings(page_url=page_url))
        deliver_once([warning, critical], settings)
        alertmanager.child.wait_until(lambda: received(stand_in, "/slack") and received(stand_in, "/pagerduty"))

    (slack,), paged = received(stand_in, "/slack")[0]["attachments"], received(stand_in, "/pagerduty")[0]
    details, runbook = (
        paged["payload"]["custom_details"]["firing"],
        f"{PAGE}/?runbook=failed_scheduling&cause=node_selector",
    )
    if page_url:
        assert slack["title_link"] == f"{PAGE}/?incident={warning.id}"
        assert f"\nIncident: {slack['title_link']}\n" in slack["text"]
        # Slack turns the entity back into the sign.
        assert f"\nRunbook: {runbook.replace('&', '&amp;')}\nTrace: " in slack["text"]
        assert [link["href"] for link in paged["links"]] == [f"{PAGE}/?incident={critical.id}", runbook]
        assert f"\nIncident: {PAGE}/?incident={critical.id}\nRunbook: {runbook}\n" in details
    else:
        assert slack["title_link"].startswith(alertmanager.url)
        assert "links" not in paged
        assert [word for word in ("Runbook", "Incident") if word in slack["text"] + details] == []
