"""Whom a pod could preempt. The differential test holds the same choice against the real scheduler."""

import pytest

from tests.placement import objects as make
from tests.placement.miscounted_cluster import LAYOUTS, MiscountedCluster
from tests.placement.objects import answer, node, pod


def resident(name, on, priority, cpu="2", **more):
    return pod(name, on=on, priority=priority, requests={"cpu": cpu}, labels={"app": name}, **more)


def preemption(*objects, **spec):
    return answer("web", pod(requests={"cpu": "2"}, **{"priority": 100} | spec), *objects)["preemption"]


def test_the_least_important_victims_are_chosen_and_no_more_than_needed():
    pods = [resident("db", "a", 50, "4"), resident("cache", "b", 10), resident("batch", "b", 5)]
    found = preemption(node("a"), node("b"), *pods)
    assert (found["outcome"], found["summary"]) == ("possible", "The pod can preempt shop/batch on b.")


def test_a_disruption_budget_turns_it_to_another_victim():
    spec = {"selector": {"matchLabels": {"app": "batch"}}}
    budget = {"kind": "PodDisruptionBudget", "metadata": {"name": "batch", "namespace": "shop"}, "spec": spec}
    assert preemption(node("b"), resident("cache", "b", 10), resident("batch", "b", 5), budget)["victims"] == [
        "shop/cache"
    ]
    assert (
        "disruption budget protects 1 pod" in preemption(node("b"), resident("batch", "b", 5, "4"), budget)["summary"]
    )


@pytest.mark.parametrize(
    ("objects", "spec", "outcome"),
    [
        ([node("a"), resident("db", "a", 5, "4")], {"preemptionPolicy": "Never"}, "not_allowed"),
        ([node("a"), resident("db", "a", 100, "4")], {}, "no_victims"),
        ([node("a"), resident("db", "a", 100, "3"), resident("batch", "a", 5, "1")], {}, "would_not_help"),
        ([node("a", taints=[make.taint("gpu")]), resident("db", "a", 5, "4")], {}, "would_not_help"),
    ],
)
def test_why_it_cannot(objects, spec, outcome):
    assert preemption(*objects, **spec)["outcome"] == outcome


def test_a_nominated_pod_only_has_to_wait_unless_its_room_is_gone():
    target, victim = pod(requests={"cpu": "2"}, priority=100), resident("batch", "a", 5, "3")
    target["status"]["nominatedNodeName"], victim["metadata"]["deletionTimestamp"] = "a", "2026-03-01T10:00:00Z"
    found = answer("web", target, victim, node("a"))
    assert found["headline"] == "shop/web only has to wait for room on a"
    assert [step["action"] for fix in found["fixes"] for step in fix["steps"]] == ["await_pod"]
    assert (
        answer("web", target, victim, resident("vital", "a", 900, "3"), node("a"))["preemption"]["outcome"]
        == "would_not_help"
    )


@pytest.mark.parametrize(
    ("layout", "futile", "outcome", "victims"),
    [
        ("another node", [("a", ["leaving"])], "possible", ["old", "older"]),
        ("the same node", [("a", ["leaving"])], "possible", ["old"]),
        ("no other victims", [("a", ["leaving"])], "no_victims", []),
        ("a running victim too", [("a", ["old", "leaving"])], "no_victims", []),
        ("twice", [("a", ["leaving"]), ("b", ["leaving-too"])], "possible", ["old"]),
        ("enough all the same", [], "possible", ["old"]),
    ],
)
def test_a_preemption_that_counts_on_a_terminating_pod_to_lower_the_skew_is_futile(layout, futile, outcome, victims):
    def names(keys):
        return [key.removeprefix("shop/") for key in keys]

    cluster = MiscountedCluster(LAYOUTS[layout])
    found = answer("target", cluster.target, *cluster.objects)["preemption"]
    assert [(each["node"], names(each["victims"])) for each in found["futile"]] == futile
    assert (found["outcome"], names(found["victims"])) == (outcome, victims)


def test_the_summary_names_the_futile_preemption_and_what_follows():
    cluster = MiscountedCluster(LAYOUTS["another node"])
    assert answer("target", cluster.target, *cluster.objects)["preemption"]["summary"] == (
        "The scheduler will first preempt shop/leaving on a in vain: the skew already leaves out terminating pods. "
        "After that, the pod can preempt shop/old and shop/older on b."
    )


def test_futile_preemptions_are_followed_only_so_far():
    cluster = MiscountedCluster({name: f"vital-{name}:high leaving-{name}:low" for name in "abcde"})
    cluster.spec["topologySpreadConstraints"][0]["minDomains"] = 6
    found = answer("target", cluster.target, *cluster.objects)["preemption"]
    assert (found["outcome"], len(found["futile"]), found["victims"]) == ("unknown", 3, [])
