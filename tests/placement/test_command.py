import json
import random
import shlex
from collections import Counter
from contextlib import suppress

import pytest

from pipeline.parse.verdicts import cause_of
from pipeline.placement.choice import NoSuchPod
from pipeline.placement.inventory import Inventory
from pipeline.placement.objects.quantities import BadQuantity
from tests.commands.running import RECORDED, run
from tests.placement.objects import answer, explained, node, pod, pod_of, refused
from tests.placement.random_cluster import RandomCluster
from tests.placement.stuck_workload import StuckWorkload

CASES = {path.parent: json.loads(path.read_text()) for path in sorted(RECORDED.glob("*/expect.json"))}


def explain(*arguments, objects):
    document = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    return run("explain", *arguments, "--from", "-", stdin=document.encode())


@pytest.mark.parametrize(
    "case", [case for case, expect in CASES.items() if "per_node" in expect], ids=lambda case: case.name
)
def test_each_node_of_a_recorded_cluster_fails_as_the_scheduler_said(case):
    expect = CASES[case]
    said = json.loads(run("explain", expect["pod"], "--format=json", "--from", *case.iterdir()).out)
    ours = {each["name"]: Counter(reason["cause"] for reason in each["reasons"]) for each in said["nodes"]}
    assert ours == {name: Counter(map(cause_of, reasons)) for name, reasons in expect["per_node"].items()}
    assert (said["reasons"], said["scheduler_said"]["agrees"]) == (expect["reasons"], True)
    assert said["fixes"]


@pytest.mark.parametrize("case", sorted(RECORDED.glob("per-node-*-1.25")), ids=lambda case: case.name)
def test_a_scheduler_that_runs_every_filter_is_not_taken_to_disagree(case):
    said = json.loads(run("explain", CASES[case]["pod"], "--format=json", "--from", case).out)
    assert said["scheduler_said"]["agrees"]


def test_a_diagnosis_of_saved_objects_carries_the_checked_fix():
    diagnosis = run("diagnose", RECORDED / "missing-label-1.34", "--format=json").only("failed_scheduling")
    assert diagnosis["fixes"][0]["command"] == "kubectl label nodes devops-control-plane ingress-ready=true"
    assert "No node could ever take this pod" in diagnosis["summary"]
    assert diagnosis["fixes"][0]["alternative"] is True
    group = {"reason": "without ingress-ready=true", "count": 1, "nodes": ["devops-control-plane"]}
    assert diagnosis["facts"]["node_groups"] == [group]
    _, *words = shlex.split(diagnosis["facts"]["explain_command"])
    assert "devops-control-plane  needs" in run(*words, "--from", RECORDED / "missing-label-1.34").out


@pytest.mark.parametrize(
    "words",
    [
        "shop/web-7d68cdddd8-abcde",
        "web-7d68cdddd8-abcde",
        "deploy/web -n shop",
        "deployments.apps/web",
        "shop/rs/web-7d68cdddd8",
    ],
)
def test_a_pod_is_found_by_its_name_or_its_workload(words):
    owner = "ReplicaSet/web-7d68cdddd8"
    objects = [node("a"), pod("web-7d68cdddd8-abcde", owner=owner), pod("web-7d68cdddd8-bound", owner=owner, on="a")]
    assert (
        json.loads(explain(*words.split(), "--format=json", objects=objects).out)["pod"] == "shop/web-7d68cdddd8-abcde"
    )


@pytest.mark.parametrize(
    ("words", "objects", "complaint"),
    [
        ("shop/absent", [node("a"), pod()], "no pod, and no workload with a pending pod"),
        ("web", [node("a"), pod(), pod(namespace="test")], "shop and test: choose one with -n"),
        ("shop/web", [pod()], "the input has no nodes"),
        ("shop/web", [node("a"), pod() | {"status": {"phase": "Failed"}}], "has finished"),
        ("shop/web", [node("a"), pod(requests={"cpu": "2 cores"})], "'2 cores' is not a quantity"),
        ("shop/", [node("a")], "expected NAMESPACE/POD"),
    ],
)
def test_what_cannot_be_explained_is_one_line_and_status_2(words, objects, complaint):
    outcome = explain(words, objects=objects)
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert complaint in outcome.err


def test_the_text_groups_nodes_closest_first_and_lists_all_on_request():
    objects = [pod(requests={"cpu": "4"}), *(node(f"small-{number}", cpu="1") for number in range(5)), node("big")]
    objects.append(pod("busy", on="big", requests={"cpu": "2800m"}))
    brief, full = explain("web", objects=objects).out, explain("web", "--nodes", objects=objects).out
    assert (
        brief.index("big  needs 4 CPU, 1.2 free of 4") < brief.index("5 too small in CPU") < brief.index("and 3 more")
    )
    assert ("small-4" in brief, "small-4" in full) == (False, True)


def test_a_difference_from_the_schedulers_message_is_pointed_out():
    target = refused(pod(requests={"cpu": "9"}), "0/3 nodes are available: 3 Insufficient cpu. \x1b[2J[red]")
    text = explain("web", objects=[node("a"), target]).out
    assert "differs from the scheduler's last message" in text
    assert "nodes 1 here and 3 there" in text
    assert ("\x1b" in text, "[red]" in text) == (False, True)


def damaged(item, chance):
    def damage(value):
        if chance.random() < 0.03:
            return chance.choice([None, 7, -1, 0.5, True, "", "x", [], {}, [None], [[]], {"a": []}, 10**15])
        if isinstance(value, dict):
            return {key: each if key == "kind" else damage(each) for key, each in value.items()}
        return [damage(each) for each in value] if isinstance(value, list) else value

    return {key: damage(value) for key, value in item.items()}


@pytest.mark.slow
def test_fields_of_the_wrong_type_never_crash_it():
    chance, judged = random.Random(1), 0
    for seed in range(400):
        cluster = RandomCluster(seed)
        target, *objects = (damaged(item, chance) for item in [cluster.target, *cluster.objects])
        try:
            judged += len(explained(target, *objects).nodes)
        except BadQuantity:
            Inventory(is_whole=True).add(target)
    assert judged > 1000


def test_damaged_workloads_and_policies_never_crash_it():
    chance, answers = random.Random(2), 0
    limits = {"type": "Container", "min": {"cpu": "10m"}, "default": {"cpu": "2"}, "maxLimitRequestRatio": {"cpu": "9"}}
    policies = [
        {"kind": "LimitRange", "spec": {"limits": [limits]}},
        {"kind": "ResourceQuota", "spec": {"hard": {"requests.cpu": "9"}}, "status": {"used": {"requests.cpu": "1"}}},
        {"kind": "PriorityClass", "value": 5, "globalDefault": True},
        {"kind": "PodDisruptionBudget", "spec": {"selector": {"matchLabels": {"app": "web"}}}},
    ]
    for seed in range(150):
        plan = StuckWorkload(seed, "shop")
        owner = plan.first | {"status": {"observedGeneration": 1}}
        pods = [pod_of(owner, "web-0", on=plan.nodes[0]["metadata"]["name"]), pod_of(owner, "web-1")][: seed % 3]
        named = [each | {"metadata": {"name": "rules", "namespace": "shop"}} for each in policies]
        objects = [damaged(item, chance) for item in (owner, *pods, *plan.nodes, *plan.residents, *named)]
        with suppress(NoSuchPod):
            answers += bool(answer(f"{plan.kind}/web", *objects)["headline"])
    assert answers > 80
