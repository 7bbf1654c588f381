"""Preemption on a live cluster, in virtual time."""

import pytest
from msgspec import structs

from pipeline.model.records import Explained
from tests.simulation import lines
from tests.simulation.happenings import evict

REFUSED = "failed_scheduling/insufficient_resources warning"


def test_a_nominated_pod_and_victims_that_find_room_are_quiet(cluster, fleet):
    nominated = cluster.submit("gateway", 3, lines.NO_CPU, nominated_node="n1")
    evict(cluster, "web")
    cluster.after(10, cluster.make_room, cluster.submit("web", 1, lines.NO_CPU))
    cluster.after(500, cluster.make_room, nominated)
    fleet.run(700)
    assert {(each.state, each.peak_severity) for each in fleet.latest.values()} == {("resolved", "info")}
    assert fleet.only("preemption").facts["preemptor"] == "shop/gateway"


@pytest.mark.parametrize(("grace", "alerts_at"), [(None, 600), (60, 600), (3000, 3030)])
def test_a_nominated_pod_alerts_once_its_victims_should_have_gone(cluster, fleet, grace, alerts_at):
    (pod,) = cluster.submit("gateway", 1, lines.NO_CPU, nominated_node="n1").pods
    about = {"source": "explain", "namespace": "shop", "name": pod.name, "workload": pod.workload.key}
    gone_by = grace and cluster.now + grace
    cluster.send(Explained(**about, time=cluster.now, fit="full", summary="", victims_gone_by=gone_by))
    assert fleet.run(alerts_at - 10).alerted == []
    assert fleet.run(20).alerted == [REFUSED]


def test_a_replica_for_which_no_room_is_made_does_not_share_the_hold(cluster, fleet):
    cluster.submit("gateway", 1, lines.NO_CPU, nominated_node="n1")
    cluster.submit("gateway", 1, lines.NO_CPU)
    assert fleet.run(40).alerted == [REFUSED]


def test_a_nomination_that_is_withdrawn_leaves_the_ordinary_hold(cluster, fleet):
    (pod,) = cluster.submit("gateway", 1, lines.NO_CPU, nominated_node="n1").pods
    fleet.run(100)
    cluster.send(structs.replace(pod, state="refused", message=lines.NO_CPU, nominated_node=None))
    assert fleet.run(24).alerted == []
    assert fleet.run(12).alerted == [REFUSED]


def test_victims_that_wait_are_one_alert_for_as_long_as_they_wait(cluster, fleet):
    for name in ("web", "api"):
        evict(cluster, name)
    waiting = [cluster.submit(name, 1, lines.NO_CPU) for name in ("web", "api")]
    assert (fleet.run(3000).alerted, fleet.firing) == (["preemption/evicted warning"], ["preemption/evicted"])
    preemption = fleet.only("preemption")
    assert "to make room for shop/gateway" in preemption.summary
    assert preemption.facts["workloads"] == ["shop/web", "shop/api"]
    assert {each.caused_by for each in fleet.found("failed_scheduling")} == {preemption.id}
    for pods in waiting:
        cluster.make_room(pods)
    assert (fleet.run(6).firing, len(fleet.alerts)) == ([], 1)


def test_a_workload_that_waited_before_it_lost_a_pod_keeps_its_own_alert(cluster, fleet):
    cluster.submit("web", 1, lines.NO_CPU)
    cluster.after(60, evict, cluster, "web")
    assert fleet.run(200).alerted == [REFUSED]


@pytest.mark.parametrize("preemptors", [["shop/a"] * 3, ["shop/a", "shop/b", "shop/c"]])
def test_the_third_wave_is_a_storm_which_ends_ten_minutes_after_the_last(cluster, fleet, preemptors):
    for index, preemptor in enumerate(preemptors):
        for second in (0, 5, 10):
            cluster.after(100 * index + second, evict, cluster, "web", preemptor)
    assert fleet.run(190).alerted == []
    assert fleet.run(610).firing == ["preemption/storm"]
    assert (fleet.run(20).firing, fleet.only("preemption").facts["waves"]) == ([], 3)


@pytest.mark.parametrize(
    ("message", "preemptor"),
    [
        ("Preempted by lab/urgent on node n1", "lab/urgent"),
        ("by lab/urgent on node n1", "lab/urgent"),
        ("Preempted by a pod on node n1", None),
        ("Preempted by pod 828f08e3-c6e5-447f-9500-3a80740c688b on node n1", "828f08e3-c6e5-447f-9500-3a80740c688b"),
    ],
)
def test_each_wording_names_as_much_of_the_preemptor_as_it_has(cluster, fleet, message, preemptor):
    evict(cluster, "web", None, message)
    assert fleet.run(4).only("preemption").facts["preemptor"] == preemptor


@pytest.mark.parametrize("nominated_after", [0, 6])
def test_a_preemptor_that_an_event_gives_only_by_its_uid_is_named(cluster, fleet, nominated_after):
    uid = "4bd07aa5-e927-4bd3-9513-3f48e04782f7"
    cluster.after(nominated_after, cluster.submit, "gateway", 1, lines.NO_CPU, nominated_node="n1", uid=uid)
    cluster.after(3, evict, cluster, "web", by=None, message=f"Preempted by pod {uid} on node n1")
    found = fleet.run(20).only("preemption")
    assert (found.facts["preemptor"], found.subject.name) == ("shop/gateway", "gateway")
    assert uid not in found.summary
