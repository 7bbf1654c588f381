"""What a saved list of nodes and pods proves: who waits for nodes that are away, and which pods are gone."""

import json

import msgspec
import pytest

from pipeline.model.records import NodeOutages, OutageCheck
from pipeline.placement.failing import SavedCluster
from pipeline.placement.outages.tracker import NodeTracker
from tests.commands.running import run
from tests.placement.objects import ZONE, node, pod, refused, taint

FULL = "0/4 nodes are available: 2 Insufficient cpu, 2 node(s) had untolerated taint(s)."
LOST_AT, POOL = "2026-03-01T09:59:00Z", "karpenter.sh/nodepool"
T = 1_772_359_140.0


def away(name, labels=None, key="unreachable", since=LOST_AT):
    return node(name, labels, taints=[taint(f"node.kubernetes.io/{key}") | {"timeAdded": since}])


def terminating(item):
    item["metadata"]["deletionTimestamp"] = LOST_AT
    return item


def half_lost():
    healthy = [node(name, {ZONE: "a"}) for name in ("a1", "a2")]
    fillers = [pod(f"filler{name}", on=name, requests={"cpu": "4"}) for name in ("a1", "a2")]
    return [*healthy, *fillers, *(away(name, {ZONE: "b"}) for name in ("b1", "b2"))]


def diagnose(*documents):
    text = "\n".join(
        json.dumps({"kind": "List", "items": each} if isinstance(each, list) else each) for each in documents
    )
    return run("diagnose", "-", "--format=json", stdin=text.encode())


def waiting(name="web", message=FULL, time="2026-03-01T10:00:00Z", cpu="1", **fields):
    return refused(pod(name, requests={"cpu": cpu}, **fields), message, time)


@pytest.mark.parametrize(
    ("items", "belongs"),
    [
        ([waiting()], True),
        ([waiting(cpu="5")], False),
        ([waiting(nodeSelector={ZONE: "a"})], False),
        ([waiting(time="2026-03-01T09:00:00Z")], False),
        ([waiting(message="0/4 nodes are available: 2 no licence, 2 node(s) had untolerated taint(s).")], False),
        ([waiting(), *(pod(f"x{name}", on=name, requests={"cpu": "4"}) for name in ("b1", "b2"))], False),
        ([waiting(), *(terminating(pod(f"x{name}", on=name, requests={"cpu": "4"})) for name in ("b1", "b2"))], True),
        ([waiting(cpu="5", owner="ReplicaSet/web"), terminating(pod("old", on="b1", owner="ReplicaSet/web"))], True),
    ],
    ids=["fits", "too big", "other zone", "waited before", "other plugin", "no room", "evicted", "came from there"],
)
def test_only_a_workload_that_came_from_the_nodes_or_would_fit_on_them_belongs_to_the_incident(items, belongs):
    outcome = diagnose([*half_lost(), *items])
    incident, workload = outcome.only("nodes_unavailable"), outcome.only("failed_scheduling")
    assert (workload["caused_by"] == incident["id"], incident["alerting"], workload["alerting"]) == (
        belongs,
        belongs,
        not belongs,
    )


def test_a_revision_that_would_not_fit_anyway_keeps_the_workloads_alert():
    old = waiting("web-7d9c8b6f54-bbbbb", owner="ReplicaSet/web-7d9c8b6f54")
    new = waiting("web-6c8b7f5d49-ccccc", owner="ReplicaSet/web-6c8b7f5d49", cpu="5")
    assert diagnose([*half_lost(), old, new]).only("failed_scheduling")["alerting"]


@pytest.mark.parametrize(("since", "belongs"), [("2026-03-01T00:00:00Z", True), ("2026-02-01T00:00:00Z", False)])
def test_a_node_that_was_cordoned_long_ago_is_not_to_blame(since, belongs):
    items = [
        away("spare", key="unschedulable", since=since),
        waiting(message="0/1 nodes are available: 1 node(s) were unschedulable."),
    ]
    assert diagnose(items).only("nodes_unavailable")["alerting"] == belongs


def test_only_a_stateful_sets_pod_on_a_node_that_is_down_is_stranded():
    pods = [("db-0", "b1", "StatefulSet/db"), ("db-1", "a1", "StatefulSet/db"), ("web", "b1", "ReplicaSet/web")]
    items = [terminating(pod(name, on=on, owner=owner)) for name, on, owner in pods]
    incident = diagnose([*half_lost(), *items, pod("db-2", on="b2", owner="StatefulSet/db")]).only()
    assert (incident["facts"]["stranded"], incident["alerting"]) == (["shop/db-0"], True)


def described(tracker):
    return [tracker.describe(outage) for outage in tracker.outages()]


