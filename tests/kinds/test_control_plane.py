"""Faults of a live control plane, in virtual time: what alerts, what stays quiet, and what ends."""

import pytest

from pipeline.model.records import AccessReview, Expected, Heartbeat, Namespace, Record
from tests.simulation import lines
from tests.simulation.cluster import START, Cluster
from tests.simulation.fleet import Fleet

with_or_without_logs = pytest.mark.parametrize("logs", [True, False], ids=["logs", "no logs"])


def healthy(**options):
    cluster = Cluster(**options)
    return cluster, Fleet(cluster).run(60)


@with_or_without_logs
def test_a_standby_a_handover_and_a_failover_are_quiet(logs):
    cluster, fleet = healthy(replicas=2, logs=logs)
    cluster.restart(cluster.leader)
    fleet.run(600)
    cluster.kill(cluster.leader)
    cluster.submit("web", 3)
    fleet.run(600)
    assert fleet.alerted == []
    assert [(found.state, found.peak_severity) for found in fleet.found("leader_election")] == [("resolved", "info")]


@with_or_without_logs
def test_an_api_server_restart_that_the_lease_survives_is_quiet(logs):
    cluster, fleet = healthy(replicas=2, logs=logs)
    cluster.interrupt_api_server(6)
    fleet.run(600)
    assert fleet.alerted == []
    assert {found.state for found in fleet.latest.values()} == {"resolved"}
    assert len(fleet.found("rbac_denied/startup_race")) == logs


@with_or_without_logs
def test_a_dead_scheduler_is_one_alert_with_the_waiting_pods_beneath_it(logs):
    cluster, fleet = healthy(logs=logs)
    cluster.kill(cluster.leader)
    cluster.submit("web", 5)
    fleet.run(300)
    assert fleet.alerted == ["leader_election/no_leader critical"]
    assert fleet.alerts[0].at - 60 <= 30
    assert fleet.only("scheduler_stalled").caused_by == fleet.only("leader_election").id

    cluster.start(cluster.replicas[0])
    fleet.run(120)
    assert len(fleet.alerts) == 1
    assert {found.state for found in fleet.latest.values()} == {"resolved"}


@pytest.mark.parametrize("pending_hold", [22, 30])
def test_pods_whose_hold_ends_first_do_not_page_ahead_of_the_missing_leader(pending_hold):
    cluster = Cluster()
    fleet = Fleet(cluster, pending_hold=pending_hold).run(60)
    cluster.submit("web", 5).judged = True
    fleet.run(4)
    cluster.kill(cluster.leader)
    assert fleet.run(300).alerted == ["leader_election/no_leader critical"]


@pytest.mark.parametrize("replicas", [1, 3])
def test_an_api_server_outage_is_one_alert_from_its_start_to_the_next_leader(replicas):
    cluster, fleet = healthy(replicas=replicas)
    cluster.interrupt_api_server(60)
    fleet.run(600)
    assert fleet.alerted == ["apiserver_unreachable/refused critical"]
    assert fleet.alerts[0].at - 60 <= 14
    outage, lost = fleet.only("apiserver_unreachable"), fleet.only("leader_election/lease_lost")
    assert (lost.caused_by, lost.trace_id) == (outage.id, outage.trace_id)
    assert {found.state for found in fleet.latest.values()} == {"resolved"}


def test_a_long_outage_does_not_add_a_gap_alert():
    cluster, fleet = healthy()
    cluster.interrupt_api_server(1800)
    fleet.run(2400)
    assert fleet.alerted == ["apiserver_unreachable/refused critical"]
    assert fleet.firing == []


def test_a_collector_outside_the_cluster_blames_only_its_own_view():
    cluster, fleet = healthy(logs=False)
    cluster.in_cluster = False
    cluster.kill(cluster.leader)
    cluster.away_since = cluster.now
    fleet.run(300)
    assert fleet.alerted == ["telemetry_gap/collector_silent warning"]


def test_a_removed_rule_is_one_alert_until_the_scheduler_leads_again():
    cluster, fleet = healthy()
    cluster.revoked.add("csinodes")
    cluster.kill(cluster.leader)
    cluster.start(cluster.replicas[0])
    cluster.submit("web", 2)
    fleet.run(400)
    assert fleet.alerted == ["rbac_denied/missing_permission critical"]
    assert fleet.alerts[0].at - 60 <= 40
    assert "csinodes" in fleet.only("rbac_denied").fixes[0].manifest

    cluster.revoked.clear()
    fleet.run(200)
    assert len(fleet.alerts) == 1
    assert {found.state for found in fleet.latest.values()} == {"resolved"}


