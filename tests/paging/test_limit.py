"""The limit holds after every other stage, and is shared by severity, by impact and then by namespace."""

from collections import Counter

import pytest

from connectors.sinks.alerts import has_alert
from connectors.sinks.settings import SinkSettings
from tests.simulation import happenings as life
from tests.simulation import lines
from tests.simulation.cluster import Cluster
from tests.simulation.fleet import Fleet

OVERFLOW = "alert_overflow/too_many_workloads"


@pytest.fixture
def fleet(cluster):
    return Fleet(cluster, alert_limit=4).run(20)


def alerting(fleet):
    return sorted(
        f"{each.subject.namespace}/{each.subject.name}" for each in fleet.found("failed_scheduling") if each.alerting
    )


def test_it_holds_when_the_autoscaler_finds_no_pool(cluster, fleet):
    for index in range(12):
        cluster.after(5, cluster.report, cluster.submit(f"app{index}x", 1, lines.NO_MATCH).pods[0], *life.NO_POOL)
    assert Counter(fleet.run(120).firing) == {"scale_up_blocked/no_matching_pool": 4, OVERFLOW: 1}


def test_it_holds_when_an_outage_ends_and_the_pods_still_wait(cluster, fleet):
    life.displace(cluster, life.lose(cluster, 4), *(f"app{index}x" for index in range(12)))
    assert fleet.run(100).firing == ["nodes_unavailable/not_ready"]
    life.report(cluster)
    assert Counter(fleet.run(200).firing) == {"failed_scheduling/insufficient_resources": 4, OVERFLOW: 1}
    with_consequences = SinkSettings(alert_consequences=True)
    assert sum(has_alert(each, with_consequences) for each in fleet.found("failed_scheduling")) == 4


def test_it_holds_for_preemptors_and_for_schedulers_that_nobody_runs(cluster, fleet):
    for index in range(6):
        cluster.submit(f"typo{index}x", 1, scheduler=f"scheduler-{index}").judged = True
        life.evict(cluster, f"victim{index}x", f"shop/bully{index}x-7d9c8b6f54-bbbbb")
        cluster.submit(f"victim{index}x", 1, lines.NO_CPU)
    assert (len(fleet.run(60).firing), fleet.only("alert_overflow").facts["count"]) == (5, 8)


def test_it_holds_across_a_fleet():
    clusters = [Cluster(f"c{index}") for index in range(3)]
    fleet = Fleet(*clusters, alert_limit=4).run(20)
    for cluster in clusters:
        for index in range(12):
            cluster.submit(f"app{index}x", 1, lines.NO_MATCH)
    assert Counter(fleet.run(60).firing)["fleet_incident/failed_scheduling"] == 4


def test_a_fault_of_the_scheduler_is_never_held_to_it(cluster, fleet):
    for index in range(4):
        cluster.submit(f"dns{index}x", 1, lines.NO_CPU, system_critical=True)
    cluster.after(40, cluster.interrupt_api_server, 60)
    assert (len(fleet.run(80).firing), fleet.found("alert_overflow")) == (5, [])


def test_each_namespace_gets_its_turn_and_alerts_keep_their_places(cluster, fleet):
    for index in range(8):
        cluster.after(40 - 4 * index, life.stuck, cluster, f"app{index}x", namespace="noisy")
    first = alerting(fleet.run(90))
    assert first == [f"noisy/app{index}x" for index in (4, 5, 6, 7)]
    life.stuck(cluster, "web", namespace="quiet")
    assert alerting(fleet.run(40)) == [*first[1:], "quiet/web"]


def test_an_alert_is_not_displaced_by_an_equal_that_began_earlier(cluster, fleet):
    slow = cluster.submit("slow", 1, lines.NO_CPU)
    cluster.report(slow.pods[0], *life.SCALING_UP)
    for index in range(4):
        cluster.after(310, life.stuck, cluster, f"app{index}x")
    assert alerting(fleet.run(940)) == [f"shop/app{index}x" for index in range(4)]
    assert fleet.only("alert_overflow").facts["workloads"] == ["shop/slow"]


def test_impact_comes_before_namespace_and_the_count_pages_for_what_it_stands_for(cluster, fleet):
    life.stuck(cluster, "web", "degraded", namespace="quiet")
    down = [life.stuck(cluster, f"app{index}x", "down") for index in range(5)]
    assert alerting(fleet.run(60)) == [f"shop/app{index}x" for index in range(4)]
    assert OVERFLOW in [page.name for page in fleet.pages]
    for delay, pods in enumerate(down):
        cluster.after(30 * delay, cluster.make_room, pods)
    ended = fleet.run(200).only("alert_overflow")
    assert (ended.state, ended.facts["count"], ended.facts["impact"]) == ("resolved", 2, "down")


def test_an_alert_that_lost_its_place_does_not_come_back_with_each_free_one(cluster, fleet):
    for index in range(4):
        life.stuck(cluster, f"app{index}x", "down")
    for start in (100, 400, 700):
        cluster.after(
            start, lambda: cluster.after(60, cluster.make_room, life.stuck(cluster, "web", "down", namespace="quiet"))
        )
    assert Counter(page.labels.get("namespace") for page in fleet.run(1900).pages) == {"shop": 4, "quiet": 3, None: 1}
    assert fleet.run(40).firing == ["failed_scheduling/insufficient_resources"] * 4


def test_an_alert_that_lost_its_place_gets_one_at_once_if_it_gets_worse(cluster, fleet):
    for index in range(5):
        cluster.after(60 * (index == 4), life.stuck, cluster, f"app{index}x", "degraded" if index else "rollout")
    assert "shop/app0x" not in alerting(fleet.run(100))
    life.status(cluster, "Deployment", "app0x", **life.IMPACTS["down"])
    assert "shop/app0x" in alerting(fleet.run(4))