def test_nodes_are_one_outage_by_cause_and_time_and_are_named_by_what_they_share():
    tracker = NodeTracker()
    for item in [
        node("a1", {ZONE: "a", POOL: "general"}),
        away("a2", {ZONE: "a", POOL: "general"}, since="2026-02-20T00:00:00Z"),
        away("a3", {ZONE: "a", POOL: "spot"}),
        away("b1", {ZONE: "b", POOL: "spot"}, "not-ready", "2026-03-01T10:05:00Z"),
        away("b2", {ZONE: "b", POOL: "general"}, "disk-pressure"),
    ]:
        tracker.add(item)
    assert {(each.cause, tuple(each.nodes), each.scope, each.is_whole_scope) for each in described(tracker)} == {
        ("not_ready", ("a2",), f"{ZONE}=a", False),
        ("not_ready", ("a3", "b1"), f"{POOL}=spot", True),
        ("pressure", ("b2",), f"{ZONE}=b", False),
    }


def test_a_node_stays_in_its_outage_as_it_is_removed_and_is_missed_only_while_pods_wait():
    tracker = NodeTracker()
    tracker.add(away("spot"))
    (before,) = described(tracker)
    tracker.remove("spot", T + 60)
    tracker.forget_removed(T + 7200, {before.key})
    (after,) = described(tracker)
    assert (after.key, after.cause, after.since) == (before.key, "removed", T)
    tracker.forget_removed(T + 7200, set())
    assert (described(tracker), len(tracker)) == ([], 0)


def test_a_new_node_that_is_not_ready_yet_is_no_part_of_a_lost_zone():
    tracker, new = NodeTracker(), away("a9", {ZONE: "a"}, "not-ready", "2026-03-01T10:01:02Z")
    new["metadata"]["creationTimestamp"] = "2026-03-01T10:01:00Z"
    for item in (away("b1", {ZONE: "b"}), new):
        tracker.add(item)
    assert [(each.nodes, each.are_joining) for each in described(tracker)] == [(["a9"], True), (["b1"], False)]


def test_a_node_that_is_drained_and_then_rebooted_is_drained():
    tracker, item = NodeTracker(), away("n", key="unschedulable")
    item["spec"]["taints"] += away("n", since="2026-03-01T10:10:00Z")["spec"]["taints"]
    tracker.add(item)
    assert [(each.cause, each.down_nodes) for each in tracker.outages()] == [("drained", ["n"])]


def test_a_third_of_five_thousand_nodes_is_one_small_record_and_one_more_for_each_workload():
    saved = SavedCluster()
    for index in range(5_000):
        saved.add((node if index % 3 else away)(f"n{index}", {ZONE: "abc"[index % 3]}))
    for index in range(1_000):
        saved.add(waiting(f"app{index}x"))
    parts = saved.explained()
    report, checks = next(parts), [next(parts) for _ in range(1_000)]
    assert isinstance(report, NodeOutages)
    assert [(each.node_count, each.whole_zones) for each in report.outages] == [(1_667, ["a"])]
    assert {(type(each), each.outage) for each in checks} == {(OutageCheck, report.outages[0].key)}
    assert (len(msgspec.json.encode(report)) < 1_000, len(msgspec.json.encode(checks[0])) < 250) == (True, True)


def refusal(name, namespace="shop", time="2026-03-01T09:25:00Z", **about):
    about = {"kind": "Pod", "namespace": namespace, "name": name} | about
    return {"kind": "Event", "involvedObject": about, "reason": "FailedScheduling", "message": FULL, "eventTime": time}


def running(name, on="n1", **fields):
    item = pod(name, on=on, **fields)
    item["metadata"]["creationTimestamp"] = "2026-03-01T10:00:00Z"
    return item


TWO = [running("api"), running("db", on="n2")]
REPLICAS = [running(f"api-7d9c8b6f54-{each * 5}", on=each) for each in "bc"]


@pytest.mark.parametrize(
    ("documents", "is_gone"),
    [
        ([[*TWO, refusal("web")]], True),
        ([TWO, [refusal("web")]], True),
        ([[running("api", namespace="a"), running("db", on="n2", namespace="b")], [refusal("web")]], True),
        ([REPLICAS, [refusal("api-7d9c8b6f54-ddddd")]], True),
        ([running("api"), [refusal("web")]], False),
        ([[running("api"), refusal("web")]], False),
        ([*TWO, [refusal("web")]], False),
        ([TWO, [refusal("web", "bank")]], False),
        ([REPLICAS, [refusal("web")]], False),
        ([[running("api"), running("db")], [refusal("web")]], False),
        ([TWO, [refusal("web", time="2026-03-01T10:00:05Z")]], False),
    ],
    ids=[
        "one dump",
        "two files",
        "all namespaces",
        "its own workload",
        "one pod",
        "a list of one pod",
        "two pasted pods",
        "another namespace",
        "another workload",
        "one node's pods",
        "newer than the list",
    ],
)
def test_a_pod_is_gone_only_if_a_list_would_have_held_it(documents, is_gone):
    found = diagnose(*documents).only()
    assert (found["resolution"], found["alerting"]) == (("deleted", False) if is_gone else (None, True))


@pytest.mark.parametrize(
    ("uid", "names"), [("same", []), ("its successor", ["failed_scheduling/insufficient_resources"])]
)
def test_a_pod_that_has_a_node_is_never_said_to_be_unplaceable(uid, names):
    item = running("db-0")
    item["metadata"]["uid"] = "same"
    assert diagnose(item, refusal("db-0", time="2026-03-02T10:00:00Z", uid=uid)).names == names
