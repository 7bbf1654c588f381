"""Pods that get no verdict, on a live cluster in virtual time."""

import pytest
from msgspec import structs

STALLED, BACKLOG = "scheduler_stalled/not_scheduling critical", "scheduler_stalled/backlog warning"


def unanswered(cluster, name, size=1, **fields):
    """The scheduler holds its lease, and says nothing of these."""
    pods = cluster.submit(name, size, **fields)
    pods.judged = True
    return pods


def place(cluster, pods, count):
    for _ in range(min(count, len(pods.pods))):
        cluster.send(structs.replace(pods.pods.pop(0), state="bound", time=cluster.now))
    if not pods.pods and pods in cluster.pending:
        cluster.pending.remove(pods)


def drain(cluster, pods, per_second, start=1):
    for second in range(start, start + len(pods.pods) // per_second + 1):
        cluster.after(second, place, cluster, pods, per_second)


def test_a_scheduler_that_leads_but_answers_nothing_is_critical_and_counts_the_pods_that_wait_now(cluster, fleet):
    pods = unanswered(cluster, "web", 3)
    assert fleet.run(26).alerted == []
    assert fleet.run(8).alerted == [STALLED]
    cluster.send(structs.replace(pods.pods.pop(), state="gone"))
    assert "on 2 pods (shop/web)" in fleet.run(14).only("scheduler_stalled").summary


@pytest.mark.parametrize("fields", [{"may_wait_silently": True}, {"nominated_node": "worker"}])
def test_a_pod_that_a_plugin_may_hold_says_nothing_about_the_scheduler(cluster, fleet, fields):
    unanswered(cluster, "db", 20, **fields)
    assert fleet.run(3600).latest == {}


def test_such_a_pod_still_shows_that_nobody_serves_its_scheduler_name(cluster, fleet):
    unanswered(cluster, "db", may_wait_silently=True, scheduler="absent")
    assert fleet.run(40).alerted == ["scheduler_stalled/unknown_scheduler warning"]


@pytest.mark.parametrize("size", [1, 20])
def test_pods_that_are_passed_over_for_later_ones_are_no_stall_and_do_not_flap(cluster, fleet, size):
    unanswered(cluster, "held", size)
    for second in range(10, 1500, 100):
        cluster.after(second, cluster.submit, "web")
    assert fleet.run(1790).latest == {}
    assert fleet.run(600).alerted == [BACKLOG]
    assert "has answered later pods" in fleet.only("scheduler_stalled").summary


def test_a_scheduler_that_hangs_after_passing_over_a_pod_is_still_found(cluster, fleet):
    unanswered(cluster, "held")
    cluster.after(10, cluster.submit, "web")
    cluster.after(100, unanswered, cluster, "api")
    assert fleet.run(126).alerted == []
    assert fleet.run(10).alerted == [STALLED]


def test_a_scheduler_that_hangs_halfway_through_a_long_queue_is_stalled(cluster, fleet):
    cluster.after(6, place, cluster, unanswered(cluster, "web", 400), 200)
    assert fleet.run(32).alerted == []
    assert fleet.run(8).alerted == [STALLED]


def test_one_pod_a_second_is_one_backlog_alert_with_the_rate_and_the_wait(cluster, fleet):
    drain(cluster, unanswered(cluster, "web", 150), 1)
    facts = fleet.run(62).only("scheduler_stalled").facts
    assert (facts["rate"], 50 <= facts["wait_seconds"] <= 62, 88 <= facts["pod_count"] <= 100) == (1.0, True, True)
    assert (fleet.run(100).alerted, fleet.firing) == ([BACKLOG], [])


def test_a_large_rollout_at_a_healthy_rate_is_quiet_unless_it_takes_ten_minutes(cluster, fleet):
    drain(cluster, unanswered(cluster, "web", 3000), 30)
    assert fleet.run(120).latest == {}
    drain(cluster, unanswered(cluster, "huge", 4000), 6)
    assert fleet.run(590).alerted == []
    assert fleet.run(20).alerted == [BACKLOG]


def test_a_scheduler_that_is_back_at_work_ends_the_page_and_starts_no_backlog(cluster, fleet):
    pods = unanswered(cluster, "web", 600)
    drain(cluster, pods, 10, start=50)
    assert fleet.run(54).firing == []
    assert fleet.run(100).alerted == [STALLED]
    assert fleet.only("scheduler_stalled").state == "resolved"


def test_a_stall_that_has_ended_keeps_its_highest_count(cluster, fleet):
    pods = unanswered(cluster, "web", 60)
    drain(cluster, pods, 2, start=60)
    ended = fleet.run(200).only("scheduler_stalled")
    assert (ended.resolution, ended.cause, ended.facts["pod_count"]) == ("recovered", "not_scheduling", 60)
