"""Pools, coming nodes and controllers' Leases on a live cluster, in virtual time, from what a collector concludes."""

import shlex

import pytest
from msgspec import structs

from pipeline.model.commands import in_context
from pipeline.model.records import (
    Condition,
    ControllerLease,
    NodeOutage,
    NodeOutages,
    OutageCheck,
    PoolBlock,
    PoolBlocks,
    PoolCheck,
)
from tests.simulation import happenings as life
from tests.simulation import lines
from tests.simulation.fleet import Fleet

BLOCK = PoolBlock(key="full a", cause="full", scope="pool=a", node_count=3, nodes=["a1"], needed={"cpu": "2"})


def report(cluster, *blocks):
    cluster.send(PoolBlocks(source="nodes", time=cluster.now, blocks=list(blocks), checks_follow=True))


def check(cluster, pods, **fields):
    cluster.send(PoolCheck(source="nodes", time=cluster.now, workload=pods.pods[0].workload, pools=["a"], **fields))


def wait_in_pool(cluster, name, impact=None):
    pods = life.stuck(cluster, name, impact)
    report(cluster, BLOCK)
    cluster.after(2, check, cluster, pods, block=BLOCK.key)
    return pods


def test_a_pool_is_one_alert_from_the_first_hold_until_its_last_workload_is_placed(cluster, fleet):
    first = wait_in_pool(cluster, "web")
    fleet.run(20)
    second = wait_in_pool(cluster, "api", "down")
    assert fleet.run(14).firing == ["pool_blocked/full"]
    assert [alert.name for alert in fleet.run(40).pages] == ["pool_blocked/full"]
    cluster.make_room(first)
    assert fleet.run(200).firing == ["pool_blocked/full"]
    cluster.make_room(second)
    report(cluster)
    assert (fleet.run(10).firing, {alert.name for alert in fleet.alerts}) == ([], {"pool_blocked/full"})
    assert fleet.only("pool_blocked").facts["workloads"] == ["shop/api", "shop/web"]


def test_a_workload_that_passes_through_does_not_change_anothers_alert(cluster, fleet):
    wait_in_pool(cluster, "web")
    fleet.run(100)
    cluster.after(20, cluster.make_room, wait_in_pool(cluster, "api"))
    assert fleet.run(100).alerted == ["failed_scheduling/insufficient_resources warning"]


def test_an_alert_waits_for_the_first_check_but_not_for_ever(cluster, fleet):
    life.stuck(cluster, "web")
    report(cluster)
    assert (fleet.run(56).alerted, len(fleet.run(10).alerted)) == ([], 1)


@pytest.mark.parametrize(("is_placed", "count"), [(True, 0), (False, 1)])
def test_pods_get_a_moment_once_their_new_node_is_ready(cluster, fleet, is_placed, count):
    pods = life.stuck(cluster, "web")
    report(cluster)
    check(cluster, pods, joining="n9")
    assert "The new node n9" in fleet.run(200).only("failed_scheduling").summary
    check(cluster, pods)
    if is_placed:
        cluster.after(10, cluster.make_room, pods)
    assert len(fleet.run(40).alerted) == count


def test_the_node_that_is_added_for_a_full_pool_is_no_second_alert(cluster, fleet):
    waiting = [wait_in_pool(cluster, name) for name in ("web", "api")]
    fleet.run(100)
    outage = life.lose(cluster, 1, are_joining=True)
    for pods in waiting:
        life.check(cluster, pods, outage)
        cluster.after(2, check, cluster, pods, block=BLOCK.key, joining="b0")
    assert fleet.run(120).alerted == ["pool_blocked/full warning"]


def lease(cluster, name, age=0, **fields):
    where = {"source": "leases", "namespace": "kube-system", "name": name}
    cluster.send(ControllerLease(**where, duration=15, renewed=cluster.now - age, **fields))


@pytest.mark.parametrize(("away", "alerted"), [(10, []), (60, ["pods_not_created/controller_down critical"])])
def test_a_controller_manager_may_fail_over(cluster, fleet, away, alerted):
    lease(cluster, "kube-controller-manager", 15, overdue_since=cluster.now)
    cluster.after(away, lease, cluster, "kube-controller-manager")
    assert (fleet.run(100).alerted, fleet.firing) == (alerted, [])


def test_pods_that_need_a_node_just_as_the_autoscaler_dies_give_one_alert(cluster, fleet):
    lease(cluster, "cluster-autoscaler")
    waiting = [life.stuck(cluster, name) for name in ("web", "api")]
    cluster.after(16, lease, cluster, "cluster-autoscaler", 16, overdue_since=cluster.now + 16)
    assert fleet.run(60).alerted == ["scale_up_blocked/autoscaler_down warning"]
    lease(cluster, "cluster-autoscaler")
    assert "runs again" in fleet.run(20).only("scale_up_blocked").summary
    for pods in waiting:
        cluster.make_room(pods)
    assert (fleet.run(10).firing, len(fleet.alerts)) == ([], 1)


