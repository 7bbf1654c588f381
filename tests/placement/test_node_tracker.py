"""What a collector makes of nodes that come, go and change while it watches."""

import msgspec
import pytest

from pipeline.placement.inventory import Inventory
from pipeline.placement.outages.memory import RememberedNode
from pipeline.placement.outages.tracker import NodeTracker
from pipeline.placement.pools.survey import PoolSurvey, refused_pods
from tests.kinds.test_pools import NOT_READY, TEAMS, node, pod
from tests.placement import objects as make
from tests.simulation.cluster import START


@pytest.fixture
def tracker():
    tracker = NodeTracker()
    for name in "abc":
        tracker.add(node(name))
    return tracker


def outages(tracker):
    return [(each.cause, each.nodes, each.is_planned) for each in map(tracker.describe, tracker.outages())]


@pytest.mark.parametrize("key", ["ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted"])
def test_a_node_that_an_autoscaler_removes_is_never_away(tracker, key):
    tracker.add(node("a", taints=[make.taint(key)]), START)
    assert outages(tracker) == []
    tracker.add(node("a", ready="Unknown", taints=[make.taint(key), NOT_READY]), START + 40)
    assert outages(tracker) == []
    tracker.remove("a", START + 50)
    assert outages(tracker) == []


def test_each_new_node_replaces_one_that_an_upgrade_drained(tracker):
    tracker.add(node("new", created=START - 100), START - 100)
    for name in "ab":
        tracker.add(node(name, cordoned=True), START)
        tracker.remove(name, START + 30)
    assert outages(tracker) == [("removed", ["b"], True)]


def test_a_node_that_was_lost_is_replaced_only_by_a_later_one_of_its_pool(tracker):
    tracker.add(node("earlier", created=START - 100), START - 100)
    tracker.remove("a", START)
    tracker.add(node("other", "db", created=START + 10), START + 10)
    assert outages(tracker) == [("removed", ["a"], False)]
    tracker.add(node("later", created=START + 20), START + 20)
    assert outages(tracker) == []


def survey(tracker, changed, waiting):
    inventory = Inventory(is_whole=True, history=tracker.history)
    for item in changed:
        tracker.add(item, START)
    for item in (*changed, *waiting):
        inventory.add(item)
    report, checks, _ = PoolSurvey().look(inventory.snapshot(), START + 5, refused_pods(inventory.waiting()))
    return report.blocks, checks


def test_a_taint_that_evicted_every_pod_is_known_from_having_been_seen(tracker):
    changed = [node(name, taints=[make.taint("oops", effect="NoExecute")]) for name in "abc"]
    (block,), _ = survey(tracker, changed, map(pod, TEAMS))
    assert (block.cause, block.changes[0].time, block.node_count) == ("tainted", START, 3)


def test_a_pool_label_that_was_changed_is_known_from_having_been_seen(tracker):
    waiting = [pod(team, nodeSelector={"eks.amazonaws.com/nodegroup": "general"}) for team in TEAMS]
    (block,), _ = survey(tracker, [node(name, "renamed") for name in "abc"], waiting)
    assert block.undo[0].command == "kubectl label nodes a b c eks.amazonaws.com/nodegroup=general --overwrite"


def test_the_records_of_a_large_pool_are_bounded():
    tracker, names = NodeTracker(), [f"node-{index}" for index in range(5000)]
    for name in names:
        tracker.add(node(name))
    (block,), checks = survey(tracker, [node(name, taints=[make.taint("oops")]) for name in names], map(pod, TEAMS))
    assert (block.node_count, len(block.nodes), len(checks)) == (5000, 20, 3)
    assert (
        block.undo[0].command == "kubectl taint nodes oops:NoSchedule- --selector=eks.amazonaws.com/nodegroup=general"
    )


def recalled(tracker, time):
    nodes = msgspec.json.decode(msgspec.json.encode(list(tracker.remembered())), type=list[RememberedNode])
    (again := NodeTracker()).recall(nodes, time)
    return again


@pytest.mark.parametrize(("absence", "lost"), [(10, ["a", "b"]), (600, ["a"])])
def test_deleted_nodes_are_remembered_over_a_restart_unless_they_may_have_been_scaled_down(tracker, absence, lost):
    tracker.remove("a", START)
    (before,) = tracker.outages()
    again = recalled(tracker, START + 5)
    again.add(node("c"))
    again.keep_only({"c"}, START + 5 + absence)
    assert outages(again) == [("removed", lost, False)]
    assert again.outages()[0].key == before.key


def test_a_change_that_was_seen_is_remembered_over_a_restart(tracker):
    tainted = node("a", taints=[make.taint("new", effect="NoExecute")])
    tracker.add(tainted, START)
    again = recalled(tracker, START + 5)
    again.add(tainted)
    assert list(again.history.nodes["a"].added_taints.values()) == [START]