def test_a_consequence_that_outlasts_its_cause_alerts_by_itself():
    cluster, fleet = healthy()
    cluster.interrupt_api_server(60)
    cluster.after(25, cluster.kill, cluster.replicas[0])
    fleet.run(900)
    assert fleet.alerted == ["apiserver_unreachable/refused critical", "leader_election/no_leader critical"]
    assert fleet.firing == ["leader_election/no_leader"]


@pytest.mark.parametrize(("allowed", "cause"), [(False, "missing_permission"), (True, "startup_race")])
def test_an_access_review_settles_a_doubtful_denial(allowed, cause):
    cluster, fleet = healthy()
    cluster.log(cluster.replicas[0], lines.denied("csinodes"), "E")
    fleet.run(2)
    assert fleet.only("rbac_denied").confidence == "likely"
    right = {"verb": "list", "group": "storage.k8s.io", "resource": "csinodes"}
    time = cluster.now + 4
    cluster.send(AccessReview(source="reviews", time=time, user="system:kube-scheduler", allowed=allowed, **right))
    fleet.run(4)
    assert (fleet.only("rbac_denied").cause, fleet.only("rbac_denied").confidence) == (cause, "confirmed")


def test_a_silent_collector_is_a_gap_and_resolves_nothing():
    cluster, fleet = healthy()
    cluster.submit("web", 3, lines.NO_MATCH)
    fleet.run(60)
    cluster.is_collected = False
    fleet.run(7200)
    assert fleet.firing == ["failed_scheduling/node_selector", "telemetry_gap/collector_silent"]
    assert fleet.alerts[-1].at - 120 <= 70

    cluster.is_collected = True
    fleet.run(30)
    assert fleet.firing == ["failed_scheduling/node_selector"]
    assert len(fleet.alerts) == 2