def claim(cluster, name, state="pending"):
    times = {"time": cluster.now, "created": cluster.now}
    cluster.send(
        Condition(source="api", kind="NodeClaim", name=name, state=state, reason="Launched", pool="spot", **times)
    )


def test_machines_that_never_join_are_one_alert_although_karpenter_starts_again(cluster, fleet):
    for name in ("web", "api"):
        life.stuck(cluster, name)
    cluster.after(3, claim, cluster, "spot-1")
    cluster.after(903, claim, cluster, "spot-1", "gone")
    cluster.after(906, claim, cluster, "spot-2")
    assert fleet.run(890).alerted == []
    assert fleet.run(900).alerted == ["scale_up_blocked/not_joining warning"]


def test_machines_that_never_join_do_not_take_in_a_later_workload_of_another_pool(cluster, fleet):
    def send_report():
        cluster.send(PoolBlocks(source="nodes", time=cluster.now, pools=["a", "spot"], checks_follow=True))

    def wait_elsewhere():
        send_report()
        cluster.after(5, check, cluster, life.stuck(cluster, "api"))

    life.stuck(cluster, "web")
    cluster.after(3, claim, cluster, "spot-1")
    cluster.after(305, claim, cluster, "spot-2")
    cluster.after(310, wait_elsewhere)
    assert fleet.run(500).alerted == ["failed_scheduling/insufficient_resources warning"]


@pytest.mark.parametrize(("falls_back", "count"), [(True, 0), (False, 1)])
def test_a_fall_back_from_spot_machines_needs_no_second_event(cluster, fleet, falls_back, count):
    pods = life.stuck(cluster, "web")
    cluster.after(3, cluster.report, pods.pods[0], *life.NOMINATED)
    cluster.after(6, life.tell, cluster, "NodeClaim", "spot-x7k2p", *life.SOLD_OUT)
    if falls_back:
        cluster.after(10, claim, cluster, "spot-2")
    cluster.after(90, cluster.make_room, pods)
    assert len(fleet.run(120).alerted) == count


@pytest.mark.parametrize(("namespace", "count"), [("kube-system", 0), ("shop", 1)])
def test_an_idle_autopilot_cluster_has_no_nodes(cluster, fleet, namespace, count):
    cluster.version = "v1.34.1-gke.1200"
    cluster.submit("dns", 1, "no nodes available to schedule pods", namespace=namespace, system_critical=True)
    assert len(fleet.run(100).alerted) == count


def test_a_summary_counts_the_pods_that_still_wait(cluster, fleet):
    placed, _ = (cluster.submit("web", size, lines.NO_CPU) for size in (5, 2))
    cluster.after(40, cluster.make_room, placed)
    assert fleet.run(80).only("failed_scheduling").summary.startswith("2 pods of shop/web cannot")


def test_commands_name_the_context_of_a_setting(cluster):
    fleet = Fleet(cluster, context="arn:aws:eks:eu/prod 1").run(20)
    life.stuck(cluster, "web")
    found = fleet.run(40).only("failed_scheduling")
    commands = [found.facts["explain_command"], *(fix.command for fix in found.fixes if fix.command)]
    assert {shlex.split(command)[-1] for command in commands} == {"--context=arn:aws:eks:eu/prod 1"}


def test_each_command_of_several_gets_the_context_and_a_quoted_joint_is_text():
    patch = """kubectl get a '--patch={"x": "y && z"}'"""
    command = f"{patch} | kubectl replace && systemctl restart kubelet"
    expected = f"{patch} --context=b | kubectl replace --context=b && systemctl restart kubelet"
    assert in_context(in_context(command, "a"), "b") == expected
    assert in_context(expected, None) == command


def test_a_pool_keeps_its_alert_while_the_next_pod_of_a_workload_waits(cluster, fleet):
    waiting = [wait_in_pool(cluster, name) for name in ("web", "api")]
    for pods in waiting:
        cluster.after(60, cluster.make_room, pods)
    cluster.after(61, wait_in_pool, cluster, "db")
    cluster.after(50, report, cluster, BLOCK)
    assert fleet.run(120).alerted == ["pool_blocked/full warning"]
    assert "db" in fleet.only("pool_blocked/full").summary


def test_a_node_that_joins_after_another_is_as_new_as_that_one_was(cluster, fleet):
    def joining(name):
        outage = NodeOutage(
            key="joining@1", cause="not_ready", since=cluster.now, node_count=1, nodes=[name], are_joining=True
        )
        wider = structs.replace(outage, node_count=2 if name == "first" else 1)
        cluster.send(NodeOutages(source="nodes", time=cluster.now, nodes_total=9, outages=[wider]))

    pods = life.stuck(cluster, "web")
    joining("first")
    cluster.after(60, joining, "second")
    cluster.after(
        61,
        cluster.send,
        OutageCheck(source="nodes", time=cluster.now + 61, workload=pods.pods[0].workload, outage="joining@1"),
    )
    assert fleet.run(68).alerted == ["failed_scheduling/insufficient_resources warning"]
