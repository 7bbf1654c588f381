"""Lost nodes on a live cluster, in virtual time, from what the collector concludes about them."""

import pytest
from msgspec import structs

from connectors.sinks.alerts import alert_labels
from pipeline.model.records import Namespace, NodeOutages, StrandedPod
from tests.simulation import lines
from tests.simulation.cluster import Cluster
from tests.simulation.fleet import Fleet
from tests.simulation.happenings import ZONE_B, check, displace, lose, report

INCIDENT = "nodes_unavailable/not_ready"


@pytest.mark.parametrize("cause", ["not_ready", "drained", "pressure", "removed"])
def test_nodes_that_are_away_while_nothing_waits_page_nobody(cluster, fleet, cause):
    outage = lose(cluster, 20, cause, whole_zones=["b"])
    (pods,) = displace(cluster, outage, "web")
    cluster.after(20, cluster.make_room, pods)
    assert fleet.run(600).alerted == []
    assert fleet.only("nodes_unavailable").summary.endswith("No pod waits because of it.")


@pytest.mark.parametrize("fields", [{"cause": "removed"}, {"are_joining": True}])
def test_scaling_is_not_even_mentioned(cluster, fleet, fields):
    lose(cluster, 1, **fields)
    assert fleet.run(60).latest == {}


@pytest.mark.parametrize(
    ("count", "cause", "whole_zones", "severity"),
    [
        (2, "not_ready", [], "warning"),
        (2, "not_ready", ["b"], "critical"),
        (13, "not_ready", [], "warning"),
        (14, "not_ready", [], "critical"),
        (14, "removed", [], "critical"),
        (14, "drained", ["b"], "warning"),
    ],
)
def test_thirty_workloads_are_one_alert_that_ends_when_the_nodes_return(
    cluster, fleet, count, cause, whole_zones, severity
):
    outage = lose(cluster, count, cause, whole_zones=whole_zones)
    displaced = displace(cluster, outage, *(f"app{index}" for index in range(29)))
    displaced += displace(cluster, outage, "ledger", namespace="bank")
    assert fleet.run(26).alerted == []
    assert fleet.run(60).alerted == [f"nodes_unavailable/{cause} {severity}"]
    incident = fleet.only("nodes_unavailable")
    assert (incident.facts["workload_count"], incident.facts["namespaces"]) == (30, ["bank", "shop"])
    beneath = {(each.caused_by, each.trace_id, each.facts["root_cause"]) for each in fleet.found("failed_scheduling")}
    assert beneath == {(incident.id, incident.trace_id, "nodes_unavailable")}

    report(cluster)
    for pods in displaced:
        cluster.after(10, cluster.make_room, pods)
    assert (fleet.run(20).firing, len(fleet.alerts)) == ([], 1)
    assert fleet.only("nodes_unavailable").resolution == "recovered"


def test_a_workload_that_would_not_fit_anyway_keeps_its_own_alert(cluster, fleet):
    displace(cluster, lose(cluster), "web")
    displace(cluster, None, "audit")
    assert [alert.diagnosis.subject.name for alert in fleet.run(60).alerts] in (["audit", "b"], ["b", "audit"])


def test_a_workload_that_still_waits_after_the_nodes_are_back_alerts_by_itself(cluster, fleet):
    displace(cluster, lose(cluster), "web")
    fleet.run(60)
    report(cluster)
    assert fleet.run(60).firing == [INCIDENT]
    assert fleet.run(40).firing == ["failed_scheduling/insufficient_resources"]


def test_no_workload_alerts_while_the_collector_is_still_listing_pods_but_it_does_not_wait_for_ever(cluster, fleet):
    outage = lose(cluster)
    slow = cluster.submit("web", 1, lines.NO_CPU)
    cluster.submit("never-checked", 1, lines.NO_CPU)
    cluster.after(80, check, cluster, slow, outage)
    assert fleet.run(110).alerted == [f"{INCIDENT} warning"]
    assert fleet.run(20).firing == ["failed_scheduling/insufficient_resources", INCIDENT]


def test_an_alert_that_has_gone_out_stays_when_nodes_are_lost_later(cluster, fleet):
    cluster.submit("audit", 1, lines.NO_MATCH)
    fleet.run(40)
    lose(cluster)
    assert (fleet.run(20).firing, len(fleet.alerts)) == (["failed_scheduling/node_selector"], 1)


def test_the_alert_keeps_its_labels_while_nodes_come_back_and_then_follows(cluster, fleet):
    outage = lose(cluster, whole_zones=["b"])
    displace(cluster, outage, "web")
    fleet.run(60)
    report(cluster, structs.replace(outage, node_count=1, nodes=["b1"], zones={"b": 1}, whole_zones=[]))
    assert fleet.run(280).alerted == [f"{INCIDENT} critical"]
    assert "1 came back" in fleet.only(INCIDENT).summary
    labels = alert_labels(fleet.run(40).only(INCIDENT))
    assert labels.items() >= {"severity": "warning", "node": "b1", "zone": "b"}.items()