def test_a_node_collector_that_another_has_replaced_is_no_gap():
    cluster, fleet = healthy()

    def report_from(nodes, seconds):
        for _ in range(seconds // 10):
            fleet.run(10)
            for node in nodes:
                beat = Heartbeat(time=cluster.now, covers=["logs"])
                fleet.take(fleet.engine.apply(Record(cluster="alpha", parts=[beat], collector=node)))

    report_from("abc", 1800)
    report_from("abcd", 300)
    report_from("bcd", 300)
    assert fleet.alerted == []
    report_from("cd", 300)
    assert [alert.diagnosis.subject.name for alert in fleet.alerts] == ["b"]


def test_a_pause_of_the_whole_stream_is_no_collectors_fault():
    cluster, fleet = healthy()
    fleet.take(fleet.engine.tick(cluster.now + 3600))
    assert fleet.alerted == []


def test_an_expected_cluster_that_never_reports_is_a_gap():
    fleet = Fleet().run(8)
    fleet.take(fleet.engine.apply(Record(cluster="alpha", parts=[Expected()])))
    assert fleet.run(120).firing == ["telemetry_gap/collector_silent"]
    fleet.clusters.append(Cluster())
    assert fleet.run(10).firing == []


def test_two_clusters_of_one_name_are_reported_and_kept_apart():
    first, second = Cluster(), Cluster()
    second.uid = "another"
    fleet = Fleet(first, second).run(60)
    second.submit("web", 1, lines.NO_MATCH)
    fleet.run(60)
    assert "UIDs differ" in fleet.only("telemetry_gap").summary
    assert fleet.only("failed_scheduling").cluster == "alpha~another"


def test_a_leader_that_keeps_losing_its_lease_is_one_episode():
    cluster, fleet = healthy(replicas=2)
    for _ in range(5):
        leader = cluster.leader
        cluster.log(leader, lines.NOT_RENEWED)
        cluster.log(leader, lines.LOST, "E")
        cluster.kill(leader)
        cluster.after(5, cluster.start, leader)
        fleet.run(90)
    assert fleet.firing == ["leader_election/flapping"]
    assert fleet.run(900).firing == []
    assert fleet.only("leader_election/flapping").facts["changes"] == 5


def test_a_replica_left_with_another_configuration_is_drift_and_a_rollout_is_not():
    cluster, fleet = healthy(replicas=3)
    for replica in cluster.replicas:
        cluster.restart(replica, parallelism=32)
        fleet.run(120)
    assert fleet.run(1200).alerted == []

    odd = next(replica for replica in cluster.replicas if replica is not cluster.leader)
    cluster.restart(odd, parallelism=8)
    assert fleet.run(1200).firing == ["scheduler_config/drift"]
    facts = fleet.alerts[0].diagnosis.facts
    assert (facts["replica"], facts["effective"], facts["intended"]) == (odd.name, "parallelism=8", "parallelism=32")

    cluster.restart(odd, parallelism=32)
    assert fleet.run(60).firing == []


def mark_maintenance(cluster, seconds):
    until = seconds and cluster.now + seconds
    cluster.send(Namespace(source="namespaces", name="kube-system", maintenance_until=until))


def test_maintenance_holds_what_it_is_expected_to_disturb_and_nothing_else():
    cluster, fleet = healthy()
    mark_maintenance(cluster, 3600)
    cluster.submit("drained", 3, lines.CORDONED)
    cluster.submit("typo", 3, lines.NO_MATCH)
    fleet.run(10)
    cluster.submit("web", 3)
    cluster.interrupt_api_server(300)
    fleet.run(900)
    cluster.is_collected = False
    fleet.run(300)
    assert fleet.alerted == ["failed_scheduling/node_selector warning"]
    assert fleet.only("apiserver_unreachable").peak_severity == "info"
    assert "maintenance" in fleet.found("telemetry_gap")[-1].summary

    fleet.run(3000)
    assert fleet.firing == [
        "failed_scheduling/cordoned",
        "failed_scheduling/node_selector",
        "telemetry_gap/collector_silent",
    ]
    assert all(3660 <= alert.at <= 3670 for alert in fleet.alerts[1:])


def test_removing_the_marker_ends_the_maintenance():
    cluster, fleet = healthy()
    mark_maintenance(cluster, 3600)
    cluster.kill(cluster.leader)
    assert fleet.run(300).alerted == []
    mark_maintenance(cluster, None)
    assert fleet.run(4).alerted == ["leader_election/no_leader critical"]


def test_an_episode_that_was_over_when_its_data_arrived_never_alerts():
    cluster, fleet = healthy()
    cluster.interrupt_api_server(60)
    cluster.is_collected = False
    cluster.run_until(START + 400)
    cluster.is_collected = True
    fleet.elapsed = 400
    fleet.run(60)
    assert fleet.alerted == []
    assert fleet.only("apiserver_unreachable").state == "resolved"


def test_with_no_standby_a_dead_scheduler_alerts_within_ten_seconds_of_its_lease():
    cluster, fleet = healthy()
    cluster.lists_replicas = True
    cluster.kill(cluster.leader)
    fleet.run(300)
    assert fleet.alerted == ["leader_election/no_leader critical"]
    assert 15 < fleet.alerts[0].at - 60 <= 25


@pytest.mark.parametrize("back_after", [1, 10])
def test_with_no_standby_a_quick_restart_is_quiet(back_after):
    cluster, fleet = healthy()
    cluster.lists_replicas = True
    cluster.kill(replica := cluster.leader)
    cluster.after(back_after, cluster.start, replica)
    assert fleet.run(300).alerted == []
    assert fleet.only("leader_election/no_leader").state == "resolved"


def test_a_listed_standby_gets_the_whole_time_for_its_failover():
    cluster, fleet = healthy(replicas=2)
    cluster.lists_replicas = True
    for replica in cluster.replicas:
        cluster.kill(replica)
    assert fleet.run(26).alerted == []
    assert fleet.run(10).alerted == ["leader_election/no_leader critical"]


def test_an_outage_whose_symptom_changes_is_one_alert_and_ends_under_the_longer(monkeypatch):
    cluster = Cluster()
    fleet = Fleet(cluster).run(20)
    cluster.interrupt_api_server(300)
    fleet.run(40)
    for name in ("LOCK_ERROR", "WATCH_REFUSED"):
        monkeypatch.setattr(lines, name, getattr(lines, name).replace("connect: connection refused", "i/o timeout"))
    cluster.api_failure = "timeout"
    outage = fleet.run(200).only("apiserver_unreachable")
    assert (outage.cause, "refused connections and then did not answer in time" in outage.summary) == ("refused", True)
    assert fleet.run(300).alerted == ["apiserver_unreachable/refused critical"]
    assert (fleet.only("apiserver_unreachable").cause, fleet.firing) == ("timeout", [])
