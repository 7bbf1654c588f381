"""A lost zone is one notification, through Kafka and through `watch`, with the shipped routes."""

from contextlib import ExitStack, closing

import pytest

from tests.services.processes import wait_until
from tests.sinks.support import StandIn
from tests.sinks.test_routing import received, shipped_alertmanager
from tests.sources.support import as_collector
from tests.stream.harness import Stream
from tests.system.on_call import faults
from tests.system.on_call.pager import Pager, name_of
from tests.system.on_call.site import running_site

pytestmark = [pytest.mark.kafka, pytest.mark.kubernetes]

HOLD = {"SCHEDWATCH_THRESHOLDS_PENDING_HOLD": "12"}


def test_a_lost_zone_is_one_page_that_names_all_that_waits_and_resolves(kafka, children, tmp_path):
    with ExitStack() as stack:
        site = stack.enter_context(running_site(tmp_path / "site"))
        ways = {}
        for way in ("kafka", "watch"):
            (tmp_path / way).mkdir()
            receiver = stack.enter_context(closing(StandIn()))
            ways[way] = receiver, stack.enter_context(shipped_alertmanager(tmp_path / way, receiver, "1s"))
        stream = Stream(kafka.address, children)
        env = stream.env | HOLD
        children.schedwatch("process", env=env).wait_for_log("owns partitions")
        children.schedwatch("notify", "--alertmanager", ways["kafka"][1].url, env=env).wait_for_log("delivering")
        collect = ("--cluster", "prod", "--kubeconfig", as_collector(site.cluster))
        children.schedwatch("collect", *collect, env=env).wait_for_log("following")
        pager = Pager(site, children, "--cluster", "prod", "--alertmanager", ways["watch"][1].url, env=HOLD)

        with faults.lost_zone(site) as lost:
            incident = pager.wait_for(lambda each: each["alerting"] and each["facts"].get("stranded_count") == 2)
            wait_until(lambda: all(received(receiver, "/pagerduty") for receiver, _ in ways.values()), timeout=120)
            for _, alertmanager in ways.values():
                (alert,) = alertmanager.alerts(cluster="prod")
                assert alert["labels"].items() >= {"severity": "critical", "zone": lost.zone}.items()
                assert alert["annotations"]["namespaces"] == "shop"

        wait_until(lambda: not any(alertmanager.alerts(cluster="prod") for _, alertmanager in ways.values()))
        assert pager.wait_for_end(incident)["resolution"] == "recovered"
        for receiver, _ in ways.values():
            actions = [each["event_action"] for each in received(receiver, "/pagerduty")]
            assert (actions.count("trigger"), received(receiver, "/slack")) == (1, [])

    assert [name_of(each) for each in pager.alerts()] == ["nodes_unavailable/not_ready"], pager.describe()
    assert {each.kind for each in stream.diagnoses() if each.alerting and each.cluster} == {"nodes_unavailable"}
    assert incident["facts"]["workloads"] == [f"shop/{name}" for name in lost.workloads]
    assert f"All 2 nodes of zone {lost.zone}" in incident["summary"]
    beneath = [each for each in pager.latest() if each["caused_by"] == incident["id"]]
    assert sorted(each["subject"]["name"] for each in beneath) == lost.workloads
    assert {each["trace_id"] for each in beneath} == {incident["trace_id"]}

    assert all(pod.startswith(f"shop/{lost.stateful_set}-") for pod in incident["facts"]["stranded"])
    release = incident["fixes"][-1]
    assert "powered off" in release["summary"]
    assert "out-of-service" in release["command"]