def test_a_stranded_pod_alerts_after_five_minutes_with_the_way_to_release_it(cluster, fleet):
    lose(cluster, 1, stranded=[StrandedPod("shop", "db-0", "b0", cluster.now)], stranded_count=1)
    assert fleet.run(290).alerted == []
    (alert,) = fleet.run(20).alerts
    assert alert.diagnosis.facts["stranded"] == ["shop/db-0"]
    taint = "kubectl taint nodes b0 node.kubernetes.io/out-of-service=nodeshutdown:NoExecute --context=alpha"
    assert alert.diagnosis.fixes[-1].command == taint


def test_a_drain_within_a_maintenance_window_waits_for_its_end(cluster, fleet):
    cluster.send(Namespace(source="namespaces", name="kube-system", maintenance_until=cluster.now + 300))
    displace(cluster, lose(cluster, 1, "drained"), "web")
    assert fleet.run(290).alerted == []
    assert fleet.run(20).alerted == ["nodes_unavailable/drained warning"]


def test_the_same_zone_lost_in_three_clusters_is_a_fleet_incident():
    clusters = [Cluster(name) for name in "abcd"]
    fleet = Fleet(*clusters).run(20)
    for cluster in clusters:
        scope = "topology.kubernetes.io/zone=other" if cluster.name == "d" else ZONE_B
        displace(cluster, lose(cluster, scope=scope), f"app-of-{cluster.name}")
    incident = fleet.run(60).only("fleet_incident")
    assert (incident.cause, incident.facts["clusters"]) == ("nodes_unavailable", ["a", "b", "c"])


def test_an_outage_that_its_collector_no_longer_repeats_does_not_stay_for_ever(cluster, fleet):
    lose(cluster)
    assert fleet.run(3600).only(INCIDENT).state == "firing"
    assert fleet.run(5400).only(INCIDENT).state == "resolved"


@pytest.mark.parametrize(("count", "whole_zones"), [(2, ["b"]), (14, [])])
def test_the_first_replacement_node_does_not_page_again_at_a_lower_severity(cluster, fleet, count, whole_zones):
    outage = lose(cluster, count, "removed", whole_zones=whole_zones)
    displace(cluster, outage, "web")
    fleet.run(60)
    replaced = [structs.replace(outage, whole_zones=[])]
    cluster.send(NodeOutages(source="nodes", time=cluster.now, nodes_total=45, outages=replaced, checks_follow=True))
    assert fleet.run(30).alerted == ["nodes_unavailable/removed critical"]


def test_the_evidence_stays_what_was_seen_when_the_nodes_went(cluster, fleet):
    outage = lose(cluster)
    fleet.run(20)
    report(cluster, structs.replace(outage, detail="Node b0 has Ready=True"))
    assert [each.text for each in fleet.run(80).only("nodes_unavailable").evidence] == ["Node b0 is away"]


def test_nodes_that_are_ready_again_but_still_tainted_do_not_page_again(cluster, fleet):
    outage = lose(cluster, whole_zones=["b"])
    displace(cluster, outage, "web")
    fleet.run(60)
    report(cluster, structs.replace(outage, are_joining=True))
    assert fleet.run(10).alerted == [f"{INCIDENT} critical"]


def test_an_outage_that_has_ended_keeps_its_widest_extent_and_the_workloads_that_waited(cluster, fleet):
    outage = lose(cluster, 8, whole_zones=["b"])
    for pods in displace(cluster, outage, "web", "api"):
        cluster.after(120, cluster.make_room, pods)
        cluster.after(122, check, cluster, pods, None)
    cluster.after(110, report, cluster, structs.replace(outage, node_count=1, nodes=["b0"], zones={"b": 1}))
    assert fleet.run(500).only(INCIDENT).summary.endswith("No pod waits because of it any more; 2 workloads did.")
    report(cluster)
    ended = fleet.run(10).only(INCIDENT)
    assert (ended.state, ended.facts["node_count"], ended.facts["workload_count"]) == ("resolved", 8, 2)
    assert ended.summary.endswith("2 workloads waited for that room: shop/api and shop/web.")


def test_an_outage_that_has_ended_names_all_that_waited_in_turn_and_its_stranded_pod(cluster, fleet):
    outage = lose(cluster, stranded_count=1, stranded=[StrandedPod("shop", "db-0", "b0", cluster.now)])
    for start, name in ((0, "web"), (100, "api")):
        cluster.after(start, lambda name=name: cluster.after(60, cluster.make_room, *displace(cluster, outage, name)))
    cluster.after(180, report, cluster, structs.replace(outage, stranded_count=0, stranded=[]))
    cluster.after(190, report, cluster)
    facts = fleet.run(200).only(INCIDENT).facts
    assert (facts["workloads"], facts["stranded"]) == (["shop/api", "shop/web"], ["shop/db-0"])


def test_an_alert_stays_while_the_pods_of_nodes_that_went_down_since_have_yet_to_be_evicted(cluster, fleet):
    outage = lose(cluster, 1)
    (pods,) = displace(cluster, outage, "web")
    fleet.run(60)
    report(cluster, structs.replace(outage, node_count=13))
    fleet.run(20)
    report(cluster, structs.replace(outage, node_count=12))
    cluster.make_room(pods)
    assert fleet.run(200).firing == [INCIDENT]
    assert " were not ready. 1 came back." in fleet.only(INCIDENT).summary
    assert fleet.run(200).firing == []
